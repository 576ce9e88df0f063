"""Solving the levels of a file, and checking each plan in the public environment."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.support.errors import whole_number
from marl_comm.core.worlds import Step
from marl_comm.envs.geo.levels import LevelWarning
from marl_comm.envs.geo.levels.files import LevelEntry, list_levels, load_level
from marl_comm.envs.geo.physics import BODIES, TICK_SECONDS
from marl_comm.envs.geo.solver.planner import BUDGET, TICKS, Planner, shortfall
from marl_comm.envs.registry import batch_env

_SHORTENING = 250_000  # steps of search, for a short plan that was found at once
_ALONE = 100_000  # steps of search for each body alone


@dataclass(frozen=True)
class Solution:
    """What the search made of one level. Diamonds count from 1, in the file's order."""

    index: int  # of the level in its file, from 1
    name: str  # of the level
    agents: tuple[str, ...] = ()  # the bodies that it has
    moves: list[list[int]] | None = None  # [step, agent]; None if no plan was found
    alone: tuple[str, ...] = ()  # the agents that were found to finish while the other is idle
    diamonds: int = 0  # how many it has
    collected: int = 0  # the most diamonds in one episode
    never_reached: tuple[int, ...] = ()  # the diamonds that no episode took
    searched: int = 0  # steps played, shortening included
    refused: str | None = None  # why the level cannot be played

    def verdict(self) -> str:
        """All this, in a line."""
        if self.refused:
            return f"refused: {self.refused}"
        if self.moves is None:
            why = shortfall(self.never_reached, self.collected, self.diamonds)
            return f"no plan found in {self.searched:,} steps: {why}"
        steps = len(self.moves)
        found = f"a plan of {steps} step{'s' * (steps != 1)} ({steps * TICKS * TICK_SECONDS:.1f} s)"
        if len(self.agents) == 1:
            return found
        if not self.alone:
            return f"{found}; none found for one body alone"
        who = "either body" if len(self.alone) == 2 else f"the {self.alone[0]}"
        return f"{found}; {who} can finish alone"


class PlanTeam:
    """Plays a plan's moves in every episode, in silence, and idles when they run out."""

    def __init__(self, moves: Sequence[Sequence[int]]) -> None:
        self._moves = np.pad(np.array(moves, np.int64), ((0, 1), (0, 0)))
        self._step: Any = 0

    def act(self, step: Step) -> tuple[np.ndarray, None]:
        """The moves for the next step."""
        following = np.minimum(self._step + 1, len(self._moves) - 1)
        self._step = np.where(step.entered[:, 0], 0, following)
        return self._moves[self._step], None


def solve(
    path: Path | str,
    index: int | None = None,
    *,
    budget: int = BUDGET,
    seed: int = 0,
    report: Callable[[int, int], None] | None = None,
) -> list[Solution]:
    """Search for a plan for each level of a file, or only for level `index`.

    A plan is for `batch_env("geo_level-v0", 1, path=path, index=index)` after `reset(seed=seed)`.
    The search gives up on a level after `budget` steps. `report` is called now and then, with the
    level's index and the steps played on it.
    """
    return list(solve_each(path, index, budget=budget, seed=seed, report=report))


def solve_each(
    path: Path | str,
    index: int | None,
    *,
    budget: int,
    seed: int,
    report: Callable[[int, int], None] | None,
) -> Iterator[Solution]:
    """As `solve`, a level at a time."""
    whole_number("budget", budget, 1)
    whole_number("seed", seed, 0)
    if index is None:
        entries = list_levels(path)
    else:
        entries = [LevelEntry(index, load_level(path, index).name)]
    if all(entry.refused for entry in entries):
        load_level(path)  # raises the first one's refusal
    for entry in entries:
        if entry.refused:
            yield Solution(entry.index, entry.name, refused=entry.refused)
        else:
            on_steps = report and partial(report, entry.index)
            yield _solve_level(level_env(path, entry.index), entry, budget, seed, on_steps)


def level_env(path: Path | str, index: int) -> BatchEnv:
    """One world of a level whose warnings have been given."""
    with warnings.catch_warnings(action="ignore", category=LevelWarning):
        return batch_env("geo_level-v0", 1, path=path, index=index, autoreset=False)


def _solve_level(
    env: Any, entry: LevelEntry, budget: int, seed: int, on_steps: Callable[[int], None] | None
) -> Solution:
    env.reset(seed=seed)
    stage, agents = env.task.stages[env.worlds.stage[0]], env.spec.agents
    planner = Planner(stage, seed, on_steps)
    start = planner.start_like(env.worlds[0])
    attempt = planner.find(start, budget)
    moves, alone = None, []
    if attempt.solved:
        plans, effort = [attempt.plan], min(_SHORTENING, budget) + planner.spent
        for body in agents if len(agents) == 2 else ():
            if (lone := planner.find(start, min(_ALONE, budget), [body])).solved:
                alone.append(body)
                plans.append(lone.plan)
        plan = planner.improve(start, min(plans, key=len), effort)
        moves = plan[:, [BODIES.index(agent) for agent in agents]].tolist()
        _check(env, moves, seed)
    return Solution(
        entry.index,
        entry.name,
        agents,
        moves,
        tuple(alone),
        diamonds=len(stage.diamonds),
        collected=attempt.collected,
        never_reached=attempt.never_reached,
        searched=planner.spent,
    )


def _check(env: BatchEnv, moves: list[list[int]], seed: int) -> None:
    step = env.reset(seed=seed)
    for row in moves:
        step = env.step([row])
    if not (step.terminated[0] and step.metrics["success"][0]):
        raise RuntimeError("a plan failed in the environment, which is a bug in marl-comm")
