"""The named comparisons of `compare`, `plot --against` and `benchmark`, and their verdicts."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from marl_comm.analysis.compare.task_scores import TaskScores
from marl_comm.analysis.differences import LEVEL, Difference, can_tell, difference, holm
from marl_comm.analysis.stats import Estimate, unshared_variance

BETTER, WORSE, ALIKE = "better", "worse", "not told apart"
TOO_FEW, FAILED, CANNOT = "too few seeds", "runs failed", "cannot"

Pair = tuple[str, str]
"""A method, and the rival that it is set against."""


class Outcome(NamedTuple):
    """A difference above 0 favours the method. It is in the metric's units if it is of one task."""

    difference: Estimate
    p: float  # corrected for the others of its family
    p_alone: float
    verdict: str
    muted: Estimate | None  # the difference with both methods muted

    def as_data(self) -> dict[str, Any]:
        muted = self.muted and _as_data(self.muted)
        return self._asdict() | _as_data(self.difference) | {"muted": muted}


class Verdicts:
    """There are two families: the pairs over all tasks, and every pair on every single task."""

    def __init__(self, tasks: Sequence[TaskScores], pairs: Sequence[Pair]) -> None:
        self.tasks, self.pairs = tasks, pairs

    @property
    def methods(self) -> list[str]:
        """The rivals come last."""
        return list(dict.fromkeys(pair[side] for side in (0, 1) for pair in self.pairs))

    @cached_property
    def overall(self) -> dict[Pair, Outcome]:
        return dict(zip(self.pairs, _judged([(x, self.tasks) for x in self.pairs]), strict=True))

    @cached_property
    def by_task(self) -> dict[Pair, list[Outcome]]:
        found = iter(_judged([(pair, [task]) for pair in self.pairs for task in self.tasks]))
        return {pair: [next(found) for _ in self.tasks] for pair in self.pairs}

    def as_data(self) -> list[dict[str, Any]]:
        """The "comparisons" of results.json."""
        names = [task.name for task in self.tasks]
        return [
            {"method": pair[0], "against": pair[1]}
            | self.overall[pair].as_data()
            | {"tasks": {n: x.as_data() for n, x in zip(names, self.by_task[pair], strict=True)}}
            for pair in self.pairs
        ]


def _judged(family: Sequence[tuple[Pair, Sequence[TaskScores]]]) -> list[Outcome]:
    found = [_difference(pair, tasks, "scores") for pair, tasks in family]
    outcomes = []
    for (pair, tasks), own, p in zip(family, found, holm([x.p for x in found]), strict=True):
        verdict = _why_none(pair, tasks)
        if not verdict and p < LEVEL:
            verdict = BETTER if own.mean > 0 else WORSE
        elif not verdict:
            first, second = ([len(task.scores[name]) for task in tasks] for name in pair)
            verdict = ALIKE if can_tell(first, second, len(family)) else TOO_FEW
        is_known = all(name in task.muted for name in pair for task in tasks)
        muted = _estimate(_difference(pair, tasks, "muted"), tasks) if is_known else None
        outcomes.append(Outcome(_estimate(own, tasks), float(p), float(own.p), verdict, muted))
    return outcomes


def _why_none(pair: Pair, tasks: Sequence[TaskScores]) -> str | None:
    """A method of which no run on a task finished has a fault, and nothing to be judged by."""
    cells = [(task, name) for task in tasks for name in pair]
    if any(len(task.failed.get(name, ())) == len(task.scores[name]) for task, name in cells):
        return FAILED
    return CANNOT if len(tasks) == 1 and any(name in task.unable for task, name in cells) else None


def _difference(pair: Pair, tasks: Sequence[TaskScores], of: str) -> Difference:
    first, second = ([t.scale.score(getattr(t, of)[name]) for t in tasks] for name in pair)
    if of == "muted":  # such teams are meant to fail, so that is no sign of a hidden outcome
        return difference(first, second)
    luck = sum(_luck_of_episodes(task, pair) for task in tasks) / len(tasks) ** 2
    return difference(first, second, [task.is_rate for task in tasks], luck)


def _luck_of_episodes(task: TaskScores, pair: Pair) -> float:
    """The variance of a difference that comes from the episodes, less what the seeds show of it."""
    if not task.episodes or min(len(task.episodes[name]) for name in pair) < 2:
        return 0.0
    first, second = (task.episodes[name] / task.unit for name in pair)
    shown = unshared_variance(first) + unshared_variance(second)
    return max(0.0, float(np.var(first.mean(0) - second.mean(0)) - shown)) / (first.shape[1] - 1)


def _estimate(found: Difference, tasks: Sequence[TaskScores]) -> Estimate:
    unit = tasks[0].unit if len(tasks) == 1 else 1.0
    low, high = (None if end is None else float(end * unit) for end in (found.low, found.high))
    return Estimate(float(found.mean * unit), low, high)


def _as_data(found: Estimate) -> dict[str, float | None]:
    return {"difference": found.mean, "low": found.low, "high": found.high}
