"""The scripted team of the levels that need no talk. It follows the legs of a route."""

import math

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import uniform
from marl_comm.core.task import Record, Script
from marl_comm.envs.geo.belief import BELIEF, own_body, update_belief
from marl_comm.envs.geo.physics import (
    AWAY,
    BORDER,
    BOTTOM,
    CIRCLE,
    EAST,
    LEFT,
    RADIUS,
    RIGHT,
    TOP,
    centre,
    circle_touches,
    clamp,
    foot,
    nearest_wall,
    roll_circle,
    square_of,
)
from marl_comm.envs.geo.routes import FETCH, FLAT, GO, LEAP, LIFT, REST, RIDE, TALL, UNSET, Leg
from marl_comm.envs.geo.rules import IDLE, UP
from marl_comm.envs.geo.stages import walls_of
from marl_comm.envs.geo.steering import reshape_to, roll_to, slide_to, spin_at

PILOT = {
    **BELIEF,
    "returning": np.bool_,  # it is rolling back for another run-up
    "slack": np.float64,  # how much shorter this run-up is, so that no two are alike
    "stood_at": np.float64,  # the y of the last surface that the circle stood on
}

NEARLY_TALL = TALL - 9  # a step of growth may stop this short

_MAX_FLIGHT = 500  # ticks
_MARGIN = 12.0  # how far from the edge of a surface the circle wants to be
_BOUNCE_HEIGHT, _BOUNCE_SPEED = 65.0, 1.5  # more than these is a jump or a fall
_BOARDING_RUN = (150.0, 330.0)  # the ends of a run-up, from the middle of the square
_BOARDING_SPREAD = 55.0  # how far from the middle of the square the circle may land
_RUN_END = 15.0  # how near the end of a run-up the circle turns


