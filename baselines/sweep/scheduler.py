"""Sharing a sweep's runs between trainers, which may be processes here or actors on a cluster."""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.provenance.changes import UserCode
from marl_comm.baselines.runner.callbacks import Status, as_callback
from marl_comm.baselines.runner.interrupts import deferred_stop
from marl_comm.baselines.runner.planning import accept_code, check_code, check_same_run
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.sweep.grid import Run
from marl_comm.baselines.training import resume_run
from marl_comm.core.support.errors import is_out_of_memory

_NEWS_SECONDS = 0.5
_POLL_SECONDS = 0.2

OnProgress = Callable[[float], None]  # takes the share of a run's steps that are done
More = Callable[[], Run | None]  # asked for a further run whenever a trainer would be idle


@dataclass(frozen=True)
class RunProgress:
    """How far a run has come or, with `over`, how it ended."""

    name: str
    share: float = 0.0  # of its steps
    over: bool = False
    error: str | None = None


class Mishap(str):
    """An error that tells nothing of a run's settings, such as a full disk or a killed trainer."""


class TrainerDiedError(Exception):
    """A trainer is gone, and its run is left at its last checkpoint."""


class Trainer(Protocol):
    """Trains one run after another, since starting takes seconds."""

    def train(self, folder: RunFolder, tell: OnProgress, until: int | None) -> str | None:
        """Go on with a run that has been begun, and return its error if it has one."""

    def close(self) -> None:
        """Stop, saving if it can. Another thread may be within `train`."""


def unfinished(runs: Sequence[Run], out: Path, code: UserCode | None = None) -> list[Run]:
    """The runs that are left to train. Refuses a sweep that contradicts a run in `out`."""
    code = code or UserCode()
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file; name a folder for the sweep")
    left = []
    for run in runs:
        folder = RunFolder(out / run.name)
        try:
            folder.plan()
        except ValueError:  # not begun; or damaged, which fails that run alone
            left.append(run)
            continue
        check_same_run(run.request, run.plan, folder)
        check_code(folder, run.plan, code)
        if not folder.finished:
            left.append(run)
    return left


def schedule(
    runs: Sequence[Run],
    out: Path,
    make_trainer: Callable[[], Trainer],
    jobs: Callable[[], int],
    tries: int,
    more: More | None,
    code: UserCode,
) -> Generator[RunProgress, None, None]:
    """Train `jobs()` runs at a time. A run fails once `tries` trainers have died on it."""
    waiting, deaths = deque(runs), Counter[str]()
    busy: dict[str, tuple[Run, Trainer, threading.Thread]] = {}
    idle: list[Trainer] = []
    inbox: queue.SimpleQueue[tuple[RunProgress, bool]] = queue.SimpleQueue()

    def has_work() -> bool:
        if not waiting and more and (run := more()):
            waiting.append(run)
        return bool(waiting)

    with deferred_stop() as stop:
        try:
            while not stop.is_set() and (busy or has_work()):
                while len(busy) < jobs() and has_work():
                    run, trainer = waiting.popleft(), idle.pop() if idle else make_trainer()
                    work = (run, RunFolder(out / run.name), trainer, code, inbox.put)
                    thread = threading.Thread(target=_oversee, args=work, daemon=True)
                    busy[run.name] = run, trainer, thread
                    thread.start()
                while idle:
                    idle.pop().close()  # which frees its core
                try:
                    news, died = inbox.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    continue
                if news.over:
                    run, trainer, _ = busy.pop(news.name)
                    if died:
                        trainer.close()
                        deaths[run.name] += 1
                        if deaths[run.name] < tries:
                            waiting.appendleft(run)
                            continue
                    else:
                        idle.append(trainer)
                yield news
            if busy or has_work():
                raise KeyboardInterrupt(
                    f"stopped; {out} holds each run's last checkpoint, and the same command goes on"
                )
        finally:
            for trainer in (*idle, *(trainer for _, trainer, _ in busy.values())):
                trainer.close()
            for *_, thread in busy.values():
                thread.join()


def train_one(
    folder: RunFolder,
    runtime: RuntimeConfig,
    tell: OnProgress,
    until: int | None,
    stop: threading.Event | None = None,
) -> str | None:
    """What a trainer's own process does with a run. Returns its error, if it has one."""
    told = 0.0

    def report(status: Status) -> None:
        nonlocal told
        if (stop and stop.is_set()) or (until and status.steps >= until):
            status.stop()
        elif (now := time.monotonic()) - told >= _NEWS_SECONDS:
            told = now
            tell(min(1.0, status.steps / status.total))

    try:
        resume_run(folder, runtime, [as_callback(report, "on_start", "on_update")])
    except Exception as error:  # a user's task may raise anything
        return one_line(error)
    return None


def one_line(error: BaseException) -> str:
    """An error's message, after its type unless it is one of our refusals."""
    kind = [] if isinstance(error, ValueError | OSError) else [f"{type(error).__name__}:"]
    line = " ".join([*kind, *str(error).split()])
    return Mishap(line) if isinstance(error, OSError) or is_out_of_memory(error) else line


def _oversee(
    run: Run,
    folder: RunFolder,
    trainer: Trainer,
    code: UserCode,
    post: Callable[[tuple[RunProgress, bool]], None],
) -> None:
    """Begin the run's folder here, so that a trainer needs nothing but that folder."""
    error: str | None = None
    died = False
    try:
        with folder.locked():
            if folder.holds_run:
                check_same_run(run.request, run.plan, folder)
                accept_code(folder, run.plan, code)
            else:
                folder.begin(run.plan, code=code)
        error = trainer.train(
            folder, lambda share: post((RunProgress(run.name, share), False)), run.until
        )
    except TrainerDiedError as death:
        error, died = Mishap(death), True
    except BaseException as failure:  # the sweep waits for a last word, whatever happens
        error = one_line(failure)
    post((RunProgress(run.name, 0.0 if error else 1.0, over=True, error=error), died))
