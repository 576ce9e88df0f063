"""The gradient of all weights as one vector, to which kernels add their share directly.

That spares autograd a tensor for each weight, which costs more than a small layer's products.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import backward_pass, is_supported, is_watched

_totals: dict[int, tuple[range, int]] = {}  # by pass: the weights' addresses, and the shift


def flat_gradient(loss: Tensor, weights: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    """Shaped like `weights`, of which the `parameters` are the parts. That of frozen ones is 0."""
    free = [parameter for parameter in parameters if parameter.requires_grad]
    if not (is_supported(weights) and loss.grad_fn):
        found = iter(torch.autograd.grad(loss, free, materialize_grads=True))
        parts = [next(found) if p.requires_grad else torch.zeros_like(p) for p in parameters]
        return torch.cat([part.to_dense().reshape(-1) for part in parts])
    total, first, passes = np.zeros(len(weights), np.float32), weights.data_ptr(), []
    gradient = torch.from_numpy(total)

    def begin(_: object) -> None:  # so that a pass within this one adds nothing
        passes.append(backward_pass())
        _totals[passes[-1]] = range(first, first + total.nbytes), gradient.data_ptr() - first

    hook = loss.grad_fn.register_prehook(begin)
    try:
        found = iter(torch.autograd.grad(loss, free, allow_unused=True))
    finally:
        hook.remove()
        for number in passes:
            del _totals[number]
    start = 0
    for parameter in parameters:
        stop = start + parameter.numel()
        if parameter.requires_grad and (part := next(found)) is not None:
            total[start:stop] += part.to_dense().numpy(force=True).ravel()
        start = stop
    return gradient


def shift_to_gradients(tensors: Sequence[Tensor], addresses: Sequence[int]) -> int | None:
    """In a pass backward: the bytes from these weights to their places in a `flat_gradient`."""
    span, shift = _totals.get(backward_pass(), (range(0), None))
    inside = min(addresses) in span and max(addresses) in span
    return shift if inside and not any(map(is_watched, tensors)) else None
