"""The scripted swarm: get behind the nearest object that is not home yet, and push."""

import math

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.task import Record
from marl_comm.envs.swarm.discs import FORWARD, LEFT, OBJECT, RIGHT, STOP, direction
from marl_comm.envs.swarm.views import POSE, SIGHTING, read_place

_BERTH = 0.2  # how wide a robot goes round an object
_TOO_CLOSE = 0.14  # to the centre of an object that is in the way
_BEHIND = math.cos(0.9)  # within this angle of straight behind an object, a robot pushes
_ON_COURSE = math.cos(0.55)  # just over half a turn, so that a robot never dithers


@rule
def push_home(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    """`params.homes` has a place for each object, which is home within `params.slack` of it."""
    x, y = read_place(view, 0, params.arena)
    least, chosen, aim_x, aim_y = math.inf, -1, 0.0, 0.0
    for index in range(len(params.homes)):
        at_x, at_y = read_place(view, POSE + index * SIGHTING, params.arena)
        way_x, way_y, left = direction(params.homes[index, 0] - at_x, params.homes[index, 1] - at_y)
        trip = math.hypot(at_x - OBJECT * way_x - x, at_y - OBJECT * way_y - y)
        if left > params.slack and trip < least:
            least, chosen = trip, index
            aim_x, aim_y = _approach(at_x - x, at_y - y, way_x, way_y)
    if chosen < 0:
        return STOP, 0
    aim_x, aim_y, _ = direction(aim_x, aim_y)
    for index in range(len(params.homes)):
        if index != chosen:
            at_x, at_y = read_place(view, POSE + index * SIGHTING, params.arena)
            aim_x, aim_y = _swerve(aim_x, aim_y, at_x - x, at_y - y)
    if aim_x * view[2] + aim_y * view[3] > _ON_COURSE:
        return FORWARD, 0
    return LEFT if aim_y * view[2] > aim_x * view[3] else RIGHT, 0


@rule
def _approach(dx: float, dy: float, way_x: float, way_y: float) -> tuple[float, float]:
    """Where to head, given the offset to an object and the way that it should go."""
    x, y, _ = direction(dx, dy)
    behind = x * way_x + y * way_y
    if behind > _BEHIND:
        return dx, dy
    if behind > 0:
        return dx - _BERTH * way_x, dy - _BERTH * way_y
    side = _BERTH if x * way_y > y * way_x else -_BERTH
    return dx - side * way_y - _BERTH / 2 * way_x, dy + side * way_x - _BERTH / 2 * way_y


@rule
def _swerve(aim_x: float, aim_y: float, dx: float, dy: float) -> tuple[float, float]:
    """The aim, or the nearer tangent if it leads into the object at this offset."""
    x, y, distance = direction(dx, dy)
    if distance > _TOO_CLOSE or aim_x * x + aim_y * y < 0.5:
        return aim_x, aim_y
    return (-y, x) if aim_y * x > aim_x * y else (y, -x)
