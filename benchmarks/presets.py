"""How mappo does on every task with its preset, and with the bare defaults that a new task gets.

python benchmarks/presets.py [TASK...] trains what is missing in --out, and prints a Markdown table.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

from speed import header, row

import marl_comm
from marl_comm.baselines import load_policy, run_sweep
from marl_comm.baselines.config.catalog import preset_for
from marl_comm.baselines.config.compose import make_config
from marl_comm.envs import make_task


def bare(task: str) -> dict[str, Any]:
    """A grid that undoes the task's preset: the task's own channel, and no curriculum."""
    preset, usual = (
        preset_for("mappo", task),
        make_config({}, preset_for("mappo").settings).as_dict(),
    )
    settings = {name: usual[name] for name in preset.settings if name in usual}
    own = {"channel": make_task(task).channel, "options": {"curriculum": 0.0}}
    return own | {"settings": settings | {"evaluations": 0}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=marl_comm.task_ids(), metavar="TASK")
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("runs/presets"))
    args = parser.parse_args()
    tasks = [marl_comm.envs.full_id(task) for task in args.tasks]
    grids = [
        {"name": name, "task": task, "seed": args.seed} | own
        for task in tasks
        for name, own in (("bare", bare(task)), ("preset", {"settings": {"evaluations": 0}}))
    ]
    teams = map(load_policy, run_sweep({"grid": grids}, args.out))
    header("Task", "Metric", "Bare defaults", "Preset", "The preset's steps")
    for task in tasks:
        metric, pair = make_task(task).headline, list(itertools.islice(teams, 2))
        means = [team.score()[metric].mean() for team in pair]
        scores = [f"{mean:.{3 if abs(mean) < 5 else 1}f}" for mean in means]
        row(
            f"`{task.removesuffix('-v0')}`",
            metric,
            *scores,
            f"{pair[1].plan.config.steps / 1e6:g}M",
        )


if __name__ == "__main__":
    main()
