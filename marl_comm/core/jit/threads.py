"""Running compiled work on several cores. Plain threads survive `fork`; OpenMP's do not."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from queue import SimpleQueue

Reports = SimpleQueue[Exception | None]


class ThreadPool:
    """Runs jobs side by side: the first on the calling thread, each other on one of its own.

    A step can take under half a millisecond, of which a pool's futures would take a tenth.
    """

    def __init__(self, jobs: Sequence[Callable[[], None]]) -> None:
        self._jobs = jobs
        self._owner: int | None = None

    def __call__(self) -> None:
        if self._owner != os.getpid():  # a forked child inherits the queues without the threads
            self._owner, self._orders = os.getpid(), [self._hire(job) for job in self._jobs[1:]]
        reports: Reports = SimpleQueue()
        for orders in self._orders:
            orders.put(reports)
        try:
            self._jobs[0]()
        finally:
            errors = [reports.get() for _ in self._orders]
        for error in filter(None, errors):
            raise error

    def _hire(self, job: Callable[[], None]) -> SimpleQueue[Reports | None]:
        orders: SimpleQueue[Reports | None] = SimpleQueue()
        threading.Thread(target=_serve, args=(job, orders), daemon=True).start()
        weakref.finalize(self, orders.put, None)
        return orders


def _serve(job: Callable[[], None], orders: SimpleQueue[Reports | None]) -> None:
    while (reports := orders.get()) is not None:
        try:
            job()
        except Exception as error:
            reports.put(error)
        else:
            reports.put(None)
