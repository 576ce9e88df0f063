"""The optimiser's two halves: Adam's moments in one pass, and Muon's Newton-Schulz iteration."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from marl_comm.baselines.kernels.matmul import NO_FLOOR, matmul, transpose
from marl_comm.baselines.kernels.support import ONE, Arena, floats_at, kernel


@kernel
def adam(
    gradient: Any, mean: Any, square: Any, by_muon: Any, numbers: np.ndarray, step: Any
) -> None:
    """Update the moments, and write Adam's step or, where `by_muon`, the first moment."""
    clip, fresh, fresh_square, bias, square_bias, epsilon = numbers
    for at in range(len(step)):
        clipped = gradient[at] * clip
        mean[at] += fresh * (clipped - mean[at])
        square[at] += fresh_square * (clipped * clipped - square[at])
    for at in range(len(step)):
        spread = (np.sqrt(square[at] / square_bias) + epsilon) * bias
        step[at] = mean[at] / (ONE if by_muon[at] else spread)


def orthogonalise_all(flat: Tensor, matrices: np.ndarray, coefficients: np.ndarray) -> None:
    """In place, for each (offset, rows, columns) of a contiguous vector."""
    room = Arena([int((matrices[:, 1] * matrices[:, 2]).max())] * 4)
    _orthogonalise_kernel(flat.data_ptr(), matrices, coefficients, tuple(room.addresses))


@kernel
def _orthogonalise_kernel(
    flat: int, matrices: np.ndarray, coefficients: np.ndarray, room: Any
) -> None:
    for index in range(len(matrices)):
        matrix, rows, columns = (
            flat + 4 * matrices[index, 0],
            matrices[index, 1],
            matrices[index, 2],
        )
        short, long, size = min(rows, columns), max(rows, columns), rows * columns
        tall, spare, gram, factor = room
        values, total = floats_at(matrix, size), 0.0
        for at in range(size):
            total += values[at] * values[at]
        scale = np.float32(1 / (math.sqrt(total) + 1e-12))
        for at in range(size):
            values[at] *= scale
        if rows < columns:
            transpose(tall, matrix, long, short)
        for step in range(len(coefficients)):  # to tall @ (a + b gram + c gram^2)
            a, b, c = coefficients[step, 0], coefficients[step, 1], coefficients[step, 2]
            source = matrix if step == 0 and rows >= columns else tall
            target = matrix if step == len(coefficients) - 1 and rows >= columns else spare
            square = short, short, short
            matmul(
                (gram, short),
                (0, 0),
                (source, 1, short),
                (source, short),
                (short, short, long),
                NO_FLOOR,
            )
            matmul((factor, short), (0, 0), (gram, short, 1), (gram, short), square, NO_FLOOR)
            of, to = floats_at(gram, short * short), floats_at(factor, short * short)
            for at in range(short * short):
                to[at] = b * of[at] + c * to[at]
            for at in range(short):
                to[at * (short + 1)] += a
            matmul(
                (target, short),
                (0, 0),
                (source, short, 1),
                (factor, short),
                (long, short, short),
                NO_FLOOR,
            )
            tall, spare = spare, tall
        if rows < columns:
            transpose(matrix, tall, short, long)
