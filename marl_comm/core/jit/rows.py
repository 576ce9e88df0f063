"""Filling a view or a state from left to right: each writer returns the next free place."""

import numpy as np

from marl_comm.core.jit.compiler import rule


@rule
def put(row: np.ndarray, at: int, value: float) -> int:
    """Write one number."""
    row[at] = value
    return at + 1


@rule
def put_pair(row: np.ndarray, at: int, x: float, y: float) -> int:
    """Write two numbers."""
    row[at] = x
    row[at + 1] = y
    return at + 2


@rule
def put_one_hot(row: np.ndarray, at: int, index: int, size: int) -> int:
    """Mark one of `size` places, which start as zeros. A negative index marks none."""
    if index >= 0:
        row[at + index] = 1.0
    return at + size


@rule
def read_one_hot(row: np.ndarray, at: int, size: int) -> int:
    """Which of `size` places is marked, or -1."""
    for index in range(size):
        if row[at + index] > 0.5:
            return index
    return -1


@rule
def fill(array: np.ndarray, value: float) -> None:
    """Set every element of a contiguous array."""
    flat = array.flat
    for index in range(array.size):
        flat[index] = value


@rule
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """`target[:] = source` for contiguous arrays, which compiles many times faster."""
    to, of = target.flat, source.flat
    for index in range(target.size):
        to[index] = of[index]
