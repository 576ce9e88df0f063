"""Attention over an inbox's slots, with several queries for the same keys. Empty slots are free."""

import functools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import (
    direct_apply,
    is_backward_supported,
    is_supported,
    torch_gradients,
)
from marl_comm.baselines.kernels.support import ONE, exp, floats_at, kernel
from marl_comm.baselines.kernels.vectors import WIDTH, dot, load, spread, store
from marl_comm.core.jit.compiler import rule

_TILE = 32  # rows whose inboxes stay in the cache from the keys to the values
_EMPTY = -1e9  # the match of an empty slot; finite, so that an empty inbox gives no NaN


def attend(inbox: Tensor, queries: Tensor, heads: int = 1, sink: bool = False) -> Tensor:
    """From [..., slot, flag + key + value] and [..., head * key] to [..., head * (flag + value)].

    With queries of no columns, that is the mean of the slots that hold a message. A `sink` is one
    more slot, of zeros. Flags and empty slots get no gradient, since no speaker would be given it.
    """
    if not (
        is_supported(inbox, queries) and inbox.shape[:-2] == queries.shape[:-1] and inbox.numel()
    ):
        return _by_torch(heads, sink, inbox, queries)
    if torch.is_grad_enabled():
        return _apply(inbox, queries, heads, sink)
    return Attention(inbox, queries, heads, sink).forward()


def _by_torch(heads: int, sink: bool, inbox: Tensor, queries: Tensor) -> Tensor:
    keys = queries.shape[-1] // heads
    flag, key, value = inbox[..., :1].detach(), inbox[..., 1 : 1 + keys], inbox[..., 1 + keys :]
    filled = (flag != 0).transpose(-1, -2)
    if keys:
        match = queries.unflatten(-1, (heads, keys)) @ key.transpose(-1, -2) / keys**0.5
    else:  # ONNX has no product of empty matrices
        match = torch.zeros_like(filled, dtype=inbox.dtype).repeat_interleave(heads, -2)
    match = match.masked_fill(~filled, max(_EMPTY, torch.finfo(match.dtype).min))
    if sink:
        match = torch.nn.functional.pad(match, (0, 1))
    weights = match.softmax(-1)[..., : inbox.shape[-2]] * filled
    return (weights @ torch.cat([flag, value], -1)).flatten(-2)


class Attention:
    """One pass forward, and what its pass backward needs."""

    def __init__(self, inbox: Tensor, queries: Tensor, heads: int = 1, sink: bool = False) -> None:
        self._inbox, self._queries, self._sink = inbox.contiguous(), queries.contiguous(), sink
        *self._leading, slots, columns = inbox.shape
        keys, self._rows = queries.shape[-1] // heads, math.prod(self._leading)
        if keys * heads != queries.shape[-1] or keys >= columns:
            raise RuntimeError(f"{heads} queries in {queries.shape[-1]} numbers fit no such keys")
        self._sizes = slots, heads, keys, columns - 1 - keys
        # The slots that hold a message, in a row; where each inbox's begin; and their weights.
        self._kept = (
            np.empty(self._rows * slots + 1, np.int64),
            np.empty(self._rows + 1, np.int64),
            np.empty(self._rows * slots * heads, np.float32),
        )
        self._given = self._inbox.data_ptr(), self._queries.data_ptr()

    def forward(self) -> Tensor:
        _, heads, _, values = self._sizes
        heard = torch.from_numpy(np.empty((*self._leading, heads * (1 + values)), np.float32))
        sinks = np.empty(_TILE * heads, np.float32)
        if self._sizes[1:3] == (1, 0) and not self._sink:
            _mean_kernel(self._given[0], self._sizes, *self._kept, heard.data_ptr())
        else:
            kept = *self._kept, sinks
            _forward_kernel(self._given, self._sizes, *kept, self._sink, heard.data_ptr())
        return heard

    def begin_backward(self, given: Tensor) -> tuple[Tensor, ...]:
        """The gradients of the inbox and the queries, which `backward` fills from `given`."""
        shapes = self._inbox.shape, self._queries.shape
        gradients = [torch.from_numpy(np.empty(shape, np.float32)) for shape in shapes]
        self._held = given.contiguous(), *gradients
        self._back = tuple([tensor.data_ptr() for tensor in self._held])
        return tuple(gradients)

    def backward(self, first: int, stop: int | None) -> None:
        """Through these rows."""
        slots, heads, *_ = self._sizes
        rows, room = (first, stop or self._rows), np.empty(slots * heads, np.float32)
        _backward_kernel(self._given, self._sizes, *self._kept, room, self._back, rows)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inbox: Tensor, queries: Tensor, heads: int, sink: bool) -> Tensor:
        ctx.call, ctx.layout = Attention(inbox, queries, heads, sink), (heads, sink)
        ctx.addresses = [inbox.data_ptr(), queries.data_ptr()]
        ctx.save_for_backward(inbox, queries)
        return ctx.call.forward()

    @staticmethod
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        if not is_backward_supported([given]) or [t.data_ptr() for t in tensors] != ctx.addresses:
            compute = functools.partial(_by_torch, *ctx.layout)
            return *torch_gradients(compute, tensors, ctx.needs_input_grad[:2], [given]), None, None
        gradients = ctx.call.begin_backward(given)
        ctx.call.backward(0, None)
        del ctx.call._held  # or autograd would copy the gradients before it adds to them
        return *gradients, None, None


