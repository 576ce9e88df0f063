"""The points and rectangles that levels are made of."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from marl_comm.envs.geo.physics import BORDER, HEIGHT, WIDTH, Box

Point = tuple[float, float]

BORDERS: tuple[Box, ...] = (
    (0.0, HEIGHT - BORDER, WIDTH, HEIGHT),
    (0.0, 0.0, WIDTH, BORDER),
    (0.0, 0.0, BORDER, HEIGHT),
    (WIDTH - BORDER, 0.0, WIDTH, HEIGHT),
)


class Area(NamedTuple):
    """A rectangle, or the points that a centre is drawn from. It may be a single point."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def middle(self) -> Point:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def span(self) -> float:
        """Its width plus its height, which is 0 for a point."""
        return self.right - self.left + self.bottom - self.top

    def samples(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` evenly spread values of x, and of y."""
        xs, ys = (
            np.linspace(low, high, count) if low < high else np.array([float(low)])
            for low, high in ((self.left, self.right), (self.top, self.bottom))
        )
        return xs, ys

    def mirrored(self) -> Area:
        return Area(WIDTH - self.right, self.top, WIDTH - self.left, self.bottom)

    def in_world(self, margin: float = 0.0) -> bool:
        """Whether all of it is at least `margin` inside the world's outer edge."""
        across = margin <= self.left and self.right <= WIDTH - margin
        return across and margin <= self.top and self.bottom <= HEIGHT - margin
