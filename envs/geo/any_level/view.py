"""The view of `geo_any`. It has one size for every level, and shows enough to play a new one."""

from typing import Any

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rows import copy_into, fill, put, put_one_hot, put_pair
from marl_comm.core.task import Record, Sight
from marl_comm.envs.geo.any_level.arc import (
    CONTACTS,
    Arc,
    arc_of,
    fall_time,
    first_contact,
    point_at,
)
from marl_comm.envs.geo.levels.shapes import BORDERS
from marl_comm.envs.geo.physics import (
    BORDER,
    BOTTOM,
    CIRCLE,
    DIAMOND_RADIUS,
    EAST,
    FLOOR,
    LEFT,
    RADIUS,
    RIGHT,
    SQUARE,
    TOP,
    centre,
    clamp,
    foot,
)
from marl_comm.envs.geo.pixels import paint_views
from marl_comm.envs.geo.rules import IDLE, present
from marl_comm.envs.geo.sight import (
    BODY_AT,
    BODY_SIZE,
    FULL_RAY,
    put_body,
    put_point,
    sees_diamond,
    sees_partner,
    write_mask,
)
from marl_comm.envs.geo.stages import walls_of

RAYS, PLATFORM_SLOTS = 24, 8
_ASIDE = np.array([-480, -360, -270, -190, -120, -60, 60, 120, 190, 270, 360, 480], np.float32)
PROBES = np.tile(
    _ASIDE, 2
)  # px to the side: down from the body's centre, then from `HIGH` above it
HIGH = 290.0  # the highest surface that a jump lands on is just under this
FAN = RAYS + len(PROBES)
HALF_OFFSET = 200.0  # the offset that shows as 0.5; they approach 1, so near ones are sharp

# A partner is whether it is seen, its body, the offset between the feet, and whether one rides.
PARTNER_SIZE = 1 + BODY_SIZE + 2 + 1
# A surface is the offsets to its left and right ends and to its top.
SURFACE_SIZE = 3
# A platform is its nearness, the offsets to its four edges, and whether it blocks each body.
PLATFORM_SIZE = 7
# The arc is the kind of its first contact, the offset to that, and from there to the wall's ends.
ARC_SIZE = CONTACTS + 4
# A diamond is its nearness, x, y, the offset to it, whether nothing is in between, the surface
# under it, its height above that, and how the arc passes it.
NEARNESS, OFFSET_X, OFFSET_Y, DIAMOND_SIZE = 0, 3, 4, 6 + SURFACE_SIZE + 1 + 3

PARTNER_AT = BODY_AT + BODY_SIZE
RAYS_AT = PARTNER_AT + PARTNER_SIZE
GROUND_AT = RAYS_AT + RAYS
ARC_AT = GROUND_AT + len(PROBES) + SURFACE_SIZE
PLATFORMS_AT = ARC_AT + ARC_SIZE
DIAMONDS_AT = PLATFORMS_AT + PLATFORM_SLOTS * PLATFORM_SIZE

_BORDERS = len(BORDERS)
_HALF, _FULL_RAY = np.float32(HALF_OFFSET), np.float32(FULL_RAY)
_TOUCH = RADIUS + DIAMOND_RADIUS
_STATE = 2  # after the two bodies' seats
_ANGLES = np.append(2 * np.pi * np.arange(RAYS) / RAYS, np.full(len(PROBES), np.pi / 2))
_FROM_X = np.append(np.zeros(RAYS, np.float32), PROBES)
_RAISED = np.append(np.zeros(FAN - len(_ASIDE)), np.ones(len(_ASIDE))).astype(np.float32)
# How far along each ray, as a share of a full one, a pixel of x or of y is. None is infinite.
_PER_X, _PER_Y = (
    (1 / FULL_RAY / np.where(abs(part) < 1e-9, 1e-9, part)).astype(np.float32)
    for part in (np.cos(_ANGLES), np.sin(_ANGLES))
)


