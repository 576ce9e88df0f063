"""Training a sweep's runs in processes on this machine.

A trainer is a fresh interpreter, so a script or a notebook that sweeps is never run again. It is
stopped by closing its input, on which it saves. That works on every system, and if the sweep is
killed.
"""

import os
import pickle
import queue
import signal
import subprocess
import threading
from contextlib import suppress
from typing import IO, Any

from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.sweep.scheduler import (
    Mishap,
    OnProgress,
    TrainerDiedError,
    one_line,
    train_one,
)
from marl_comm.core.support.processes import how_it_ended, start_python


class TrainerProcess:
    """A `Trainer` on this machine."""

    def __init__(self, bundle: CodeBundle, runtime: RuntimeConfig) -> None:
        self._order = bundle, runtime
        self._process: Any = start_python(__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def train(self, folder: RunFolder, tell: OnProgress, until: int | None) -> str | None:
        try:
            _send(self._process.stdin, (folder.path, until, *self._order))
            while isinstance(answer := pickle.load(self._process.stdout), float):
                tell(answer)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            how = how_it_ended(self._process.wait())
            raise TrainerDiedError(f"its process died, with {how}") from None
        return answer

    def close(self) -> None:
        with suppress(OSError):
            self._process.stdin.close()
        threading.Thread(target=self._process.wait, daemon=True).start()


def serve() -> None:
    """A trainer's process. What a run prints goes to the standard error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    stop = threading.Event()

    def listen() -> None:
        try:
            with suppress(EOFError):
                while True:
                    waiting.put(pickle.load(orders))
        finally:
            stop.set()
            waiting.put(None)

    def answer(message: object) -> None:
        with suppress(OSError):  # the sweep is gone, and `stop` is about to be set
            _send(answers, message)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(KeyboardInterrupt):
        for path, until, bundle, runtime in iter(waiting.get, None):
            try:
                bundle.unpack()
            except Exception as error:  # a user's module may raise anything
                answer(Mishap(one_line(error)))
            else:
                answer(train_one(RunFolder(path), runtime, answer, until, stop))


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()
