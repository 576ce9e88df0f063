"""A scripted team for levels that it has no route for. It is greedy, and wanders when stuck."""

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import chance, uniform
from marl_comm.core.task import Record, Script
from marl_comm.envs.geo.belief import own_body, update_belief
from marl_comm.envs.geo.physics import (
    AWAY,
    BORDER,
    BOTTOM,
    CIRCLE,
    DIAMOND_RADIUS,
    EAST,
    FLOOR,
    GRAVITY,
    JUMP_SPEED,
    LEFT,
    RADIUS,
    RIGHT,
    SQUARE,
    TOP,
    centre,
    foot,
)
from marl_comm.envs.geo.pilot import PILOT, diamonds_left, follow_leg
from marl_comm.envs.geo.routes import FETCH, FLAT, GO, LIFT, REST, RIDE, TALL, UNSET, Leg
from marl_comm.envs.geo.rules import UP
from marl_comm.envs.geo.stages import walls_of

# How far above the surface that it stands on each body can take a diamond.
_REACH = (JUMP_SPEED**2 / (2 * GRAVITY) + 2 * RADIUS + DIAMOND_RADIUS, TALL + DIAMOND_RADIUS)
_PATIENCE, _WANDER = 1600, 500  # ticks without a diamond before it wanders, and for how long
_WILD_JUMP = 0.01  # the chance, each tick, that a wandering circle jumps


@rule
def forage(view: np.ndarray, heard: np.ndarray, memory: Record, params: Record) -> tuple[int, int]:
    update_belief(view, memory, params)
    body, left = own_body(view), diamonds_left(memory, params)
    memory.waited += params.ticks
    if left != memory.left or memory.waited > _PATIENCE + _WANDER:
        memory.left, memory.waited = left, 0
        memory.wander_to = uniform(memory.rng, BORDER, EAST)
        memory.wander_height = TALL if chance(memory.rng, 0.5) else FLAT
    leg = _choose_leg(memory, params, body)
    if memory.waited > _PATIENCE:
        if body == CIRCLE and chance(memory.rng, _WILD_JUMP * params.ticks):
            return UP, 0
        leg = Leg(GO, 0, memory.wander_to, UNSET, memory.wander_height)
    return follow_leg(memory, params, body, leg), 0


FORAGE = Script(
    forage,
    PILOT
    | {"left": np.int64, "waited": np.int64, "wander_to": np.float64, "wander_height": np.float64},
)


@rule
def _choose_leg(memory: Record, params: Record, body: int) -> Leg:
    """Fetch the nearest diamond that seems in reach. Failing that, join in a lift."""
    own_x, own_y = centre(memory, body)
    best, least, too_high = -1, np.inf, -1
    for diamond in range(params.diamond_count[memory.stage]):
        if memory.taken[diamond]:
            continue
        x, y = memory.diamond_at[diamond, 0], memory.diamond_at[diamond, 1]
        if _surface_under(walls_of(params, memory.stage, CIRCLE), x, y) - y > _REACH[CIRCLE]:
            too_high = diamond
        elif body == CIRCLE or foot(memory, SQUARE) - y < _REACH[SQUARE]:
            # What lies below comes last, since there may be no way back up.
            cost = abs(x - own_x) + 4 * max(y - own_y - RADIUS, 0.0)
            if cost < least:
                best, least = diamond, cost
    if best >= 0:
        return _fetch(memory, params, body, best)
    if too_high >= 0 and centre(memory, 1 - body)[0] != AWAY:
        return Leg(RIDE if body == CIRCLE else LIFT, too_high, UNSET, UNSET, UNSET)
    return Leg(REST, 0, UNSET, UNSET, UNSET)


@rule
def _fetch(memory: Record, params: Record, body: int, diamond: int) -> Leg:
    if body == SQUARE:
        return Leg(FETCH, diamond, UNSET, UNSET, FLAT)
    x, y = memory.diamond_at[diamond, 0], memory.diamond_at[diamond, 1]
    surface = _surface_under(walls_of(params, memory.stage, CIRCLE), x, y)
    return Leg(FETCH, diamond, UNSET, UNSET, surface if surface < memory.stood_at - 1 else UNSET)


@rule
def _surface_under(walls: np.ndarray, x: float, y: float) -> float:
    surface = FLOOR
    for wall in range(len(walls)):
        if walls[wall, LEFT] <= x <= walls[wall, RIGHT] and walls[wall, BOTTOM] > y:
            surface = min(surface, walls[wall, TOP])
    return surface