def view_parts(diamond_slots: int) -> dict[str, int]:
    """The parts of a view with room for this many diamonds."""
    return {
        "role": 2,
        "body": BODY_SIZE,
        "partner": PARTNER_SIZE,
        "rays": RAYS,
        "ground": ARC_AT - GROUND_AT,
        "arc": ARC_SIZE,
        "platforms": DIAMONDS_AT - PLATFORMS_AT,
        "diamonds": DIAMOND_SIZE * diamond_slots,
    }


@rule
def observe(world: Record, params: Record, sight: Sight) -> None:
    """The state is the view of the level's first body, with nothing hidden."""
    first, size = CIRCLE if present(world, params, CIRCLE) else SQUARE, len(sight.state)
    for seat in range(_STATE + 1):
        body = first if seat == _STATE else seat
        if seat == _STATE and not params.hides[world.stage]:
            copy_into(sight.state, sight.views[first, :size])
        elif present(world, params, body):
            row = sight.state if seat == _STATE else sight.views[seat, :size]
            write_view(row, world, params, body, seat == _STATE)
    for body in range(2):
        playing = sight.active[body] = present(world, params, body)
        place = centre(world, body) if playing else (0.0, 0.0)
        sight.position[body, 0], sight.position[body, 1] = place
        if params.masked:
            fill(sight.mask[body], False)
            sight.mask[body, IDLE] = True
            if playing:
                write_mask(sight.mask[body], world, params, body)


@rule
def observe_pixels(world: Record, params: Record, sight: Sight) -> None:
    observe(world, params, sight)
    for body in range(2):
        if not present(world, params, body):
            fill(sight.image[body], 0)
    paint_views(world, params, sight)


@rule
def write_view(row: np.ndarray, world: Record, params: Record, body: int, whole: bool) -> None:
    (x, y), sole = centre(world, body), foot(world, body)
    reach = np.inf if whole else params.view_radius
    walls = walls_of(params, world.stage, body)
    put_body(row, put_one_hot(row, 0, body, 2), world, body)
    partnered = present(world, params, 1 - body) if whole else sees_partner(world, params, body)
    if partnered:
        at = put_body(row, put(row, PARTNER_AT, 1.0), world, 1 - body)
        dx, dy = centre(world, 1 - body)[0] - x, foot(world, 1 - body) - sole
        put(row, put_pair(row, at, _soft(dx, np.inf), _soft(dy, np.inf)), world.riding)
    cast_fan(row[RAYS_AT : RAYS_AT + FAN], walls, x, y, reach)
    _soften_probes(row[GROUND_AT : RAYS_AT + FAN], sole - y, reach)
    left, right, top = _surface(walls, x, y)
    at = put_pair(row, RAYS_AT + FAN, _soft(left - x, reach), _soft(right - x, reach))
    put(row, at, _soft(top - sole, reach))
    _write_platforms(row[PLATFORMS_AT:DIAMONDS_AT], world, params, body, reach)
    arc, flight = arc_of(world), 0.0
    if body == CIRCLE:
        flight = _write_arc(row[ARC_AT:PLATFORMS_AT], arc, world, walls, partnered, reach)
    _write_diamonds(row[DIAMONDS_AT:], world, params, body, whole, arc, flight)


@rule
def _soften_probes(probes: np.ndarray, centre_height: float, reach: float) -> None:
    """From distances below the centre, as `cast_fan` gives them, to offsets from the underside."""
    most, height = np.float32(reach), np.float32(centre_height)
    for probe in range(len(probes)):
        drop = _ordered(_ordered(probes[probe] * _FULL_RAY - height, most)[0], -most)[1]
        probes[probe] = drop / (abs(drop) + _HALF) if abs(PROBES[probe]) <= most else np.float32(0)


