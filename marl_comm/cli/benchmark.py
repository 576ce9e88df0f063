"""`marl-comm benchmark`: rank one method against the built-in ones."""

from __future__ import annotations

import argparse
import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from marl_comm.cli import figures
from marl_comm.cli.flags import add_code_flag, add_pool_flags, pool_keywords
from marl_comm.cli.sweep import SOME_FAILED
from marl_comm.core.support.errors import require_extra, whole_number
from marl_comm.core.support.processes import usable_cores

if TYPE_CHECKING:
    from marl_comm.baselines.benchmark.running import BenchmarkProgress

_QUIET_SECONDS = 20  # between two lines
_WARM_RUNS = 3  # a core's, after which its own pace tells more than the stored one


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--algo", required=True, metavar="NAME", help="A baseline; --import registers your own")
    add("--track", help="open or narrow (default: both)")
    add("--quick", action="store_true", help="A first look: no tuning, fewer steps and seeds")
    add("--out", type=Path, metavar="DIR", help="Default: runs/benchmark-NAME")
    add("--update", metavar="NAME", help="Learn by another update than the baseline's own")
    add("--seed", type=int, help="The first of the final seeds (default: 100)")
    add_pool_flags(parser)
    add("--ray-address", metavar="HOST:PORT", help="Train on this Ray cluster")
    add_code_flag(parser)
    figures.add_style_arguments(parser, ("pdf", "png", "tex"))


def run(args: argparse.Namespace) -> int:
    require_extra("baselines", "the benchmark")
    from marl_comm.analysis.ranking.benchmarking import PAPER, benchmark, folder_of
    from marl_comm.analysis.ranking.earlier import DATA, PAGE
    from marl_comm.baselines.benchmark.suite import load_suite, method_name

    out = folder_of(method_name(args.algo, args.update), args.quick, args.out)
    cores = usable_cores() if args.jobs is None else whole_number("--jobs", args.jobs, 1)
    budget = load_suite().budgets["quick" if args.quick else "full"]
    lines = _Lines(budget.seconds, cores, out)
    flags = ("track", "quick", "update", "seed", "jobs", "ray_address", "accept_code_change")
    keywords = (
        {name: getattr(args, name) for name in flags} | figures.style(args) | pool_keywords(args)
    )
    data = benchmark(args.algo, out=out, report=lines, **keywords)
    print(*data["findings"], sep="\n")
    print(f"Wrote {out / PAGE}, {DATA}, and figures and tables in {PAPER}/")
    results = [methods[data["method"]] for methods in data["tracks"].values()]
    failed_trials = [
        task["failed_trials"] for result in results for task in result["runs"].values()
    ]
    untuned = budget.trials and budget.trials in failed_trials
    return SOME_FAILED if untuned or any(result["failed"] for result in results) else 0


class _Lines:
    """Says how long it will take, and then now and again how far it is."""

    def __init__(self, seconds: float, cores: int, out: Path) -> None:
        self._seconds, self._cores, self._out = seconds, cores, out
        self._began = self._printed = time.monotonic()
        self._done_before = 0.0

    def __call__(self, news: BenchmarkProgress) -> None:
        now, left = time.monotonic(), news.total - news.done
        if not news.name:
            self._began, self._done_before = now, news.done
            cost = _duration(left * self._seconds / self._cores)
            print(f"{news.total} runs in {self._out}, of which {left:.0f} are left.", end=" ")
            print(f"A usual method takes {cost} on {self._cores} core{'s' * (self._cores > 1)}.")
        elif news.error:
            print(f"FAILED {news.name}: {news.error}")
        elif now - self._printed >= _QUIET_SECONDS:
            self._printed, made = now, news.done - self._done_before
            warm = made >= _WARM_RUNS * self._cores
            pace = (now - self._began) / made if warm else self._seconds / self._cores
            clock = timedelta(seconds=round(now - self._began))
            print(f"{clock} {news.done / news.total:.0%}, with {_duration(left * pace)} to go")
        print(end="", flush=True)


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    return f"about {minutes} minute{'s' * (minutes > 1)}" if minutes else "under a minute"
