"""Sums over time, from the last step back."""

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import is_supported
from marl_comm.baselines.kernels.support import kernel


def discounted_sums(terms: Tensor, decay: Tensor) -> Tensor:
    """sums[t] = terms[t] + decay[t] * sums[t + 1]."""
    if is_supported(terms, decay) and not (terms.requires_grad or decay.requires_grad):
        sums = terms.numpy().copy()
        decays = np.broadcast_to(decay.numpy(), sums.shape).copy()
        _scan_kernel(
            sums.reshape(len(sums), sums[:1].size), decays.reshape(len(sums), sums[:1].size)
        )
        return torch.from_numpy(sums)
    later = [terms[-1]]
    for t in reversed(range(len(terms) - 1)):
        later.append(torch.addcmul(terms[t], decay[t], later[-1]))
    return torch.stack(later[::-1])


@kernel
def _scan_kernel(sums: np.ndarray, decay: np.ndarray) -> None:
    for t in range(len(sums) - 2, -1, -1):
        for at in range(sums.shape[1]):
            sums[t, at] += decay[t, at] * sums[t + 1, at]
