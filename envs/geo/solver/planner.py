"""Finding, shortening and replaying plans in one stage."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from marl_comm.core.jit import rng
from marl_comm.core.jit.compiler import compile_entry
from marl_comm.core.task import Record, pack, records
from marl_comm.envs.geo.levels.model import Level, steps_in
from marl_comm.envs.geo.physics import BODIES
from marl_comm.envs.geo.rules import WORLD, lay_out
from marl_comm.envs.geo.solver.search import ANY, NODE, ROLLOUT, SEARCH, UNSEEN, explore
from marl_comm.envs.geo.solver.shorten import BEST, TRIAL, shorten
from marl_comm.envs.geo.stages import TableSize, stage_tables

TICKS = 16  # in a step of a plan, as in the tasks by default
BUDGET = 5_000_000  # steps of search after which it gives up, by default

# Plain arrays of these are quicker to make and to index than `records`.
_WORLD, _NODE, _SEARCH = (
    np.dtype(records(fields, 0).dtype) for fields in ({"rng": SEARCH["rng"], **WORLD}, NODE, SEARCH)
)
_FIRST_TRY = 100_000  # steps; a search can be stuck past a point of no return, so it starts anew
_SLICE = 100_000  # steps between two reports, and between two chances to interrupt
_MAX_NODES = 2**17
_HASTE = 0.01
_SHORT_PLAN = 40  # steps; a longer plan has more to gain, and gets more steps of search
_EDITS = 300  # steps of editing in a round, for each step of the plan

# Looking an entry up by its fingerprint takes longer than a short search.
_compiled: dict[Callable[..., None], Callable[..., None]] = {}


class Tree(NamedTuple):
    """The archive that one search leaves."""

    nodes: np.ndarray
    worlds: np.ndarray

    def plan_to(self, index: int) -> np.ndarray:
        """The moves from the start to a node, as [step, body]."""
        parents, steps, moves = self.nodes["parent"], self.nodes["steps"], self.nodes["moves"]
        plan = np.zeros((steps[index], 2), np.int8)
        while index:
            first, last = steps[parents[index]], steps[index]
            plan[first:last] = moves[index, : last - first]
            index = parents[index]
        return plan


class Attempt(NamedTuple):
    """What a search for a plan came to."""

    plan: np.ndarray  # [step, body]: to every diamond if `solved`, else to as many as it could
    collected: int  # by that plan
    reached: np.ndarray  # bool [diamond]: taken in some world of the search

    @property
    def solved(self) -> bool:
        return self.collected == len(self.reached)

    @property
    def never_reached(self) -> tuple[int, ...]:
        """The diamonds' numbers, from 1."""
        return tuple((np.flatnonzero(~self.reached) + 1).tolist())


def shortfall(never_reached: Sequence[int], collected: int, diamonds: int) -> str:
    """How far a search that found no plan got, in words."""
    if never_reached:
        plural = "s" * (len(never_reached) > 1)
        return f"it never reached diamond{plural} {', '.join(map(str, never_reached))}"
    return f"it reached every diamond, but at most {collected} of {diamonds} in one episode"


