"""The scripted teams of the levels in which the bodies tell each other where to drop."""

import math

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.task import Record, Script
from marl_comm.envs.geo.belief import own_body, read_bodies
from marl_comm.envs.geo.physics import BODY_FIELDS, CIRCLE, LEFT, WIDTH, centre, foot
from marl_comm.envs.geo.rules import IDLE
from marl_comm.envs.geo.sight import DIAMONDS_AT, SIGHTING_SIZE, read_point
from marl_comm.envs.geo.steering import roll_to, slide_to

_PATIENCE = 130  # ticks that a body waits for a word before it guesses
_NONE = -1
_PERCH_X = WIDTH / 2
_STEP_OFF = (100.0, 150.0)  # [body]: how far aside it goes to reach a drop under its perch
_OVERSHOOT = 40.0  # the square aims at the far wall of a drop, or it may stop on the lip


@rule
def name_the_drop(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    """Say the number of the place where the other's diamond is, and go where the other says.

    One that is told nothing goes to the place that it names. If both do, they err together.
    """
    read_bodies(view, memory)
    body = own_body(view)
    if memory.t == 0:
        memory.perch = foot(memory, body)
    if len(heard) and heard[0]:
        memory.told = heard[0]
    word, own = 0, _NONE
    for diamond in range(params.diamond_count[0]):
        at = DIAMONDS_AT + SIGHTING_SIZE * diamond
        if view[at]:
            word = 1 + _nearest_place(_places(params, diamond), read_point(view, at + 1)[0])
        elif not params.seen_by[0, diamond, body]:
            own = diamond
    if own == _NONE or not (memory.told or memory.t * params.ticks >= _PATIENCE):
        return IDLE, word
    places = _places(params, own)
    place = min(max((memory.told or word) - 1, 0), len(places) - 1)
    return _head_for(memory, body, places[place, LEFT], params.ticks), word


@rule
def _places(params: Record, diamond: int) -> np.ndarray:
    return params.places[0, diamond, : params.place_count[0, diamond]]


@rule
def _nearest_place(places: np.ndarray, x: float) -> int:
    nearest = 0
    for place in range(len(places)):
        if abs(places[place, LEFT] - x) < abs(places[nearest, LEFT] - x):
            nearest = place
    return nearest


@rule
def _head_for(memory: Record, body: int, drop: float, ticks: int) -> int:
    x = float(drop)
    if drop == _PERCH_X and foot(memory, body) < memory.perch + 60:
        x += math.copysign(_STEP_OFF[body], centre(memory, body)[0] - _PERCH_X)
    elif drop != _PERCH_X and body != CIRCLE:
        x += math.copysign(_OVERSHOOT, drop - _PERCH_X)
    return roll_to(memory, x, ticks) if body == CIRCLE else slide_to(memory, x, ticks)


NAME_THE_DROP = Script(name_the_drop, {**BODY_FIELDS, "told": np.int64, "perch": np.float64})
