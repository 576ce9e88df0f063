"""A gated average over time. No gate reads the average, so only this scan goes step by step."""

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
from marl_comm.baselines.kernels.support import ONE, kernel, sigmoid


def gated_average(inputs: Tensor, first: Tensor, stays: Tensor) -> Tensor:
    """The averages [time, ..., size] after each step, from the one before, `first` [..., size].

    `inputs` [time, ..., 2 * size] has the gate's logits and then the news. Where `stays`
    [time, ...] is 0, an average begins anew from zeros.
    """
    if not (is_supported(inputs, first, stays) and inputs.numel()) or stays.requires_grad:
        return _by_torch(inputs, first, stays)
    if inputs.shape != (*stays.shape, 2 * first.shape[-1]) or stays.shape[1:] != first.shape[:-1]:
        raise RuntimeError(f"inputs of {inputs.shape} do not fit an average of {first.shape}")
    return (_apply if torch.is_grad_enabled() else _forward)(inputs, first, stays)


def _by_torch(inputs: Tensor, first: Tensor, stays: Tensor) -> Tensor:
    logits, news = inputs.chunk(2, -1)
    gates, averages = logits.sigmoid(), [first]
    for taken, kept in zip(gates * news, (1 - gates) * stays.unsqueeze(-1), strict=True):
        averages.append(taken + kept * averages[-1])
    return torch.stack(averages[1:])


def _flat(*tensors: Tensor) -> list[np.ndarray]:
    return [np.ravel(tensor.numpy(force=True)) for tensor in tensors]


def _forward(inputs: Tensor, first: Tensor, stays: Tensor) -> Tensor:
    averages = np.empty((len(stays), *first.shape), np.float32)
    _forward_kernel(*_flat(inputs, first, stays), averages.ravel(), first.shape[-1])
    return torch.from_numpy(averages)


class _GatedAverage(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors, averages := _forward(*tensors))
        return averages

    @staticmethod
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        *tensors, averages = ctx.saved_tensors
        if not is_backward_supported([given]):
            return tuple(torch_gradients(_by_torch, tensors, ctx.needs_input_grad, [given]))
        of_inputs = np.empty(tensors[0].shape, np.float32)
        of_first = np.zeros(tensors[1].shape, np.float32)
        known = _flat(*tensors, averages, given)
        _backward_kernel(*known, of_inputs.ravel(), of_first.ravel(), averages.shape[-1])
        return torch.from_numpy(of_inputs), torch.from_numpy(of_first), None


_apply = direct_apply(_GatedAverage)


@kernel
def _forward_kernel(
    inputs: np.ndarray, first: np.ndarray, stays: np.ndarray, averages: np.ndarray, size: int
) -> None:
    for row in range(len(stays)):
        at = row * size
        before = first[at:] if at < len(first) else averages[at - len(first) :]
        logits, news, after = inputs[2 * at :], inputs[2 * at + size :], averages[at:]
        for column in range(size):
            kept = before[column] * stays[row]
            after[column] = kept + sigmoid(logits[column]) * (news[column] - kept)


@kernel
def _backward_kernel(
    inputs: np.ndarray,
    first: np.ndarray,
    stays: np.ndarray,
    averages: np.ndarray,
    given: np.ndarray,
    of_inputs: np.ndarray,
    carried: np.ndarray,
    size: int,
) -> None:
    """`carried` has the gradient that later steps give an average, and at last that of `first`."""
    for row in range(len(stays) - 1, -1, -1):
        at, stay = row * size, stays[row]
        before = first[at:] if at < len(first) else averages[at - len(first) :]
        logits, news, own = inputs[2 * at :], inputs[2 * at + size :], given[at:]
        of_logits, of_news = of_inputs[2 * at :], of_inputs[2 * at + size :]
        later = carried[at % len(first) :]
        for column in range(size):  # loops with few arrays each, so that they are vectorised
            of_logits[column] = sigmoid(logits[column])
        for column in range(size):
            total = own[column] + later[column]
            of_news[column] = total * of_logits[column]
            later[column] = total * (ONE - of_logits[column]) * stay
        for column in range(size):
            change = news[column] - before[column] * stay
            of_logits[column] = of_news[column] * (ONE - of_logits[column]) * change