@rule
def _write_arc(
    row: np.ndarray, arc: Arc, world: Record, walls: np.ndarray, with_square: bool, reach: float
) -> float:
    """Returns the ticks until the first contact, or infinity if that is out of sight."""
    contact = first_contact(arc, world, walls, with_square)
    x, y = point_at(arc, contact.time)
    dx, dy = x - world.circle_x, y - world.circle_y
    if dx * dx + dy * dy > reach * reach:
        return np.inf
    at = put_one_hot(row, 0, contact.kind, CONTACTS)
    at = put_pair(row, at, _soft(dx, reach), _soft(dy, reach))
    left, right = max(contact.left, arc.x - reach), min(contact.right, arc.x + reach)
    put_pair(row, at, _soft(left - x, np.inf), _soft(right - x, np.inf))
    return contact.time


@rule
def _write_platforms(
    slots: np.ndarray, world: Record, params: Record, body: int, reach: float
) -> None:
    (x, y), sole, stage = centre(world, body), foot(world, body), world.stage
    paired, end = present(world, params, 1 - body), 0
    for platform in range(params.platform_count[stage] - _BORDERS):
        box, blocks = params.platforms[stage, platform], params.blocks[stage, platform]
        dx, dy = x - clamp(x, box[LEFT], box[RIGHT]), y - clamp(y, box[TOP], box[BOTTOM])
        if (blocks[body] | (blocks[1 - body] & paired)) and dx * dx + dy * dy <= reach * reach:
            end = _rank(slots, PLATFORM_SIZE, end, platform, dx * dx + dy * dy)
    for slot in range(0, end, PLATFORM_SIZE):
        row = slots[slot : slot + PLATFORM_SIZE]
        platform = _open_slot(row)
        box, blocks = params.platforms[stage, platform], params.blocks[stage, platform]
        at = put_pair(row, 1, _soft(box[LEFT] - x, reach), _soft(box[TOP] - sole, reach))
        at = put_pair(row, at, _soft(box[RIGHT] - x, reach), _soft(box[BOTTOM] - sole, reach))
        put_pair(row, at, blocks[body], blocks[1 - body] & paired)


@rule
def _write_diamonds(
    slots: np.ndarray,
    world: Record,
    params: Record,
    body: int,
    whole: bool,
    arc: Arc,
    flight: float,
) -> None:
    (x, y), end = centre(world, body), 0
    walls, reach = walls_of(params, world.stage, body), np.inf if whole else params.view_radius
    for diamond in range(params.diamond_count[world.stage]):
        if not world.taken[diamond] if whole else sees_diamond(world, params, body, diamond):
            dx, dy = world.diamond_at[diamond, 0] - x, world.diamond_at[diamond, 1] - y
            end = _rank(slots, DIAMOND_SIZE, end, diamond, dx * dx + dy * dy)
    for slot in range(0, end, DIAMOND_SIZE):
        row = slots[slot : slot + DIAMOND_SIZE]
        diamond = _open_slot(row)
        point = world.diamond_at[diamond, 0], world.diamond_at[diamond, 1]
        dx, dy = point[0] - x, point[1] - y
        at = put_pair(row, put_point(row, 1, point), _soft(dx, reach), _soft(dy, reach))
        at = put(row, at, _in_line(walls, x, y, dx, dy))
        left, right, top = _surface(walls, point[0], point[1])
        at = put_pair(row, at, _soft(left - x, reach), _soft(right - x, reach))
        step, height = top - foot(world, body), min(top, y + reach) - point[1]
        at = put_pair(row, at, _soft(step, reach), _soft(height, np.inf))
        if body == CIRCLE:
            _put_passing(row, at, arc, flight, point[0], point[1])


@rule
def _put_passing(row: np.ndarray, at: int, arc: Arc, flight: float, x: float, y: float) -> None:
    """The offsets to a point from where the arc is level with it, and whether it is touched."""
    spread, short = fall_time(arc, y), max(arc.apex_y - y, 0.0)
    touched = False
    for time in (arc.apex_time - spread, arc.apex_time + spread):
        miss = x - arc.x - arc.vx * time
        at = put(row, at, _soft(miss, np.inf))
        touched |= (time >= 0) & (time <= flight) & (miss * miss + short * short < _TOUCH**2)
    put(row, at, touched)


