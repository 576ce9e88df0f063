"""Showing how training goes: a bar on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from marl_comm.baselines.runner.callbacks import Status

_LINES = 10


def describe(status: Status) -> str:
    """Steps, return, success, speed and time left."""
    parts = [f"{status.steps:,} steps"]
    for name, digits in (("return", 2), ("success", 3)):
        if latest := next((row for row in reversed(status.rows) if name in row), None):
            parts.append(f"{name} {latest[name]:.{digits}f}")
    if status.seconds:
        speed = status.steps / status.seconds
        left = timedelta(seconds=round(max(0, status.total - status.steps) / speed))
        parts += [f"{speed:,.0f}/s", f"{left} left"]
    return "  ".join(parts)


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
