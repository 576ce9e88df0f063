"""How the two bodies move, one tick at a time. Lengths are in pixels and y points down.

A table of walls holds the platforms that block a body; the border is always implied.
Every move starts from a place that is free, and is undone if it cannot end in one. No move is
longer than a fraction of a body, so nothing can tunnel.
"""

import math

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.task import Record

WIDTH, HEIGHT, BORDER = 1280.0, 800.0, 40.0
EAST, FLOOR = WIDTH - BORDER, HEIGHT - BORDER  # the far edges of the space inside the border
TICK_SECONDS = 0.01
GRAVITY = 0.03
DIAMOND_RADIUS = 25.0

CIRCLE, SQUARE = 0, 1
BODIES = ("circle", "square")
AWAY = -1e6  # where a body stands, on both axes, in a level that does not have it

RADIUS = 40.0
SPIN_KEPT, SPIN_GAIN = 0.99, 0.02
JUMP_SPEED = 4.4
BOUNCE = 1 / 3
LEAST_BOUNCE = 0.6  # a softer impact does not bounce, so the circle comes to rest

SIDE, MIN_SIDE, MAX_SIDE = 100.0, 50.0, 200.0
SLIDE_KEPT, SLIDE_GAIN = 0.96, 0.12
GROWTH = 1.0

SKIN = 0.005  # the deepest that the circle may overlap anything
MAX_SHOVE = 8.0  # the furthest that the square may move the circle at once
LEFT, TOP, RIGHT, BOTTOM = range(4)  # the columns of a table of walls

_FOOTING = 0.7  # a contact is ground if its normal points up by this much: about 45 degrees
_PUSHES = 12
_TOUCH = 1e-6
_STILL = 1e-3
_RESHAPE, _SLIDE, _FALL = range(3)
_ACROSS, _UPRIGHT = range(2)

BODY_FIELDS = {
    "circle_x": np.float64,
    "circle_y": np.float64,
    "circle_vx": np.float64,
    "circle_vy": np.float64,
    "spin": np.float64,  # the speed that it would roll at
    "square_x": np.float64,
    "square_foot": np.float64,  # the y of its underside, which stays put as it reshapes
    "square_vx": np.float64,
    "square_vy": np.float64,
    "square_height": np.float64,
    "circle_grounded": np.bool_,
    "riding": np.bool_,  # the circle's ground is the square
    "square_grounded": np.bool_,
}

Box = tuple[float, float, float, float]  # left, top, right, bottom


@rule
def clamp(value: float, low: float, high: float) -> float:
    """The number in [low, high] that is nearest to `value`."""
    value = value if value > low else low
    return value if value < high else high


@rule
def square_box(x: float, foot: float, height: float) -> Box:
    """The edges of a square of this height."""
    half = SIDE * SIDE / 2 / height
    return x - half, foot - height, x + half, foot


@rule
def square_of(bodies: Record) -> Box:
    """The edges of the square where it is."""
    return square_box(bodies.square_x, bodies.square_foot, bodies.square_height)


@rule
def centre(bodies: Record, body: int) -> tuple[float, float]:
    """The middle of the circle or the square."""
    if body == CIRCLE:
        return bodies.circle_x, bodies.circle_y
    return bodies.square_x, bodies.square_foot - bodies.square_height / 2


@rule
def foot(bodies: Record, body: int) -> float:
    """The y of the lowest point of the circle or the square."""
    return bodies.circle_y + RADIUS if body == CIRCLE else bodies.square_foot


@rule
def near_box(box: Box, x: float, y: float, reach: float) -> bool:
    """Whether a point is less than `reach` from a box."""
    dx, dy = x - clamp(x, box[LEFT], box[RIGHT]), y - clamp(y, box[TOP], box[BOTTOM])
    return dx * dx + dy * dy < reach * reach


@rule
def circle_touches(bodies: Record, x: float, y: float) -> bool:
    """Whether the circle touches a diamond at this point."""
    dx, dy = x - bodies.circle_x, y - bodies.circle_y
    return dx * dx + dy * dy < (RADIUS + DIAMOND_RADIUS) ** 2


