"""Layer norm (Ba et al., 2016) and a ReLU, for a tile of rows. Every tuple holds addresses."""

from typing import Any

import numpy as np

from marl_comm.baselines.kernels.plain import NORM_EPSILON
from marl_comm.baselines.kernels.support import ONE, floats_at, helper
from marl_comm.baselines.kernels.vectors import WIDTH, dot, load, relu, spread, store, total
from marl_comm.core.jit.compiler import rule

_EPSILON = np.float32(NORM_EPSILON)


@helper
def norm_forward(out: int, kept: Any, weights: Any, rows: int, width: int) -> None:
    """`kept` has the layer's sums, which become standardised, and room for a factor a row."""
    normed, factors, share = kept[0], floats_at(kept[1], rows), ONE / np.float32(width)
    # One short pass after another, so that the processor works on several rows at a time.
    for row in range(rows):
        factors[row] = _sum(normed + 4 * row * width, width) * share
    for row in range(rows):
        own, mean = normed + 4 * row * width, spread(factors[row])
        for at in range(0, width, WIDTH):
            store(own + 4 * at, width - at, load(own + 4 * at, width - at) - mean)
    for row in range(rows):
        factors[row] = dot(normed + 4 * row * width, normed + 4 * row * width, width)
    for row in range(rows):
        factors[row] = ONE / np.sqrt(factors[row] * share + _EPSILON)
    for at in range(0, width, WIDTH):
        left = width - at
        scale, shift = load(weights[0] + 4 * at, left), load(weights[1] + 4 * at, left)
        for row in range(rows):
            here = 4 * (row * width + at)
            value = load(normed + here, left) * spread(factors[row])
            store(normed + here, left, value)
            store(out + here, left, relu(value * scale + shift))


@helper
def norm_backward(
    gradient: int, kept: Any, scale: int, of_weights: Any, rows: int, width: int
) -> None:
    """From the gradient before the ReLU to that of the sums, in place. Adds to `of_weights`."""
    normed, factors, share = kept[0], floats_at(kept[1], rows), ONE / np.float32(width)
    for at in range(0, width, WIDTH):
        left, of_scale, of_shift = width - at, spread(0.0), spread(0.0)
        own = load(scale + 4 * at, left)
        for row in range(rows):
            here = 4 * (row * width + at)
            given = load(gradient + here, left)
            of_scale += given * load(normed + here, left)
            of_shift += given
            store(gradient + here, left, given * own)
        for sums, more in ((of_weights[0] + 4 * at, of_scale), (of_weights[1] + 4 * at, of_shift)):
            store(sums, left, load(sums, left) + more)
    for row in range(rows):
        pull, values = gradient + 4 * row * width, normed + 4 * row * width
        mean, along = spread(_sum(pull, width) * share), spread(dot(pull, values, width) * share)
        factor = spread(factors[row])
        for at in range(0, width, WIDTH):
            left = width - at
            rest = load(pull + 4 * at, left) - mean - along * load(values + 4 * at, left)
            store(pull + 4 * at, left, rest * factor)


@rule
def _sum(address: int, count: int) -> Any:
    sums = spread(0.0)
    for at in range(0, count, WIDTH):
        sums += load(address + 4 * at, count - at)
    return total(sums)
