"""How far the circle's jump reaches from a surface."""

import numpy as np

from marl_comm.envs.geo.levels.shapes import BORDERS, Area, Point
from marl_comm.envs.geo.physics import FLOOR, GRAVITY, JUMP_SPEED, SPIN_GAIN, SPIN_KEPT

_TOP_SPEED = SPIN_GAIN / (1 - SPIN_KEPT)


def surface_under(point: Point, walls: list[Area]) -> Area:
    """The wall that the point is in, or else the first below it."""
    x, y = point
    below = [wall for wall in walls if wall.left <= x <= wall.right and wall.bottom >= y]
    return min(below, key=lambda wall: wall.top, default=Area(*BORDERS[0]))


def reach_from(surface: Area) -> list[Point]:
    """The outline of where the circle's underside can get, at full speed, in the open."""
    apex = JUMP_SPEED / GRAVITY
    fall = np.sqrt(apex**2 + 2 * max(0, FLOOR - surface.top) / GRAVITY)
    ticks = np.linspace(apex, apex + fall, 12)
    ys = (surface.top - ticks * (JUMP_SPEED - GRAVITY * ticks / 2)).tolist()
    left = zip((surface.left - _TOP_SPEED * ticks).tolist(), ys, strict=True)
    right = zip((surface.right + _TOP_SPEED * ticks).tolist(), ys, strict=True)
    return [*reversed(list(left)), *right]
