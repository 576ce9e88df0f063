"""What each body can see, and the vector view, the masks and the state that follow."""

import math

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rows import put, put_one_hot, put_pair
from marl_comm.core.task import Record, Sight
from marl_comm.envs.geo.physics import (
    BORDER,
    BOTTOM,
    CIRCLE,
    EAST,
    FLOOR,
    GRAVITY,
    HEIGHT,
    LEFT,
    MAX_SIDE,
    MIN_SIDE,
    RADIUS,
    RIGHT,
    SQUARE,
    TOP,
    WIDTH,
    centre,
    clamp,
    near_box,
    nearest_wall,
    reshaped,
    square_of,
)
from marl_comm.envs.geo.rules import DOWN, GO_LEFT, GO_RIGHT, UP, present, undecided
from marl_comm.envs.geo.stages import walls_of

# A body is x, y, vx, vy, form (spin, or height) and whether it is on the ground.
# A sighting is whether it is seen, x, y, and the offset to it. The partner adds vx, vy and form.
X, Y, VX, VY, FORM, GROUNDED, BODY_SIZE = range(7)
SIGHTING_SIZE, MOTION_SIZE, RAYS = 5, 3, 8
BODY_AT = 2
PARTNER_AT = BODY_AT + BODY_SIZE
RAYS_AT = PARTNER_AT + SIGHTING_SIZE + MOTION_SIZE
DIAMONDS_AT = RAYS_AT + RAYS

# What counts as 1 in a view. Offsets and rays stop there, which keeps near ones sharp.
FULL_VX, FULL_VY, FULL_SPIN, FULL_OFFSET, FULL_RAY = 5.0, 8.0, 2.0, 320.0, 640.0
MID_SIDE, SIDE_RANGE = (MAX_SIDE + MIN_SIDE) / 2, (MAX_SIDE - MIN_SIDE) / 2

_SQUARE_REACH = 8.0  # the most that a face of the square moves in a tick
_ROOT_TWO = math.sqrt(2)


def view_parts(slots: int) -> dict[str, int]:
    """The parts of a view with room for this many diamonds."""
    partner, diamonds = SIGHTING_SIZE + MOTION_SIZE, SIGHTING_SIZE * slots
    return {"role": 2, "body": BODY_SIZE, "partner": partner, "rays": RAYS, "diamonds": diamonds}


def state_size(slots: int) -> int:
    """Both bodies, the offset between them, the stage, and the diamonds."""
    return 2 * BODY_SIZE + 2 + 2 + SIGHTING_SIZE * slots


@rule
def sees_partner(world: Record, params: Record, body: int) -> bool:
    """Whether `body` can see the other one."""
    x, y = centre(world, 1 - body)
    return params.sees_partner[world.stage, body] and _in_range(world, params, body, x, y)


@rule
def sees_diamond(world: Record, params: Record, body: int, diamond: int) -> bool:
    """Whether `body` can see a diamond. None vanishes for it while it has a drop to choose."""
    return (
        params.seen_by[world.stage, diamond, body]
        and not (params.split_sight and _dealt_to_partner(world, params, body, diamond))
        and (not world.taken[diamond] or undecided(world, params, body))
        and _in_range(
            world, params, body, world.diamond_at[diamond, 0], world.diamond_at[diamond, 1]
        )
    )


@rule
def _dealt_to_partner(world: Record, params: Record, body: int, diamond: int) -> bool:
    """Whether split sight shows a diamond, which both could see, to the other body alone.

    The rules draw nothing once an episode has begun, so each bit of the world's random stream is
    a coin that stays as it fell, and that a curriculum start tosses anew.
    """
    coin = (world.rng[0] >> np.uint64(diamond)) & np.uint64(1)
    shared = present(world, params, 1 - body) and params.seen_by[world.stage, diamond, 1 - body]
    return shared > 0 and np.int64(coin) != body