_apply = direct_apply(_Attend)


@kernel
def _forward_kernel(
    given: Any,
    sizes: Any,
    filled: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    sinks: np.ndarray,
    sink: bool,
    heard: int,
) -> None:
    """`filled` takes offsets in bytes, and `weights` lie as [row, head, filled slot]."""
    inbox, queries = given
    slots, heads, keys, values = sizes
    rows, step, scale = len(starts) - 1, 4 * (1 + keys + values), _scale(keys)
    starts[0] = count = 0
    for first in range(0, rows, _TILE):
        stop = min(first + _TILE, rows)
        for row in range(first, stop):
            for slot in range(row * slots, (row + 1) * slots):
                filled[count] = slot * step
                count += _number(inbox + slot * step) != 0
            starts[row + 1] = count
            own = filled[starts[row] : count]
            for head in range(heads):
                query, top = (
                    queries + 4 * (row * heads + head) * keys,
                    np.float32(0 if sink else -np.inf),
                )
                matches = _weights_of(weights, starts, row, head, heads)
                for at in range(len(own)):
                    matches[at] = dot(inbox + own[at] + 4, query, keys) * scale
                    top = max(top, matches[at])
                for at in range(len(own)):
                    matches[at] -= top
                sinks[(row - first) * heads + head] = -top
        _exponentiate(weights[starts[first] * heads : count * heads])
        _exponentiate(sinks[: (stop - first) * heads])
        for row in range(first, stop):
            own = filled[starts[row] : starts[row + 1]]
            for head in range(heads):
                shares = _weights_of(weights, starts, row, head, heads)
                whole = sinks[(row - first) * heads + head] if sink else np.float32(0)
                for at in range(len(own)):
                    whole += shares[at]
                out, flag, part = (
                    heard + 4 * (row * heads + head) * (1 + values),
                    np.float32(0),
                    ONE / whole,
                )
                for at in range(len(own)):
                    shares[at] *= part
                    flag += shares[at] * _number(inbox + own[at])
                floats_at(out, 1)[0] = flag
                _weigh(out + 4, shares, inbox + 4 * (1 + keys), own, values)