@rule
def follow_route(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    update_belief(view, memory, params)
    body = own_body(view)
    return follow_leg(memory, params, body, _current_leg(memory, params, body)), 0


FOLLOW_ROUTE = Script(follow_route, PILOT)


@rule
def _current_leg(memory: Record, params: Record, body: int) -> Leg:
    x, y = centre(memory, body)[0], foot(memory, body)
    zones, legs = params.zones[memory.stage, body], params.legs[memory.stage, body]
    for number in range(params.leg_count[memory.stage, body]):
        zone, row = zones[number], legs[number]
        leg = Leg(int(row[0]), int(row[1]), row[2], row[3], row[4])
        inside = zone[LEFT] <= x <= zone[RIGHT] and zone[TOP] <= y <= zone[BOTTOM]
        if inside and not memory.taken[leg.diamond]:
            return leg
    return Leg(REST, 0, UNSET, UNSET, UNSET)


@rule
def follow_leg(memory: Record, params: Record, body: int, leg: Leg) -> int:
    """The next move of a leg."""
    if body != CIRCLE:
        return _steer_square(memory, leg, params.ticks)
    if memory.circle_grounded and _may_want_jump(memory, leg):
        now = memory.circle_x, memory.circle_y, memory.circle_vy, memory.spin
        if _jump_works(memory, params, leg):
            return UP
        memory.circle_x, memory.circle_y, memory.circle_vy, memory.spin = now
        memory.circle_grounded = True
    return _steer_circle(memory, leg, params.ticks)


@rule
def aboard(bodies: Record) -> bool:
    """Whether the circle is on the square, or bouncing just above it."""
    left, top, right, _ = square_of(bodies)
    over = left - _MARGIN <= bodies.circle_x <= right + _MARGIN
    low = -_MARGIN < top - foot(bodies, CIRCLE) < _BOUNCE_HEIGHT
    return over and low and abs(bodies.circle_vy) < _BOUNCE_SPEED


@rule
def _steer_square(memory: Record, leg: Leg, ticks: int) -> int:
    if leg.kind == REST:
        return IDLE
    x = memory.diamond_at[leg.diamond, 0] if leg.x == UNSET else leg.x
    slide = slide_to(memory, x, ticks)
    if leg.kind == LIFT:
        return _lift(memory, ticks) if slide == IDLE else slide
    if leg.kind == FETCH and slide == IDLE:
        return UP if memory.diamond_at[leg.diamond, 1] < square_of(memory)[TOP] else IDLE
    reshape = IDLE if leg.height == UNSET else reshape_to(memory, leg.height, ticks)
    return slide if reshape == IDLE else reshape


@rule
def _lift(memory: Record, ticks: int) -> int:
    left, _, right, bottom = square_of(memory)
    if aboard(memory):
        safe = left + _MARGIN < memory.circle_x < right - _MARGIN
        return reshape_to(memory, TALL, ticks) if safe else IDLE
    overhead = left - RADIUS < memory.circle_x < right + RADIUS and memory.circle_y < bottom - TALL
    return IDLE if overhead else reshape_to(memory, FLAT, ticks)


@rule
def _may_want_jump(memory: Record, leg: Leg) -> bool:
    if leg.kind == FETCH:
        return memory.diamond_at[leg.diamond, 1] < memory.circle_y - RADIUS
    if leg.kind == RIDE and not aboard(memory):
        return abs(memory.square_vx) < 0.3 and memory.square_x != AWAY
    return leg.kind in (LEAP, RIDE)


@rule
def _jump_works(memory: Record, params: Record, leg: Leg) -> bool:
    """Fly a jump in the mind, and say if it does what the leg wants. Moves the believed circle."""
    walls = walls_of(params, memory.stage, CIRCLE)
    x, y = memory.diamond_at[leg.diamond, 0], memory.diamond_at[leg.diamond, 1]
    from_y = foot(memory, CIRCLE)
    memory.riding, collects = aboard(memory), False
    boarding = leg.kind == RIDE and not memory.riding
    for tick in range(_MAX_FLIGHT):
        roll_circle(memory, walls, 0.0, tick == 0)
        collects = collects or circle_touches(memory, x, y)
        if memory.circle_grounded:
            break
    to_x, to_y = memory.circle_x, foot(memory, CIRCLE)
    if boarding:
        return memory.riding and abs(to_x - memory.square_x) < _BOARDING_SPREAD
    firm = _solid(walls, to_x - _MARGIN, to_y) and _solid(walls, to_x + _MARGIN, to_y)
    if leg.height == UNSET:
        last = diamonds_left(memory, params) == 1
        return collects and (last or leg.kind == RIDE or (firm and to_y < from_y + 1))
    if (
        leg.kind == LEAP and abs(to_y - from_y) < 1
    ):  # then it must have crossed the gap at the end of the run-up
        firm = firm and (to_x - leg.x) * math.copysign(1.0, leg.x - leg.turn) > RADIUS
    return firm and abs(to_y - leg.height) < 1


@rule
def _solid(walls: np.ndarray, x: float, y: float) -> bool:
    return nearest_wall(walls, x, y + 0.5)[0] == 0


@rule
def diamonds_left(memory: Record, params: Record) -> int:
    """How many diamonds the agent believes are left."""
    left = 0
    for diamond in range(params.diamond_count[memory.stage]):
        left += not memory.taken[diamond]
    return left


@rule
def _steer_circle(memory: Record, leg: Leg, ticks: int) -> int:
    if memory.circle_grounded:
        memory.stood_at = foot(memory, CIRCLE)
    if leg.kind == REST or foot(memory, CIRCLE) < memory.stood_at - _BOUNCE_HEIGHT:
        return spin_at(memory, 0.0, ticks)  # so that it lands dead
    target = memory.diamond_at[leg.diamond, 0]
    if leg.kind == GO:
        target = leg.x
    elif leg.kind == LEAP:
        target = _run_up(memory, leg.x, leg.turn)
    elif leg.kind == RIDE and memory.square_x != AWAY:
        target = _ride(memory, leg, target) if aboard(memory) else _approach(memory)
    return roll_to(memory, target, ticks)


@rule
def _approach(memory: Record) -> float:
    side = math.copysign(1.0, memory.circle_x - memory.square_x)
    far = memory.square_x + side * _BOARDING_RUN[1]
    far = clamp(far, BORDER + RADIUS, EAST - RADIUS)
    return _run_up(memory, memory.square_x + side * _BOARDING_RUN[0], far)


@rule
def _ride(memory: Record, leg: Leg, goal: float) -> float:
    """Where to roll on the square: to the back while it grows, then ahead for a leap."""
    middle, ahead = memory.square_x, math.copysign(1.0, goal - memory.square_x)
    growing = memory.square_height < NEARLY_TALL
    if leg.height == UNSET:
        return middle if growing else clamp(goal, middle - _MARGIN, middle + _MARGIN)
    progress = (memory.circle_x - middle) * ahead
    memory.returning = growing or progress > (-5.0 if memory.returning else 15.0)
    return middle - ahead * (5.0 if growing else _MARGIN) if memory.returning else goal


@rule
def _run_up(memory: Record, near: float, far: float) -> float:
    """Where to roll next, to and fro between the end of a run-up and its start."""
    far += (near - far) * memory.slack
    outward = math.copysign(1.0, far - near)
    if memory.returning and (far - memory.circle_x) * outward < _RUN_END:
        memory.returning = False
    elif not memory.returning and (memory.circle_x - near) * outward < _RUN_END:
        memory.returning, memory.slack = True, uniform(memory.rng, 0.0, 0.5)
    return far if memory.returning else near
