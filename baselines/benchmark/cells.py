"""One method on one task: its final seeds, and their scores."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from marl_comm.baselines.benchmark.methods import Method
from marl_comm.baselines.benchmark.results import SeedResult, TaskResult
from marl_comm.baselines.benchmark.scoring import score_run
from marl_comm.baselines.benchmark.search import Values, seeded_run, tuned_table
from marl_comm.baselines.benchmark.setups import Setup
from marl_comm.baselines.runs.naming import message_bits


class Entry(NamedTuple):
    """What a cell is asked for."""

    method: Method
    setup: Setup
    home: Path  # of the method's runs, within the pool's folder
    stored: TaskResult | None = None  # whose seeds and tuning need no training

    @property
    def folder(self) -> str:
        return (self.home / self.setup.folder).as_posix()


class Cell:
    """Making it plans its runs, with the values that a search chose, and writes nothing."""

    def __init__(self, entry: Entry, seeds: range, chosen: Values) -> None:
        self._setup, (request, plan) = entry.setup, entry.setup.untuned_run(entry.method)
        table, taken = tuned_table(request, plan, chosen)
        new = TaskResult(table, dict(taken), 0, message_bits(plan.env.channel), [])
        self._result = entry.stored or new
        self._kept = [one for one in self._result.seeds if one.seed in seeds]
        left = (seed for seed in seeds if all(one.seed != seed for one in self._kept))
        self.runs = [seeded_run(f"{entry.folder}/seed-{s}", self._result.config, s) for s in left]

    def result(self, out: Path, errors: Mapping[str, str]) -> TaskResult:
        """Scores its runs, which have all ended. `errors` has those that failed, by name."""
        seeds = self._kept + [
            SeedResult(run.plan.seed, error=errors[run.name])
            if run.name in errors
            else score_run(out / run.name, self._setup.suite.episodes, self._setup.task)
            for run in self.runs
        ]
        return replace(self._result, seeds=sorted(seeds, key=lambda one: one.seed))
