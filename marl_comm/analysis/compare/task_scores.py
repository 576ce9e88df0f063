"""What each method's seeds scored on one task, and the scale on which tasks are put together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from marl_comm.analysis.compare.results import RANDOM, SCRIPTED, TaskResults
from marl_comm.core.channel import Channel


class Scale(NamedTuple):
    """The metric at a score of 0 and at a score of 1, and what these stand for."""

    zero: float
    one: float
    meaning: str

    def score(self, values: Sequence[float]) -> np.ndarray:
        return (np.asarray(values, float) - self.zero) / (self.one - self.zero)


@dataclass
class TaskScores:
    """Each mapping is by method, and scores are in the units of the metric."""

    name: str
    metric: str
    scale: Scale
    scores: Mapping[str, Sequence[float]]
    muted: Mapping[str, Sequence[float]]  # where that is known
    failed: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each such run's error
    unable: Mapping[str, str] = field(default_factory=dict)  # why it cannot do the task
    episodes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """As [seed, episode], where all seeds played the same episodes."""
    channels: Mapping[str, Channel] = field(default_factory=dict)
    changes: str = ""  # to the experiment, that the name does not show; such as "loss=0.5"

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.name, self.changes]))

    @property
    def unit(self) -> float:
        return abs(self.scale.one - self.scale.zero)

    @property
    def heading(self) -> str:
        lower = self.scale.one < self.scale.zero
        return f"{self.title} ({self.metric}{', lower is better' * lower})"

    @property
    def is_rate(self) -> bool:
        """Whether the metric looks like a rate of success."""
        return all(0 <= x <= 1 for own in self.scores.values() for x in own)


def scale_of(results: TaskResults, runs: Iterable[float]) -> Scale:
    """From random play to the script; or, where no script beats it, over all that was seen.

    That range is of single runs, whichever method they are of, so it favours none. Every score
    lies within it, so a task on which nobody learns cannot outweigh the others.
    """
    marks = {name: team.score(results.metric).mean for name, team in results.references.items()}
    sign, random = results.direction(), marks[RANDOM]
    if sign * (marks.get(SCRIPTED, random) - random) > 0:
        return Scale(random, marks[SCRIPTED], "0 is random play, 1 the script")
    seen = sorted([random, *runs])[::sign]
    worst, best = float(seen[0]), float(seen[-1])
    meaning = f"0 is {'random play' if worst == random else 'the worst run'}, 1 the best run"
    return Scale(worst, best if best != worst else worst + sign, meaning)
