"""`marl-comm benchmark`: rank one method against the built-in ones."""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    add("--out", type=Path, metavar="DIR", help="Default: runs/benchmark-NAME")
    add("--update", metavar="NAME", help="Learn by another update than the baseline's own")
    add_shared_arguments(parser)


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that `compare` has too."""
    add = parser.add_argument
    add("--quick", action="store_true", help="A first look: no tuning, and fewer seeds")
    add("--seed", type=int, help="The first of the final seeds (default: 100)")
    add_pool_flags(parser)
    add("--ray-address", metavar="HOST:PORT", help="Train on this Ray cluster")
    add_code_flag(parser)
    figures.add_style_arguments(parser, ("pdf", "png", "tex"))


def shared_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags and `--track`, as keywords."""
    flags = ("track", "quick", "seed", "jobs", "ray_address", "accept_code_change")
    return {name: getattr(args, name) for name in flags} | figures.style(args) | pool_keywords(args)


def run(args: argparse.Namespace) -> int:
    require_extra("baselines", "the benchmark")
    from marl_comm.analysis.ranking.benchmarking import benchmark, folder_of
    from marl_comm.baselines.benchmark.methods import method_name
    from marl_comm.baselines.benchmark.suite import load_suite

    out = folder_of(method_name(args.algo, args.update), args.quick, args.out)
    counter = RunCounter(out, args.jobs, load_suite().seconds)
    data = benchmark(
        args.algo, out=out, update=args.update, report=counter, **shared_keywords(args)
    )
    counter.finish(data["findings"])
    results = [methods[data["method"]] for methods in data["tracks"].values()]
    return SOME_FAILED if any(result["failed"] for result in results) else 0


class RunCounter:
    """Says how many runs there are, and then now and again how far it is."""

    def __init__(self, out: Path, jobs: int | None, seconds: float | None = None) -> None:
        """`seconds` are those of a usual run, if they are known."""
        self._cores = usable_cores() if jobs is None else whole_number("--jobs", jobs, 1)
        self._out, self._pace = out, seconds and seconds / self._cores
        self._began = self._printed = time.monotonic()
        self._done_before = 0.0

    def __call__(self, news: BenchmarkProgress) -> None:
        now, left, cores = time.monotonic(), news.total - news.done, self._cores
        if not news.name:
            self._began, self._printed, self._done_before = now, now, news.done
            line = f"{news.total} runs in {self._out}, of which {left:.0f} are left."
            if self._pace:
                cost = _duration(left * self._pace)
                line += f" A usual method takes {cost} on {cores} core{'s' * (cores > 1)}."
            print(line)
        elif news.error:
            print(f"FAILED {news.name}: {news.error}")
        elif now - self._printed >= _QUIET_SECONDS:
            self._printed, made = now, news.done - self._done_before
            pace = (now - self._began) / made if made >= _WARM_RUNS * cores else self._pace
            line = f"{timedelta(seconds=round(now - self._began))} {news.done / news.total:.0%}"
            print(f"{line}, with {_duration(left * pace)} to go" if pace else line)
        print(end="", flush=True)

    def finish(self, findings: Sequence[str]) -> None:
        from marl_comm.analysis.compare.verdict_report import DATA, PAGE
        from marl_comm.analysis.ranking.benchmarking import PAPER

        print(*findings, sep="\n")
        print(f"Wrote {self._out / PAGE}, {DATA}, and figures and tables in {PAPER}/")


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    return f"about {minutes} minute{'s' * (minutes > 1)}" if minutes else "under a minute"
