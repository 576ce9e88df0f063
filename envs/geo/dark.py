"""The scripted team of the dark lift. The two meet by convention, at the wall behind the square."""

import math

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.task import Record, Script
from marl_comm.envs.geo.belief import own_body, update_belief
from marl_comm.envs.geo.physics import BORDER, CIRCLE, FLOOR, LEFT, MAX_SIDE, SQUARE, WIDTH, foot
from marl_comm.envs.geo.pilot import NEARLY_TALL, PILOT, follow_leg
from marl_comm.envs.geo.routes import FLAT, RIDE, TALL, UNSET, Leg
from marl_comm.envs.geo.rules import DOWN, GO_LEFT, GO_RIGHT, IDLE, UP
from marl_comm.envs.geo.steering import coast_to, reshape_to, slide_to

_ABOARD = 1  # the circle's one word
_CIRCLE_READY = 1700  # ticks after which a square that has heard nothing leaves anyway
_CENTRED = 18.0


@rule
def meet_at_the_wall(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    update_belief(view, memory, params)
    side = math.copysign(1.0, params.start_areas[memory.stage, SQUARE, LEFT] - WIDTH / 2)
    if own_body(view) == CIRCLE:
        move = _board(memory, params, WIDTH / 2 + side * (WIDTH / 2 - BORDER - MAX_SIDE / 2))
        return move, _ABOARD if memory.ready else 0
    told = len(heard) > 0 and heard[0] == _ABOARD
    memory.ready = memory.ready or told or memory.t * params.ticks > _CIRCLE_READY
    if memory.ready:
        slide = slide_to(memory, memory.diamond_at[0, 0], params.ticks)
        return reshape_to(memory, TALL, params.ticks) if slide == IDLE else slide, 0
    if memory.square_height > FLAT + 0.1:
        return DOWN, 0
    return GO_RIGHT if side > 0 else GO_LEFT, 0


MEET_AT_THE_WALL = Script(meet_at_the_wall, PILOT | {"ready": np.bool_})


@rule
def _board(memory: Record, params: Record, meeting: float) -> int:
    """Jump onto where the square should be, sit still in its middle, and jump when raised."""
    raised = FLOOR - foot(memory, CIRCLE)
    if memory.ready:
        return UP if memory.circle_grounded and raised > NEARLY_TALL else IDLE
    if memory.circle_grounded and raised > FLAT - 1 and abs(memory.circle_x - meeting) < _CENTRED:
        move = coast_to(memory, meeting, params.ticks)
        memory.ready = move == IDLE
        return move
    memory.square_x, memory.square_foot, memory.square_height = meeting, FLOOR, FLAT
    return follow_leg(memory, params, CIRCLE, Leg(RIDE, 0, UNSET, UNSET, UNSET))
