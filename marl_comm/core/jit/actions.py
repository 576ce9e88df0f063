"""Checking moves and messages before they reach compiled code, which checks no bounds."""

from typing import Any

import numpy as np

from marl_comm.core.jit.compiler import compile_entry


def as_array(value: Any) -> np.ndarray:
    """`np.asarray`, which also takes torch's tensors: on any device, and with a gradient."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() else value).numpy()
    try:
        return np.asarray(value)
    except (RuntimeError, TypeError):
        if not isinstance(value, list | tuple):
            raise
        return np.asarray([as_array(part) for part in value])


class ActionValidator:
    """A buffer that takes whole numbers below `count` or, without one, reals for [-1, 1]."""

    def __init__(self, name: str, shape: tuple[int, ...], count: int | None = None) -> None:
        self.values = np.zeros(shape, np.float32 if count is None else np.int64)
        self._name, self._count = name, count
        self._flat = self.values.reshape(-1)
        self._kinds = "iuf" if count is None else "iu"
        check = _clip_reals if count is None else _find_out_of_range
        label = f"the check of {'real' if count is None else 'whole'} numbers"
        self._first_bad = compile_entry(check, (self._flat, 0), label)

    def take(self, given: Any) -> None:
        """Copy `given` in, or raise. Reals outside [-1, 1] are clipped."""
        if given is None:
            raise ValueError(f"{self._name} must have shape {self.values.shape}, not be None")
        given = as_array(given)
        if given.shape != self.values.shape or given.dtype.kind not in self._kinds:
            self.require_fit(given.shape, given.dtype)  # a call would slow every step
        self.values[...] = given
        if (bad := self._first_bad(self._flat, self._count or 0)) >= 0:
            env, agent = np.unravel_index(bad, given.shape)[:2]
            wanted = "finite" if self._count is None else f"from 0 to {self._count - 1}"
            raise ValueError(
                f"{self._name} must be {wanted}, not {given.flat[bad]} (world {env}, agent {agent})"
            )

    def require_fit(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        """Refuse an array of the wrong shape or kind of number."""
        if shape != self.values.shape:
            raise ValueError(f"{self._name} must have shape {self.values.shape}, not {shape}")
        if dtype.kind not in self._kinds:
            wanted = "real" if self._count is None else "whole"
            raise TypeError(f"{self._name} must be {wanted} numbers, not {dtype}")


def _find_out_of_range(values: np.ndarray, count: int) -> int:
    any_bad = False
    for index in range(len(values)):  # with no branch, this pass is vectorised
        any_bad |= bool(np.uint64(values[index]) >= np.uint64(count))
    for index in range(len(values) if any_bad else 0):
        if not 0 <= values[index] < count:
            return index
    return -1


def _clip_reals(values: np.ndarray, _: int) -> int:
    for index in range(len(values)):
        if not np.isfinite(values[index]):
            return index
        values[index] = min(max(values[index], -1.0), 1.0)
    return -1
