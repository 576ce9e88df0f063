"""Softmax policies over a few choices, for which torch's own operations are mostly overhead."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import is_backward_supported, torch_gradients
from marl_comm.baselines.kernels.support import exp, kernel
from marl_comm.core.jit.compiler import rule


def sample(logits: Tensor, uniform: np.ndarray) -> tuple[Tensor, Tensor]:
    """The argmax of the logits plus the Gumbel noise of `uniform`, and its log-probability."""
    rows = _rows(logits)
    chosen, log_prob = (
        np.empty(uniform.shape[:-1], np.int64),
        np.empty(uniform.shape[:-1], np.float32),
    )
    logs = np.log(np.maximum(uniform, 1e-12, out=uniform), out=uniform)
    scratch = np.empty((2, *rows.shape), np.float32)
    _sample_kernel(rows, logs.reshape(rows.shape), scratch, chosen.ravel(), log_prob.ravel())
    return torch.from_numpy(chosen), torch.from_numpy(log_prob)


def evaluate_by_torch(logits: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """What `Evaluate` gives."""
    # With the few choices first, torch vectorises over the many rows, several times faster.
    log_probs = logits.movedim(-1, 0).contiguous().log_softmax(0)
    return log_probs.gather(0, chosen[None])[0], -(log_probs.exp() * log_probs).sum(0)


class Evaluate(torch.autograd.Function):
    """From logits and an int64 choice a row to their log-probabilities, and the entropies."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
        rows, choices = _rows(logits), np.ascontiguousarray(chosen.numpy()).ravel()
        softmax, results = (
            np.empty((2, *rows.shape), np.float32),
            np.empty((2, len(rows)), np.float32),
        )
        if not _evaluate_kernel(rows, choices, softmax, results):
            raise IndexError("a choice is past the last of the logits")
        ctx.held, ctx.shape = (choices, softmax, results), logits.shape
        ctx.save_for_backward(logits, chosen)
        log_prob, entropy = (torch.from_numpy(row.reshape(chosen.shape).copy()) for row in results)
        return log_prob, entropy

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        if not is_backward_supported(given):
            return tuple(torch_gradients(evaluate_by_torch, tensors, [True, False], given))
        gradient = np.empty_like(ctx.held[1][0])
        _gradient_kernel(*ctx.held, torch.stack(given).numpy().reshape(2, -1), gradient)
        return torch.from_numpy(gradient).view(ctx.shape), None


def _rows(logits: Tensor) -> np.ndarray:
    return np.ascontiguousarray(
        (logits.detach() if logits.requires_grad else logits).numpy()
    ).reshape(-1, logits.shape[-1])


@rule
def _exponentiate(logits: np.ndarray, shifted: np.ndarray, weights: np.ndarray) -> None:
    """Each logit less its row's largest, and the exponential of that."""
    for row in range(len(logits)):
        top = logits[row, 0]
        for column in range(logits.shape[1]):
            top = max(top, logits[row, column])
        for column in range(logits.shape[1]):
            shifted[row, column] = logits[row, column] - top
    of, to = shifted.flat, weights.flat
    for index in range(logits.size):  # a masked move is never drawn, nor given a gradient
        to[index] = exp(of[index]) * np.float32(of[index] > -80)


@kernel
def _sample_kernel(
    logits: np.ndarray,
    logs: np.ndarray,
    scratch: np.ndarray,
    chosen: np.ndarray,
    log_prob: np.ndarray,
) -> None:
    shifted, weights = scratch[0], scratch[1]
    _exponentiate(logits, shifted, weights)
    for row in range(len(logits)):
        best, highest, total = 0, np.float32(-1), np.float32(0)
        for column in range(logits.shape[1]):
            total += weights[row, column]
            score = weights[row, column] / -logs[row, column]  # exp(logit + Gumbel noise)
            best = column if score > highest else best
            highest = max(highest, score)
        chosen[row], log_prob[row] = best, shifted[row, best] - math.log(total)


@kernel
def _evaluate_kernel(
    logits: np.ndarray, chosen: np.ndarray, softmax: np.ndarray, results: np.ndarray
) -> bool:
    log_probs, probs = softmax[0], softmax[1]
    _exponentiate(logits, log_probs, probs)
    for row in range(len(logits)):
        if not 0 <= chosen[row] < logits.shape[1]:
            return False
        total = entropy = np.float32(0)
        for column in range(logits.shape[1]):
            total += probs[row, column]
        log_total, share = math.log(total), np.float32(1) / total
        for column in range(logits.shape[1]):
            probs[row, column] *= share
            log_probs[row, column] -= log_total
            entropy -= probs[row, column] * log_probs[row, column]
        results[0, row], results[1, row] = log_probs[row, chosen[row]], entropy
    return True


@kernel
def _gradient_kernel(
    chosen: np.ndarray, softmax: np.ndarray, results: np.ndarray, given: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        of_log_prob, of_entropy, entropy = given[0, row], given[1, row], results[1, row]
        for column in range(out.shape[1]):
            pull = of_log_prob + of_entropy * (softmax[0, row, column] + entropy)
            out[row, column] = -softmax[1, row, column] * pull
        out[row, chosen[row]] += of_log_prob
