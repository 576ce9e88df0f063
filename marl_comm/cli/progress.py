"""Showing how training goes: a bar on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from marl_comm.core.support.processes import usable_cores

if TYPE_CHECKING:
    from marl_comm.baselines.runner.callbacks import Status

MOST_SHOWN = 16  # runs in training
_LINES = 10
_LONG_SECONDS = 60  # left of a run, for workers to be worth their start
_SETTLED_SECONDS = 5  # after which the speed is known


def describe(status: Status) -> str:
    """Steps, return, success, speed and time left."""
    from marl_comm.baselines.config.objective import followed_metrics

    parts = [f"{status.steps:,} steps"]
    for name in followed_metrics(status.policy.plan):
        if latest := next((row for row in reversed(status.rows) if name in row), None):
            parts.append(f"{name} {latest[name]:.{3 if name == 'success' else 2}f}")
    if status.seconds:
        speed = status.steps / status.seconds
        left = timedelta(seconds=round(max(0, status.total - status.steps) / speed))
        parts += [f"{speed:,.0f}/s", f"{left} left"]
    return "  ".join(parts)


def describe_shares(shares: Mapping[str, float]) -> str:
    """How far the runs in training have come."""
    each = [f"{name} {share:.0%}" for name, share in shares.items()]
    return ", ".join(each[:MOST_SHOWN]) + f" and {len(each) - MOST_SHOWN} more" * bool(
        each[MOST_SHOWN:]
    )


class IdleCores:
    """A callback that says once if a long run could use more of the machine."""

    def __init__(self, workers: Any) -> None:
        self._workers, self._said = workers, False
        self._first: tuple[int, float] | None = None  # after any compiling

    def __call__(self, status: Status) -> None:
        self._first = self._first or (status.steps, status.seconds)
        steps, seconds = status.steps - self._first[0], status.seconds - self._first[1]
        if self._said or seconds < _SETTLED_SECONDS:
            return
        plan, cores, used = status.policy.plan, usable_cores(), max(1, int(self._workers))
        most = min(cores, plan.config.num_envs // len(plan.env.tasks))
        if most > used and (status.total - status.steps) * seconds / steps > _LONG_SECONDS:
            self._said = True
            print(
                f"This run uses {used} of {cores} cores. If the others are idle, stop it with "
                f"Ctrl-C and go on faster with --resume --workers {most}.",
                flush=True,
            )


class TrainingProgress:
    """Shows any number of runs at once."""

    def __enter__(self) -> Self:
        from rich.progress import BarColumn, Progress, TextColumn

        label, text = (
            TextColumn(f"{{task.{n}}}", markup=False) for n in ("description", "fields[text]")
        )
        self._bars = Progress(label, BarColumn(16), text) if sys.stdout.isatty() else None
        self._announced = False
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars and self._announced:
            self._bars.stop()

    def reporter(self, label: str) -> Callable[[Status], None]:
        """The `report` for one run."""
        bar = self._bars.add_task(label, text="starting") if self._bars else None
        printed = 0

        def report(status: Status) -> None:
            nonlocal printed
            if not self._announced:
                self._announced = True
                print("Return is an episode's reward sum, averaged over agents.", flush=True)
                if self._bars:
                    self._bars.start()
            if self._bars and bar is not None:
                self._bars.update(
                    bar, completed=status.steps, total=status.total, text=describe(status)
                )
            elif status.passed(printed, _LINES):
                printed = status.steps
                share = min(1, status.steps / status.total)
                print(f"{label} {share:4.0%}  {describe(status)}", flush=True)

        return report
