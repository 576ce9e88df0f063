"""Where bodies can start: the part of a range that is free, or the nearest place that is."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from marl_comm.envs.geo.levels.shapes import BORDERS, Area, Point
from marl_comm.envs.geo.physics import HEIGHT, RADIUS, SIDE, WIDTH, Box

MAX_NUDGE = 60  # how far a start may be moved to get it out of a platform

_HALF = {"circle": RADIUS, "square": SIDE / 2}
_SAMPLES = 33  # along each side of a range
_ROOMY = 0.05  # with less than this share of a range free, drawing again and again is too slow


class Room(NamedTuple):
    """Where a body starts."""

    area: Area  # its centre is drawn from here, until it overlaps nothing
    point: Point  # a centre that overlaps nothing, nor the other body at its own point


def find_rooms(areas: Mapping[str, Area], walls: Mapping[str, Sequence[Box]]) -> dict[str, Room]:
    """Each body's room. The body with less choice goes first, and the other keeps clear of it."""
    order = sorted(areas, key=lambda body: (areas[body].span, body != "square"))
    try:
        return _in_order(order, areas, walls)
    except ValueError:
        return _in_order(order[::-1], areas, walls)


def _in_order(
    order: list[str], areas: Mapping[str, Area], walls: Mapping[str, Sequence[Box]]
) -> dict[str, Room]:
    rooms: dict[str, Room] = {}
    for body in order:
        if not areas[body].in_world():
            raise ValueError(
                f"the {body} starts outside the world of {WIDTH:g} x {HEIGHT:g}; move its start in"
            )
        others = [(_box(other, room.point), room.area.span) for other, room in rooms.items()]
        fixed = [box for box, span in others if not span]
        room = _room(body, areas[body], [*BORDERS, *walls[body], *fixed])
        if roaming := [box for box, span in others if span]:
            point = _room(body, room.area, [*BORDERS, *walls[body], *roaming]).point
            room = room._replace(point=point)
        rooms[body] = room
    return rooms


def _box(body: str, centre: Point) -> Box:
    (x, y), half = centre, _HALF[body]
    return x - half, y - half, x + half, y + half


def _room(body: str, area: Area, walls: list[Box]) -> Room:
    if room := _free_part(body, area, walls):
        return room
    left, top, right, bottom = area
    anchors = dict.fromkeys([area.middle, *product((left, right), (top, bottom))])
    for reach in (MAX_NUDGE // 4, MAX_NUDGE):
        dx, dy = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
        distance = np.hypot(dx, dy)
        fits = np.array([_fits(body, x + dx, y + dy, walls) for x, y in anchors])
        free = fits.any(0) & (distance <= reach)
        if free.any():
            best = np.where(free, distance, np.inf).argmin()
            x, y = float(dx[best]), float(dy[best])
            moved = Area(left + x, top + y, right + x, bottom + y)
            anchor = list(anchors)[fits[:, best].argmax()]
            return _free_part(body, moved, walls) or Room(moved, (anchor[0] + x, anchor[1] + y))
    x, y = area.middle
    raise ValueError(
        f"the {body} has no room within {MAX_NUDGE} px of its start at ({x:g}, {y:g}); move it"
    )


def _free_part(body: str, area: Area, walls: list[Box]) -> Room | None:
    """The range as it is if much of it is free, else the bounds of what is; None if nothing is."""
    xs, ys = area.samples(_SAMPLES)
    free = _fits(body, xs[:, None], ys, walls)
    if area.span and free.mean() < _ROOMY:  # what is free may be a mere line, flush with a wall
        flush = np.array(walls) + np.array([-1, -1, 1, 1]) * _HALF[body]
        xs = np.union1d(xs, flush[:, 0::2].clip(area.left, area.right))
        ys = np.union1d(ys, flush[:, 1::2].clip(area.top, area.bottom))
        free = _fits(body, xs[:, None], ys, walls)
        if free.any():
            across, down = xs[free.any(1)].tolist(), ys[free.any(0)].tolist()
            area = Area(across[0], down[0], across[-1], down[-1])
    if not free.any():
        return None
    distance = np.hypot(xs[:, None] - area.middle[0], ys - area.middle[1])
    column, row = divmod(int(np.where(free, distance, np.inf).argmin()), len(ys))
    return Room(area, (float(xs[column]), float(ys[row])))


def _fits(body: str, x: np.ndarray, y: np.ndarray, walls: list[Box]) -> np.ndarray:
    free = (x > 0) & (x < WIDTH) & (y > 0) & (y < HEIGHT)
    for left, top, right, bottom in walls:
        dx, dy = np.maximum(left - x, x - right), np.maximum(top - y, y - bottom)
        if body == "circle":
            free &= np.maximum(dx, 0) ** 2 + np.maximum(dy, 0) ** 2 >= RADIUS**2
        else:
            free &= np.maximum(dx, dy) >= SIDE / 2
    return free
