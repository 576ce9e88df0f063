"""What a method scored on a track, as it is stored in the package and in `results.json`."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from marl_comm.baselines.benchmark.methods import PLAIN
from marl_comm.baselines.benchmark.suite import Suite
from marl_comm.baselines.config.catalog import baseline
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.tuning.space import seeded
from marl_comm.core.support.files import write_bytes

FORMAT = 1  # of results.json
STORED = Path(__file__).with_name("stored")


@dataclass
class SeedResult:
    """One final run. If it failed, it has only its seed and the error."""

    seed: int
    headline: float | None = None
    seconds: float | None = None  # of training, if it was timed
    bits_heard: float | None = None  # by an agent in play, before each of its moves
    error: str | None = None
    muted: float | None = None  # the headline with every message lost


@dataclass
class Fingerprint:
    """Of a stored result's run, by which `why_stale` tells if it is out of date."""

    entry: str
    settings: str
    first_steps: list[float]


@dataclass
class TaskResult:
    """One method on one task."""

    config: dict[str, Any]  # a config file's tables, with the values that tuning chose
    tuned: dict[str, Any]  # those of them that are not the method's defaults
    failed_trials: int  # runs of the search on this task
    message_bits: float
    seeds: list[SeedResult]
    fingerprint: Fingerprint | None = None

    def request(self, seed: int) -> Request:
        """The run of one of its seeds."""
        return seeded(self.config, seed)


@dataclass
class MethodResult:
    """One method on one track, under one budget."""

    name: str
    suite: int  # its version
    track: str
    budget: str
    processor: str
    tasks: dict[str, TaskResult]  # less those that the suite says it cannot do
    timed_on: str | None = None  # the processor of its seconds, if they were taken again

    @property
    def algo(self) -> str:
        return next(iter(self.tasks.values())).config["algo"]

    @property
    def is_idea(self) -> bool:
        """Whether it learns as `mappo` does, so that it differs only in how it talks."""
        settings = next(iter(self.tasks.values())).config["settings"]
        return settings.get("update", baseline(self.algo).update) == baseline(PLAIN).update

    @property
    def timing_processor(self) -> str:
        """The kind of machine that its seconds are of."""
        return self.timed_on or self.processor

    def scores(self, suite: Suite) -> list[list[float]]:
        """As [task, seed], failed runs included. A task that it cannot do scores 0."""
        nothing = [0.0] * max(len(task.seeds) for task in self.tasks.values())
        return [
            [marks.score(one.headline) for one in self.tasks[t].seeds]
            if t in self.tasks
            else nothing
            for t, marks in suite.tasks.items()
        ]

    def failures(self) -> Iterator[tuple[str, SeedResult]]:
        """Each failed run, with its task."""
        return ((t, one) for t, task in self.tasks.items() for one in task.seeds if one.error)

    def write(self, path: Path) -> None:
        write_bytes(path, json.dumps(asdict(self), indent=1).encode() + b"\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        return TypeAdapter(cls).validate_json(path.read_bytes())


def stored_path(name: str, track: str) -> Path:
    """Where a built-in method's result lies."""
    return STORED / track / f"{name}.json"


def stored_results(suite: Suite, track: str) -> list[MethodResult]:
    """The built-in methods' results on this track, of this version of the suite."""
    paths = sorted(stored_path("", track).parent.glob("*.json"))
    return [result for result in map(MethodResult.read, paths) if result.suite == suite.version]
