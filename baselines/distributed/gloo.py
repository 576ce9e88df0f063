"""Data-parallel workers on a cluster: Ray places them, and torch.distributed joins them."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
import ray
import torch
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from torch import distributed

from marl_comm.baselines.distributed.follower import follow
from marl_comm.baselines.distributed.group import Bytes, Transport, WorkerLostError
from marl_comm.baselines.distributed.session import cluster_cores, last_line, ray_session

_INLINE = 208  # bytes of a message that go with its header; a longer one takes a second trip
_FRAME = np.dtype(
    [(name, np.int64) for name in ("tag", "length", "longest")] + [("start", f"V{_INLINE}")]
)
_FOREVER = timedelta(days=30)  # for the others, which Ray ends if the run's own process dies
_JOINING = timedelta(minutes=5)

_log = logging.getLogger("marl_comm")


class Gloo:
    """A process group of the run's own, which leaves torch's default one to the user."""

    def __init__(
        self, store: Any, rank: int, size: int, patience: Callable[[], float] | None = None
    ) -> None:
        self.rank, self.size, self._patience = rank, size, patience
        # Left to itself, gloo listens where the host's name points, which others may not reach.
        card = os.environ.get("GLOO_SOCKET_IFNAME") or _card_of(ray.util.get_node_ip_address())
        with patch.dict(os.environ, {"GLOO_SOCKET_IFNAME": card} if card else {}), _losing():
            self._group: Any = distributed.ProcessGroupGloo(store, rank, size, _JOINING)

    def exchange(self, tag: int, outgoing: Sequence[Bytes]) -> tuple[list[int], list[Bytes]]:
        frames, lengths = np.zeros(self.size, _FRAME), [len(part) for part in outgoing]
        frames["tag"], frames["length"], frames["longest"] = tag, lengths, max(lengths)
        frames["start"] = [bytes(part[:_INLINE]) for part in outgoing]
        sizes = [_FRAME.itemsize] * self.size
        heard = self._all_to_all(frames.view(np.uint8), sizes, sizes).view(_FRAME)
        theirs = heard["length"].tolist()
        if heard["longest"].max() <= _INLINE:
            starts = heard["start"].tolist()
            return heard["tag"].tolist(), [s[:n] for s, n in zip(starts, theirs, strict=True)]
        joined = np.frombuffer(bytearray().join(outgoing), np.uint8)
        parts = np.split(self._all_to_all(joined, lengths, theirs), np.cumsum(theirs[:-1]))
        return heard["tag"].tolist(), [part.data for part in parts]

    def close(self) -> None:
        del self._group

    def _all_to_all(self, sent: np.ndarray, ours: list[int], theirs: list[int]) -> np.ndarray:
        received, options = np.empty(sum(theirs), np.uint8), distributed.AllToAllOptions()
        options.timeout = timedelta(seconds=self._patience()) if self._patience else _FOREVER
        tensors = torch.from_numpy(received), torch.from_numpy(sent)
        with _losing():
            self._group.alltoall_base(*tensors, theirs, ours, options).wait()
        return received


@contextmanager
def _losing() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, RayError) as error:
        if "timed out" in str(error).lower():
            raise WorkerLostError("a worker gave no answer in time") from error
        raise WorkerLostError(f"a worker died, or is cut off ({last_line(error)})") from error


def _card_of(address: str) -> str | None:
    cards = psutil.net_if_addrs().items()
    return next(
        (name for name, addresses in cards if any(a.address == address for a in addresses)), None
    )


@ray.remote(num_cpus=1)
class _Core:
    """A core of the cluster."""

    def ready(self) -> None:
        """Returns once the core has been found."""

    def work(self, host: str, port: int, rank: int, size: int, key: bytes) -> None:
        store = distributed.TCPStore(host, port, timeout=_JOINING)
        follow(Gloo(store, rank, size), key)


@contextmanager
def cluster_workers(
    address: str, size: int, key: bytes, patience: Callable[[], float]
) -> Iterator[Transport]:
    """Place all workers but the first, which is this process, and end them with the block."""
    remote: Any = _Core
    with ExitStack() as stack:
        stack.enter_context(ray_session(address))
        if (cores := cluster_cores()) < size - 1:
            _log.warning("The cluster has %d cores; the run waits for more.", cores)
        if cores >= size:  # keep others off the core that this process uses
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), False)
            stack.callback(ray.kill, actor := remote.options(scheduling_strategy=here).remote())
            ray.wait([actor.ready.remote()], timeout=10)
        workers = [remote.remote() for _ in range(1, size)]
        for worker in workers:
            stack.callback(ray.kill, worker)
        with _losing():
            ray.get([worker.ready.remote() for worker in workers])
        host = ray.util.get_node_ip_address()
        listener = socket.create_server((host, 0))  # torch's own would listen on every address
        port = listener.getsockname()[1]
        store = distributed.TCPStore(
            host,
            port,
            is_master=True,
            timeout=_JOINING,
            master_listen_fd=listener.detach(),
            use_libuv=False,  # that server takes no listening socket before torch 2.8
        )
        for rank, worker in enumerate(workers, 1):
            worker.work.remote(host, port, rank, size, key)
        stack.callback((gloo := Gloo(store, 0, size, patience)).close)
        yield gloo
