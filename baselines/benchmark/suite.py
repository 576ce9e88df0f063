"""The suite: its tasks with their scales, its tracks and its budgets."""

import functools
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import Any


@dataclass(frozen=True)
class Track:
    """What a channel allows."""

    rounds: int
    bits: int  # of one message on one link
    loss: float


@dataclass(frozen=True)
class Budget:
    """What every method gets."""

    trials: int  # sets of values in its one search, of which the first is its defaults
    seeds: int


@dataclass(frozen=True)
class SuiteTask:
    """A task's steps, and the marks of its headline that scores are set against."""

    steps: int
    random: float
    silent: float
    best: float
    options: Mapping[str, Any] = field(default_factory=dict)
    cannot: Mapping[str, str] = field(default_factory=dict)  # by baseline, the reason why it cannot

    def score(self, headline: float | None) -> float:
        """0 for the best silent team and 1 for the best known. A failed run, None, is as random."""
        value = self.random if headline is None else headline
        return (value - self.silent) / (self.best - self.silent)


@dataclass(frozen=True)
class Suite:
    """As in suite.toml."""

    version: int
    episodes: int
    first_seed: int
    seconds: float  # of one core, for a run of a usual method
    tracks: dict[str, Track]
    budgets: dict[str, Budget]
    tasks: dict[str, SuiteTask]


@functools.cache
def load_suite() -> Suite:
    """The suite of this version of the package."""
    table = tomllib.loads(resources.files(__package__).joinpath("suite.toml").read_text("utf-8"))
    for key, kind in (("tracks", Track), ("budgets", Budget), ("tasks", SuiteTask)):
        table[key] = {name: kind(**fields) for name, fields in table[key].items()}
    return Suite(**table)
