"""Softmax policies over a few choices, for which torch's own operations are mostly overhead."""

from collections.abc import Sequence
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
from marl_comm.baselines.kernels.support import exp, kernel

_NO_CHOICES = np.empty(0, np.int64)


def argmax(values: Tensor) -> Tensor:
    """`values.argmax(-1)`."""
    return choose(values, None, False)[0]


def choose(logits: Tensor, noise: Tensor | None, scored: bool) -> tuple[Tensor, Tensor | None]:
    """The argmax of the logits plus any noise and, if `scored`, its log-probability."""
    given = (logits,) if noise is None else (logits, noise)
    fits = is_supported(*given) and given[-1].shape == logits.shape
    if not fits or (scored and logits.requires_grad):
        picked = (logits if noise is None else logits + noise).argmax(-1)
        return picked, evaluate(logits, picked)[0] if scored else None
    rows, chosen = _rows(logits), np.empty(logits.shape[:-1], np.int64)
    _argmax_kernel(rows, rows[:0] if noise is None else _rows(noise), chosen.ravel())
    return torch.from_numpy(chosen), _by_kernel(rows, chosen, logits.shape)[0] if scored else None


def evaluate(logits: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability of each row's choice, and the row's entropy."""
    if is_supported(logits) and chosen.dtype is torch.int64 and chosen.shape == logits.shape[:-1]:
        return _apply(logits, chosen)
    return _by_torch(logits, chosen)


def softmax(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The probabilities of all choices, and each row's entropy."""
    return _apply(logits, None) if is_supported(logits) else _by_torch(logits)


def _by_torch(logits: Tensor, chosen: Tensor | None = None) -> tuple[Tensor, Tensor]:
    # With the few choices first, torch vectorises over the many rows, several times faster.
    log_probs = logits.movedim(-1, 0).contiguous().log_softmax(0)
    probs = log_probs.exp()
    first = probs.movedim(0, -1) if chosen is None else log_probs.gather(0, chosen[None])[0]
    return first, -(probs * log_probs).sum(0)


def _by_kernel(rows: np.ndarray, chosen: Any, shape: Sequence[int]) -> tuple[Tensor, Tensor, Any]:
    """Also what the gradient needs."""
    choices = _NO_CHOICES if chosen is None else np.ravel(chosen)
    room, sums = np.empty((2, *rows.shape[::-1]), np.float32), np.empty((3, len(rows)), np.float32)
    probs = np.empty(rows.shape, np.float32) if chosen is None else rows[:0]
    if not _softmax_kernel(rows, choices, room, sums, probs):
        raise IndexError("a choice is past the last of the logits")
    log_total = np.log(sums[0])
    first = probs.reshape(shape) if chosen is None else (sums[2] - log_total).reshape(shape[:-1])
    entropy = (log_total - sums[1]).reshape(shape[:-1])
    return torch.from_numpy(first), torch.from_numpy(entropy), (choices, room, sums)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, chosen: Tensor | None) -> tuple[Tensor, Tensor]:
        choices = None if chosen is None else chosen.numpy()
        first, entropy, ctx.held = _by_kernel(_rows(logits), choices, logits.shape)
        ctx.save_for_backward(logits, chosen)
        return first, entropy

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, None]:
        logits, chosen = ctx.saved_tensors
        if not is_backward_supported(given):
            return torch_gradients(
                lambda values: _by_torch(values, chosen), [logits], [True], given
            )[0], None
        gradient, slopes = np.empty(logits.shape, np.float32), [t.numpy().ravel() for t in given]
        _gradient_kernel(*ctx.held, *slopes, gradient.reshape(-1, gradient.shape[-1]))
        return torch.from_numpy(gradient), None


_apply = direct_apply(_Softmax)


def _rows(logits: Tensor) -> np.ndarray:
    array = (logits.detach() if logits.requires_grad else logits).numpy()
    return array.ravel().reshape(-1, array.shape[-1])


@kernel
def _argmax_kernel(values: np.ndarray, noise: np.ndarray, chosen: np.ndarray) -> None:
    for row in range(len(values)):
        best, highest = 0, np.float32(-np.inf)
        for column in range(values.shape[1]):
            value = values[row, column] + (noise[row, column] if len(noise) else np.float32(0))
            best = column if value > highest else best
            highest = max(highest, value)
        chosen[row] = best


@kernel
def _softmax_kernel(logits: Any, chosen: Any, room: Any, sums: Any, probs: Any) -> bool:
    """`room` [2, choice, row] takes each logit less its row's largest, and its exponential. With
    the few choices first, each loop is vectorised over the many rows. `sums` [3, row] takes the sum
    of those exponentials, and the expected and the chosen logit."""
    (rows, choices), shifted, weights = logits.shape, room[0], room[1]
    total, expected, top = sums[0], sums[1], sums[2]
    for row in range(rows):
        total[row], expected[row], top[row] = 0, 0, logits[row, 0]
        for column in range(choices):
            shifted[column, row] = logits[row, column]
            top[row] = max(top[row], logits[row, column])
    for column in range(choices):
        values, weight = shifted[column], weights[column]
        for row in range(rows):  # a masked move is never drawn, nor given a gradient
            values[row] -= top[row]
            weight[row] = exp(values[row]) * np.float32(values[row] > -80)
        for row in range(rows):
            total[row] += weight[row]
            expected[row] += weight[row] * max(values[row], np.float32(-80))
    for row in range(rows):
        total_share = np.float32(1) / total[row]
        expected[row] *= total_share
        for column in range(choices if len(probs) else 0):
            probs[row, column] = weights[column, row] * total_share
    for row in range(len(chosen)):
        if not 0 <= chosen[row] < choices:
            return False
        top[row] = shifted[chosen[row], row]
    return True


@kernel
def _gradient_kernel(
    chosen: Any, room: Any, sums: Any, given: Any, of_entropy: Any, out: Any
) -> None:
    """`given` is the gradient of the chosen log-probabilities, or else of the probabilities."""
    rows, choices = out.shape
    for row in range(rows):
        share, pull = np.float32(1) / sums[0, row], given[row] if len(chosen) else np.float32(0)
        for column in range(0 if len(chosen) else choices):
            pull += share * room[1, column, row] * given[row * choices + column]
        for column in range(choices):
            direct = np.float32(0) if len(chosen) else given[row * choices + column]
            against = pull + of_entropy[row] * (room[0, column, row] - sums[1, row])
            out[row, column] = share * room[1, column, row] * (direct - against)
        if len(chosen):
            out[row, chosen[row]] += pull
