"""Single numbers in an update: statistics, schedules and rates.

They are kept in tensors. On a GPU or under a trace they stay tensors, so that the host reads none
and a trace freezes none. On a CPU a read is free, and Python's arithmetic is fifty times as fast as
torch's, so there they are worked on as floats. Code that uses these functions serves both.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import is_eager, is_supported

Scalar = Any
"""A float, or a tensor with no axes."""


def scalars(vector: Tensor) -> Sequence[Scalar]:
    """The numbers of a vector, without their gradient."""
    return vector.tolist() if vector.is_cpu and is_supported() else vector.detach().unbind()


def scalar(number: Tensor) -> Scalar:
    """The number in a tensor with no axes, without its gradient."""
    return number.item() if number.is_cpu and is_supported() else number.detach()


def count_of(mask: Tensor) -> Scalar:
    """How many entries are set."""
    return int(np.count_nonzero(mask.numpy())) if mask.is_cpu and is_supported() else mask.sum()


def as_vector(values: Sequence[Scalar], like: Tensor) -> Tensor:
    """The inverse of `scalars`, with the type and device of `like`."""
    if not any(isinstance(value, Tensor) for value in values):
        return torch.from_numpy(np.array(values, float)).to(like)
    return torch.stack([like.new_zeros(()) + value for value in values]).to(like.dtype)


def where(condition: Scalar, if_so: Scalar, if_not: Scalar) -> Scalar:
    """One of two scalars."""
    if isinstance(condition, Tensor):
        return torch.where(condition, if_so, if_not)
    return if_so if condition else if_not


def maximum(a: Scalar, b: Scalar) -> Scalar:
    return where(a < b, b, a)


def minimum(a: Scalar, b: Scalar) -> Scalar:
    return where(a > b, b, a)


def maybe_any(mask: Tensor) -> bool:
    """False only where a look that costs nothing finds no entry set. For skipping masked work."""
    return not (mask.is_cpu and is_eager()) or bool(mask.numpy().any())


def rows_of(mask: Tensor) -> Tensor | None:
    """The rows of [row, ...] with an entry set, or None. Under a trace, all the rows."""
    if not is_eager():
        return torch.arange(len(mask), device=mask.device)
    entries = mask.numpy(force=True)
    if not np.count_nonzero(entries):
        return None
    return torch.from_numpy(np.flatnonzero(entries.any(-1))).to(mask.device)


def mean_of(each: Sequence[Mapping[str, Scalar]]) -> dict[str, Scalar]:
    """The mean of each name, over the mappings that have it."""
    held: dict[str, list[Scalar]] = {}
    for named in each:
        for name, value in named.items():
            held.setdefault(name, []).append(value)
    return {name: sum(values) / len(values) for name, values in held.items()}


def to_floats(named: Mapping[str, Scalar]) -> dict[str, float]:
    """Read them all at once."""
    tensors = {
        n: v.detach().double().reshape(()) for n, v in named.items() if isinstance(v, Tensor)
    }
    values = torch.stack([*tensors.values()]).tolist() if tensors else []
    read = dict(zip(tensors, values, strict=True))
    return {name: read[name] if name in read else float(value) for name, value in named.items()}
