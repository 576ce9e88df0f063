"""A layer on each message of an inbox, and then their mean and maximum. Empty slots are free."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.kernels.matmul import NO_FLOOR, add_product, add_rows, matmul, transpose
from marl_comm.baselines.kernels.plain import (
    direct_apply,
    is_backward_supported,
    torch_gradients,
)
from marl_comm.baselines.kernels.support import ONE, kernel
from marl_comm.core.jit.compiler import rule

_ZERO = np.float32(0)


def pooled(features: Tensor, inbox: Tensor) -> Tensor:
    """In plain torch, from the layer's sums [..., slot, size] to [..., 2 * size]."""
    filled = (inbox[..., :1] != 0).to(features.dtype)
    each = features.relu() * filled
    return torch.cat([each.sum(-2) / filled.sum(-2).clamp(min=1), each.amax(-2)], -1)


def pool(inbox: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """The same with the layer, from [..., slot, flag + message], for tensors that kernels take."""
    if inbox.shape[-1] != 1 + weight.shape[1]:
        raise RuntimeError(f"a layer for {weight.shape[1]} inputs was given {inbox.shape[-1] - 1}")
    return (
        _apply(inbox, weight, bias) if torch.is_grad_enabled() else _forward(inbox, weight, bias)[0]
    )


def _by_torch(inbox: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return pooled(F.linear(inbox[..., 1:], weight, bias), inbox)


def _forward(inbox: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, tuple[np.ndarray, ...]]:
    """Also what the pass backward needs: see `_forward_kernel`."""
    size, width = weight.shape
    slots = np.ascontiguousarray(inbox.numpy(force=True)).reshape(-1, *inbox.shape[-2:])
    most = len(slots) * slots.shape[1]
    kept = (
        np.empty(len(slots) + 1, np.int64),
        np.empty(most, np.int64),
        np.empty((most, width), np.float32),
        np.empty((most, size), np.float32),
        np.empty((len(slots), 2, size), np.float32),
    )
    _forward_kernel(
        slots, weight.data_ptr(), bias.data_ptr(), np.empty(size * width, np.float32), *kept
    )
    return torch.from_numpy(kept[-1].reshape(*inbox.shape[:-2], 2 * size)), kept


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        heard, ctx.kept = _forward(*tensors)
        ctx.save_for_backward(*tensors, heard)
        return heard

    @staticmethod
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors[:3]
        if not is_backward_supported([given]):
            return tuple(torch_gradients(_by_torch, tensors, ctx.needs_input_grad, [given]))
        *_, messages, each, heard = ctx.kept
        gradients = [np.zeros(tensor.shape, np.float32) for tensor in tensors]
        pulls = np.ascontiguousarray(given.numpy(force=True)).reshape(heard.shape)
        room = np.empty_like(messages), np.empty_like(each), np.empty_like(each[0])
        weight, flat = tensors[1].contiguous(), tuple([own.ravel() for own in gradients])
        _backward_kernel(*ctx.kept, pulls, weight.data_ptr(), room, flat)
        return tuple(map(torch.from_numpy, gradients))


_apply = direct_apply(_Pool)


@kernel
def _forward_kernel(
    inbox: np.ndarray,
    weight: int,
    bias: int,
    turned: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    messages: np.ndarray,
    each: np.ndarray,
    heard: np.ndarray,
) -> None:
    """The `messages` that came lie in a row, with the `places` of their slots and the layer's
    features for `each`. Those of one inbox begin at its entry of `starts`."""
    rows, slots, width, size = len(inbox), inbox.shape[1], messages.shape[1], each.shape[1]
    starts[0] = count = 0
    for row in range(rows):
        for slot in range(slots):
            if inbox[row, slot, 0] != 0:
                for column in range(width):
                    messages[count, column] = inbox[row, slot, 1 + column]
                places[count] = row * slots + slot
                count += 1
        starts[row + 1] = count
    transpose(_at(turned), weight, width, size)
    given, right = (_at(messages), width, 1), (_at(turned), size)
    matmul((_at(each), size), (bias, 0), given, right, (count, size, width), 0.0)
    for row in range(rows):
        mean, top = heard[row, 0], heard[row, 1]
        share = ONE / np.float32(starts[row + 1] - starts[row])
        for column in range(size):
            mean[column] = top[column] = _ZERO
        for at in range(starts[row], starts[row + 1]):
            own = each[at]
            for column in range(size):
                mean[column] += share * own[column]
                top[column] = max(own[column], top[column])


@kernel
def _backward_kernel(
    starts: np.ndarray,
    places: np.ndarray,
    messages: np.ndarray,
    each: np.ndarray,
    heard: np.ndarray,
    given: np.ndarray,
    weight: int,
    room: Any,
    gradients: Any,
) -> None:
    """Messages that tie for a maximum share its gradient, as they do in torch."""
    (of_messages, of_each, ties), (of_inbox, of_weight, of_bias) = room, gradients
    count, width, size = starts[-1], messages.shape[1], each.shape[1]
    for row in range(len(heard)):
        top, of_mean, of_top = heard[row, 1], given[row, 0], given[row, 1]
        share = ONE / np.float32(starts[row + 1] - starts[row])
        for column in range(size):
            ties[column] = _ZERO
        for at in range(starts[row], starts[row + 1]):
            own = each[at]
            for column in range(size):
                ties[column] += ONE if own[column] == top[column] else _ZERO
        for column in range(size):
            ties[column] = of_top[column] / ties[column]
        for at in range(starts[row], starts[row + 1]):
            own, pull = each[at], of_each[at]
            for column in range(size):
                value, to_top = own[column], ties[column]
                total = share * of_mean[column] + (to_top if value == top[column] else _ZERO)
                pull[column] = total if value > 0 else _ZERO
    pulls = _at(of_each)
    add_rows(_at(of_bias), pulls, count, size)
    add_product(
        (_at(of_weight), width), (pulls, 1, size), (_at(messages), width), (size, width, count)
    )
    out = _at(of_messages), width
    matmul(out, (0, 0), (pulls, size, 1), (weight, width), (count, width, size), NO_FLOOR)
    for at in range(count):
        slot = of_inbox[places[at] * (1 + width) + 1 :]
        for column in range(width):
            slot[column] = of_messages[at, column]


@rule
def _at(array: np.ndarray) -> Any:
    return np.int64(array.ctypes.data)
