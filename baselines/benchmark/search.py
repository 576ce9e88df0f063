"""One search of a method's own settings, for the whole suite.

The defaults and a few other sets of values each train once on every task. If another set leads, it
and the defaults train again, on other seeds and tracks, and it is chosen only if it leads again.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from marl_comm.baselines.benchmark.methods import PLAIN, Method
from marl_comm.baselines.benchmark.scoring import score_run
from marl_comm.baselines.benchmark.setups import Setup, suite_setup
from marl_comm.baselines.benchmark.suite import Suite
from marl_comm.baselines.config.draft import ADAPTED
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.registry import ALGORITHMS, is_built_in
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.runner.planning import new_plan
from marl_comm.baselines.sweep.grid import Run, folder_name
from marl_comm.baselines.tuning.space import (
    Space,
    Table,
    asked_table,
    is_logarithmic,
    search_space,
    seeded,
    trial_table,
    tuned_settings,
)
from marl_comm.baselines.tuning.trials import TUNING_SEEDS

Values = Mapping[str, Any]


def own_space(plan: Plan, setup: Setup) -> Space:
    """The ranges that the shared learner lacks. Another update's learning rate is its own too."""
    plain = setup.untuned_run(Method.parse(PLAIN))[1].config
    updates = filter(is_built_in, ALGORITHMS.all().values())
    shared = {*plain.docs(), *(name for update in updates for name in update.Config.docs())}
    if plan.config.update != plain.update:
        shared.remove("lr")
    shared |= {name for name, source in plan.sources.items() if source.startswith(ADAPTED)}
    return {name: entry for name, entry in search_space(plan).items() if name not in shared}


def spread(space: Space, count: int) -> list[Values]:
    """A Latin hypercube: a range is cut into `count` parts, and each one's middle is tried."""
    rng, columns = np.random.RandomState(0), {}  # whose stream no version of NumPy changes
    for name, entry in sorted(space.items()):
        if "choices" in entry:
            others = [x for x in entry["choices"] if x != entry["usual"]] or entry["choices"]
            column = [others[n % len(others)] for n in range(count)]
        else:
            along = np.geomspace if is_logarithmic(entry) else np.linspace
            middles = along(entry["low"], entry["high"], 2 * count + 1)[1::2]
            whole = isinstance(entry["low"], int)
            column = [round(x) if whole else float(f"{x:.3g}") for x in middles]
        columns[name] = [column[n] for n in rng.permutation(count)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def tuned_table(request: Request, plan: Plan, values: Values) -> tuple[Table, Values]:
    """A run's config file, and the values that it took: none, if its task or track bars one."""
    asked, usual, space = asked_table(request, plan), tuned_settings(plan), search_space(plan)
    taken = {n: x for n, x in values.items() if n in space and x != space[n]["usual"]}
    with contextlib.suppress(TypeError, ValueError):
        new_plan(Request.from_table(table := trial_table(asked, usual, taken, plan)))
        return table, taken
    return trial_table(asked, usual, {}, plan), {}


def seeded_run(name: str, table: Table, seed: int) -> Run:
    """Without evaluations, since it is scored afterwards."""
    return Run(name, request := seeded(table, seed), new_plan(request))


class Search:
    """It is the same whichever tracks are then trained. Making it plans, and writes nothing."""

    def __init__(self, suite: Suite, budget: str, method: Method, folder: str) -> None:
        self._suite, self._folder = suite, folder
        self._tasks = dict(_untuned_runs(suite, budget, method))
        space: Space = {}
        for setup, _, plan in (one for tracks in self._tasks.values() for one in tracks):
            space = own_space(plan, setup) | space
        usual = {name: entry["usual"] for name, entry in space.items()}
        others = [x for x in spread(space, suite.budgets[budget].trials - 1) if x != usual]
        self._trials: list[Values] = [{}, *others] if others else []
        self.first_round = self._round(0, range(len(self._trials)))
        self.chosen: Values = {}
        self.failures = Counter[str]()  # runs, by task

    @property
    def most_runs(self) -> int:
        return len(self.first_round) + 2 * len(self._tasks) * bool(self._trials)

    def rounds(self, out: Path, errors: Mapping[str, str]) -> Iterator[list[Run]]:
        """Runs to train in `out`, with each failure noted in `errors`. Then `chosen` is known."""
        yield [*self.first_round.values()]
        if leader := self._leader(self.first_round, out, errors):
            yield [*(second := self._round(1, [0, leader])).values()]
            self.chosen = self._trials[self._leader(second, out, errors)]

    def _round(self, number: int, trials: range | list[int]) -> dict[tuple[int, str], Run]:
        """By trial and task. The tasks take the tracks in turn, and every trial has their seeds."""
        runs = {}
        for index, (task, tracks) in enumerate(self._tasks.items()):
            setup, request, plan = tracks[(index + number) % len(tracks)]
            seed = (index + number) % TUNING_SEEDS
            for trial in trials:
                name = f"{self._folder}/{trial}/{folder_name(task)}-{setup.track}-{seed}"
                table, _ = tuned_table(request, plan, self._trials[trial])
                runs[trial, task] = seeded_run(name, table, seed)
        return runs

    def _leader(
        self, runs: Mapping[tuple[int, str], Run], out: Path, errors: Mapping[str, str]
    ) -> int:
        """The trial of the best mean score. A tie goes to the defaults."""
        scores: dict[int, list[float]] = {}
        for (trial, task), run in runs.items():
            headline = None
            if run.name not in errors:
                headline = score_run(out / run.name, self._suite.episodes, task).headline
            self.failures[task] += headline is None
            scores.setdefault(trial, []).append(self._suite.tasks[task].score(headline))
        return max(scores, key=lambda trial: fmean(scores[trial]), default=0)


def _untuned_runs(
    suite: Suite, budget: str, method: Method
) -> Iterator[tuple[str, list[tuple[Setup, Request, Plan]]]]:
    """Each task that the method can do, with its run on each track that it can use."""
    for task in suite.tasks:
        tracks = []
        for track in suite.tracks:
            setup = suite_setup(suite, track, budget, task)
            with contextlib.suppress(ValueError):
                tracks.append((setup, *setup.untuned_run(method)))
        if tracks and not setup.why_unable(method):
            yield task, tracks
