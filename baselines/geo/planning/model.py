"""A level as one agent knows it, with the game's own rules to play it by."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from marl_comm.core.jit.compiler import borrowed, compile_entry
from marl_comm.core.task import pack, records
from marl_comm.envs.geo.any_level.view import view_parts, write_view
from marl_comm.envs.geo.levels.shapes import BORDERS, Point
from marl_comm.envs.geo.physics import BODY_FIELDS, CIRCLE, RADIUS, Box, clamp, square_box
from marl_comm.envs.geo.rules import present, world_fields
from marl_comm.envs.geo.solver.planner import TICKS
from marl_comm.envs.geo.solver.search import play_step
from marl_comm.envs.geo.stages import TableSize, stage_tables

PLATFORMS, DIAMONDS = 48, 16  # the most that an agent keeps in mind
WORLD = np.dtype(records({**world_fields(DIAMONDS), "rng": (np.uint64, (1,))}, 0).dtype)
MEASURES = sum(kind is np.float64 for kind in BODY_FIELDS.values())  # a world begins with these
HORIZON = 28  # steps, in which a jump has landed
AS_SOON = 100.0  # diamonds whose places in an order differ by less are shown together

Platform = tuple[Box, tuple[bool, bool]]  # with whether it blocks each body


@dataclass(frozen=True)
class Model:
    """Worlds are arrays of `WORLD`, whose diamonds are these, in this order."""

    bodies: tuple[int, ...]
    platforms: tuple[Platform, ...]
    diamonds: tuple[Point, ...]

    def fresh(self, bodies: np.ndarray) -> np.ndarray:
        """An array of one world, with the bodies of another and with every diamond left."""
        world = np.zeros(1, WORLD)
        for name in BODY_FIELDS:
            world[name] = bodies[name]
        world["diamond_at"][0, : len(self.diamonds)] = np.reshape(self.diamonds, (-1, 2))
        world["diamonds"] = world["paid"] = -1  # so the rules never stop, as more may be hidden
        return world

    def left(self, worlds: np.ndarray) -> np.ndarray:
        """How many diamonds each world still has."""
        return len(self.diamonds) - 1 - worlds["diamonds"]

    def play(self, starts: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The worlds [run, step] after `moves` [run, step, body], from one start or one a run."""
        traces = np.empty(moves.shape[:2], WORLD)
        moves, reward = np.ascontiguousarray(moves, np.int8), np.zeros(2, np.float32)
        _run(_play, np.ascontiguousarray(starts), moves, traces, reward, self._tables)
        return traces

    def views(self, worlds: np.ndarray, orders: np.ndarray, slots: int) -> np.ndarray:
        """Each body's view, as [body, world, column], with only the diamonds that come next.

        `orders` is [world, body, diamond, 3]: its place in the order, and a shift in x and y.
        """
        views = np.zeros((2, len(worlds), _view_size(slots)), np.float32)
        worlds, orders = np.ascontiguousarray(worlds), np.ascontiguousarray(orders, np.float32)
        _run(_show, worlds, orders, views, np.empty(1, WORLD), self._tables)
        return views

    @functools.cached_property
    def _tables(self) -> np.ndarray:
        tables = _blank_tables().copy()
        drawn = [*self.platforms, *((border, (True, True)) for border in BORDERS)]
        tables["platform_count"], tables["diamond_count"] = len(drawn), len(self.diamonds)
        tables["platforms"][0, 0, : len(drawn)] = [box for box, _ in drawn]
        tables["blocks"][0, 0, : len(drawn)] = [blocks for _, blocks in drawn]
        for body in self.bodies:
            walls = [box for box, blocks in self.platforms if blocks[body]]
            tables["walls"][0, 0, body, : len(walls)] = np.reshape(walls, (-1, 4))
            tables["wall_count"][0, 0, body], tables["present"][0, 0, body] = len(walls), True
        tables["sees_partner"] = len(self.bodies) == 2
        return tables