@rule
def _rank(slots: np.ndarray, size: int, end: int, thing: int, squared: float) -> int:
    """Sort a thing into the slots, nearest first. Returns where the slots in use now end.

    Until it is opened, a slot holds only a squared distance and a thing's number.
    """
    at = end
    while at > 0 and slots[at - size] > squared:
        if at < len(slots):
            put_pair(slots, at, slots[at - size], slots[at - size + 1])
        at -= size
    if at < len(slots):
        put_pair(slots, at, squared, thing)
    return min(end + size, len(slots))


@rule
def _open_slot(slot: np.ndarray) -> int:
    """Write the nearness of a slot's thing, and return its number."""
    slot[NEARNESS] = _HALF / (_HALF + np.sqrt(slot[0]))
    return int(slot[1])


@rule
def _soft(offset: float, reach: float) -> float:
    near: Any = np.float32(clamp(offset, -reach, reach))
    return near / (abs(near) + _HALF)


@rule
def _surface(walls: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """The left end, right end and top of the wall that a point is in or would fall on."""
    left, right, top = BORDER, EAST, FLOOR
    for wall in range(len(walls)):
        over = (walls[wall, LEFT] <= x) & (x <= walls[wall, RIGHT]) & (walls[wall, BOTTOM] > y)
        if over & (walls[wall, TOP] < top):
            left, right, top = walls[wall, LEFT], walls[wall, RIGHT], walls[wall, TOP]
    return left, right, top


@rule
def _in_line(walls: np.ndarray, x: float, y: float, dx: float, dy: float) -> bool:
    """Whether no wall lies between a point and an offset from it."""
    per_x, per_y, clear = 1 / (dx + 1e-9), 1 / (dy + 1e-9), True
    for wall in range(len(walls)):
        near_x, far_x = _ordered((walls[wall, LEFT] - x) * per_x, (walls[wall, RIGHT] - x) * per_x)
        near_y, far_y = _ordered((walls[wall, TOP] - y) * per_y, (walls[wall, BOTTOM] - y) * per_y)
        enter, leave = _ordered(near_x, near_y)[1], _ordered(far_x, far_y)[0]
        clear &= (enter > leave) | (enter > 1) | (leave < 0)
    return clear


@rule
def cast_fan(rays: np.ndarray, walls: np.ndarray, x: float, y: float, reach: float) -> None:
    """How far a point is from a wall, clockwise from the right; and then each probe, downward.

    A probe gives the way from the point's height to the top of the first wall that does not end
    above where the probe begins, so it may be negative. The loops have no branches, so that
    several rays are cast at once.
    """
    most, high = np.float32(min(reach / FULL_RAY, 1.0)), np.float32(-min(reach, HIGH) / FULL_RAY)
    left, right = np.float32(BORDER - x), np.float32(EAST - x)
    top, bottom = np.float32(BORDER - y), np.float32(FLOOR - y)
    for ray in range(len(rays)):
        far_x = _ordered(left * _PER_X[ray], right * _PER_X[ray])[1]
        far_y = _ordered(top * _PER_Y[ray], bottom * _PER_Y[ray])[1]
        rays[ray] = _ordered(_ordered(far_x, far_y)[0], most)[0]
    for wall in range(len(walls)):
        left, right = np.float32(walls[wall, LEFT] - x), np.float32(walls[wall, RIGHT] - x)
        top, bottom = np.float32(walls[wall, TOP] - y), np.float32(walls[wall, BOTTOM] - y)
        for ray in range(len(rays)):
            side, per_x = _FROM_X[ray], _PER_X[ray]
            near_x, far_x = _ordered((left - side) * per_x, (right - side) * per_x)
            near_y, far_y = _ordered(top * _PER_Y[ray], bottom * _PER_Y[ray])
            enter, leave = _ordered(near_x, near_y)[1], _ordered(far_x, far_y)[0]
            hit = (leave > high * _RAISED[ray]) & (enter <= leave)
            rays[ray] = _ordered(rays[ray], enter if hit else most)[0]


@rule
def _ordered(a: Any, b: Any) -> tuple[Any, Any]:
    return (a if a < b else b), (a if a > b else b)
