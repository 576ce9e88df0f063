"""One run of a sweep as a piece of work, and the news that comes back from it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from marl_comm.baselines.config.plan import Request, check_agrees
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.sweep.grid import Run

_NEWS_SECONDS = 0.5


@dataclass(frozen=True)
class News:
    """How far a run has come or, with `over`, how it ended."""

    name: str
    share: float = 0.0  # of its steps
    over: bool = False
    error: str | None = None


def unfinished(runs: Sequence[Run], out: Path) -> list[Run]:
    """The runs that are left to train. Refuses a sweep that contradicts a run in `out`."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file; name a folder for the sweep")
    left = []
    for run in runs:
        folder = RunFolder(out / run.name)
        try:
            stored = folder.plan()
        except ValueError:  # not begun; or damaged, which fails that run alone
            left.append(run)
            continue
        check_agrees(run.request, stored, folder.path)
        if not folder.finished:
            left.append(run)
    return left


def train_one(
    name: str, request: Request, folder: Path, runtime: RuntimeConfig, tell: Callable[[News], None]
) -> News:
    """Begin or resume a run, and say how it ended. Only Ctrl-C and SIGTERM are raised."""
    from marl_comm.baselines.runner.loop import Status
    from marl_comm.baselines.training import train_request

    told = 0.0

    def report(status: Status) -> None:
        nonlocal told
        if (now := time.monotonic()) - told >= _NEWS_SECONDS:
            told = now
            tell(News(name, min(1.0, status.steps / status.total)))

    try:
        train_request(request, folder, runtime, resume=True, report=report)
    except Exception as error:  # a user's task may raise anything
        return failure(name, error)
    return News(name, 1.0, over=True)


def failure(name: str, error: BaseException) -> News:
    """The news of an error, in one line."""
    kind = [] if isinstance(error, ValueError | OSError) else [f"{type(error).__name__}:"]
    return News(name, over=True, error=" ".join([*kind, *str(error).split()]))
