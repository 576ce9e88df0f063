"""`marl-comm sweep`."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.cli.flags import add_code_flag, add_pool_flags, pool_keywords
from marl_comm.cli.progress import MOST_SHOWN, describe_shares
from marl_comm.core.support.errors import require_extra, whole_number

if TYPE_CHECKING:
    from marl_comm.baselines.sweep.grid import Run
    from marl_comm.baselines.sweep.running import TrainerPool
    from marl_comm.baselines.sweep.scheduler import RunProgress

SOME_FAILED = 1
_QUIET_SECONDS = 30  # without a terminal, the longest wait for a line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    docs, usual = RuntimeConfig.docs(), RuntimeConfig()
    parser.add_argument("file", metavar="FILE", help="A TOML grid of runs")
    parser.add_argument("--out", type=Path, metavar="DIR", help="Default: runs/ and FILE's name")
    parser.add_argument("--check", action="store_true", help="Check and list the runs; train none")
    parser.add_argument("--table", type=Path, metavar="FILE", help="Write a .csv with a row a run")
    parser.add_argument("--ray-address", metavar="HOST:PORT", help="Train on this Ray cluster")
    add_code_flag(parser)
    add_pool_flags(parser)
    parser.add_argument(
        "--checkpoint-seconds",
        type=float,
        default=usual.checkpoint_seconds,
        metavar="X",
        help=docs["checkpoint_seconds"],
    )


def run(args: argparse.Namespace) -> int:
    require_extra("baselines", "a sweep")
    from marl_comm.baselines.provenance.changes import UserCode
    from marl_comm.baselines.sweep.grid import read_sweep
    from marl_comm.baselines.sweep.running import TrainerPool, sweep_folder
    from marl_comm.baselines.sweep.scheduler import unfinished
    from marl_comm.baselines.sweep.table import check_table_path, results_table, write_table

    if args.jobs is not None:
        whole_number("--jobs", args.jobs, 1)
    if args.table:
        check_table_path(args.table)
    runtime = RuntimeConfig(checkpoint_seconds=args.checkpoint_seconds, **pool_keywords(args))
    code = UserCode(args.accept_code_change)
    out, runs = sweep_folder(args.file, args.out), read_sweep(args.file)
    left = unfinished(runs, out, code)
    print(f"{len(runs)} runs in {out}: {len(runs) - len(left)} finished, {len(left)} to train.")
    if args.check:
        _list(runs, left)
        return 0
    failed = train_and_follow(TrainerPool(out, runtime, args.jobs, args.ray_address, code), runs)
    if args.table and (done := [run for run in runs if run.name not in failed]):
        folders, named = [out / run.name for run in done], [run.plan.env.task for run in done]
        write_table(args.table, results_table(folders, trust=named))
        print(f"Wrote {args.table}")
    return SOME_FAILED if failed else 0


def train_and_follow(pool: TrainerPool, runs: Sequence[Run]) -> set[str]:
    """Train what is left of the runs, and show how it goes. Returns the names of failures."""
    failures = []
    if left := pool.left_of(runs):
        with closing(pool.train(left)) as news:
            failures = _follow(_with_bars(news, len(left)) if sys.stdout.isatty() else news, left)
        finished = len(runs) - len(failures)
        print(f"{finished} of {len(runs)} runs are finished, in {pool.out}.", flush=True)
    for failure in failures:
        print(f"failed: {failure.name}: {failure.error}", file=sys.stderr)
    return {failure.name for failure in failures}


def _list(runs: Sequence[Run], left: Sequence[Run]) -> None:
    to_train = {run.name for run in left}
    for run in runs:
        state = "to train" if run.name in to_train else "finished"
        print(f"  {state}  {run.plan.config.steps:>13,} steps  {run.name}")


def _follow(all_news: Iterable[RunProgress], runs: Sequence[Run]) -> list[RunProgress]:
    """Print a line for each run that ends, and return the failures."""
    began = printed = time.monotonic()
    ended: list[RunProgress] = []
    shares: dict[str, float] = {}
    for news in all_news:
        now, shares[news.name] = time.monotonic(), news.share
        if news.over:
            ended.append(news)
            del shares[news.name]
            text = f"{'FAILED' if news.error else 'finished'} {news.name}"
        elif now - printed >= _QUIET_SECONDS and not sys.stdout.isatty():
            text = describe_shares(shares)
        else:
            continue
        printed = now
        print(f"[{len(ended)}/{len(runs)}] {timedelta(seconds=round(now - began))} {text}")
        sys.stdout.flush()
    return [news for news in ended if news.error]


def _with_bars(all_news: Iterable[RunProgress], count: int) -> Iterator[RunProgress]:
    """Pass the news on, with a bar for the sweep and one for each run in training."""
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

    label = TextColumn("{task.description}", markup=False)
    with Progress(BarColumn(16), TaskProgressColumn(), label, transient=True) as progress:
        whole, bars = progress.add_task("all runs", total=count), dict[str, TaskID]()
        for news in all_news:
            if news.name not in bars:
                shown = len(bars) < MOST_SHOWN
                bars[news.name] = progress.add_task(news.name, total=1, visible=shown)
            progress.update(bars[news.name], completed=news.share)
            if news.over:
                progress.remove_task(bars.pop(news.name))
                progress.advance(whole)
            yield news
