"""Resident memory at each tenth of a run that saves every second. It should be flat.

Usage: python benchmarks/memory.py [ALGO [UPDATES]]
"""

import sys
import tempfile

import psutil

from marl_comm.baselines import train
from marl_comm.baselines.runner.callbacks import Status

NUM_ENVS, ROLLOUT = 32, 4


def main(algo: str = "a3c3", updates: str = "5000") -> None:
    shown = 0

    def report(status: Status) -> None:
        nonlocal shown
        if status.passed(shown, 10):
            shown = status.steps
            print(f"{shown:>10,} steps  {psutil.Process().memory_info().rss / 2**20:6.1f} MiB")

    settings = {"num_envs": NUM_ENVS, "rollout": ROLLOUT, "evaluations": 10}
    with tempfile.TemporaryDirectory() as out:
        steps = int(updates) * NUM_ENVS * ROLLOUT
        train("signal", algo, out=out, steps=steps, checkpoint_seconds=1, report=report, **settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
