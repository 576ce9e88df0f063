"""Training cells on the sweep's trainers."""

import platform
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

import torch

from marl_comm.baselines.benchmark.cells import Cell, Entry
from marl_comm.baselines.benchmark.methods import Method
from marl_comm.baselines.benchmark.results import MethodResult, TaskResult
from marl_comm.baselines.benchmark.search import Search
from marl_comm.baselines.benchmark.setups import suite_setup
from marl_comm.baselines.benchmark.suite import Suite
from marl_comm.baselines.runs.files import locked
from marl_comm.baselines.sweep.grid import Run
from marl_comm.baselines.sweep.running import TrainerPool
from marl_comm.baselines.sweep.scheduler import unfinished
from marl_comm.baselines.tuning.trials import TUNING_SEEDS
from marl_comm.core.support.errors import whole_number

_MOST_SEEDS = 1000


class BenchmarkProgress(NamedTuple):
    """How far the runs have come. The first has no name, and comes before any training."""

    done: float  # runs, those of searches included
    total: int
    name: str = ""  # the run that there is news of
    over: bool = False
    error: str | None = None


class Campaign:
    """Some cells with the same seeds. Making it refuses what could not run, and writes nothing."""

    def __init__(self, entries: Sequence[Entry], seeds: range, pool: TrainerPool) -> None:
        self._entries, self._seeds, self._pool = entries, seeds, pool
        unknown = {x.home: x for x in entries if x.setup.trials and not x.stored}
        self._searches = {
            home: Search(x.setup.suite, x.setup.budget, x.method, (home / "search").as_posix())
            for home, x in unknown.items()
        }
        self._known = [run for x in self._searches.values() for run in x.first_round.values()]
        self._total = sum(search.most_runs for search in self._searches.values())
        for entry, cell in zip(entries, self._cells(), strict=True):
            self._total += len(cell.runs)
            if entry.home not in self._searches or not self._searches[entry.home].most_runs:
                self._known += cell.runs
        unfinished(self._known, pool.out, pool.code)
        self._shares: dict[str, float] = {}  # how far each run has come
        self._errors: dict[str, str] = {}

    def run(self, tell: Callable[[BenchmarkProgress], object]) -> list[TaskResult]:
        """Train what is left, and score each entry. A run that failed before is tried again."""
        out = self._pool.out
        with locked(out):
            self._left_of(self._known)
            tell(self._progress())
            searches = self._searches.values()
            for runs in zip_longest(*(x.rounds(out, self._errors) for x in searches), fillvalue=()):
                self._train([*chain(*runs)], tell)
            cells = self._cells()
            finals = sorted((run for x in cells for run in x.runs), key=lambda run: run.plan.seed)
            self._total = len(self._shares.keys() | {run.name for run in finals})
            self._train(finals, tell)
            results = [cell.result(out, self._errors) for cell in cells]
        for entry, result in zip(self._entries, results, strict=True):
            if (search := self._searches.get(entry.home)) and not entry.stored:
                result.failed_trials = search.failures[entry.setup.task]
        return results

    def _cells(self) -> list[Cell]:
        chosen = {home: search.chosen for home, search in self._searches.items()}
        return [Cell(entry, self._seeds, chosen.get(entry.home, {})) for entry in self._entries]

    def _progress(self) -> BenchmarkProgress:
        return BenchmarkProgress(sum(self._shares.values()), self._total)

    def _left_of(self, runs: Sequence[Run]) -> list[Run]:
        left = self._pool.left_of(runs)
        self._shares |= {run.name: 1.0 for run in runs} | {run.name: 0.0 for run in left}
        return left

    def _train(self, runs: Sequence[Run], tell: Callable[[BenchmarkProgress], object]) -> None:
        with closing(self._pool.train_for_scores(self._left_of(runs))) as all_news:
            for news in all_news:
                self._shares[news.name] = 1.0 if news.over else news.share
                self._errors |= {news.name: news.error} if news.error else {}
                tell(BenchmarkProgress(*self._progress()[:2], news.name, news.over, news.error))


class SuiteCampaign:
    """One method on the whole suite, on some tracks."""

    def __init__(
        self,
        suite: Suite,
        name: str,
        tracks: Sequence[str],
        budget: str,
        pool: TrainerPool,
        seed: int | None = None,
    ) -> None:
        method, seeds = Method.parse(name), final_seeds(suite, seed, suite.budgets[budget].seeds)
        setups = [suite_setup(suite, track, budget, t) for track in tracks for t in suite.tasks]
        self._setups = [setup for setup in setups if not setup.why_unable(method)]
        self._campaign = Campaign([Entry(method, x, Path()) for x in self._setups], seeds, pool)
        self._empty = [
            MethodResult(name, suite.version, t, budget, processor(), {}) for t in tracks
        ]

    def run(self, tell: Callable[[BenchmarkProgress], object]) -> list[MethodResult]:
        """A result for each track."""
        scored = list(zip(self._setups, self._campaign.run(tell), strict=True))
        return [
            replace(result, tasks={x.task: own for x, own in scored if x.track == result.track})
            for result in self._empty
        ]


def final_seeds(suite: Suite, first: int | None, count: int) -> range:
    """By default, they begin where those of the stored results do."""
    first = whole_number("seed", suite.first_seed if first is None else first, 0)
    if first < TUNING_SEEDS:
        raise ValueError(f"the seeds below {TUNING_SEEDS} are for tuning; choose a higher one")
    if first >= 2**62:  # which leaves room for the seeds that follow it
        raise ValueError(f"seed must be below 2**62, not {first}")
    if whole_number("seeds", count, 1) > _MOST_SEEDS:
        raise ValueError(f"seeds must be at most {_MOST_SEEDS:,}, not {count:,}")
    return range(first, first + count)


def processor() -> str:
    """The kind of machine, on which a run's last bits and its seconds depend."""
    return f"{platform.system()} {platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
