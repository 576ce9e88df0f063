"""Training all of one method's cells on the sweep's trainers."""

import platform
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

import torch

from marl_comm.baselines.benchmark.cells import Cell
from marl_comm.baselines.benchmark.results import MethodResult
from marl_comm.baselines.benchmark.suite import Suite
from marl_comm.baselines.runs.files import locked
from marl_comm.baselines.sweep.grid import Run
from marl_comm.baselines.sweep.running import TrainerPool
from marl_comm.baselines.tuning.trials import TUNING_SEEDS
from marl_comm.core.support.errors import unknown, whole_number


class BenchmarkProgress(NamedTuple):
    """How far a benchmark has come. The first has no name, and comes before any training."""

    done: float  # runs, trials included
    total: int
    name: str = ""  # the run that there is news of
    over: bool = False
    error: str | None = None


class Campaign:
    """One method on some tracks. Making it refuses what could not run, and writes nothing."""

    def __init__(
        self,
        suite: Suite,
        method: str,
        tracks: Sequence[str],
        budget: str,
        pool: TrainerPool,
        seed: int | None = None,
    ) -> None:
        for track in set(tracks) - suite.tracks.keys():
            raise ValueError(unknown("track", track, suite.tracks))
        seed = suite.first_seed if seed is None else seed
        if whole_number("seed", seed, 0) < TUNING_SEEDS:
            raise ValueError(f"the seeds below {TUNING_SEEDS} are for tuning; choose a higher one")
        if seed >= 2**62:  # which leaves room for the seeds that follow it
            raise ValueError(f"seed must be below 2**62, not {seed}")
        self.suite, self.method, self.tracks, self.budget = suite, method, tracks, budget
        self._pool, self._seed = pool, seed
        self._cells = self._planned()

    def progress(self) -> BenchmarkProgress:
        return BenchmarkProgress(sum(c.done for c in self._cells), sum(c.runs for c in self._cells))

    def run(self, tell: Callable[[BenchmarkProgress], object]) -> list[MethodResult]:
        """Train what is left, and score each track. A run that failed before is tried again."""
        with locked(self._pool.out):
            self._cells = self._planned()  # another process may have held the folder until now
            for cell in self._cells:
                cell.note_accepted()
            tell(self.progress())
            first = [run] if (run := self._next_run()) else []
            with closing(self._pool.train_for_scores(first, self._next_run)) as all_news:
                for news in all_news:
                    next(c for c in self._cells if news.name.startswith(f"{c.name}/")).note(news)
                    tell(BenchmarkProgress(*self.progress()[:2], news.name, news.over, news.error))
            return [self._result(track) for track in self.tracks]

    def _planned(self) -> list[Cell]:
        return [
            Cell(self.suite, self.method, track, self.budget, task, self._seed, self._pool)
            for track in self.tracks
            for task in self.suite.tasks
        ]

    def _next_run(self) -> Run | None:
        """Searches first, since only the final seeds can fill any number of cores at the end."""
        for take in (Cell.next_trial, Cell.next_final):
            for cell in sorted(self._cells, key=lambda cell: cell.done):
                if run := take(cell):
                    return run
        return None

    def _result(self, track: str) -> MethodResult:
        tasks = {cell.task: cell.result() for cell in self._cells if cell.track == track}
        return MethodResult(self.method, self.suite.version, track, self.budget, processor(), tasks)


def processor() -> str:
    """The kind of machine, on which a run's last bits and its seconds depend."""
    return f"{platform.system()} {platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
