"""Curriculum starts for levels that have no scripted route: the worlds along plans."""

import functools
import logging
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marl_comm.core.support.settings import setting
from marl_comm.core.task import records
from marl_comm.envs.geo.base import GeoOptions, GeoTask
from marl_comm.envs.geo.levels.model import Level, LevelWarning
from marl_comm.envs.geo.solver.planner import BUDGET, TICKS, Planner, shortfall

_log = logging.getLogger("marl_comm")

_PLANS = 8  # shared between the stages, though each gets at least one
_SHORTENING = 100_000  # steps of search for each plan
_FULL_EFFORT = 50  # stages; more than these share the steps of search
_MOST_STARTS = 2**18
_PER_STAGE = 512


@dataclass(frozen=True, kw_only=True)
class PlannedOptions(GeoOptions):
    """Of the tasks whose curriculum starts come from plans."""

    curriculum_slack: int | None = setting(
        None,
        "Cut a curriculum episode short this many steps after its plan would end",
        ge=1,
        le=10**9,
        training_aid=True,
    )


class Trajectory(NamedTuple):
    """Worlds of a planner along the plans of one stage."""

    worlds: np.ndarray
    steps_left: np.ndarray  # [world]: of its plan; 0 where that does not finish the level

    @classmethod
    def along(cls, planner: Planner, start: np.ndarray, plan: np.ndarray) -> "Trajectory":
        """For a plan that finishes the level."""
        worlds = planner.replay(start, plan)[:-1]
        return cls(worlds, np.arange(len(worlds), 0, -1))


def search_trajectories(stages: Sequence[Level]) -> list[Trajectory]:
    """For each stage, worlds on the way to its end. Warns of a stage with no plan."""
    if len(stages) > 2:
        _log.info("Searching %s levels for plans, to ease their starts.", f"{len(stages):,}")
    plans, effort = max(_PLANS // len(stages), 1), max(min(_FULL_EFFORT / len(stages), 1.0), 0.05)
    trajectories = []
    for stage in stages:
        way, failure = _search(stage, plans, effort)
        if failure:
            warnings.warn(f"level {stage.name[:60]!r}: {failure}", LevelWarning, stacklevel=2)
        trajectories.append(way)
    return trajectories


def starts_along(trajectories: Iterable[Trajectory], task: GeoTask) -> np.ndarray:
    """The task's curriculum starts, from a way for each of its stages. Every stage gets as many."""
    stages, slack = len(task.stages), task.options.curriculum_slack
    count = max(min(_MOST_STARTS // stages, _PER_STAGE if stages <= _FULL_EFFORT else 32), 1)
    starts = np.zeros((stages, count), records({**task.world, "t": np.int64}, 0).dtype)
    for stage, (part, way) in enumerate(zip(starts, trajectories, strict=True)):
        chosen = ((np.arange(count) + 0.5) * len(way.worlds) / count).astype(np.int64)
        worlds, left = way.worlds[chosen], way.steps_left[chosen]
        for name in task.world:  # a task may have room for fewer diamonds
            part[name] = worlds[name][tuple(map(slice, part[name].shape))]
        part["stage"] = stage
        if slack:
            part["t"] = np.where(left, -(left * TICKS // task.ticks + slack), 0)
    return starts.ravel()


@functools.lru_cache(maxsize=_FULL_EFFORT)
def _search(stage: Level, plans: int, effort: float) -> tuple[Trajectory, str | None]:
    planner, trajectories = Planner(stage), list[Trajectory]()
    while len(trajectories) < plans and planner.spent < BUDGET * effort * (
        2 if trajectories else 1
    ):
        start = planner.draw_start()
        attempt = planner.find(start, int(BUDGET * effort))
        if attempt.solved:
            plan = planner.improve(start, attempt.plan, int(_SHORTENING * effort))
            trajectories.append(Trajectory.along(planner, start, plan))
    if trajectories:
        return Trajectory(*map(np.concatenate, zip(*trajectories, strict=True))), None
    why = shortfall(attempt.never_reached, attempt.collected, len(stage.diamonds))
    worlds = planner.replay(start, attempt.plan)[: max(len(attempt.plan), 1)]
    return Trajectory(worlds, np.zeros(len(worlds), np.int64)), (
        f"no plan found in {planner.spent:,} steps of search ({why}), so a team "
        "may never finish it; look at it with marl-comm solve"
    )
