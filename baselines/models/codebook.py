"""Words as the points of a grid, so that near meanings can have near words."""

import itertools
import math

import numpy as np


def grid_codebook(words: int, most_levels: int) -> np.ndarray:
    """[words, dimension]: the points of the smallest even grid over [-1, 1] that has so many.

    25 words are 5 x 5 points. Where the grid has more, those farthest from its centre go.
    """
    dimensions = next(d for d in itertools.count(1) if most_levels**d >= words)
    levels = [1] * dimensions
    while math.prod(levels) < words:
        levels[levels.index(min(levels))] += 1
    axes = [np.linspace(-1, 1, count) if count > 1 else np.ones(1) for count in levels]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, dimensions)
    nearest = np.square(points).sum(1).round(9).argsort(kind="stable")[:words]
    return points[np.sort(nearest)].astype(np.float32)
