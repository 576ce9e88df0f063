"""Which rows of a team's tensors each network gets."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import is_eager
from marl_comm.baselines.models.sharing import Sharing

# Picking out the agents in play has a cost of its own, which only so many absent agents repay.
LEAST_ABSENT = 256
LEAST_ABSENT_SHARE = 0.25


class Rows:
    """Cuts tensors [..., agent, ...] into a part for each network, and joins the results.

    Where many agents are absent, a part is only the rows of agents in play, in the order of time,
    and the others' results are zeros.
    """

    def __init__(self, groups: Sharing, shape: Sequence[int], present: Tensor | None) -> None:
        self.shape, self._groups, self._axis = shape, groups, len(shape) - 1
        self._picked: list[Tensor] | None = None
        if present is not None and has_many_absent(present):
            self._picked = [_in_play(present, members) for members in groups]

    def split(self, tensor: Tensor) -> Sequence[Tensor]:
        if self._picked is None:
            return self._groups.split(tensor, self._axis)
        if not tensor.numel():
            return [
                tensor.new_empty(len(index), *tensor.shape[self._axis + 1 :])
                for index in self._picked
            ]
        if self._axis == 2 and _is_window(tensor):  # which `flatten` would copy whole
            steps, slots = len(tensor), math.prod(self.shape[1:])
            gap = tensor.stride(0) // tensor.stride(2) - slots
            sizes = (steps - 1) * (slots + gap) + slots, *tensor.shape[3:]
            rows = tensor.as_strided(sizes, tensor.stride()[2:])
            return [rows.index_select(0, index + index // slots * gap) for index in self._picked]
        rows = tensor.flatten(0, self._axis)
        return [rows.index_select(0, index) for index in self._picked]

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        if self._picked is None:
            return self._groups.join(parts, self._axis)
        rows = parts[0].new_zeros(math.prod(self.shape), *parts[0].shape[1:])
        for index, part in zip(self._picked, parts, strict=True):
            rows.index_copy_(0, index, part)
        return rows.view(*self.shape, *rows.shape[1:])

    def after(self, steps: int) -> tuple[Rows, list[Callable[[Tensor], Tensor]]]:
        """The rows without the first steps, and for each network how to cut its part so."""
        later = Rows(self._groups, (self.shape[0] - steps, *self.shape[1:]), None)
        counts = [steps for _ in self._groups]
        if self._picked is not None:
            slots = steps * math.prod(self.shape[1:])
            counts = [int((index < slots).sum()) for index in self._picked]
            later._picked = [
                index[n:] - slots for index, n in zip(self._picked, counts, strict=True)
            ]
        return later, [lambda part, n=n: part[n:] for n in counts]  # type: ignore[misc]


def has_many_absent(present: Tensor) -> bool:
    """Whether so many agents are out of play that, on a CPU, the networks get only the others."""
    if not (present.is_cpu and is_eager()) or (slots := present.numel()) <= LEAST_ABSENT:
        return False
    empty = slots - int(np.count_nonzero(present.numpy()))
    return empty >= max(LEAST_ABSENT, LEAST_ABSENT_SHARE * slots)


def _is_window(tensor: Tensor) -> bool:
    """Whether it is some worlds of a contiguous [time, env, agent, ...] that has more."""
    if tensor.is_contiguous() or tensor.requires_grad or min(tensor.shape[:3]) < 2:
        return False
    step, row = tensor.stride(0), tensor.stride(2)
    return tensor[0].is_contiguous() and step % row == 0 and step > tensor[0].numel()


def _in_play(present: Tensor, members: Sequence[int]) -> Tensor:
    """The flat rows of these agents. The index is never empty: one of the last world is in it."""
    chosen = present.numpy().reshape(-1, present.shape[-1]).copy()
    if len(members) < chosen.shape[1]:
        chosen &= np.isin(np.arange(chosen.shape[1]), members)
    chosen[-1, members[0]] = True
    return torch.from_numpy(np.flatnonzero(chosen))
