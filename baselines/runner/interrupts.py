"""Putting off Ctrl-C and SIGTERM until the work in hand can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_ECHO_SECONDS = 1.0  # `timeout` and other wrappers deliver one signal twice


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """The first signal only sets the event. A later one raises `KeyboardInterrupt` at once."""
    stop, first = threading.Event(), None

    def handle(*_: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            stop.set()
        elif time.monotonic() - first > _ECHO_SECONDS:
            raise KeyboardInterrupt("stopped at once; the last checkpoint stands")

    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    except ChildProcessError as error:
        if stop.is_set():
            raise KeyboardInterrupt(f"stopped, but {error}; the last checkpoint stands") from error
        raise
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
