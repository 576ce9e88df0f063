"""`marl-comm tune`."""

from __future__ import annotations

import argparse
import shlex
import sys
import time
from datetime import timedelta
from statistics import fmean
from typing import TYPE_CHECKING

from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.cli.flags import Parser
from marl_comm.cli.progress import describe_shares
from marl_comm.cli.train import add_run_flags, run_keywords
from marl_comm.core.support.errors import require_extra

if TYPE_CHECKING:
    from marl_comm.baselines.tuning.search import Tuned, TuningProgress

_QUIET_SECONDS = 30  # the longest wait for a line


def add_arguments(parser: Parser) -> None:
    parser.usage = "marl-comm tune TASK [--algo NAME] [--trials N] [--steps S] [--out DIR] [flags]"
    parser.add_argument("--trials", type=int, default=24, metavar="N", help="Default: 24")
    parser.add_argument("--out", metavar="DIR", help="Default: runs/tune-TASK-ALGO")
    parser.add_argument("--jobs", type=int, metavar="N", help="Cores to keep busy (default: all)")
    parser.add_argument(
        "--fresh-seeds", type=int, default=3, metavar="N", help="Seeds to report on (default: 3)"
    )
    names = ("device", "batch_runs", "compile", "checkpoint_seconds")
    machine = {name: RuntimeConfig.docs()[name] for name in names}
    add_run_flags(parser, machine | {"ray_address": "Train on this Ray cluster"})


def run(args: argparse.Namespace) -> None:
    require_extra("baselines", "tuning")
    from marl_comm.baselines import tune

    search = {name: getattr(args, name) for name in ("trials", "jobs", "fresh_seeds")}
    tuned = tune(args.task, args.algo, report=_Lines(args.trials), **search, **run_keywords(args))
    print(_summary(tuned))
    words = ["marl-comm", "train", "--config", str(tuned.config)]
    words += [word for module in args.imports for word in ("--import", module)]
    print(f"Wrote {tuned.config}. Train with it: {shlex.join(words)}")


class _Lines:
    """Prints a line for each run that ends, and now and then how far the others are."""

    def __init__(self, trials: int) -> None:
        self._trials, self._shares = trials, dict[str, float]()
        self._began = self._printed = time.monotonic()

    def __call__(self, news: TuningProgress) -> None:
        from marl_comm.baselines.runs.naming import spell

        now, trial, self._shares[news.name] = time.monotonic(), news.trial, news.share
        if trial and trial.state != "running":
            scored = f"{trial.scores[-1]:.4g}" if trial.scores else ""
            outcome = {
                "finished": f"scored {scored}",
                "stopped": f"stopped at {news.share:.0%}, with {scored}",
                "failed": f"failed: {trial.error}",
            }[trial.state]
            values = spell(news.changes) or "the defaults"
            text = f"trial {trial.number} of {self._trials} ({values}) {outcome}"
            del self._shares[news.name]
        elif not trial and news.share == 1:
            text = f"trained {news.name}"
            del self._shares[news.name]
        elif now - self._printed >= _QUIET_SECONDS:
            text = describe_shares(self._shares)
        else:
            return
        self._printed = now
        print(timedelta(seconds=round(now - self._began)), text)
        sys.stdout.flush()


def _summary(tuned: Tuned) -> str:
    from marl_comm.baselines.runs.naming import spell

    def line(label: str, scores: list[float]) -> str:
        each = ", ".join(f"{score:.4g}" for score in scores)
        return f"  {label:<9} {fmean(scores):.4g}  ({each})"

    seeds = ", ".join(map(str, tuned.seeds))
    better = " (less is better)" * tuned.lower_is_better
    lines = [f"The best trial has {spell(tuned.changes) or 'the defaults'}."]
    lines += [f"Mean {tuned.metric}{better} on seeds that no trial had, {seeds}:"]
    lines += [line("tuned", tuned.scores), line("defaults", tuned.default_scores)]
    gain = fmean(tuned.scores) - fmean(tuned.default_scores)
    if tuned.changes and (gain >= 0 if tuned.lower_is_better else gain <= 0):
        lines.append("So it is no better than the defaults. Try more --trials, or more --steps.")
    return "\n".join(lines)
