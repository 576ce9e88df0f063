"""What a scripted agent makes of its view. It knows the task's maps, but not which it is in."""

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.task import Record
from marl_comm.envs.geo.levels.model import MAX_DIAMONDS
from marl_comm.envs.geo.physics import (
    AWAY,
    BODY_FIELDS,
    BOTTOM,
    CIRCLE,
    LEFT,
    RIGHT,
    SIDE,
    SQUARE,
    TOP,
    centre,
    clamp,
)
from marl_comm.envs.geo.sight import (
    BODY_AT,
    DIAMONDS_AT,
    FORM,
    FULL_SPIN,
    FULL_VX,
    FULL_VY,
    GROUNDED,
    MID_SIDE,
    PARTNER_AT,
    RAYS,
    RAYS_AT,
    SIDE_RANGE,
    SIGHTING_SIZE,
    VX,
    VY,
    cast_rays,
    read_point,
)
from marl_comm.envs.geo.stages import walls_of

BELIEF = {
    **BODY_FIELDS,
    "stage": np.int64,
    "taken": (np.bool_, (MAX_DIAMONDS,)),
    "diamond_at": (np.float32, (MAX_DIAMONDS, 2)),
}


@rule
def own_body(view: np.ndarray) -> int:
    """Whose view this is."""
    return SQUARE if view[SQUARE] else CIRCLE


@rule
def read_bodies(view: np.ndarray, belief: Record) -> None:
    """Set the bodies as the view shows them. A partner that is not seen is far away."""
    own = own_body(view)
    for body in (CIRCLE, SQUARE):
        at = BODY_AT if body == own else PARTNER_AT + 1
        motion = BODY_AT if body == own else PARTNER_AT + SIGHTING_SIZE - VX
        x, y = read_point(view, at) if body == own or view[PARTNER_AT] else (AWAY, AWAY)
        vx, vy, form = view[motion + VX] * FULL_VX, view[motion + VY] * FULL_VY, view[motion + FORM]
        if body == CIRCLE:
            belief.circle_x, belief.circle_y, belief.spin = x, y, form * FULL_SPIN
            belief.circle_vx, belief.circle_vy = vx, vy
        else:
            belief.square_height = SIDE if x == AWAY else MID_SIDE + form * SIDE_RANGE
            belief.square_x, belief.square_foot = x, y + belief.square_height / 2
            belief.square_vx, belief.square_vy = vx, vy
    belief.circle_grounded = belief.square_grounded = view[BODY_AT + GROUNDED] > 0


@rule
def update_belief(view: np.ndarray, belief: Record, params: Record) -> None:
    """Take in a view: the bodies, the stage if the episode is new, and the diamonds."""
    read_bodies(view, belief)
    body = own_body(view)
    x, y = centre(belief, body)
    if belief.t == 0:
        belief.stage = _likeliest_stage(view, params, body, x, y)
    for diamond in range(params.diamond_count[belief.stage]):
        at, spot = DIAMONDS_AT + SIGHTING_SIZE * diamond, belief.diamond_at[diamond]
        if belief.t == 0:
            area = params.places[belief.stage, diamond, 0]
            spot[0], spot[1] = (area[LEFT] + area[RIGHT]) / 2, (area[TOP] + area[BOTTOM]) / 2
        if view[at]:
            spot[0], spot[1] = read_point(view, at + 1)
            belief.taken[diamond] = False
        elif (spot[0] - x) ** 2 + (spot[1] - y) ** 2 < (params.view_radius / 2) ** 2:
            belief.taken[diamond] = True  # it would be in plain sight


@rule
def _likeliest_stage(view: np.ndarray, params: Record, body: int, x: float, y: float) -> int:
    """The stage whose start, walls and diamonds fit the view best."""
    best, least = 0, np.inf
    for stage in range(params.stages):
        misfit = _outside(params.start_areas[stage, body], x, y)
        rays = cast_rays(walls_of(params, stage, body), x, y, params.view_radius)
        for ray in range(RAYS):
            misfit += 100 * abs(rays[ray] - view[RAYS_AT + ray])
        for diamond in range((len(view) - DIAMONDS_AT) // SIGHTING_SIZE):
            at = DIAMONDS_AT + SIGHTING_SIZE * diamond
            if view[at]:
                seen_x, seen_y = read_point(view, at + 1)
                misfit += _outside(params.places[stage, diamond, 0], seen_x, seen_y)
        if misfit < least:
            best, least = stage, misfit
    return best


@rule
def _outside(area: np.ndarray, x: float, y: float) -> float:
    """How far a point is from an area, along the axes."""
    dx, dy = x - clamp(x, area[LEFT], area[RIGHT]), y - clamp(y, area[TOP], area[BOTTOM])
    return abs(dx) + abs(dy)