@rule
def _in_range(world: Record, params: Record, body: int, x: float, y: float) -> bool:
    own_x, own_y = centre(world, body)
    return (x - own_x) ** 2 + (y - own_y) ** 2 <= params.view_radius**2


@rule
def observe(world: Record, params: Record, sight: Sight) -> None:
    for body in (CIRCLE, SQUARE):
        agent = params.agent_of[body]
        if present(world, params, body):
            _write_view(sight.views[agent], world, params, body)
            put_body(sight.state, body * BODY_SIZE, world, body)
            sight.position[agent, 0], sight.position[agent, 1] = centre(world, body)
            if params.masked:
                write_mask(sight.mask[agent], world, params, body)
    _write_state(sight.state, world, params)


@rule
def _write_view(view: np.ndarray, world: Record, params: Record, body: int) -> None:
    x, y = centre(world, body)
    put_body(view, put_one_hot(view, 0, body, 2), world, body)
    if sees_partner(world, params, body):
        at = _put_sighting(view, PARTNER_AT, centre(world, 1 - body), x, y)
        _put_motion(view, at, world, 1 - body)
    rays = cast_rays(walls_of(params, world.stage, body), x, y, params.view_radius)
    for ray in range(RAYS):
        view[RAYS_AT + ray] = rays[ray]
    for diamond in range(params.diamond_count[world.stage]):
        if sees_diamond(world, params, body, diamond):
            point = world.diamond_at[diamond, 0], world.diamond_at[diamond, 1]
            _put_sighting(view, DIAMONDS_AT + SIGHTING_SIZE * diamond, point, x, y)


@rule
def _write_state(state: np.ndarray, world: Record, params: Record) -> None:
    x, y = centre(world, SQUARE if not present(world, params, CIRCLE) else CIRCLE)
    at = 2 * BODY_SIZE
    if present(world, params, SQUARE):
        _put_offset(state, at, centre(world, SQUARE), x, y)
    at = put_pair(state, at + 2, world.stage % 2, world.stage / params.stages)
    for diamond in range(params.diamond_count[world.stage]):
        if not world.taken[diamond]:
            point = world.diamond_at[diamond, 0], world.diamond_at[diamond, 1]
            _put_sighting(state, at + SIGHTING_SIZE * diamond, point, x, y)


@rule
def put_body(row: np.ndarray, at: int, world: Record, body: int) -> int:
    """Write a body, from `X` to `GROUNDED`."""
    at = _put_motion(row, put_point(row, at, centre(world, body)), world, body)
    return put(row, at, world.circle_grounded if body == CIRCLE else world.square_grounded)


@rule
def _put_motion(row: np.ndarray, at: int, world: Record, body: int) -> int:
    if body == CIRCLE:
        vx, vy, form = world.circle_vx, world.circle_vy, world.spin / FULL_SPIN
    else:
        vx, vy = world.square_vx, world.square_vy
        form = (world.square_height - MID_SIDE) / SIDE_RANGE
    at = put_pair(row, at, clamp(vx / FULL_VX, -1.0, 1.0), clamp(vy / FULL_VY, -1.0, 1.0))
    return put(row, at, form)


@rule
def _put_sighting(row: np.ndarray, at: int, point: tuple[float, float], x: float, y: float) -> int:
    return _put_offset(row, put_point(row, put(row, at, 1.0), point), point, x, y)


@rule
def put_point(row: np.ndarray, at: int, point: tuple[float, float]) -> int:
    """Write a position, with the world's edges at -1 and 1."""
    x, y = point[0] * (2 / WIDTH) - 1, point[1] * (2 / HEIGHT) - 1
    return put_pair(row, at, clamp(x, -1.0, 1.0), clamp(y, -1.0, 1.0))  # a diamond may lie outside


@rule
def read_point(row: np.ndarray, at: int) -> tuple[float, float]:
    """A position from a view, in pixels."""
    return (row[at] + 1.0) * (WIDTH / 2), (row[at + 1] + 1.0) * (HEIGHT / 2)


