"""Trains the studies of docs/results.md, and writes each seed's score into docs/scores.csv.

python benchmarks/scores.py STUDY... [--only PATTERN] [--jobs N] [--device D] [--check | --forget]

A study is a file of benchmarks/sweeps/. A run
is skipped if any study has its score, for the identity that it would have today. The scores of runs
that the study no longer names are removed. Each score is written as its run ends, so the same
command goes on after a stop.

A change to the code shows in no identity. After one, --forget marks the scores that it may have
altered as out of date and deletes their runs; the command without it then measures them again.
"""

import argparse
import csv
import io
import logging
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from marl_comm.analysis.output.pages import describe_channel
from marl_comm.baselines import load_policy
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.runs.identity import identify
from marl_comm.baselines.runs.naming import SIZES, message_bits, spell
from marl_comm.baselines.sweep.grid import Run, read_sweep
from marl_comm.baselines.sweep.running import TrainerPool
from marl_comm.cli.flags import add_pool_flags, pool_keywords
from marl_comm.core.channel import Channel
from marl_comm.core.support.files import write_bytes

ROOT = Path(__file__).parents[1]
SCORES = ROOT / "docs/scores.csv"
EPISODES = 1000
COLUMNS = ["study", "run", "task", "algo", "channel", "rules", "rounds", "bits", "curriculum"]
COLUMNS += ["aids", "steps", "seed", "metric", "score", "muted", "settings"]
Row = dict[str, Any]


def runs_of(study: str) -> list[Run]:
    return read_sweep(ROOT / f"benchmarks/sweeps/{study}.toml")


def key_of(plan: Plan) -> tuple[str, str]:
    """What a run shares with the rows that hold its score."""
    return identify(plan).digest(), str(plan.seed)


def key_in(row: Row) -> tuple[str, str]:
    return row["settings"], str(row["seed"])


def folder_name(run: Run) -> str:
    """With its identity, so that a run of other settings is never in the way."""
    return f"{run.name}-{key_of(run.plan)[0]}"


def described(plan: Plan, channel: Channel) -> Row:
    """The columns that say what was trained."""
    fields = {f"channel.{name}": value for name, value in channel.changed().items()}
    rules = {n: x for n, x in fields.items() if n not in (*SIZES, "channel.rounds")}
    return {
        "algo": plan.algo,
        "channel": describe_channel(channel),
        "rules": spell(rules),
        "rounds": channel.rounds,
        "bits": f"{round(message_bits(channel), 2):g}",
        "curriculum": plan.env.options.get("curriculum", 0.0),
        "aids": spell(plan.env.aids()),
        "steps": plan.config.steps,
        "seed": plan.seed,
        "settings": key_of(plan)[0],
    }


def rows_of(run: Run, folder: Path) -> Iterator[Row]:
    """One for each task of the run."""
    for policy in load_policy(folder).each_task():
        metric, channel = policy.make_worlds().spec.headline, policy.channel
        channels = {"score": channel} | ({"muted": channel.muted()} if channel.on else {})
        means = {n: policy.score(EPISODES, channel=c)[metric].mean() for n, c in channels.items()}
        yield described(run.plan, channel) | {
            "task": policy.task.rpartition("-v")[0],
            "metric": metric,
            "score": round(float(means["score"]), 4),
            "muted": round(float(means["muted"]), 4) if channel.on else "",
        }


def read_scores() -> list[Row]:
    with SCORES.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def record(study: str, run: Run, rows: Iterable[Row]) -> None:
    new = [row | {"study": study, "run": run.name} for row in rows]
    rewrite(lambda old: [*(r for r in old if (r["study"], r["run"]) != (study, run.name)), *new])
    print(study, run.name, *(row["score"] for row in new), flush=True)


def rewrite(change: Callable[[list[Row]], Iterable[Row]]) -> None:
    with FileLock(Path(tempfile.gettempdir()) / "marl-comm-scores.lock"):  # studies run at once
        writer = csv.DictWriter(text := io.StringIO(), COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(sorted(change(read_scores()), key=lambda row: (row["study"], row["run"])))
        write_bytes(SCORES, text.getvalue().encode())


def chosen(study: str, only: str) -> list[Run]:
    return [run for run in runs_of(study) if re.search(only, run.name)]


def unscored(runs: Sequence[Run]) -> list[Run]:
    scored = set(map(key_in, read_scores()))
    return [run for run in runs if key_of(run.plan) not in scored]


def forget(runs: Sequence[Run], home: Path) -> None:
    """Their rows stay, so that the tables stay whole until the new scores are in."""
    keys = {key_of(run.plan) for run in runs}
    for run in runs:
        for folder in home.glob(f"*/{folder_name(run)}"):  # in whichever study trained it
            shutil.rmtree(folder)
    rewrite(lambda rows: (row | {"settings": ""} if key_in(row) in keys else row for row in rows))


def bring_up_to_date(study: str, only: str, pool: TrainerPool) -> list[str]:
    """Returns the failures."""

    def is_gone(row: Row) -> bool:
        return (
            row["study"] == study and row["run"] not in names and bool(re.search(only, row["run"]))
        )

    runs, scored = chosen(study, only), read_scores()
    names = {run.name for run in runs}
    for run in runs:
        key = key_of(run.plan)
        same = [row for row in scored if key_in(row) == key]
        if same and not any((row["study"], row["run"]) == (study, run.name) for row in same):
            record(study, run, {row["task"]: row for row in same}.values())
    rewrite(lambda rows: (row for row in rows if not is_gone(row)))
    return train_and_record(study, unscored(runs), pool)


def train_and_record(study: str, runs: Sequence[Run], pool: TrainerPool) -> list[str]:
    """Returns the failures, none of which stops the other runs."""
    by_folder, failures, out = {folder_name(run): run for run in runs}, [], pool.out
    left = pool.left_of([replace(run, name=name) for name, run in by_folder.items()])
    for name in sorted(by_folder.keys() - {run.name for run in left}):
        record(study, by_folder[name], rows_of(by_folder[name], out / name))
    if left:
        with closing(pool.train(left)) as all_news:
            for news in all_news:
                if news.error:
                    failures.append(f"{study} {news.name}: {news.error}")
                elif news.over:
                    record(
                        study, by_folder[news.name], rows_of(by_folder[news.name], out / news.name)
                    )
    return failures


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("studies", nargs="+", metavar="STUDY")
    parser.add_argument("--only", default="", metavar="PATTERN", help="That a run's name must hold")
    add_pool_flags(parser)
    parser.add_argument("--runs", type=Path, default=ROOT / "runs")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--check", action="store_true", help="List what would be trained")
    instead.add_argument("--forget", action="store_true", help="Mark the scores as out of date")
    args, failures = parser.parse_args(words), []
    logging.basicConfig(format="%(message)s")
    logging.getLogger("marl_comm").setLevel(logging.INFO)  # which runs train as a batch
    for study in args.studies:
        if args.forget:
            forget(chosen(study, args.only), args.runs)
        elif args.check:
            for run in unscored(chosen(study, args.only)):
                print(study, run.name, f"{run.plan.config.steps:,} steps")
        else:
            pool = TrainerPool(args.runs / study, RuntimeConfig(**pool_keywords(args)), args.jobs)
            failures += bring_up_to_date(study, args.only, pool)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
