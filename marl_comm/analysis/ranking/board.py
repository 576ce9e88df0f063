"""The results of one track, new and stored, side by side."""

from collections.abc import Callable, Collection
from dataclasses import asdict
from statistics import fmean
from typing import Any

from marl_comm.analysis import aggregates
from marl_comm.analysis.compare.standings import Standings
from marl_comm.analysis.compare.verdicts import BETTER, WORSE, Verdicts
from marl_comm.analysis.ranking.scores import on_suite_task
from marl_comm.baselines.benchmark.methods import PLAIN
from marl_comm.baselines.benchmark.results import MethodResult, stored_results
from marl_comm.baselines.benchmark.suite import Suite


class Board:
    """A new result meets every stored one that is not `stale`. With none, they all meet `mappo`.

    A new result keeps its name. A stored one of that name stays beside it, marked as such.
    """

    def __init__(
        self,
        suite: Suite,
        track: str,
        new: MethodResult | None = None,
        stale: Collection[str] = (),
    ) -> None:
        self.suite, self.track = suite, track
        self.new = new.name if new else None
        self.results = {new.name: new} if new else {}
        self.stale: list[str] = []
        for result in stored_results(suite, track):
            self.results[name := result.name + " (stored)" * (result.name == self.new)] = result
            self.stale += [name] * (result.name in stale)
        scores = {name: result.scores(suite) for name, result in self.results.items()}
        self.tasks = [task.rpartition("-v")[0] for task in suite.tasks]
        self.standings = Standings(scores, self.tasks, [new.name] if new else [])
        order = [name for name in self.standings.order if name not in self.stale]
        if new:
            pairs = [(new.name, name) for name in order if name != new.name]
        else:
            pairs = [(name, PLAIN) for name in order if name != PLAIN and PLAIN in order]
        tasks = [
            on_suite_task(
                task,
                marks,
                {name: own.tasks[task] for name, own in self.results.items() if task in own.tasks},
                {n: marks.cannot[x.algo] for n, x in self.results.items() if task not in x.tasks},
            )
            for task, marks in suite.tasks.items()
        ]
        self.verdicts = Verdicts(tasks, pairs)

    def costs(self, name: str) -> dict[str, float | None]:
        """Means over tasks. Bits are for one move. Seconds are of the fastest seed, which other
        work on the machine disturbed least. Stored ones must be of `mappo`'s processor."""
        result = self.results[name]
        tasks = result.tasks.values()
        costs: dict[str, float | None] = {"message_bits": fmean(t.message_bits for t in tasks)}
        over_seeds: dict[str, Callable[[list[float]], float]] = {
            "bits_heard": fmean,
            "seconds": min,
        }
        for cost, summary in over_seeds.items():
            runs = ([getattr(one, cost) for one in task.seeds] for task in tasks)
            each = [[value for value in values if value is not None] for values in runs]
            costs[cost] = fmean(map(summary, each)) if all(each) else None
        timed_on = self.results.get(PLAIN, result).timing_processor
        if name != self.new and result.timing_processor != timed_on:
            costs["seconds"] = None
        return costs

    def muted(self, name: str) -> float | None:
        """Its mean score with every message lost, if that is known."""
        tasks = self.verdicts.tasks
        known = [task.scale.score(task.muted[name]).mean() for task in tasks if name in task.muted]
        return fmean(known) if len(known) == len(tasks) else None

    def as_data(self) -> dict[str, Any]:
        """This track of `results.json`, from the best method down."""
        standings, methods = self.standings, {}
        signs = {BETTER: 1, WORSE: -1}
        wins = [
            p[:: signs[x.verdict]] for p, x in self.verdicts.overall.items() if x.verdict in signs
        ]
        for name in standings.order:
            result, (iqm, low, high) = self.results[name], standings.iqm[name]
            others = [other for other in standings.order if other != name]
            methods[name] = {
                "iqm": iqm,
                "low": low,
                "high": high,
                "stored": name != self.new,
                "stale": name in self.stale,
                "mean": aggregates.mean(standings.scores[name])._asdict(),
                "muted": self.muted(name),
                "scores": dict(zip(self.suite.tasks, standings.scores[name], strict=True)),
                "failed": len(list(result.failures())),
                "cannot": {t.name: t.unable[name] for t in self.verdicts.tasks if name in t.unable},
                **self.costs(name),
                "beats": [loser for winner, loser in wins if winner == name],
                "beaten_by": [winner for winner, loser in wins if loser == name],
                "improvement": {x: standings.improvement[name, x]._asdict() for x in others},
                "processor": result.processor,
                "timed_on": result.timing_processor,
                "runs": asdict(result)["tasks"],
            }
        return methods
