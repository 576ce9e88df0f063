"""Softmax policies over a few choices, for which torch's own operations are mostly overhead."""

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


def argmax(values: Tensor) -> Tensor:
    """`values.argmax(-1)`."""
    return choose(values, None, False)[0]


def choose(logits: Tensor, noise: Tensor | None, scored: bool) -> tuple[Tensor, Tensor | None]:
    """The argmax of the logits plus any noise and, if `scored`, its log-probability."""
    if not is_supported(logits) or (scored and logits.requires_grad):
        picked = (logits if noise is None else logits + noise).argmax(-1)
        return picked, evaluate(logits, picked)[0] if scored else None
    rows, chosen = _rows(logits), np.empty(logits.shape[:-1], np.int64)
    _argmax_kernel(rows, rows[:0] if noise is None else _rows(noise), chosen.ravel())
    return torch.from_numpy(chosen), _evaluated(rows, chosen)[0] if scored else None


def evaluate(logits: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability of each row's choice, and the row's entropy."""
    if is_supported(logits) and chosen.dtype is torch.int64 and chosen.shape == logits.shape[:-1]:
        return _apply(logits, chosen)
    return _evaluate_by_torch(logits, chosen)


def _evaluate_by_torch(logits: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    # With the few choices first, torch vectorises over the many rows, several times faster.
    log_probs = logits.movedim(-1, 0).contiguous().log_softmax(0)
    return log_probs.gather(0, chosen[None])[0], -(log_probs.exp() * log_probs).sum(0)


def _evaluated(rows: np.ndarray, chosen: np.ndarray) -> tuple[Tensor, Tensor, Any]:
    """Also what the gradient needs."""
    choices = np.ravel(chosen)
    softmax, sums = (
        np.empty((2, *rows.shape[::-1]), np.float32),
        np.empty((3, len(rows)), np.float32),
    )
    if not _softmax_kernel(rows, choices, softmax, sums):
        raise IndexError("a choice is past the last of the logits")
    log_total = np.log(sums[0])
    log_prob = torch.from_numpy((sums[2] - log_total).reshape(chosen.shape))
    entropy = torch.from_numpy((log_total - sums[1]).reshape(chosen.shape))
    return log_prob, entropy, (choices, softmax, sums)


class _Evaluate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
        log_prob, entropy, ctx.held = _evaluated(_rows(logits), chosen.numpy())
        ctx.save_for_backward(logits, chosen)
        return log_prob, entropy

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        if not is_backward_supported(given):
            return tuple(torch_gradients(_evaluate_by_torch, tensors, [True, False], given))
        gradient, slopes = (
            np.empty(tensors[0].shape, np.float32),
            [np.ravel(t.numpy()) for t in given],
        )
        _gradient_kernel(*ctx.held, *slopes, gradient.reshape(-1, gradient.shape[-1]))
        return torch.from_numpy(gradient), None


_apply = direct_apply(_Evaluate)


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
def _softmax_kernel(logits: Any, chosen: np.ndarray, softmax: np.ndarray, sums: np.ndarray) -> bool:
    """`softmax` [2, choice, row] takes each logit less its row's largest, and its exponential. With
    the few choices first, each loop is vectorised over the many rows. `sums` [3, row] takes the sum
    of those exponentials, and the expected and the chosen logit."""
    (rows, choices), shifted, weights = logits.shape, softmax[0], softmax[1]
    total, expected, top = sums[0], sums[1], sums[2]
    for row in range(rows):
        total[row], expected[row], top[row] = 0, 0, logits[row, 0]
        for column in range(choices):
            shifted[column, row] = logits[row, column]
            top[row] = max(top[row], logits[row, column])
    for column in range(choices):
        own, weight = shifted[column], weights[column]
        for row in range(rows):  # a masked move is never drawn, nor given a gradient
            own[row] -= top[row]
            weight[row] = exp(own[row]) * np.float32(own[row] > -80)
        for row in range(rows):
            total[row] += weight[row]
            expected[row] += weight[row] * max(own[row], np.float32(-80))
    for row in range(rows):
        if not 0 <= chosen[row] < choices:
            return False
        expected[row], top[row] = expected[row] / total[row], shifted[chosen[row], row]
    return True


@kernel
def _gradient_kernel(
    chosen: Any, softmax: Any, sums: Any, of_log_prob: Any, of_entropy: Any, out: Any
) -> None:
    for row in range(len(out)):
        share = np.float32(-1) / sums[0, row]
        for column in range(out.shape[1]):
            pull = of_log_prob[row] + of_entropy[row] * (softmax[0, column, row] - sums[1, row])
            out[row, column] = share * softmax[1, column, row] * pull
        out[row, chosen[row]] += of_log_prob[row]
