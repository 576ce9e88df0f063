"""Data-parallel workers on this machine, which meet in shared memory and open no port.

The memory is a file without a name, so it goes with the last process that holds it.
"""

import ctypes
import mmap
import os
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil
from numba import types
from numba.extending import intrinsic

from marl_comm.baselines.distributed.follower import follow
from marl_comm.baselines.distributed.group import Bytes, Transport, WorkerLostError
from marl_comm.baselines.kernels.support import kernel
from marl_comm.core.support.processes import how_it_ended, start_python

_LINE = 128  # bytes, so that no two counters share a line of the cache
_HEADER = struct.Struct("3q")  # the tag, this piece's length, and the sender's longest message
_OUTBOX = 2**20  # bytes that a worker sends at once; more goes in pieces
# A wait spins at first, and then sleeps. Spinning that is in vain, as where the other worker has no
# core, is halved each time.
_LEAST_SPIN, _MOST_SPIN = 2e-5, 4e-3
_SHORTEST_NAP, _LONGEST_NAP = 2e-5, 1e-2
_PR_SET_PDEATHSIG = 1


class SharedMemory:
    """A box for each pair of workers, and a counter of each worker's posts.

    There are two sets of boxes, used in turn: whoever has seen all post, knows that all have read
    the post before.
    """

    def __init__(
        self, file: int, rank: int, size: int, check: Callable[[int, float], None]
    ) -> None:
        """`check` is given whom a sleeping worker waits for, and how long it has slept."""
        self.rank, self.size, self._check = rank, size, check
        self._memory = mmap.mmap(file, self.bytes_for(size))
        self._counters = memoryview(self._memory)[: size * _LINE].cast("q")[:: _LINE // 8]
        self._others = [other for other in range(size) if other != rank]
        self._box, self._posts, self._spin = _box_bytes(size), 0, _MOST_SPIN

    @staticmethod
    def bytes_for(size: int) -> int:
        return size * _LINE + 2 * size * size * _box_bytes(size)

    def exchange(self, tag: int, outgoing: Sequence[Bytes]) -> tuple[list[int], list[Bytes]]:
        memory, room = self._memory, self._box - _HEADER.size
        tags, pieces = [tag] * self.size, [list[Bytes]() for _ in outgoing]
        pieces[self.rank].append(outgoing[self.rank])
        sent, longest = 0, max(map(len, outgoing))
        while True:
            self._posts += 1
            for other in self._others:
                piece, at = outgoing[other][sent : sent + room], self._place(self.rank, other)
                _HEADER.pack_into(memory, at, tag, len(piece), longest)
                memory[at + _HEADER.size : at + _HEADER.size + len(piece)] = piece
            _fence()
            self._counters[self.rank] = self._posts
            for other in self._others:
                if self._counters[other] < self._posts:
                    self._wait_for(other)
                _fence()
                at = self._place(other, self.rank)
                tags[other], length, theirs = _HEADER.unpack_from(memory, at)
                pieces[other].append(memory[at + _HEADER.size : at + _HEADER.size + length])
                longest = max(longest, theirs)
            if (sent := sent + room) >= longest:
                return tags, [
                    chunks[0] if len(chunks) == 1 else b"".join(chunks) for chunks in pieces
                ]

    def close(self) -> None:
        self._counters.release()
        self._memory.close()

    def _place(self, sender: int, reader: int) -> int:
        box = (self._posts % 2 * self.size + sender) * self.size + reader
        return self.size * _LINE + box * self._box

    def _wait_for(self, other: int) -> None:
        counters, posts, until = self._counters, self._posts, time.perf_counter() + self._spin
        while time.perf_counter() < until:
            if counters[other] >= posts:
                self._spin = min(2 * self._spin, _MOST_SPIN)
                return
        self._spin = max(self._spin / 2, _LEAST_SPIN)
        slept = 0.0  # not by the clock, which runs on while this process is suspended
        while counters[other] < posts:
            nap = min(max(slept / 16, _SHORTEST_NAP), _LONGEST_NAP)
            if nap == _LONGEST_NAP:
                self._check(other, slept)
            time.sleep(nap)
            slept += nap


def _box_bytes(size: int) -> int:
    return max(_OUTBOX // size // _LINE, 8) * _LINE


@intrinsic
def _memory_barrier(_: Any) -> Any:
    def generate(_: Any, builder: Any, *__: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@kernel
def _fence() -> None:
    """Without it, an ARM processor may show a counter before the bytes that it announces."""
    _memory_barrier()


@contextmanager
def local_workers(size: int, patience: Callable[[], float]) -> Iterator[Transport]:
    """Start all workers but the first, and end them with the block."""
    workers: dict[int, subprocess.Popen[bytes]] = {}
    allowed = 0.0

    def check(other: int, slept: float) -> None:
        nonlocal allowed
        for rank, worker in workers.items():
            if (code := worker.poll()) is not None:
                raise WorkerLostError(f"worker {rank} died, with {how_it_ended(code)}")
        if slept < 1:  # later, the wait itself would count as work
            allowed = patience()
        elif slept > allowed:
            raise WorkerLostError(f"worker {other} gave no answer for {slept:.0f} s")

    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        # Written out now, since a mapped page that finds the disk full would kill the process.
        file.write(bytes(SharedMemory.bytes_for(size)))
        file.flush()
        stack.callback((memory := SharedMemory(file.fileno(), 0, size, check)).close)
        stack.callback(_end, workers, 0)  # after an error
        for rank in range(1, size):  # the standard input is how every system hands a file down
            workers[rank] = start_python(__name__, rank, size, os.getpid(), stdin=file)
        yield memory
        _end(workers, 5)


def _end(workers: dict[int, subprocess.Popen[bytes]], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for worker in workers.values():
        with suppress(subprocess.TimeoutExpired):
            worker.wait(max(0, deadline - time.monotonic()))
        worker.kill()
    for worker in workers.values():
        worker.wait()


def serve(rank: int, size: int, parent_id: int) -> None:
    """A worker's process, which ends when its parent tells it to or is gone."""
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent needs it for a last checkpoint
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":  # this reaches a worker that hangs, too
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def check(*_: object) -> None:
        if not parent.is_running() or parent.status() == psutil.STATUS_ZOMBIE:
            raise psutil.NoSuchProcess(parent_id)

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        memory = SharedMemory(0, rank, size, check)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # no program that a task starts inherits it
        follow(memory)
