"""The scripted team of `geo_any`. It knows the generated levels by sight, and their plans."""

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import chance
from marl_comm.core.task import Record, Script
from marl_comm.envs.geo.any_level.view import (
    DIAMONDS_AT,
    FAN,
    NEARNESS,
    OFFSET_X,
    OFFSET_Y,
    RAYS,
    RAYS_AT,
    cast_fan,
)
from marl_comm.envs.geo.belief import own_body
from marl_comm.envs.geo.physics import SQUARE
from marl_comm.envs.geo.rules import DOWN, GO_LEFT, GO_RIGHT, IDLE, UP
from marl_comm.envs.geo.sight import BODY_AT, read_point
from marl_comm.envs.geo.solver.planner import TICKS
from marl_comm.envs.geo.solver.search import random_move
from marl_comm.envs.geo.stages import walls_of

_UNKNOWN = -1
_UNDER = 0.25  # the offset, as the view shows it, within which a body is under a diamond
_WHIM, _WHIM_ENDS = 0.002, 0.008  # the chances, each tick, that a random move begins and ends


@rule
def recall_or_chase(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    body = own_body(view)
    if memory.t == 0:
        memory.stage = _recognise(view, memory, params, body)
    step = memory.t * params.ticks // TICKS
    if memory.stage != _UNKNOWN and step < params.plan_length[memory.stage]:
        return IDLE + params.plans[memory.stage, step, body], 0
    if chance(memory.rng, params.ticks * (_WHIM_ENDS if memory.whim else _WHIM)):
        memory.whim = IDLE if memory.whim else random_move(memory.rng, body)
    return memory.whim or _chase(view[DIAMONDS_AT:], body), 0


RECALL_OR_CHASE = Script(
    recall_or_chase, {"stage": np.int64, "whim": np.int64, "rays": (np.float32, (FAN,))}
)


@rule
def _recognise(view: np.ndarray, memory: Record, params: Record, body: int) -> int:
    """The stage with a plan that starts here, among the walls that the view shows."""
    x, y = read_point(view, BODY_AT)
    for stage in range(params.stages):
        start = params.free_starts[stage, body]
        if abs(start[0] - x) + abs(start[1] - y) < 0.1 and params.plan_length[stage]:
            walls, misfit = walls_of(params, stage, body), 0.0
            cast_fan(memory.rays[:], walls, start[0], start[1], params.view_radius)
            for ray in range(RAYS):
                misfit += abs(memory.rays[ray] - view[RAYS_AT + ray])
            if misfit < 1e-4:
                return stage
    return _UNKNOWN


@rule
def _chase(diamond: np.ndarray, body: int) -> int:
    """Head for the nearest diamond, and jump or reshape when under it."""
    if not diamond[NEARNESS]:
        return IDLE
    if abs(diamond[OFFSET_X]) < _UNDER:
        if diamond[OFFSET_Y] < 0:
            return UP
        if body == SQUARE:
            return DOWN
    return GO_RIGHT if diamond[OFFSET_X] > 0 else GO_LEFT