@kernel
def _mean_kernel(
    inbox: int, sizes: Any, filled: np.ndarray, starts: np.ndarray, weights: np.ndarray, heard: int
) -> None:
    """What `_forward_kernel` gives for one head with no keys, without its softmax."""
    slots, _, _, values = sizes
    step = 4 * (1 + values)
    starts[0] = count = 0
    for row in range(len(starts) - 1):
        first = count
        for slot in range(row * slots, (row + 1) * slots):
            filled[count] = slot * step
            count += _number(inbox + slot * step) != 0
        starts[row + 1], share = count, ONE / np.float32(count - first)
        out, flag = heard + row * step, np.float32(0)
        for at in range(first, count):
            weights[at] = share
            flag += share * _number(inbox + filled[at])
        floats_at(out, 1)[0] = flag
        _weigh(out + 4, weights[first:count], inbox + 4, filled[first:count], values)


@kernel
def _backward_kernel(
    given: Any,
    sizes: Any,
    filled: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    room: np.ndarray,
    gradients: Any,
    rows: Any,
) -> None:
    inbox, queries = given
    of_heard, of_inbox, of_queries = gradients
    slots, heads, keys, values = sizes
    size, to_value, scale = slots * (1 + keys + values), 4 * (1 + keys), _scale(keys)
    for row in range(rows[0], rows[1]):
        own, pulls = (
            filled[starts[row] : starts[row + 1]],
            of_heard + 4 * row * heads * (1 + values),
        )
        count = len(own)
        for head in range(heads):
            shares, pull = (
                _weights_of(weights, starts, row, head, heads),
                pulls + 4 * head * (1 + values),
            )
            of_matches, mean = room[head * count : (head + 1) * count], np.float32(0)
            for at in range(count):
                slot = inbox + own[at]
                of_matches[at] = _number(pull) * _number(slot) + dot(
                    pull + 4, slot + to_value, values
                )
                mean += shares[at] * of_matches[at]
            for at in range(count):
                of_matches[at] = shares[at] * (of_matches[at] - mean) * scale
            _weigh(of_queries + 4 * (row * heads + head) * keys, of_matches, inbox + 4, own, keys)
        blank = floats_at(of_inbox + 4 * row * size, size)
        for at in range(size):
            blank[at] = 0
        shares = weights[starts[row] * heads : starts[row + 1] * heads]
        asked = queries + 4 * row * heads * keys, keys, keys
        _share_out(of_inbox + 4, own, room, asked, heads)
        _share_out(of_inbox + to_value, own, shares, (pulls + 4, 1 + values, values), heads)


@rule
def _scale(keys: int) -> Any:
    return np.float32(1 / math.sqrt(max(1, keys)))


@rule
def _number(address: int) -> Any:
    return floats_at(address, 1)[0]


@rule
def _weights_of(weights: np.ndarray, starts: np.ndarray, row: int, head: int, heads: int) -> Any:
    count = starts[row + 1] - starts[row]
    return floats_at(weights.ctypes.data + 4 * (starts[row] * heads + head * count), count)


@rule
def _exponentiate(numbers: np.ndarray) -> None:
    for at in range(len(numbers)):
        numbers[at] = exp(numbers[at])


@rule
def _weigh(out: int, shares: np.ndarray, base: int, offsets: np.ndarray, columns: int) -> None:
    """The sum of the rows at `base + offsets`, each times its share."""
    for column in range(0, columns, WIDTH):
        sums = spread(0.0)
        for at in range(len(offsets)):
            sums += spread(shares[at]) * load(base + offsets[at] + 4 * column, columns - column)
        store(out + 4 * column, columns - column, sums)


@rule
def _share_out(base: int, offsets: np.ndarray, shares: np.ndarray, source: Any, heads: int) -> None:
    """To each row at `base + offsets`, the sum of the heads' rows times `shares` [head, offset].

    `source` has the address of the first head's row, the numbers to the next, and its columns.
    """
    address, stride, columns = source
    for column in range(0, columns, WIDTH):
        for at in range(len(offsets)):
            sums = spread(0.0)
            for head in range(heads):
                row = load(address + 4 * (head * stride + column), columns - column)
                sums += spread(shares[head * len(offsets) + at]) * row
            store(base + offsets[at] + 4 * column, columns - column, sums)
