"""Putting diamonds where a search has been, and where it took longest to get to.

The way there is a plan for the level, so every generated level can be finished.
"""

from typing import NamedTuple

import numpy as np

from marl_comm.envs.geo.generator.layouts import Rng
from marl_comm.envs.geo.levels.model import Level
from marl_comm.envs.geo.levels.shapes import BORDERS, Point
from marl_comm.envs.geo.physics import (
    BODIES,
    CIRCLE,
    DIAMOND_RADIUS,
    GRAVITY,
    HEIGHT,
    JUMP_SPEED,
    RADIUS,
    SIDE,
    WIDTH,
)
from marl_comm.envs.geo.solver.planner import Planner, Tree

MOST_DIAMONDS, LONGEST_PLAN = 5, 240  # steps

# By the number of bodies: the most legs, and the steps of search for one.
_LEGS, _BUDGET = {1: 3, 2: 2}, {1: 2_000, 2: 5_000}
_CELL = 40
_CELLS = int(WIDTH // _CELL) + 2, int(HEIGHT // _CELL) + 2  # with a margin all round
_NEVER = 10**9
_JUMP = JUMP_SPEED**2 / (2 * GRAVITY)
_HOVER = 45  # how far above the circle's centre a diamond is put
_APART = 170  # the least distance between two diamonds, and from a start
_LIFT_WORTH, _OWN_WORTH, _FOOTING_WORTH, _EARLY_FALL = 5.0, 3.0, 3.0, 0.1


class Trail(NamedTuple):
    """The diamonds of a level, and the moves that pass them all."""

    diamonds: list[Point]
    plan: np.ndarray  # [step, body]


def lay_diamonds(bare: Level, rng: Rng) -> Trail | None:
    """Search a few legs, each to a hard place, then put more diamonds on the way there."""
    planner = Planner(bare, rng.whole(0, 2**32))
    world, bodies = planner.draw_start(), [BODIES.index(body) for body in bare.starts]
    first_seen = np.full((2, *_CELLS), _NEVER)  # [body, column, row]: as a count of nodes
    avoid = [start.area.middle for start in bare.starts.values()]
    walls = np.array([*BORDERS, *(platform.area for platform in bare.platforms)])
    wanted = rng.pick([(1, 1), (2, 3), (3, 4), (4, 2), (MOST_DIAMONDS, 1)])
    diamonds: list[Point] = []
    plan, passed, clock, last_body = np.zeros((0, 2), np.int8), [], 0, -1
    legs = min(wanted, _LEGS[len(bodies)])
    for legs_left in reversed(range(legs)):
        tree = planner.grow(world, _BUDGET[len(bodies)], min(LONGEST_PLAN - len(plan), 150))
        spots = _spots(tree.worlds)
        _note(first_seen, spots, bodies, clock)
        clock += len(tree.nodes)
        worth = _hardness(first_seen, spots, tree.worlds, bodies) * is_clear(spots, walls, avoid)
        worth[CIRCLE] *= _LIFT_WORTH ** _lift(tree)
        if legs_left:  # what lies up here must be fetched before a fall that cannot be undone
            worth *= np.where(spots[..., 1] > _spots(world)[..., 1] + SIDE, _EARLY_FALL, 1.0)
        if last_body >= 0:
            worth[1 - last_body] *= _OWN_WORTH
        if not worth.any():
            break
        last_body, node = divmod(int(worth.argmax()), worth.shape[1])
        leg = tree.plan_to(node)
        passed.append(planner.replay(world, leg))
        world, plan = tree.worlds[node : node + 1], np.concatenate([plan, leg])
        diamonds.append(tuple(spots[last_body, node].tolist()))
        avoid.append(diamonds[-1])
    if not diamonds:
        return None
    path = np.concatenate(passed)
    spots = _spots(path)
    worth = _hardness(first_seen, spots, path, bodies) ** 0.5
    worth *= np.reshape([rng.random() for _ in range(worth.size)], worth.shape)
    while len(diamonds) < wanted and (worth := worth * is_clear(spots, walls, avoid)).any():
        diamonds.append(tuple(spots.reshape(-1, 2)[worth.argmax()].tolist()))
        avoid.append(diamonds[-1])
    return Trail(diamonds, plan)


def _spots(worlds: np.ndarray) -> np.ndarray:
    """Where a diamond would be taken by each body, as [body, world, axis]."""
    top = worlds["square_foot"] - worlds["square_height"]
    spots = [(worlds["circle_x"], worlds["circle_y"] - _HOVER), (worlds["square_x"], top)]
    return np.round(spots).transpose(0, 2, 1)


def _cells(spots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns, rows = (spots // _CELL + 1).astype(np.int64).T
    return columns, rows


def _note(first_seen: np.ndarray, spots: np.ndarray, bodies: list[int], clock: int) -> None:
    """Mark the cells that each body has passed through or beside."""
    for body in bodies:
        own = np.full(_CELLS, _NEVER)
        np.minimum.at(own, _cells(spots[body]), clock + np.arange(spots.shape[1]))
        own[1:-1] = np.minimum(own[1:-1], np.minimum(own[:-2], own[2:]))
        own[:, 1:-1] = np.minimum(own[:, 1:-1], np.minimum(own[:, :-2], own[:, 2:]))
        own[:, 1:] = np.minimum(own[:, 1:], own[:, :-1])  # a spot is at the top of its body
        np.minimum(first_seen[body], own, out=first_seen[body])


def _hardness(
    first_seen: np.ndarray, spots: np.ndarray, worlds: np.ndarray, bodies: list[int]
) -> np.ndarray:
    """How late the search came to each spot; more if a body stands there, or no other came."""
    hardness = np.zeros(spots.shape[:2])
    for body in bodies:
        seen = first_seen[:, *_cells(spots[body])]
        standing = worlds[f"{BODIES[body]}_grounded"] & ~worlds["riding"]
        hardness[body] = (seen.min(0) % _NEVER + 1) * np.where(standing, _FOOTING_WORTH, 1.0)
        hardness[body] *= np.where(seen[1 - body] == _NEVER, _OWN_WORTH, 1.0)
    return hardness


def _lift(tree: Tree) -> np.ndarray:
    """1 where the circle is too high to have got there without the square; 2 if it had to grow."""
    worlds = tree.worlds
    height = worlds["square_foot"] - worlds["circle_y"] - RADIUS
    height -= _JUMP + np.where(worlds["circle_grounded"], 0, RADIUS + DIAMOND_RADIUS - _HOVER)
    return tree.nodes["rode"] * np.digitize(height, (0, SIDE))


def is_clear(spots: np.ndarray, walls: np.ndarray, avoid: list[Point]) -> np.ndarray:
    """Whether a diamond at each spot would be clear of every wall, and far from other things."""
    x, y = spots[..., :1], spots[..., 1:]
    left, top, right, bottom = (walls + np.array([-1, -1, 1, 1]) * DIAMOND_RADIUS).T
    inside = ((left < x) & (x < right) & (top < y) & (y < bottom)).any(-1)
    other_x, other_y = np.transpose(avoid)
    return ~inside & ((x - other_x) ** 2 + (y - other_y) ** 2 > _APART**2).all(-1)
