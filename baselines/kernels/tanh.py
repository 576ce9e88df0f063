"""NumPy's tanh, which on AMD's processors is four times as fast as torch's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import direct_apply, is_supported


def tanh(values: Tensor) -> Tensor:
    """`torch.tanh`."""
    if not (is_supported(values) and values.dim()):
        return torch.tanh(values)
    return _apply(values) if values.requires_grad else torch.from_numpy(np.tanh(values.numpy()))


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.save_for_backward(result := torch.from_numpy(np.tanh(values.numpy(force=True))))
        return result

    @staticmethod
    def backward(ctx: Any, given: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward.default(given, *ctx.saved_tensors)


_apply = direct_apply(_Tanh)
