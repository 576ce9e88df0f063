"""The moves that take a scripted body to a place or a shape."""

import math

from marl_comm.core.jit.compiler import rule
from marl_comm.core.task import Record
from marl_comm.envs.geo.physics import GROWTH, SLIDE_GAIN, SLIDE_KEPT, SPIN_GAIN, SPIN_KEPT
from marl_comm.envs.geo.rules import DOWN, GO_LEFT, GO_RIGHT, IDLE, UP

TOP_SPIN = SPIN_GAIN / (1 - SPIN_KEPT)
TOP_SLIDE = SLIDE_GAIN / (1 - SLIDE_KEPT)

_BRAKING = 0.016  # px a tick, each tick: a little less than the circle can


@rule
def _push(error: float, step: float) -> int:
    """The move that best removes an error, where one move changes it by `step`."""
    if abs(error) <= step / 2:
        return IDLE
    return GO_RIGHT if error > 0 else GO_LEFT


@rule
def spin_at(bodies: Record, speed: float, ticks: int) -> int:
    """The move that brings the circle's spin nearest to `speed`."""
    kept = SPIN_KEPT**ticks
    return _push(speed - bodies.spin * kept, TOP_SPIN * (1 - kept))


@rule
def roll_to(bodies: Record, x: float, ticks: int) -> int:
    """The move that rolls the circle to `x`, and stops it there."""
    gap = x - bodies.circle_x - bodies.spin * ticks
    speed = min(math.sqrt(2 * _BRAKING * abs(gap)), abs(gap) / max(ticks, 16) / 1.5)
    return spin_at(bodies, math.copysign(speed, gap), ticks)


@rule
def coast_to(bodies: Record, x: float, ticks: int) -> int:
    """The move after which the circle, left alone, comes to rest nearest to `x`."""
    return _push(x - bodies.circle_x - bodies.spin / (1 - SPIN_KEPT), TOP_SPIN * ticks)


@rule
def slide_to(bodies: Record, x: float, ticks: int) -> int:
    """The move after which the square, left alone, comes to rest nearest to `x`."""
    glide = bodies.square_vx * SLIDE_KEPT / (1 - SLIDE_KEPT)
    return _push(x - bodies.square_x - glide, TOP_SLIDE * max(ticks, 4))


@rule
def reshape_to(bodies: Record, height: float, ticks: int) -> int:
    """The move that brings the square to `height`, or `IDLE` once it is near enough."""
    if abs(height - bodies.square_height) <= min(GROWTH * ticks / 2, 8.0):
        return IDLE
    return UP if height > bodies.square_height else DOWN
