"""The data-parallel workers of one run, as an update sees them: sums over all their worlds.

Every worker runs the same update on its own share of the batch. Their losses, weighed by their
shares, add up to the loss of the whole batch, and so do their gradients. Each sum is taken in the
order of the workers, so its bits do not depend on how its terms travelled.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

Bytes = bytes | memoryview


class Transport(Protocol):
    """Carries bytes between the workers. That of rank 0 is the run's own process."""

    rank: int
    size: int

    def exchange(self, tag: int, outgoing: Sequence[Bytes]) -> tuple[list[int], list[Bytes]]:
        """Send each worker its bytes, and wait for each one's tag and bytes."""


class WorkerLostError(ChildProcessError):
    """A worker has died or hangs."""


class WorkerFailedError(Exception):
    """Another worker has raised an error. The argument is what it gave to `Group.fail`."""


class Collective(IntEnum):
    """What the workers can wait for together, beside a sum."""

    COUNT = 0
    LOSS_ENDED = 1
    SHARE = 2
    GRADIENT = 3
    NORM = 4
    WEIGHTS = 5
    ORDER = 6
    REPORT = 7


# A tag is one of these kinds, and below it the details. Where tags differ, the highest goes first.
_COLLECTIVE, _BACKWARD, _SUM, _FAILURE = (kind << 60 for kind in range(4))

_current: ContextVar["Group | None"] = ContextVar("group", default=None)


def current_group() -> "Group | None":
    """The group within an update that has one."""
    return _current.get()


def sum_over_workers(values: Tensor) -> Tensor:
    """The sum of each worker's `values`, with its gradient. In one process, `values` itself."""
    group = current_group()
    return group.total(values)[0] if group else values


def mean_over_workers(means: Tensor, active: Tensor) -> Tensor:
    """The mean over the whole batch, from each worker's mean over all the rows of `active`."""
    if not (group := current_group()):
        return means
    total, rows = group.total(means * _rows(active), _rows(active))
    return total / max(1, rows)


def _rows(active: Tensor) -> int:
    """A world in which nobody learns stands in where a worker has no part in a minibatch."""
    return active.numel() if active.any() else 0


class Group:
    """One worker's end. Each call returns once all have made it."""

    def __init__(self, transport: Transport) -> None:
        self._transport, self.rank, self.size = transport, transport.rank, transport.size
        self._exchanges = 0

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Within this, means and the optimiser's steps are those of all workers."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def total(self, values: Tensor, count: int = 0) -> tuple[Tensor, int]:
        """The sums of both over the workers, for a function that an update has called."""
        line = sys._getframe(2).f_lineno  # so that two different sums are never taken for one
        local = np.append(values.numpy(force=True), count).astype(np.float64, copy=False)
        summed = self._sum(_SUM | line << 32 | values.numel(), local)
        if values.requires_grad and torch.is_grad_enabled():
            result = _Total.apply(values, summed[:-1], self, _BACKWARD | self._exchanges)
        else:
            result = _like(summed[:-1], values)
        return result, int(summed[-1])

    def counts(self, local: int, kind: Collective = Collective.COUNT) -> list[int]:
        """Each worker's number."""
        parts = self.gather(kind, local.to_bytes(8, "little"))
        return [int.from_bytes(part, "little") for part in parts]

    def share(self, active: Tensor) -> float:
        """The part of the whole batch that this worker's is."""
        rows = self.counts(_rows(active), Collective.SHARE)
        return rows[self.rank] / sum(rows) if any(rows) else 1 / self.size

    def reduce_scatter(self, gradient: Tensor, shards: Sequence[slice]) -> Tensor:
        """The sum over the workers of this worker's shard."""
        local = gradient.numpy(force=True)
        parts = self.exchange(Collective.GRADIENT, [as_bytes(local[shard]) for shard in shards])
        return torch.from_numpy(_added(parts, local.dtype)).to(gradient.device)

    def all_gather(self, flat: Tensor, shards: Sequence[slice]) -> None:
        """Fill in each other worker's shard, in place."""
        held = flat.numpy(force=True)
        parts = self.gather(Collective.WEIGHTS, as_bytes(held[shards[self.rank]]))
        for rank, (shard, part) in enumerate(zip(shards, parts, strict=True)):
            if rank != self.rank:
                held[shard] = np.frombuffer(part, held.dtype)
        if not flat.is_cpu:
            flat.copy_(torch.from_numpy(held))

    def gather(self, tag: int, local: Bytes = b"") -> list[Bytes]:
        """What each worker gave."""
        return self.exchange(tag, [local] * self.size)

    def exchange(self, tag: int, outgoing: Sequence[Bytes]) -> list[Bytes]:
        """What each worker had for this one.

        A worker may skip a sum, as in a loss that finds nothing to learn from in its worlds. It
        then adds nothing to that sum, and waits on where it is.
        """
        while True:
            tags, incoming = self._transport.exchange(int(tag), outgoing)
            self._exchanges += 1
            first = max(tags)
            if first == _FAILURE:
                raise WorkerFailedError(incoming[tags.index(first)])
            if min(tags) == first:
                return incoming
            if first < _BACKWARD or len({other for other in tags if other >= _SUM}) > 1:
                raise ValueError(
                    "the workers have gone different ways through an update; let its steps and "
                    "its calls of masked_mean depend on nothing but settings and such means, or "
                    "train without workers"
                )
            if tag == first:
                return [part for part, other in zip(incoming, tags, strict=True) if other == tag]

    def fail(self, error: bytes) -> None:
        """Have the others raise `WorkerFailedError`, at whatever they wait for next."""
        self._transport.exchange(_FAILURE, [error] * self.size)

    def _sum(self, tag: int, local: np.ndarray) -> np.ndarray:
        return _added(self.gather(tag, as_bytes(local)), local.dtype)


class _Total(torch.autograd.Function):
    """Every worker's loss may read a sum, so the gradient of each term is a sum too."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, summed: np.ndarray, group: Group, tag: int) -> Tensor:
        ctx.group, ctx.tag = group, tag
        return _like(summed, values)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Any, ...]:
        summed = ctx.group._sum(ctx.tag, slope.numpy(force=True).flatten())
        if torch.is_grad_enabled():  # for a second derivative
            later = _BACKWARD | ctx.group._exchanges
            return _Total.apply(slope, summed, ctx.group, later), None, None, None
        return _like(summed, slope), None, None, None


def as_bytes(array: np.ndarray) -> memoryview:
    """Of a contiguous vector, without a copy."""
    return array.view(np.uint8).data


def _added(parts: Sequence[Bytes], dtype: Any) -> np.ndarray:
    total = np.frombuffer(parts[0], dtype).copy()
    for part in parts[1:]:
        total += np.frombuffer(part, dtype)
    return total


def _like(numbers: np.ndarray, model: Tensor) -> Tensor:
    return torch.from_numpy(numbers.reshape(model.shape)).to(model.device, model.dtype)