@rule
def _put_offset(row: np.ndarray, at: int, point: tuple[float, float], x: float, y: float) -> int:
    dx, dy = (point[0] - x) * (1 / FULL_OFFSET), (point[1] - y) * (1 / FULL_OFFSET)
    return put_pair(row, at, clamp(dx, -1.0, 1.0), clamp(dy, -1.0, 1.0))


@rule
def cast_rays(walls: np.ndarray, x: float, y: float, radius: float) -> tuple[float, ...]:
    """How far a point is from a wall in eight directions, clockwise from the right."""
    reach = min(radius, FULL_RAY)
    east, west = min(reach, EAST - x), min(reach, x - BORDER)
    south, north = min(reach, FLOOR - y), min(reach, y - BORDER)
    across = reach / _ROOT_TWO  # slanted rays are measured along an axis
    south_east, south_west = min(across, south, east), min(across, south, west)
    north_east, north_west = min(across, north, east), min(across, north, west)
    for wall in range(len(walls)):
        left, right = walls[wall, LEFT] - x, walls[wall, RIGHT] - x
        top, bottom = walls[wall, TOP] - y, walls[wall, BOTTOM] - y
        if top <= 0 <= bottom:
            east, west = _hit(east, left, right), _hit(west, -right, -left)
        if left <= 0 <= right:
            south, north = _hit(south, top, bottom), _hit(north, -bottom, -top)
        enter, leave = max(left, top), min(right, bottom)
        south_east, north_west = _hit(south_east, enter, leave), _hit(north_west, -leave, -enter)
        enter, leave = max(left, -bottom), min(right, -top)
        north_east, south_west = _hit(north_east, enter, leave), _hit(south_west, -leave, -enter)
    straight, slanted = 1 / FULL_RAY, _ROOT_TWO / FULL_RAY
    return (
        *(east * straight, south_east * slanted, south * straight, south_west * slanted),
        *(west * straight, north_west * slanted, north * straight, north_east * slanted),
    )


@rule
def _hit(nearest: float, enter: float, leave: float) -> float:
    """The nearer of a hit so far, and a wall that the ray is inside between two distances."""
    return enter if (enter >= 0) & (enter <= leave) & (enter < nearest) else nearest


@rule
def write_mask(mask: np.ndarray, world: Record, params: Record, body: int) -> None:
    """Mark which of the moves after `IDLE` would do something."""
    free = not world.committed[body]
    mask[GO_LEFT] = mask[GO_RIGHT] = free
    if body == CIRCLE:
        mask[UP] = free and _may_jump(world, params)
        if len(mask) > DOWN:  # a circle that plays alone has no such move
            mask[DOWN] = False
        return
    resting = world.square_grounded and world.square_vx == 0
    for move, grow, limit in ((UP, 1.0, MAX_SIDE), (DOWN, -1.0, MIN_SIDE)):
        height = reshaped(world, walls_of(params, world.stage, SQUARE), grow)[1]
        cramped = resting and height == world.square_height
        mask[move] = free and world.square_height != limit and not cramped


@rule
def _may_jump(world: Record, params: Record) -> bool:
    """Whether the circle is on the ground, or might touch something in the coming step."""
    ticks = params.ticks
    half_x, half_y = world.circle_vx * ticks / 2, world.circle_vy * ticks / 2
    x, y = world.circle_x + half_x, world.circle_y + half_y
    reach = RADIUS + math.sqrt(half_x**2 + half_y**2) + GRAVITY * ticks**2 / 2
    if world.circle_grounded:
        return True
    if nearest_wall(walls_of(params, world.stage, CIRCLE), x, y)[0] < reach**2:
        return True
    return sees_partner(world, params, CIRCLE) and near_box(
        square_of(world), x, y, reach + _SQUARE_REACH * ticks
    )
