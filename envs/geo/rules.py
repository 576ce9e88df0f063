"""The game on top of the physics: starts, moves, diamonds, rewards and ends."""

from typing import Any

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import randint, uniform
from marl_comm.core.task import Record
from marl_comm.envs.geo.levels.model import MAX_DIAMONDS
from marl_comm.envs.geo.physics import (
    BODY_FIELDS,
    BOTTOM,
    CIRCLE,
    DIAMOND_RADIUS,
    LEFT,
    RADIUS,
    RIGHT,
    SIDE,
    SKIN,
    SQUARE,
    TOP,
    circle_touches,
    foot,
    move_square,
    near_box,
    nearest_wall,
    roll_circle,
    square_box,
    square_fits,
    square_of,
)
from marl_comm.envs.geo.stages import walls_of

IDLE, GO_LEFT, GO_RIGHT, UP, DOWN = range(5)
CONTROLS = np.array([(0, 0), (-1, 0), (1, 0), (0, 1), (0, -1)], np.float32)  # drive, up
JUMP_ABOVE = 0.5  # the value of "up" past which the circle jumps
NOBODY = -1  # in `params.agent_of`, for a body that is not on the roster

_JOINT_TRIES, _LONE_TRIES = 20, 500  # draws of both starts together, and then of each alone


def world_fields(diamonds: int = MAX_DIAMONDS, stage: type = np.int8) -> dict[str, Any]:
    """The fields of a world with room for this many diamonds."""
    return {
        **BODY_FIELDS,
        "success": np.bool_,
        "committed": (np.bool_, (2,)),  # [body]: it is past its line, so its choice is made
        "landed": (np.bool_, (2,)),  # [body]: and it has reached the bottom
        "paid": (np.int8, (2,)),  # [body]: the diamonds that it has been rewarded for
        "diamonds": np.int8,  # how many are collected
        "stage": stage,
        "taken": (np.bool_, (diamonds,)),
        "diamond_at": (np.float32, (diamonds, 2)),
    }


WORLD = world_fields()


@rule
def present(world: Record, params: Record, body: int) -> bool:
    """Whether the world's level has this body."""
    return params.present[world.stage, body]


@rule
def reset(world: Record, params: Record) -> None:
    lay_out(world, params, randint(world.rng, params.stages))


@rule
def lay_out(world: Record, params: Record, stage: int) -> None:
    """Draw the diamonds and the starts of a stage."""
    world.stage = stage
    for diamond in range(params.diamond_count[stage]):
        place = randint(world.rng, params.place_count[stage, diamond])
        x, y = _point_in(world.rng, params.places[stage, diamond, place])
        world.diamond_at[diamond, 0], world.diamond_at[diamond, 1] = x, y
    world.square_height = SIDE
    _draw_starts(world, params)
    _find_footing(world, params)


@rule
def _draw_starts(world: Record, params: Record) -> None:
    areas, free = params.start_areas[world.stage], params.free_starts[world.stage]
    for _ in range(_JOINT_TRIES):
        world.circle_x, world.circle_y = _point_in(world.rng, areas[CIRCLE])
        _move_to(world, SQUARE, _point_in(world.rng, areas[SQUARE]))
        if _fits(world, params, CIRCLE) and _fits(world, params, SQUARE):
            return
    # A body whose range is cramped must not cost the other its own.
    _move_to(world, CIRCLE, (free[CIRCLE, 0], free[CIRCLE, 1]))
    for body in (SQUARE, CIRCLE):
        for _ in range(_LONE_TRIES):
            _move_to(world, body, _point_in(world.rng, areas[body]))
            if _fits(world, params, body):
                break
        else:
            _move_to(world, body, (free[body, 0], free[body, 1]))


@rule
def _move_to(world: Record, body: int, centre: tuple[float, float]) -> None:
    if body == CIRCLE:
        world.circle_x, world.circle_y = centre
    else:
        world.square_x, world.square_foot = centre[0], centre[1] + SIDE / 2


