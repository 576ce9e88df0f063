"""One method on one task of one track: its search, and then its final seeds."""

from dataclasses import replace

from marl_comm.baselines.benchmark.results import SeedResult, TaskResult
from marl_comm.baselines.benchmark.scoring import score_run
from marl_comm.baselines.benchmark.suite import Suite, untuned_run
from marl_comm.baselines.runs.naming import message_bits
from marl_comm.baselines.sweep.grid import Run
from marl_comm.baselines.sweep.running import TrainerPool
from marl_comm.baselines.sweep.scheduler import RunProgress, unfinished
from marl_comm.baselines.tuning.record import Trial
from marl_comm.baselines.tuning.search import continued, new_record
from marl_comm.baselines.tuning.trials import CHECKS, RECORD, Trials


class Cell:
    """Its trials go one at a time, so that what they find does not depend on the cores."""

    def __init__(
        self,
        suite: Suite,
        method: str,
        track: str,
        budget: str,
        task: str,
        first: int,
        pool: TrainerPool,
    ) -> None:
        """`first` is the first final seed. It plans, and writes nothing."""
        self.track, self.task, self.name = track, task, f"{track}-{budget}/{task}"
        self._pool, self._episodes, given = pool, suite.episodes, suite.budgets[budget]
        request, self.plan = untuned_run(suite, method, track, budget, task)
        out, code = pool.out / self.name, pool.code
        record = continued(new_record(request, self.plan, code), self.plan, out, code)
        self._search = Trials(record, self.plan, out)
        self._trials = given.trials if self._search.record.space else 0
        self._seeds = range(first, first + given.seeds)
        self._searching = False  # one of its trials is in training
        self._finals: list[Run] | None = None  # those that are yet to be begun, once it is tuned
        self._errors: dict[str, str] = {}
        self._shares: dict[str, float] = {}  # of the final runs
        self._stretch: float | None = None  # the share of the trial in training
        if self._is_tuned():
            self._plan_finals()

    @property
    def runs(self) -> int:
        """How many it has, trials included."""
        return self._trials + len(self._seeds)

    @property
    def done(self) -> float:
        """How many of them are trained. A trial that was stopped counts whole."""
        trials = self._search.record.trials
        shares = [(0, *CHECKS)[len(t.scores)] if t.state == "running" else 1 for t in trials]
        if self._stretch:
            shares[-1] = max(shares[-1], self._stretch)
        return sum(shares) + sum(self._shares.values())

    def note_accepted(self) -> None:
        """Record a change of code that was accepted, in what will not be trained again."""
        if self._search.record.code_changes:
            self._search.record.write(self._search.out / RECORD)
        if self._finals is not None:
            self._pool.left_of(self._final_runs())

    def next_trial(self) -> Run | None:
        """The next stretch of its search, unless one is in training."""
        if self._searching or not (run := self._search.next_run(self._trials)):
            return None
        self._searching = True
        return replace(run, name=f"{self.name}/{run.name}")

    def next_final(self) -> Run | None:
        return self._finals.pop(0) if self._finals else None

    def note(self, news: RunProgress) -> None:
        """Take in news of one of its runs."""
        if news.name in self._shares:
            self._shares[news.name] = 1.0 if news.over else news.share
            self._errors |= {news.name: news.error} if news.error else {}
            return
        self._search.note(news)
        self._searching, self._stretch = not news.over, None if news.over else news.share
        if self._is_tuned():
            self._plan_finals()

    def result(self) -> TaskResult:
        """Once all its runs have ended. It scores them."""
        record, best, seeds = self._search.record, self._best(), []
        for seed in self._seeds:
            name = self._final_name(seed)
            failed = SeedResult(seed, error=error) if (error := self._errors.get(name)) else None
            seeds.append(failed or score_run(self._pool.out / name, self._episodes))
        failures = sum(trial.state == "failed" for trial in record.trials)
        bits = message_bits(self.plan.env.channel)
        return TaskResult(self._search.table(best), record.changes(best), failures, bits, seeds)

    def _is_tuned(self) -> bool:
        trials = self._search.record.trials
        return sum(trial.state != "running" for trial in trials) >= self._trials

    def _best(self) -> Trial:
        return self._search.record.best or self._search.defaults()

    def _final_name(self, seed: int) -> str:
        return f"{self.name}/seed-{seed}"

    def _final_runs(self) -> list[Run]:
        return [self._search.run(self._best(), self._final_name(s), s, 0) for s in self._seeds]

    def _plan_finals(self) -> None:
        self._finals = unfinished(runs := self._final_runs(), self._pool.out, self._pool.code)
        self._shares = {run.name: 1.0 for run in runs} | {run.name: 0.0 for run in self._finals}
