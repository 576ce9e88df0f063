"""Eased starts for levels that have no scripted route: the worlds along plans."""

import functools
import logging
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from marl_comm.core.task import Fields, records
from marl_comm.envs.geo.levels.model import Level, LevelWarning
from marl_comm.envs.geo.solver.planner import BUDGET, Planner, shortfall

_log = logging.getLogger("marl_comm")

_PLANS = 8  # shared between the stages, though each gets at least one
_SHORTENING = 100_000  # steps of search for each plan
_FULL_EFFORT = 50  # stages; more than these share the steps of search
_MOST_STARTS = 2**18
_PER_STAGE = 512


def starts_along_plans(stages: Sequence[Level]) -> list[np.ndarray]:
    """For each stage, worlds on the way to its end. Warns of a stage with no plan."""
    if len(stages) > 2:
        _log.info("Searching %s levels for plans, to ease their starts.", f"{len(stages):,}")
    plans, effort = max(_PLANS // len(stages), 1), max(min(_FULL_EFFORT / len(stages), 1.0), 0.05)
    starts = []
    for stage in stages:
        worlds, failure = _search(stage, plans, effort)
        if failure:
            warnings.warn(f"level {stage.name[:60]!r}: {failure}", LevelWarning, stacklevel=2)
        starts.append(evenly(worlds, len(stages)))
    return starts


def evenly(worlds: np.ndarray, stages: int) -> np.ndarray:
    """One stage's share of the starts, spread over `worlds`. Every stage gets as many."""
    count = max(min(_MOST_STARTS // stages, _PER_STAGE if stages <= _FULL_EFFORT else 32), 1)
    return worlds[((np.arange(count) + 0.5) * len(worlds) / count).astype(np.int64)]


def gathered(starts: Iterable[np.ndarray], fields: Fields) -> np.ndarray:
    """Each stage's worlds from a planner, as one array of a task's worlds."""
    parts, dtype = [], records(fields, 0).dtype
    for stage, worlds in enumerate(map(np.asarray, starts)):
        part = np.zeros(len(worlds), dtype)
        for name in fields:  # a task may have room for fewer diamonds
            part[name] = worlds[name][tuple(map(slice, part[name].shape))]
        part["stage"] = stage
        parts.append(part)
    return np.concatenate(parts)


@functools.lru_cache(maxsize=_FULL_EFFORT)
def _search(stage: Level, plans: int, effort: float) -> tuple[np.ndarray, str | None]:
    planner, paths = Planner(stage), list[np.ndarray]()
    while len(paths) < plans and planner.spent < BUDGET * effort * (2 if paths else 1):
        start = planner.draw_start()
        attempt = planner.find(start, int(BUDGET * effort))
        if attempt.solved:
            plan = planner.improve(start, attempt.plan, int(_SHORTENING * effort))
            paths.append(planner.replay(start, plan)[:-1])
    if paths:
        return np.concatenate(paths), None
    why = shortfall(attempt.never_reached, attempt.collected, len(stage.diamonds))
    return planner.replay(start, attempt.plan)[: max(len(attempt.plan), 1)], (
        f"no plan found in {planner.spent:,} steps of search ({why}), so a team "
        "may never finish it; look at it with marl-comm solve"
    )
