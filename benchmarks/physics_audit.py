"""What must always hold in the physics, checked in NumPy apart from the compiled rules."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.envs.geo.base import GeoTask
from marl_comm.envs.geo.levels.model import Diamond, Level, Platform, Start
from marl_comm.envs.geo.levels.shapes import BORDERS, Area
from marl_comm.envs.geo.physics import (
    BODIES,
    BODY_FIELDS,
    BORDER,
    EAST,
    FLOOR,
    MAX_SIDE,
    MIN_SIDE,
    RADIUS,
    SIDE,
)
from marl_comm.envs.geo.routes import Routes

_OVERLAP = 0.01  # px
_TOP_SPEED = 10.0  # px a tick; a jump off a sliding square, and then the longest fall, gives 9.1
_MOST_TRAVEL = 20.0  # px in a tick, shoves included: half of the circle's radius
_HOVER_GAP = 1.0  # px


class LevelTask(GeoTask):
    """A level that is given as an object."""

    def __init__(self, level: Level, **options: Any) -> None:
        self._level = level
        super().__init__(**options)

    def levels(self) -> Sequence[tuple[Level, Routes]]:
        return [(self._level, {})]


def random_level(draw: np.random.Generator) -> Level:
    """A cramped level of slivers, slots and overlaps, with a diamond that nobody can take."""
    while True:
        grid = draw.choice([0.37, 10.0, 20.0])  # on a coarse grid, gaps fit the bodies exactly
        platforms = []
        for _ in range(draw.integers(0, 24)):
            corner = np.round(draw.uniform((0, 0), (EAST, FLOOR)) / grid) * grid
            size = draw.choice([4, 60, 400], 2) * draw.random(2)
            size = np.maximum(np.round(size / grid) * grid, 1)
            blocks = (BODIES, BODIES, BODIES, BODIES[:1], BODIES[1:])[draw.integers(5)]
            platforms.append(Platform(Area(*corner, *(corner + size)), blocks))
        x, y = draw.uniform((300, 200), (980, 600))
        start = Start(Area(x - 200, y - 120, x + 200, y + 120))
        outside = Diamond((Area(0, -200, 0, -200),))
        try:
            return Level("random", start, start, tuple(platforms), (outside,), mirror=True)
        except ValueError:  # no room to start
            continue


class Auditor:
    """Watches the worlds of an environment. Call `faults` after each step."""

    def __init__(self, env: BatchEnv) -> None:
        assert isinstance(env.task, GeoTask)
        self._env, self._stages, self._before = env, env.task.stages, env.worlds.copy()

    def faults(self) -> dict[str, int]:
        """Each kind of fault that the worlds show now, with how many show it."""
        now, found = self._env.worlds, Counter[str]()
        for stage, level in enumerate(self._stages):
            chosen = now.stage == stage
            checks = _checks(level, now[chosen], self._before[chosen], self._env.task.ticks)
            for name, wrong in checks.items():
                if wrong.any():
                    found[name] += int(wrong.sum())
        self._before = now.copy()
        return dict(found)


def _checks(level: Level, now: Any, before: Any, ticks: int) -> dict[str, np.ndarray]:
    finite = np.isfinite([now[name] for name in BODY_FIELDS]).all(0)
    checks: dict[str, Any] = {"not finite": ~finite}
    half = SIDE**2 / 2 / now.square_height
    top = now.square_foot - now.square_height
    square = np.stack([now.square_x - half, top, now.square_x + half, now.square_foot])
    to_square = _distance(now.circle_x, now.circle_y, square)
    places = {"circle": ("circle_x", "circle_y"), "square": ("square_x", "square_foot")}
    for body in level.starts:
        walls = np.array([*BORDERS, *level.walls(body)]).T[..., None]  # [edge, wall, 1]
        x, y = (now[name] for name in places[body])
        travel = np.hypot(*(now[name] - before[name] for name in places[body]))
        speed = np.hypot(now[f"{body}_vx"], now[f"{body}_vy"])
        if body == "circle":
            gap = np.minimum(_distance(x, y, walls).min(0), to_square) - RADIUS
            nearest = gap
        else:
            apart = np.maximum(walls[:2] - square[2:, None], square[:2, None] - walls[2:])
            gap = apart.max(0).min(0)
            nearest = np.minimum(gap, to_square - RADIUS)
            checks["square out of shape"] = (half < MIN_SIDE / 2) | (half > MAX_SIDE / 2)
        going_on = now.t > 0
        stuck = going_on & (travel == 0) & (nearest > _HOVER_GAP) & (now[f"{body}_vy"] == 0)
        checks |= {
            f"{body} overlaps something": gap < -_OVERLAP,
            f"{body} out of the world": (x < BORDER) | (x > EAST) | (y < BORDER) | (y > FLOOR),
            f"{body} too fast": speed > _TOP_SPEED,
            f"{body} jumped through space": going_on & (travel > _MOST_TRAVEL * ticks),
            f"{body} hangs in the air": stuck,
        }
    return checks


def _distance(x: np.ndarray, y: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.hypot(x - np.clip(x, box[0], box[2]), y - np.clip(y, box[1], box[3]))