def measures(worlds: np.ndarray) -> np.ndarray:
    """The bodies' places, speeds and shapes, as [..., measure]. It shares the worlds' memory."""
    return worlds[..., None].view(np.float64)[..., :MEASURES]


def ground(worlds: np.ndarray, body: int) -> np.ndarray:
    """The y that a body stands on, or 0 in the air. A circle on the square has the square's."""
    square = worlds["square_foot"] * worlds["square_grounded"]
    if body != CIRCLE:
        return square
    own = (worlds["circle_y"] + RADIUS) * worlds["circle_grounded"]
    return np.where(worlds["riding"], square, own)


def poses(worlds: np.ndarray, body: int) -> np.ndarray:
    """A body's x, with its y or, for the square, that of its top, as [..., 2]."""
    if body == CIRCLE:
        return np.stack([worlds["circle_x"], worlds["circle_y"]], -1)
    return np.stack([worlds["square_x"], worlds["square_foot"] - worlds["square_height"]], -1)


def gaps(world: np.void, point: Point) -> tuple[float, float]:
    """How far a point is from each body's rim."""
    (x, y), (circle_x, circle_y, *_, square_x, foot, _, _, height) = point, world.item()[:MEASURES]
    left, top, right, bottom = square_box(square_x, foot, height)
    to_square = math.hypot(x - clamp(x, left, right), y - clamp(y, top, bottom))
    return math.hypot(x - circle_x, y - circle_y) - RADIUS, to_square


def compile_model() -> None:
    """Now, so that no move waits for it."""
    model, world = Model((), (), ()), np.zeros(1, WORLD)
    model.play(world, np.zeros((1, 0, 2)))
    model.views(world, np.zeros((1, 2, 0, 3)), 1)


@functools.cache
def _view_size(slots: int) -> int:
    return sum(view_parts(slots).values())


@functools.cache
def _blank_tables() -> np.ndarray:
    tables = stage_tables([], TableSize(1, PLATFORMS, DIAMONDS, 1))
    tables["seen_by"][:] = True
    rules = {"agent_of": np.arange(2), "ticks": TICKS, "view_radius": np.inf, "split_sight": False}
    return np.asarray(pack(rules | tables))


_compiled: dict[Callable[..., None], Callable[..., None]] = {}


def _run(function: Callable[..., None], *arguments: Any) -> None:
    if function not in _compiled:
        _compiled[function] = compile_entry(function, arguments, "the partner's planner")
    _compiled[function](*arguments)


def _play(
    starts: np.ndarray,
    moves: np.ndarray,
    traces: np.ndarray,
    reward: np.ndarray,
    tables: np.ndarray,
) -> None:
    starts, moves, traces = borrowed(starts), borrowed(moves), borrowed(traces)
    for run in range(len(traces)):
        for step in range(traces.shape[1]):
            traces[run, step] = traces[run, step - 1] if step else starts[run % len(starts)]
            world = traces[run, step]
            play_step(world, tables[0], moves[run, step], reward)


def _show(
    worlds: np.ndarray,
    orders: np.ndarray,
    views: np.ndarray,
    scratch: np.ndarray,
    tables: np.ndarray,
) -> None:
    worlds, orders, views = borrowed(worlds), borrowed(orders), borrowed(views)
    params, shown = tables[0], scratch[0]
    for index in range(len(worlds)):
        for body in range(2):
            scratch[0], order, first = worlds[index], orders[index, body], np.inf
            for diamond in range(len(order)):
                first = first if shown.taken[diamond] else min(first, order[diamond, 0])
            for diamond in range(len(order)):
                shown.taken[diamond] |= order[diamond, 0] >= first + AS_SOON
                shown.diamond_at[diamond, 0] += order[diamond, 1]
                shown.diamond_at[diamond, 1] += order[diamond, 2]
            if present(shown, params, body):
                write_view(views[body, index], shown, params, body, False)
