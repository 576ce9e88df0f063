"""The parabola that the circle flies, or would fly if it jumped now, as far as its first contact.

It is to a jump what a ray is to sight: a formula, which knows no bounce and moves nothing else.
"""

import math
from typing import NamedTuple

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.task import Record
from marl_comm.envs.geo.physics import (
    BORDER,
    BOTTOM,
    EAST,
    FLOOR,
    GRAVITY,
    JUMP_SPEED,
    LEFT,
    RADIUS,
    RIGHT,
    TOP,
    Box,
    square_of,
)

LANDS, BOARDS, HITS_SIDE, HITS_CEILING, CONTACTS = range(5)

_OVERHANG = 0.7 * RADIUS  # how far past the end of a surface the circle still finds footing


class Arc(NamedTuple):
    """Times are in ticks from now."""

    x: float
    vx: float
    apex_time: float
    apex_y: float


class Contact(NamedTuple):
    """Where an arc ends, and the ends of what it meets there."""

    time: float
    kind: int
    left: float
    right: float


@rule
def arc_of(world: Record) -> Arc:
    """The circle's flight or, on the ground, its jump."""
    vx, vy = world.circle_vx, world.circle_vy
    if world.circle_grounded:
        vx, vy = world.spin + world.square_vx * world.riding, -JUMP_SPEED
    return Arc(world.circle_x, vx, vy * (-1 / GRAVITY), world.circle_y - vy * vy * (0.5 / GRAVITY))


@rule
def fall_time(arc: Arc, y: float) -> float:
    """The ticks between the apex and this height, either way; 0 above the apex."""
    return math.sqrt(max(y - arc.apex_y, 0.0) * (2 / GRAVITY))


@rule
def point_at(arc: Arc, time: float) -> tuple[float, float]:
    """Where the circle's centre is by then."""
    return arc.x + arc.vx * time, arc.apex_y + GRAVITY / 2 * (time - arc.apex_time) ** 2


@rule
def first_contact(arc: Arc, world: Record, walls: np.ndarray, with_square: bool) -> Contact:
    """With the border, a wall or, if asked, the square where it now stands."""
    per_x = 1 / (arc.vx + 1e-9)
    first = Contact(arc.apex_time + fall_time(arc, FLOOR - RADIUS), LANDS, BORDER, EAST)
    side = ((EAST - _OVERHANG if per_x > 0 else BORDER + _OVERHANG) - arc.x) * per_x
    if side < first.time:
        first = Contact(side, HITS_SIDE, BORDER, EAST)
    if arc.apex_y < BORDER + RADIUS and arc.apex_time > 0:
        ceiling = arc.apex_time - fall_time(arc, BORDER + RADIUS)
        if ceiling < first.time:
            first = Contact(ceiling, HITS_CEILING, BORDER, EAST)
    for wall in range(len(walls)):
        box = walls[wall, LEFT], walls[wall, TOP], walls[wall, RIGHT], walls[wall, BOTTOM]
        first = _sooner(first, arc, per_x, box, LANDS)
    return _sooner(first, arc, per_x, square_of(world), BOARDS) if with_square else first


@rule
def _sooner(first: Contact, arc: Arc, per_x: float, box: Box, on_top: int) -> Contact:
    a, b = (box[LEFT] - _OVERHANG - arc.x) * per_x, (box[RIGHT] + _OVERHANG - arc.x) * per_x
    arrives, passes = min(a, b), max(a, b)
    if (arrives >= first.time) | (passes <= 0) | (box[BOTTOM] + RADIUS <= arc.apex_y):
        return first
    near, far = fall_time(arc, box[TOP] - RADIUS), fall_time(arc, box[BOTTOM] + RADIUS)
    # It is level with the box twice, rising and falling. What it leaves in a tick is no contact.
    enter, leave, kind = arc.apex_time - far, arc.apex_time - near, HITS_CEILING
    if leave <= max(arrives, 1.0):
        enter, leave, kind = arc.apex_time + near, arc.apex_time + far, on_top
    time = max(enter, arrives, 0.0)
    if time >= min(leave, passes, first.time):
        return first
    return Contact(time, HITS_SIDE if arrives > enter else kind, box[LEFT], box[RIGHT])
