"""`marl-comm demo`: does talk matter? Train a team with it and a team without, and see."""

import argparse
import itertools
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from marl_comm.cli.progress import TrainingProgress
from marl_comm.core.support.claims import claimed
from marl_comm.core.support.errors import require_extra

TASK = "geo_guide-v0"
EPISODES = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Default: runs/demo or, if that is taken, runs/demo-2 and so on",
    )
    parser.add_argument("--seed", type=int, default=0, help="Default: 0")
    parser.add_argument("--steps", type=int, help="For each team (default: the preset's)")


def run(args: argparse.Namespace) -> None:
    for extra in ("baselines", "render"):
        require_extra(extra, "the demo")
    from marl_comm.envs import batch_env

    began, out = (
        time.monotonic(),
        args.out.expanduser() if args.out else _free_folder(Path("runs/demo")),
    )
    _check_free(out)
    settings = {"seed": args.seed, "evaluations": 0}
    if args.steps is not None:
        settings["steps"] = args.steps
    print(
        f"{TASK}: the circle must drop down one of four shafts, and only the square can see\n"
        "which holds the diamond. Training a team that may talk, and one that may not.",
        flush=True,
    )
    batch_env(TASK)  # compiles once for both teams
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other_core:
        silent = other_core.submit(_train, out / "silent", silent=True, **settings)
        with TrainingProgress() as progress:
            _train(out / "talking", report=progress.reporter("talking team"), **settings)
        silent.result()
    _compare(out)
    print(f"That took {time.monotonic() - began:.0f} s on {os.cpu_count()} cores.")
    print(f"Next: marl-comm watch {out / 'talking'}")


def _check_free(out: Path) -> None:
    """Before either team trains, so that a refusal costs no time."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file; name a folder for the demo")
    for name in ("talking", "silent", "talking.gif", "curves.png"):
        if (out / name).exists():
            raise ValueError(
                f"the demo would write {out / name}, which is there; use another --out"
            )


def _train(out: Path, **keywords: object) -> None:
    from marl_comm.baselines import train

    train(TASK, out=out, **keywords)  # type: ignore[arg-type]


def _compare(out: Path) -> None:
    from marl_comm.analysis.stats import mean_interval
    from marl_comm.baselines import load_policy
    from marl_comm.baselines.runs.logs import read_csv, write_curves
    from marl_comm.envs import make_task
    from marl_comm.viewer.record import record

    talking, silent = load_policy(out / "talking"), load_policy(out / "silent")
    ceiling = make_task(TASK).silent_ceiling or 0.0
    scores = {
        "talking team": talking.score(EPISODES),
        "the same team, muted": talking.score(EPISODES, channel=talking.channel.muted()),
        "team trained silent": silent.score(EPISODES),
    }
    print(f"\nSuccess in {EPISODES:,} fresh episodes (95% interval)")
    for label, episodes in scores.items():
        mean, low, high = mean_interval(episodes["success"])
        print(f"  {label:<28} {mean:.3f}  ({low:.3f} to {high:.3f})")
    print(f"  {'proved ceiling without talk':<28} {ceiling:.3f}\n")

    worlds = talking.make_worlds(autoreset=False)
    record(worlds, talking.team(worlds, seed=0), out / "talking.gif", episodes=3, seed=0)
    curves = {
        f"{name} team": read_csv(out / name / "metrics.csv") for name in ("talking", "silent")
    }
    levels = {"proved ceiling without talk": ceiling}
    write_curves(out / "curves.png", f"mappo on {TASK}", curves, ["success"], levels)
    print(f"The talking team at work: {out / 'talking.gif'}")
    print(f"The learning curves:      {out / 'curves.png'}")


def _free_folder(first: Path) -> Path:
    """Made at once, so that two demos do not take the same."""
    names = itertools.chain(
        [first], (first.with_name(f"{first.name}-{n}") for n in itertools.count(2))
    )
    with claimed(names) as folder:
        folder.mkdir()
    return folder
