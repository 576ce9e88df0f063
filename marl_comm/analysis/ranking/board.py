"""The results of one track, new and stored, side by side."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from marl_comm.analysis import aggregates
from marl_comm.analysis.compare.standings import Standings
from marl_comm.baselines.benchmark.results import MethodResult, stored_results
from marl_comm.baselines.benchmark.suite import Suite


class Board:
    """A new result keeps its name. A stored one of that name stays beside it, marked as such."""

    def __init__(self, suite: Suite, track: str, budget: str, new: Sequence[MethodResult]) -> None:
        self.suite, self.track, self.budget = suite, track, budget
        self.new = [result.name for result in new]
        self.results = {result.name: result for result in new}
        for result in stored_results(suite, track, budget):
            self.results[result.name + " (stored)" * (result.name in self.new)] = result
        scores = {name: result.scores(suite) for name, result in self.results.items()}
        self.tasks = [task.rpartition("-v")[0] for task in suite.tasks]
        self.standings = Standings(scores, self.tasks, self.new)

    def costs(self, name: str) -> dict[str, float | None]:
        """Means over tasks, of the runs that have a figure. Bits are for one move."""
        tasks = self.results[name].tasks.values()
        costs: dict[str, float | None] = {"message_bits": fmean(t.message_bits for t in tasks)}
        for cost in ("bits_heard", "seconds"):
            runs = ([getattr(one, cost) for one in task.seeds] for task in tasks)
            each = [[value for value in values if value is not None] for values in runs]
            costs[cost] = fmean(map(fmean, each)) if all(each) else None
        return costs

    def as_data(self) -> dict[str, Any]:
        """This track of `results.json`, from the best method down."""
        standings, methods = self.standings, {}
        for name in standings.order:
            result, (iqm, low, high) = self.results[name], standings.iqm[name]
            others = [other for other in standings.order if other != name]
            methods[name] = {
                "iqm": iqm,
                "low": low,
                "high": high,
                "stored": name not in self.new,
                "mean": aggregates.mean(standings.scores[name])._asdict(),
                "scores": dict(zip(self.suite.tasks, standings.scores[name], strict=True)),
                "failed": len(list(result.failures())),
                **self.costs(name),
                "beats": standings.beats[name],
                "beaten_by": standings.beaten_by(name),
                "improvement": {x: standings.improvement[name, x]._asdict() for x in others},
                "processor": result.processor,
                "timed_on": result.timing_processor,
                "runs": asdict(result)["tasks"],
            }
        return methods
