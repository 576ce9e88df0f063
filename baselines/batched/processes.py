"""Other processes that call functions for this one: a sweep's trainers, and a batch's helpers.

Each is a fresh interpreter, so a script or a notebook is never run again. It is stopped by closing
its input. That works on every system, and if this process is killed.
"""

from __future__ import annotations

import logging
import os
import pickle
import queue
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, TypeVar

import cloudpickle

from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.core.support.processes import how_it_ended, start_python

T = TypeVar("T")

stopping = threading.Event()
"""In such a process: it has been asked to stop."""

notices = logging.getLogger("marl_comm.training")
"""Of the way in which runs train. Such a process passes them on to its caller."""

_answers: list[IO[bytes]] = []
_answering = threading.Lock()


class Process:
    """It has the user's code of this bundle."""

    def __init__(self, bundle: CodeBundle) -> None:
        self._bundle = bundle
        self._process: Any = start_python(__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(self, function: Callable[..., T], *args: Any, on_news: Any = None) -> T:
        """`on_news` gets what the function passes to `tell`. A death is a `ChildProcessError`."""
        order: Any = self._bundle, function, args
        while True:
            try:
                if order:
                    _send(self._process.stdin, order)
                (kind, message), order = pickle.load(self._process.stdout), None
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                how = how_it_ended(self._process.wait())
                raise ChildProcessError(f"its process died, with {how}") from None
            if kind == "result":
                return message
            if kind == "error":
                raise message
            notices.log(*message) if kind == "log" else on_news(message)

    def close(self) -> None:
        """Another thread may be within `call`."""
        with suppress(OSError):
            self._process.stdin.close()
        threading.Thread(target=self._process.wait, daemon=True).start()


class Helpers:
    """Processes that score teams and write logs. On one core, that would hold up a GPU's batch."""

    def __init__(self, count: int = 0, bundle: CodeBundle | None = None) -> None:
        self._all = [Process(bundle) for _ in range(count)] if bundle else []
        self._idle: queue.SimpleQueue[Process] = queue.SimpleQueue()
        for process in self._all:
            self._idle.put(process)

    def __len__(self) -> int:
        return len(self._all)

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """In a helper once one is free; or here, if there is none or it has died."""
        if self._all:
            process = self._idle.get()
            try:
                with suppress(ChildProcessError):
                    return process.call(function, *args)
            finally:
                self._idle.put(process)
        return function(*args)

    def warm_up(self, function: Callable[..., object], *args: Any) -> None:
        """Have each call it, while this process goes on."""

        def quietly() -> None:
            with suppress(Exception):  # the real call will tell
                self.call(function, *args)

        for _ in self._all:
            threading.Thread(target=quietly, daemon=True).start()

    def map(self, work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Here, on enough threads that their calls keep every helper busy."""
        if not self._all:
            return list(map(work, items))
        with ThreadPoolExecutor(len(self._all) + 1) as threads:
            return list(threads.map(work, items))

    def close(self) -> None:
        for process in self._all:
            process.close()


def tell(news: object) -> None:
    """In such a process: pass this to the caller's `on_news`."""
    _answer("news", news)


def serve() -> None:
    """Such a process. What it prints goes to the standard error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    orders, waiting = os.fdopen(os.dup(0), "rb"), queue.SimpleQueue[Any]()
    _answers.append(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    notices.addHandler(_Forwarding())
    notices.setLevel(logging.INFO)

    def listen() -> None:
        try:
            with suppress(EOFError):
                while True:
                    waiting.put(pickle.load(orders))
        finally:
            stopping.set()
            waiting.put(None)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(KeyboardInterrupt):
        for bundle, function, args in iter(waiting.get, None):
            try:
                bundle.unpack()
                _answer("result", function(*args))
            except Exception as error:  # a user's module may raise anything
                _answer("error", _sendable(error))


class _Forwarding(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _answer("log", (record.levelno, "%s", record.getMessage()))


def _sendable(error: Exception) -> Exception:
    with suppress(Exception):
        return pickle.loads(cloudpickle.dumps(error))
    return RuntimeError(f"{type(error).__name__}: {error}")


def _answer(kind: str, message: object) -> None:
    with _answering, suppress(OSError):  # the caller is gone, and `stopping` is about to be set
        _send(_answers[0], (kind, message))


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(cloudpickle.dumps(message))
    pipe.flush()