@rule
def _point_in(rng: np.ndarray, area: np.ndarray) -> tuple[float, float]:
    return uniform(rng, area[LEFT], area[RIGHT]), uniform(rng, area[TOP], area[BOTTOM])


@rule
def _fits(world: Record, params: Record, body: int) -> bool:
    """Whether a body overlaps neither a wall nor the other body."""
    if not present(world, params, body):
        return True
    x, y, square = world.circle_x, world.circle_y, square_of(world)
    walls = walls_of(params, world.stage, body)
    free = (
        nearest_wall(walls, x, y)[0] >= RADIUS**2 if body == CIRCLE else square_fits(walls, square)
    )
    return free and not near_box(square, x, y, RADIUS)


@rule
def _find_footing(world: Record, params: Record) -> None:
    """Let a body that starts on the ground use it from the first tick."""
    squared, _, dy = nearest_wall(
        walls_of(params, world.stage, CIRCLE), world.circle_x, world.circle_y + SKIN
    )
    world.circle_grounded = squared < RADIUS**2 and dy < 0
    lowered = square_box(world.square_x, world.square_foot + SKIN, SIDE)
    world.square_grounded = not square_fits(walls_of(params, world.stage, SQUARE), lowered)


@rule
def step_discrete(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    circle, square = moves[params.agent_of[CIRCLE]], moves[params.agent_of[SQUARE]]
    drives = CONTROLS[circle, 0], CONTROLS[square, 0]
    return _tick(world, params, drives, (CONTROLS[circle, 1], CONTROLS[square, 1]), reward)


@rule
def step_continuous(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    circle, square = moves[params.agent_of[CIRCLE]], moves[params.agent_of[SQUARE]]
    return _tick(world, params, (circle[0], square[0]), (circle[1], square[1]), reward)


@rule
def _tick(
    world: Record,
    params: Record,
    drives: tuple[float, float],
    ups: tuple[float, float],
    reward: np.ndarray,
) -> bool:
    circle_walls = walls_of(params, world.stage, CIRCLE)
    if present(world, params, SQUARE):
        free = not world.committed[SQUARE]
        walls = walls_of(params, world.stage, SQUARE)
        move_square(world, walls, circle_walls, drives[SQUARE] * free, ups[SQUARE] * free)
    if present(world, params, CIRCLE):
        free = not world.committed[CIRCLE]
        roll_circle(world, circle_walls, drives[CIRCLE] * free, free and ups[CIRCLE] > JUMP_ABOVE)
    _collect(world, params)
    over = _track_drops(world, params) or world.success
    for body in (CIRCLE, SQUARE):
        # Held back until it has chosen, or the reward would tell it what its partner did.
        due = world.paid[body] < world.diamonds and (over or not undecided(world, params, body))
        if due and present(world, params, body):
            reward[params.agent_of[body]] += world.diamonds - world.paid[body]
            world.paid[body] = world.diamonds
    return over


@rule
def _collect(world: Record, params: Record) -> None:
    square, count = square_of(world), params.diamond_count[world.stage]
    for diamond in range(count):
        x, y = world.diamond_at[diamond, 0], world.diamond_at[diamond, 1]
        if not world.taken[diamond] and (
            circle_touches(world, x, y) or near_box(square, x, y, DIAMOND_RADIUS)
        ):
            world.taken[diamond] = True
            world.diamonds += 1
            world.success = world.diamonds == count


@rule
def _track_drops(world: Record, params: Record) -> bool:
    """Whether the level has final drops, and every body that has one has landed."""
    waiting = False
    for body in (CIRCLE, SQUARE):
        line = params.final_below[world.stage, body]
        if foot(world, body) > line:
            world.committed[body] = True
            if world.circle_grounded if body == CIRCLE else world.square_grounded:
                world.landed[body] = True
        waiting = waiting or (line < np.inf and not world.landed[body])
    return not waiting and (world.landed[CIRCLE] or world.landed[SQUARE])


@rule
def undecided(world: Record, params: Record, body: int) -> bool:
    """Whether a body has a final drop still to make."""
    return params.final_below[world.stage, body] < np.inf and not world.committed[body]
