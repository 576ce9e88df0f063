"""Sharing a sweep's runs between trainers, which may be processes here or actors on a cluster."""

import math
import queue
import threading
from collections import Counter
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from marl_comm.baselines.batched.together import shapes_of
from marl_comm.baselines.provenance.changes import UserCode
from marl_comm.baselines.runner.interrupts import deferred_stop
from marl_comm.baselines.runner.planning import accept_code, check_code, check_same_run
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.sweep.grid import Run
from marl_comm.baselines.sweep.trainer import (
    Mishap,
    OnProgress,
    TrainerDiedError,
    Unbatched,
    one_line,
)

_POLL_SECONDS = 0.2
_RUNS_A_HELPER = 4  # on a GPU, a batch has a further core for each so many of its runs

More = Callable[[], Run | None]  # asked for a further run whenever a trainer would be idle


@dataclass(frozen=True)
class RunProgress:
    """How far a run has come or, with `over`, how it ended."""

    name: str
    share: float = 0.0  # of its steps
    over: bool = False
    error: str | None = None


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


class Batching(NamedTuple):
    """How many runs a trainer may take at once, and whether it may have other cores' help."""

    runs: int = 1
    helped: bool = False

    def cores(self, runs: int, free: int) -> int:
        return min(1 + self.helped * runs // _RUNS_A_HELPER, free)


class _Job(NamedTuple):
    runs: Sequence[Run]
    trainer: Any
    cores: int


class _Waiting:
    """The runs that no trainer has."""

    def __init__(self, runs: Sequence[Run], more: More | None, most: int) -> None:
        self._runs, self._more, self._most = list(runs), more, most
        self._shapes: dict[tuple[str, int | None], Hashable] = {}
        self._apart: set[str] = set()

    def __bool__(self) -> bool:
        while len(self._runs) < self._most and self._more and (run := self._more()):
            self._runs.append(run)
        return bool(self._runs)

    def take(self) -> list[Run]:
        """The first, and those that can share its batch. Several such batches are of like size."""
        if self._most == 1:
            return [self._runs.pop(0)]
        first = self._key(self._runs[0])
        alike = [run for run in self._runs if self._key(run) == first]
        taken = alike[: math.ceil(len(alike) / math.ceil(len(alike) / self._most))]
        names = {run.name for run in taken}
        self._runs = [run for run in self._runs if run.name not in names]
        return taken

    def put_back(self, run: Run) -> None:
        """To be trained next, and by itself."""
        self._runs.insert(0, run)
        self._apart.add(run.name)

    def _key(self, run: Run) -> Hashable:
        if (stretch := (run.name, run.until)) not in self._shapes:
            self._shapes[stretch] = shapes_of(run.plan), run.until
        return run.name if run.name in self._apart else self._shapes[stretch]


def schedule(
    runs: Sequence[Run],
    out: Path,
    make_trainer: Callable[[], Trainer],
    jobs: Callable[[], int],
    tries: int,
    more: More | None,
    code: UserCode,
    batching: Batching = Batching(),  # noqa: B008
) -> Generator[RunProgress, None, None]:
    """Keep `jobs()` cores busy. A run fails once `tries` trainers have died on it alone."""
    waiting, deaths = _Waiting(runs, more, batching.runs), Counter[str]()
    busy: dict[str, tuple[_Job, threading.Thread]] = {}  # by the name of the first run
    idle: list[Trainer] = []
    inbox: queue.SimpleQueue[tuple[_Job, Any, bool]] = queue.SimpleQueue()

    with deferred_stop() as stop:
        try:
            while not stop.is_set() and (busy or waiting):
                while (free := jobs() - sum(job.cores for job, _ in busy.values())) > 0 and waiting:
                    taken, trainer = waiting.take(), idle.pop() if idle else make_trainer()
                    job = _Job(taken, trainer, batching.cores(len(taken), free))
                    work = (job, out, code, inbox.put)
                    thread = threading.Thread(target=_oversee, args=work, daemon=True)
                    busy[taken[0].name] = job, thread
                    thread.start()
                while idle:
                    idle.pop().close()  # which frees its core
                try:
                    job, news, died = inbox.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    continue
                if isinstance(news, float):
                    yield from (RunProgress(run.name, news) for run in job.runs)
                    continue
                del busy[job.runs[0].name]
                job.trainer.close() if died else idle.append(job.trainer)
                for run, error in zip(job.runs, news, strict=True):
                    deaths[run.name] += died and len(job.runs) == 1
                    if isinstance(error, Unbatched) or (died and deaths[run.name] < tries):
                        waiting.put_back(run)
                    else:
                        yield RunProgress(run.name, 0.0 if error else 1.0, over=True, error=error)
            if busy or waiting:
                raise KeyboardInterrupt(
                    f"stopped; {out} holds each run's last checkpoint, and the same command goes on"
                )
        finally:
            for trainer in (*idle, *(job.trainer for job, _ in busy.values())):
                trainer.close()
            for _, thread in busy.values():
                thread.join()


def _oversee(
    job: _Job, out: Path, code: UserCode, post: Callable[[tuple[_Job, Any, bool]], None]
) -> None:
    """Posts the share that is done; at the end, each run's error and whether the trainer died."""

    def tell(share: float) -> None:
        post((job, float(share), False))

    errors = {run.name: _begin(run, RunFolder(out / run.name), code) for run in job.runs}
    names, until, died = [name for name in errors if not errors[name]], job.runs[0].until, False
    folders = [RunFolder(out / name) for name in names]
    try:
        if folders[1:]:
            results = job.trainer.train_batch(folders, tell, until, job.cores - 1)
        else:
            results = [job.trainer.train(folder, tell, until) for folder in folders]
    except TrainerDiedError as death:
        results, died = [Mishap(death)] * len(names), True
    except BaseException as failure:  # the sweep waits for a last word, whatever happens
        results = [one_line(failure)] * len(names)
    post((job, [*(errors | dict(zip(names, results, strict=True))).values()], died))


def _begin(run: Run, folder: RunFolder, code: UserCode) -> str | None:
    """Here, so that a trainer needs nothing but the folder. Returns the error, if there is one."""
    try:
        with folder.locked():
            if folder.holds_run:
                check_same_run(run.request, run.plan, folder)
                accept_code(folder, run.plan, code)
            else:
                folder.begin(run.plan, code=code)
    except BaseException as failure:
        return one_line(failure)
    return None
