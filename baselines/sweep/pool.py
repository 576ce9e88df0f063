"""Training a sweep's runs on this machine, each process one run after another."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.runner.interrupts import deferred_stop
from marl_comm.baselines.sweep.grid import Run
from marl_comm.baselines.sweep.jobs import News, train_one
from marl_comm.envs.registry import BUILT_IN, register_task, task_class, task_ids

_POLL_SECONDS = 0.2


def usable_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def train_here(
    runs: Sequence[Run], out: Path, runtime: RuntimeConfig, jobs: int | None = None
) -> Generator[News, None, None]:
    """Train `jobs` runs at a time, by default one a core. A crash costs only the run in hand."""
    waiting, jobs = deque(runs), jobs or usable_cores()
    trainers: list[_Trainer] = []
    with deferred_stop() as stop:
        try:
            while not stop.is_set():
                while waiting and len(trainers) < jobs:
                    trainers.append(_Trainer(out, runtime))
                    trainers[-1].give(waiting.popleft())
                if not trainers:
                    return
                ready = wait([trainer.pipe for trainer in trainers], _POLL_SECONDS)
                for trainer in [trainer for trainer in trainers if trainer.pipe in ready]:
                    yield (news := trainer.hear())
                    if news.over and waiting and trainer.process.is_alive():
                        trainer.give(waiting.popleft())
                    elif news.over:
                        trainers.remove(trainer)
                        trainer.dismiss()
            raise KeyboardInterrupt(f"stopped and saved in {out}; the same command goes on")
        finally:
            for trainer in trainers:
                trainer.process.terminate()  # on which it saves
            for trainer in trainers:
                trainer.process.join()


class _Trainer:
    """A process that stays for the next run, since importing torch takes seconds."""

    def __init__(self, out: Path, runtime: RuntimeConfig) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        own = {task_id: task_class(task_id) for task_id in task_ids() if task_id not in BUILT_IN}
        self.process = context.Process(target=_serve, args=(theirs, out, runtime, own), daemon=True)
        self.process.start()
        theirs.close()

    def give(self, run: Run) -> None:
        self._name = run.name
        with suppress(OSError):  # it has died, which `hear` reports
            self.pipe.send((run.name, run.request))

    def hear(self) -> News:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            code = self.process.exitcode or 0
            how = f"signal {-code}" if code < 0 else f"status {code}"
            return News(self._name, over=True, error=f"its process died, with {how}")

    def dismiss(self) -> None:
        self.pipe.close()
        self.process.terminate()
        self.process.join()


def _serve(
    pipe: Connection, out: Path, runtime: RuntimeConfig, own_tasks: Mapping[str, type]
) -> None:
    # Ctrl-C must reach the sweep alone. It passes the stop on, and a second one would not save.
    if hasattr(os, "setsid"):
        os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for task_id, task in own_tasks.items():
        register_task(task_id, task)
    with suppress(EOFError, OSError, KeyboardInterrupt):  # the sweep is over, or gone
        while True:
            name, request = pipe.recv()
            pipe.send(train_one(name, request, out / name, runtime, pipe.send))
