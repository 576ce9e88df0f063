"""Trains the studies of docs/results.md, and writes each seed's score into docs/scores.csv.

python benchmarks/scores.py STUDY... goes on with what is in --runs. A study is a file of
benchmarks/sweeps/, or `bare`: mappo on each task as if it had no preset.
"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import marl_comm
from marl_comm.analysis.pages import describe_channel
from marl_comm.baselines import load_policy, run_sweep
from marl_comm.baselines.config.catalog import preset_for
from marl_comm.baselines.config.compose import make_config
from marl_comm.baselines.sweep.grid import Run, read_sweep
from marl_comm.envs import make_task

ROOT = Path(__file__).parents[1]
SCORES = ROOT / "docs/scores.csv"
EPISODES, BARE_SEED = 1000, 10


def bare(task: str) -> dict[str, Any]:
    """A grid that undoes the task's preset: the task's own channel, and no curriculum."""
    channel, defaults = make_task(task).channel, preset_for("mappo").settings
    words = {"message_head": "quantised", "losses": ["signalling"]} if channel.symbols > 1 else {}
    usual = make_config({}, defaults | words).as_dict()
    settings = {n: usual[n] for n in preset_for("mappo", task, channel).settings if n in usual}
    own = {"task": task, "seed": BARE_SEED, "channel": channel, "options": {"curriculum": 0.0}}
    return own | {"settings": settings | {"evaluations": 0}}


def sweep_of(study: str) -> Path | dict[str, Any]:
    """What `run_sweep` takes."""
    if study == "bare":
        return {"grid": [bare(task) for task in marl_comm.task_ids()]}
    return ROOT / f"benchmarks/sweeps/{study}.toml"


def rows_of(study: str, run: Run, folder: Path) -> Iterator[dict[str, Any]]:
    """One for each task of the run."""
    team = load_policy(folder)
    if team.plan != run.plan:
        raise SystemExit(f"{folder} has other settings than the study gives today; remove it")
    for policy in team.each_task():
        metric, channel = policy.make_worlds().spec.headline, policy.channel
        channels = {"score": channel} | ({"muted": channel.muted()} if channel.on else {})
        means = {n: policy.score(EPISODES, channel=c)[metric].mean() for n, c in channels.items()}
        yield {
            "study": study,
            "run": run.name,
            "task": policy.task.rpartition("-v")[0],
            "algo": run.plan.algo,
            "channel": describe_channel(channel),
            "curriculum": run.plan.env.options.get("curriculum", 0.0),
            "steps": run.plan.config.steps,
            "seed": run.plan.seed,
            "metric": metric,
            "score": round(float(means["score"]), 4),
            "muted": round(float(means["muted"]), 4) if channel.on else "",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", metavar="STUDY")
    parser.add_argument("--runs", type=Path, default=ROOT / "runs")
    args = parser.parse_args()
    for study in args.studies:
        sweep, out = sweep_of(study), args.runs / study
        run_sweep(sweep, out)
        new = [row for run in read_sweep(sweep) for row in rows_of(study, run, out / run.name)]
        with SCORES.open(encoding="utf-8", newline="") as file:
            kept = [row for row in csv.DictReader(file) if row["study"] != study]
        with SCORES.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(new[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(sorted(kept + new, key=lambda row: row["study"]))


if __name__ == "__main__":
    main()
