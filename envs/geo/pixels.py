"""The pixel view: a compiled rasteriser. Edges are blended, so small moves still show."""

import math

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rows import fill
from marl_comm.core.scene import Colour
from marl_comm.core.task import Record, Sight
from marl_comm.envs.geo.physics import (
    BOTTOM,
    CIRCLE,
    DIAMOND_RADIUS,
    HEIGHT,
    LEFT,
    RADIUS,
    RIGHT,
    SQUARE,
    TOP,
    WIDTH,
    Box,
    centre,
    clamp,
    square_of,
)
from marl_comm.envs.geo.rules import present
from marl_comm.envs.geo.sight import observe, sees_diamond, sees_partner

# On black, each thing that moves has a colour channel to itself.
WALL: Colour = (90, 90, 90)
CIRCLE_WALL: Colour = (40, 110, 40)
SQUARE_WALL: Colour = (110, 90, 20)
DIAMOND: Colour = (0, 0, 255)
CIRCLE_COLOUR: Colour = (255, 0, 0)
SQUARE_COLOUR: Colour = (0, 255, 0)
PARTNER_SHADE = 0.6  # a body is brighter in its own view, which is how the view carries the role


@rule
def observe_pixels(world: Record, params: Record, sight: Sight) -> None:
    observe(world, params, sight)
    paint_views(world, params, sight)


@rule
def paint_views(world: Record, params: Record, sight: Sight) -> None:
    """The picture of each body that the level has."""
    for body in (CIRCLE, SQUARE):
        if present(world, params, body):
            _paint(sight.image[params.agent_of[body]], world, params, body)


@rule
def _paint(image: np.ndarray, world: Record, params: Record, body: int) -> None:
    fill(image, 0)
    stage = world.stage
    for platform in range(params.platform_count[stage]):
        edges, blocks = params.platforms[stage, platform], params.blocks[stage, platform]
        colour = (WALL if blocks[SQUARE] else CIRCLE_WALL) if blocks[CIRCLE] else SQUARE_WALL
        _paint_box(image, (edges[LEFT], edges[TOP], edges[RIGHT], edges[BOTTOM]), colour, 1.0)
    if params.view_radius < np.inf:
        _darken_beyond(image, centre(world, body), params.view_radius)
    shade = PARTNER_SHADE if sees_partner(world, params, body) else 0.0
    _paint_box(image, square_of(world), SQUARE_COLOUR, 1.0 if body == SQUARE else shade)
    _paint_disc(
        image, centre(world, CIRCLE), RADIUS, CIRCLE_COLOUR, 1.0 if body == CIRCLE else shade
    )
    for diamond in range(params.diamond_count[stage]):
        if sees_diamond(world, params, body, diamond):
            point = world.diamond_at[diamond, 0], world.diamond_at[diamond, 1]
            _paint_disc(image, point, DIAMOND_RADIUS, DIAMOND, 1.0)


@rule
def _span(low: float, high: float, size: int) -> tuple[int, int]:
    """The pixels that an interval touches, as the ends of a range."""
    return int(clamp(low, 0.0, size)), math.ceil(clamp(high, 0.0, size))


@rule
def _paint_box(image: np.ndarray, box: Box, colour: Colour, opacity: float) -> None:
    rows, columns = image.shape[0], image.shape[1]
    left, right = box[LEFT] * columns / WIDTH, box[RIGHT] * columns / WIDTH
    top, bottom = box[TOP] * rows / HEIGHT, box[BOTTOM] * rows / HEIGHT
    first_row, end_row = _span(top, bottom, rows)
    first_column, end_column = _span(left, right, columns)
    for row in range(first_row, end_row):
        tall = opacity * (min(bottom, row + 1.0) - max(top, float(row)))
        for column in range(first_column, end_column):
            wide = min(right, column + 1.0) - max(left, float(column))
            _blend(image, row, column, colour, tall * wide)


@rule
def _paint_disc(
    image: np.ndarray, point: tuple[float, float], radius: float, colour: Colour, opacity: float
) -> None:
    rows, columns = image.shape[0], image.shape[1]
    wide, tall, (x, y) = WIDTH / columns, HEIGHT / rows, point
    blur = max(wide, tall)
    outer = max(radius, blur / 2) + blur / 2  # never too small to show
    first_row, end_row = _span((y - outer) / tall, (y + outer) / tall, rows)
    first_column, end_column = _span((x - outer) / wide, (x + outer) / wide, columns)
    for row in range(first_row, end_row):
        for column in range(first_column, end_column):
            distance = math.sqrt(((column + 0.5) * wide - x) ** 2 + ((row + 0.5) * tall - y) ** 2)
            _blend(image, row, column, colour, opacity * clamp((outer - distance) / blur, 0.0, 1.0))


@rule
def _blend(image: np.ndarray, row: int, column: int, colour: Colour, share: float) -> None:
    weight = int(256 * share)
    for channel in range(3):
        old = np.int64(image[row, column, channel])
        image[row, column, channel] = (old * (256 - weight) + colour[channel] * weight) >> 8


@rule
def _darken_beyond(image: np.ndarray, point: tuple[float, float], radius: float) -> None:
    rows, columns = image.shape[0], image.shape[1]
    for row in range(rows):
        dy = (row + 0.5) * HEIGHT / rows - point[1]
        for column in range(columns):
            dx = (column + 0.5) * (WIDTH / columns) - point[0]
            if dx * dx + dy * dy > radius * radius:
                for channel in range(3):
                    image[row, column, channel] = 0
