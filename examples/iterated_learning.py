"""Iterated learning: hand a language down through generations, and watch its structure.

In each generation a new listener learns from the old speaker, a new speaker learns from that
listener, and the two then practise together. The short lessons are the bottleneck.
"""

import argparse
from pathlib import Path

from marl_comm.analysis import analyze
from marl_comm.baselines import train

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--generations", type=int, default=4)
parser.add_argument("--steps", type=int, default=400_000, help="of practice; a lesson is a quarter")
parser.add_argument("--episodes", type=int, default=1000, help="for each measure")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", type=Path, default=Path("runs/iterated"))
args = parser.parse_args()

team, lesson = None, args.steps // 4
for generation in range(args.generations):
    home = args.out / str(generation)
    shared = {"task": "describe", "seed": 1000 * args.seed + generation, "resume": True}
    if team is not None:
        team = train(out=home / "listener", partner={"speaker": team}, steps=lesson, **shared)
        team = train(out=home / "speaker", init=team, freeze=["listener"], steps=lesson, **shared)
    team = train(out=home / "together", init=team, steps=args.steps, **shared)

    report = analyze(team, episodes=args.episodes)
    speaker, splits = report["speakers"]["speaker"], report["splits"]
    found = {split: splits[split]["success"]["mean"] for split in ("train", "test")}
    found |= {name: speaker[name] for name in ("topographic_similarity", "posdis", "bosdis")}
    figures = (f"{name} {value:.2f}" for name, value in found.items() if value is not None)
    print(f"generation {generation}:", ", ".join(figures), flush=True)