class Planner:
    """Searches one stage. The same calls with the same seed give the same plans."""

    def __init__(
        self, stage: Level, seed: int = 0, on_steps: Callable[[int], None] | None = None
    ) -> None:
        self._stage, self._on_steps = stage, on_steps
        self._limit = steps_in(stage.time_limit, TICKS)
        shared = {"agent_of": np.arange(2), "ticks": TICKS}
        params = shared | stage_tables([stage], TableSize(stages=1))
        self._params, self._tables = SimpleNamespace(**params), pack(params)
        self._search = np.zeros(1, _SEARCH)
        self._search["rng"] = rng.streams(seed, rng.SCRIPT, 1)
        self.spent = 0  # steps played

    def draw_start(self) -> np.ndarray:
        """A start of the stage, as an array of one world."""
        start = np.zeros(1, _WORLD)
        start["rng"] = self._search["rng"]
        with np.errstate(over="ignore"):  # a random stream wraps around
            lay_out(start.view(np.recarray)[0], self._params, 0)
        self._search["rng"] = start["rng"]
        return start

    def start_like(self, world: Record) -> np.ndarray:
        """A copy of an environment's world, as an array of one."""
        start = np.zeros(1, _WORLD)
        for name in WORLD.keys() - {"stage"}:
            start[name] = world[name]
        return start

    def find(self, start: np.ndarray, budget: int, bodies: Sequence[str] = BODIES) -> Attempt:
        """Search for a plan within the level's time limit, in which only `bodies` move."""
        end, tries = self.spent + budget, 0
        furthest, most = np.zeros((0, 2), np.int8), 0
        reached = np.zeros(len(self._stage.diamonds), bool)
        missed = [ANY]
        while self.spent < end and most < len(reached):
            share = min(_FIRST_TRY * 2 ** (tries // 2), end - self.spent)
            # Easy diamonds can lure every search past a point of no return. So every other try
            # begins with one that the best so far has missed.
            first = missed[tries // 2 % len(missed)] if tries % 2 else ANY
            tree = self.grow(start, share, self._limit, bodies, _HASTE * (tries % 2), first)
            reached |= tree.worlds["taken"][:, : len(reached)].any(0)
            best = np.lexsort((tree.nodes["steps"], -tree.worlds["diamonds"]))[0]
            if tree.worlds["diamonds"][best] > most:
                furthest, most = tree.plan_to(best), int(tree.worlds["diamonds"][best])
                missed = np.flatnonzero(tree.worlds["taken"][best, : len(reached)] == 0).tolist()
            tries += 1
        return Attempt(furthest, most, reached)

    def improve(
        self, start: np.ndarray, plan: np.ndarray, budget: int, bodies: Sequence[str] = BODIES
    ) -> np.ndarray:
        """A plan that is no longer than this one.

        Edits cannot change the route, so it also searches for other plans, and edits those.
        """
        begun = self.spent
        plan = self._polish(start, plan, begun + budget, bodies)
        while (end := begun + budget * max(len(plan), _SHORT_PLAN) // _SHORT_PLAN) > self.spent:
            share = min(end - self.spent, budget // 2 + 1)
            tree = self.grow(start, share, self._limit, bodies, _HASTE)
            if tree.worlds["success"][-1]:
                other = self._polish(start, tree.plan_to(len(tree.nodes) - 1), end, bodies)
                plan = min(plan, other, key=len)
        return plan

    def _polish(
        self, start: np.ndarray, plan: np.ndarray, end: int, bodies: Sequence[str]
    ) -> np.ndarray:
        """Edit until that gains little, or `end` steps are spent."""
        while True:
            before = len(plan)
            plan = self.edit(start, plan, min(_EDITS * before, _SLICE), bodies)[0]
            if len(plan) > 0.95 * before or self.spent >= end:
                return plan

    def replay(self, start: np.ndarray, plan: np.ndarray) -> np.ndarray:
        """The worlds before each step of a plan, and after the last, or until the level ends."""
        return self.edit(start, plan, 0)[1] if len(plan) else start

    def grow(
        self,
        start: np.ndarray,
        budget: int,
        limit: int,
        bodies: Sequence[str] = BODIES,
        haste: float = 0.0,
        first: int = ANY,
    ) -> Tree:
        """One search, no deeper than `limit`. If it finds a plan, that ends at the last node."""
        room = min(budget, _MAX_NODES) + 2 * ROLLOUT
        nodes, worlds = np.zeros(room, _NODE), np.zeros(room, _WORLD)
        soonest = np.full(2 ** (4 * room).bit_length(), UNSEEN, np.int32)
        worlds[:1] = start
        search = self._prepare(limit, bodies)
        search["haste"], search["first"] = haste, first
        arguments = (search, nodes, worlds, soonest, self._tables)
        while budget > 0 and not search["found"][0] and search["size"][0] + ROLLOUT < room:
            budget -= self._run(explore, arguments, min(budget, _SLICE))
        size = search["size"][0]
        return Tree(nodes[:size], worlds[:size])

    def edit(
        self, start: np.ndarray, plan: np.ndarray, budget: int, bodies: Sequence[str] = BODIES
    ) -> tuple[np.ndarray, np.ndarray]:
        """A plan after small edits that shorten it, and its worlds as `replay` gives them."""
        plans, traces = np.zeros((2, *plan.shape), np.int8), np.zeros((2, len(plan) + 1), _WORLD)
        plans[TRIAL], traces[BEST, :1] = plan, start
        search = self._prepare(len(plan), bodies)
        self._run(shorten, (search, plans, traces, self._tables), budget)
        length = search["limit"][0]
        return plans[BEST, :length], traces[BEST, : length + 1]

    def _prepare(self, limit: int, bodies: Sequence[str]) -> np.ndarray:
        search = self._search
        search["size"], search["found"], search["limit"] = 1, 0, limit
        search["moving"] = [body in bodies and body in self._stage.starts for body in BODIES]
        return search

    def _run(self, function: Callable[..., None], arguments: tuple[Any, ...], budget: int) -> int:
        self._search["budget"] = budget
        if function not in _compiled:
            _compiled[function] = compile_entry(function, arguments, "the solver")
        _compiled[function](*arguments)
        played = budget - int(self._search["budget"][0])
        self.spent += played
        if self._on_steps:
            self._on_steps(self.spent)
        return played
