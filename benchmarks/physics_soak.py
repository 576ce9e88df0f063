"""Hunt for glitches in the square-and-circle physics with millions of random steps.

    python benchmarks/physics_soak.py [--steps 10000000] [--seed 0]

Half of the steps are on random levels, and half on the built-in ones. Moves are held for random
spells, since that is what jams a body into a corner. Exits with status 1 on any fault.
"""

import argparse
import sys
import time
from collections import Counter

import numpy as np
from physics_audit import Auditor, LevelTask, random_level

from marl_comm.core.batch import BatchEnv
from marl_comm.envs.registry import BUILT_IN, make_task

WORLDS, STEPS = 256, 400  # in one round


def soak(env: BatchEnv, draw: np.random.Generator) -> Counter[str]:
    """The faults in one round of random play."""
    env.reset(seed=int(draw.integers(2**32)))
    auditor, faults = Auditor(env), Counter[str]()
    team = (WORLDS, len(env.spec.agents))
    restless = draw.choice([0.05, 0.3, 1.0], team)
    moves = draw.integers(env.spec.num_moves, size=team)
    for _ in range(STEPS):
        fresh = draw.integers(env.spec.num_moves, size=team)
        moves = np.where(draw.random(team) < restless, fresh, moves)
        env.step(moves)
        faults.update(auditor.faults())
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    draw, began = np.random.default_rng(args.seed), time.perf_counter()
    built_in = [task_id for task_id in BUILT_IN if task_id.startswith("geo_")]
    rounds, total = -(-args.steps // (WORLDS * STEPS)), 0
    for number in range(rounds):
        name = built_in[number // 2 % len(built_in)] if number % 2 else "a random level"
        task = make_task(name) if number % 2 else LevelTask(random_level(draw))
        if faults := soak(BatchEnv(task, WORLDS, max_cycles=STEPS), draw):
            print(f"round {number}, {name}: {dict(faults)}")
            total += faults.total()
    seconds = time.perf_counter() - began
    print(f"{rounds * WORLDS * STEPS:,} steps, {total} faults, {seconds:.0f} s")
    return 1 if total else 0


if __name__ == "__main__":
    sys.exit(main())