@rule
def nearest_wall(walls: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """The squared distance to a point from the nearest wall, and the offset from there to it."""
    from_x = max(x - BORDER, 0.0) if x < WIDTH / 2 else min(x - EAST, 0.0)
    from_y = max(y - BORDER, 0.0) if y < HEIGHT / 2 else min(y - FLOOR, 0.0)
    from_x, from_y = (from_x, 0.0) if abs(from_x) < abs(from_y) else (0.0, from_y)
    least = from_x * from_x + from_y * from_y
    for wall in range(len(walls)):
        dx = x - clamp(x, walls[wall, LEFT], walls[wall, RIGHT])
        dy = y - clamp(y, walls[wall, TOP], walls[wall, BOTTOM])
        if dx * dx + dy * dy < least:
            least, from_x, from_y = dx * dx + dy * dy, dx, dy
    return least, from_x, from_y


@rule
def roll_circle(bodies: Record, walls: np.ndarray, roll: float, jump: bool) -> None:
    """One tick of the circle. It cannot move the square, which is a wall to it."""
    bodies.spin = _driven(bodies.spin * SPIN_KEPT, SPIN_GAIN * roll)
    if bodies.circle_grounded:
        bodies.circle_vx = bodies.spin + (bodies.square_vx if bodies.riding else 0.0)
        if jump:
            bodies.circle_vy = -JUMP_SPEED
    x, y = bodies.circle_x, bodies.circle_y
    bodies.circle_x += bodies.circle_vx
    bodies.circle_y += bodies.circle_vy + GRAVITY / 2
    bodies.circle_vy += GRAVITY
    bodies.circle_grounded = bodies.riding = False
    if not _free_circle(bodies, walls, True):
        bodies.circle_x, bodies.circle_y = x, y
        bodies.circle_vx = bodies.circle_vy = 0.0


@rule
def _driven(speed: float, push: float) -> float:
    return 0.0 if push == 0 and abs(speed) < _STILL else speed + push


@rule
def _free_circle(bodies: Record, walls: np.ndarray, bounces: bool) -> bool:
    """Push the circle out of all that it overlaps, deepest first. False if it is jammed."""
    left, top, right, bottom = square_of(bodies)
    last_x = last_y = 0.0  # the normal of the contact before
    for _ in range(_PUSHES):
        x, y = bodies.circle_x, bodies.circle_y
        squared, dx, dy = nearest_wall(walls, x, y)
        square_dx, square_dy = x - clamp(x, left, right), y - clamp(y, top, bottom)
        on_square = square_dx * square_dx + square_dy * square_dy < squared
        if on_square:
            squared, dx, dy = square_dx * square_dx + square_dy * square_dy, square_dx, square_dy
        if squared >= (RADIUS - SKIN) ** 2:
            return True
        distance = math.sqrt(squared)
        normal_x, normal_y = dx / distance, dy / distance
        bodies.circle_x += normal_x * (RADIUS - distance)
        bodies.circle_y += normal_y * (RADIUS - distance)
        if bounces:
            _bounce(bodies, normal_x, normal_y)
            wedged = normal_x * last_x < 0 and normal_y + last_y <= 0
            if normal_y < -_FOOTING or wedged:
                bodies.circle_grounded, bodies.riding = True, on_square
            last_x, last_y = normal_x, normal_y
    return False


@rule
def _bounce(bodies: Record, normal_x: float, normal_y: float) -> None:
    impact = -(bodies.circle_vx * normal_x + bodies.circle_vy * normal_y)
    if impact > 0:
        change = impact * (1 + BOUNCE) if impact > LEAST_BOUNCE else impact
        bodies.circle_vx += change * normal_x
        bodies.circle_vy += change * normal_y


@rule
def move_square(
    bodies: Record, walls: np.ndarray, circle_walls: np.ndarray, slide: float, grow: float
) -> None:
    """One tick of the square. It shoves the circle along, and stops where the circle is jammed."""
    bodies.square_vx = _driven(bodies.square_vx * SLIDE_KEPT, SLIDE_GAIN * slide)
    for phase in range(3):
        x, underside, height = bodies.square_x, bodies.square_foot, bodies.square_height
        if phase == _RESHAPE:
            if grow == 0:
                continue
            bodies.square_x, bodies.square_height = reshaped(bodies, walls, grow)
        elif phase == _SLIDE:
            if bodies.square_vx == 0:
                continue
            _slide(bodies, walls)
        else:
            _fall(bodies, walls)
        if not _shove_circle(bodies, circle_walls):
            bodies.square_x, bodies.square_height = x, height
            if phase == _SLIDE:
                bodies.square_vx = 0.0
            elif phase == _FALL:
                _land_on_circle(bodies, underside)


@rule
def _land_on_circle(bodies: Record, fell_from: float) -> None:
    left, _, right, bottom = square_of(bodies)
    aside = bodies.circle_x - clamp(bodies.circle_x, left, right)
    contact = bodies.circle_y - math.sqrt(RADIUS**2 - aside**2)
    bodies.square_foot = clamp(contact, fell_from, bottom)
    bodies.square_vy, bodies.square_grounded = 0.0, True


@rule
def reshaped(bodies: Record, walls: np.ndarray, grow: float) -> tuple[float, float]:
    """The square's x and height after a tick of growing. A wall on one side moves it aside."""
    x, underside = bodies.square_x, bodies.square_foot
    height = clamp(bodies.square_height + GROWTH * grow, MIN_SIDE, MAX_SIDE)
    left, top, right, _ = square_box(x, underside, height)
    if grow > 0:
        fits = top >= _room(walls, _UPRIGHT, (left, right), underside - MIN_SIDE / 2)[0] - _TOUCH
    else:
        low, high = _room(walls, _ACROSS, (top, underside), x)
        fits = high - low >= right - left - _TOUCH
        x = clamp(x, low + (x - left), high - (right - x))
    return (x, height) if fits else (bodies.square_x, bodies.square_height)


@rule
def _slide(bodies: Record, walls: np.ndarray) -> None:
    x = bodies.square_x
    left, top, right, bottom = square_of(bodies)
    low, high = _room(walls, _ACROSS, (top, bottom), x)
    wanted = x + bodies.square_vx
    bodies.square_x = clamp(wanted, low + (x - left), high - (right - x))
    if bodies.square_x != wanted:
        bodies.square_vx = 0.0


@rule
def _fall(bodies: Record, walls: np.ndarray) -> None:
    left, _, right, bottom = square_of(bodies)
    ground = _room(walls, _UPRIGHT, (left, right), bottom - MIN_SIDE / 2)[1]
    wanted = bottom + bodies.square_vy + GRAVITY / 2
    bodies.square_grounded = wanted >= ground
    bodies.square_foot = ground if bodies.square_grounded else wanted
    bodies.square_vy = 0.0 if bodies.square_grounded else bodies.square_vy + GRAVITY


@rule
def _room(
    walls: np.ndarray, axis: int, lane: tuple[float, float], at: float
) -> tuple[float, float]:
    """The nearest walls before and after `at` along an axis, within a lane on the other axis."""
    low, high = BORDER, EAST if axis == _ACROSS else FLOOR
    for wall in range(len(walls)):
        start, end = walls[wall, LEFT + axis], walls[wall, RIGHT + axis]
        lane_start, lane_end = walls[wall, TOP - axis], walls[wall, BOTTOM - axis]
        if lane_start < lane[1] - _TOUCH and lane_end > lane[0] + _TOUCH:
            if start > at:
                high = min(high, start)
            else:
                low = max(low, end)
    return low, high


@rule
def _shove_circle(bodies: Record, walls: np.ndarray) -> bool:
    """Move the circle out of the square's way, if it can go."""
    x, y = bodies.circle_x, bodies.circle_y
    if not near_box(square_of(bodies), x, y, RADIUS - SKIN):
        return True
    freed = _free_circle(bodies, walls, False)
    if freed and (bodies.circle_x - x) ** 2 + (bodies.circle_y - y) ** 2 <= MAX_SHOVE**2:
        return True
    bodies.circle_x, bodies.circle_y = x, y
    return False


@rule
def square_fits(walls: np.ndarray, box: Box) -> bool:
    """Whether a box overlaps no wall."""
    for wall in range(len(walls)):
        across = walls[wall, LEFT] < box[RIGHT] and walls[wall, RIGHT] > box[LEFT]
        if across and walls[wall, TOP] < box[BOTTOM] and walls[wall, BOTTOM] > box[TOP]:
            return False
    return min(box[LEFT], box[TOP]) >= BORDER and box[RIGHT] <= EAST and box[BOTTOM] <= FLOOR
