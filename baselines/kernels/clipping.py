"""The terms of PPO's loss, and their gradients, in one pass over a minibatch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import direct_apply, is_backward_supported, torch_gradients
from marl_comm.baselines.kernels.support import ONE, exp, kernel


class _Sums(torch.autograd.Function):
    """Takes `by_torch`, `clip` and the tensors of `ppo.surrogate_sums`, and gives the same."""

    @staticmethod
    def forward(ctx: Any, by_torch: Callable[..., Tensor], clip: float, *tensors: Tensor) -> Tensor:
        arrays = [np.ravel(tensor.numpy(force=True)) for tensor in tensors]
        ctx.by_torch, ctx.slopes = by_torch, np.empty((5, len(arrays[0])), np.float32)
        _sums_kernel(*arrays, np.float32(clip), ctx.slopes, sums := np.empty(5, np.float32))
        ctx.save_for_backward(*tensors)
        return torch.from_numpy(sums)

    @staticmethod
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        tensors, weights = ctx.saved_tensors, given.tolist()
        if not is_backward_supported([given]) or weights[3]:
            needed = ctx.needs_input_grad[2:]
            return None, None, *torch_gradients(ctx.by_torch, tensors, needed, [given])
        shape, slopes = tensors[0].shape, zip(ctx.slopes[:3], weights, strict=False)
        each = [
            torch.from_numpy((slope * np.float32(weight)).reshape(shape))
            for slope, weight in slopes
        ]
        return None, None, *each, None, None, None, None


fused_sums = direct_apply(_Sums)


@kernel
def _sums_kernel(
    log_prob: np.ndarray,
    values: np.ndarray,
    entropy: np.ndarray,
    old_log_prob: np.ndarray,
    advantages: np.ndarray,
    returns: np.ndarray,
    active: np.ndarray,
    clip: np.float32,
    room: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The first three rows of `room` take the slopes of the first three sums."""
    for at in range(len(active)):  # apart from the sums, so that it is vectorised
        room[2, at] = np.float32(active[at])
        room[3, at] = (log_prob[at] - old_log_prob[at]) * room[2, at]
        room[4, at] = exp(room[3, at])
    policy = value = doubt = change = clipped = 0.0
    for at in range(len(active)):
        share, ratio, error = room[2, at], room[4, at], (values[at] - returns[at]) * room[2, at]
        held, advantage = min(max(ratio, ONE - clip), ONE + clip), advantages[at] * share
        free, capped = ratio * advantage, held * advantage
        room[0, at], room[1, at] = -free * np.float32(free <= capped), error + error
        policy -= min(free, capped)
        value += error * error
        doubt += entropy[at] * share
        change += ratio - ONE - room[3, at]
        clipped += ratio != held
    sums[0], sums[1], sums[2], sums[3], sums[4] = policy, value, doubt, change, clipped
