"""What can be played, but is unlikely to be what a level's author meant."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from marl_comm.envs.geo.levels.model import Level
from marl_comm.envs.geo.levels.shapes import BORDERS, Area
from marl_comm.envs.geo.physics import DIAMOND_RADIUS, FLOOR, HEIGHT, RADIUS, SIDE, WIDTH, Box

_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_RIM = DIAMOND_RADIUS * np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # [axis, point]
_SLIGHT = 10  # px that a start may be moved without a word
_SAMPLES = 17  # along each side of a diamond's range


def lint(level: Level) -> Iterator[str]:
    """Each doubt in a line, with its fix."""
    for number, platform in enumerate(level.platforms, 1):
        left, top, right, bottom = platform.area
        if right <= 0 or bottom <= 0 or left >= WIDTH or top >= HEIGHT:
            yield f"platform {number} is outside the world of {WIDTH:g} x {HEIGHT:g}; move it in"
    for number, diamond in enumerate(level.diamonds, 1):
        if any(_can_be_sealed(level, place) for place in diamond.places):
            fixed = len(diamond.places) == 1 and not diamond.places[0].span
            yield (
                f"diamond {number} {'is' if fixed else 'can be drawn'} inside a platform or the "
                "border, where nobody can take it; move it out"
            )
        if not level.starts.keys() & set(diamond.seen_by):
            yield (
                f"diamond {number} is seen only by the {diamond.seen_by[0]}, which the level does "
                "not have; remove seen_by"
            )
    for body, start in level.starts.items():
        underside = level.rooms[body].area.bottom + (RADIUS if body == "circle" else SIDE / 2)
        if start.final_below is not None and start.final_below < underside:
            yield (
                f"the {body} starts with its underside at y = {underside:g}, past its final_below, "
                "so its moves do nothing; y points down, so give a larger final_below"
            )
        elif start.final_below is not None and start.final_below >= FLOOR:
            yield (
                f"the {body} can never pass its final_below, since the floor is at y = {FLOOR:g}; "
                "give a smaller one"
            )


def notes(level: Level) -> tuple[str, ...]:
    """What the official game's own levels do too, so it is told and not warned of."""
    found = [] if level.timed else [f"no time limit is given, so it is {level.time_limit:g} s"]
    for number, diamond in enumerate(level.diamonds, 1):
        if not all(place.in_world() for place in diamond.places):
            found.append(f"diamond {number} is outside the world, where nobody can take it")
    for body, start in level.starts.items():
        (left, top, right, bottom), room = start.area, level.rooms[body].area
        dx = max(room.right - right, 0) + min(room.left - left, 0)
        dy = max(room.bottom - bottom, 0) + min(room.top - top, 0)
        if math.hypot(dx, dy) > _SLIGHT:
            found.append(f"the {body}'s start overlaps something, so it moves by ({dx:g}, {dy:g})")
    return tuple(found)


def _can_be_sealed(level: Level, place: Area) -> bool:
    """Whether a diamond somewhere in `place` has its whole rim in what blocks each body."""
    if not place.in_world():
        return False  # the official game's levels have such diamonds; `notes` tells of them
    walls = [[*BORDERS, *level.walls(body)] for body in level.starts]
    if not any(_meets(place, wall) for wall in walls[0]):
        return False
    centres = np.array(list(product(*place.samples(_SAMPLES))))
    x, y = (centres[:, :, None] + _RIM).transpose(1, 0, 2)[..., None]  # [centre, point, 1]
    covered = np.ones(x.shape[:2], bool)
    for own in walls:
        left, top, right, bottom = np.array(own).T
        covered &= ((left <= x) & (x <= right) & (top <= y) & (y <= bottom)).any(-1)
    outside = ((x < 0) | (x > WIDTH) | (y < 0) | (y > HEIGHT))[..., 0]
    return bool((covered | outside).all(1).any())


def _meets(area: Area, box: Box) -> bool:
    left, top, right, bottom = box
    return left <= area.right and area.left <= right and top <= area.bottom and area.top <= bottom
