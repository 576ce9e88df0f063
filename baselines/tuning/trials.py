"""Taking a search's trials through their checks, on the sweep's trainers."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from marl_comm.baselines.config.objective import evaluated
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.runner.planning import new_plan
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.sweep.grid import Run
from marl_comm.baselines.sweep.running import TrainerPool
from marl_comm.baselines.sweep.scheduler import RunProgress
from marl_comm.baselines.tuning.choosing import is_weak, propose
from marl_comm.baselines.tuning.record import Record, Trial
from marl_comm.baselines.tuning.space import Table, seeded, trial_table

RECORD = "tune.json"
TUNING_SEEDS = 10  # trials take the seeds below this in turn
CHECKS = (0.25, 0.5, 1.0)  # shares of a trial's steps
_EVALUATIONS = 4  # so that one falls on each check
_SEEDS_OF_A_LEADER = 3
_EARLY = 8  # trials in which a leader gets one seed fewer, or a short search would try little else
_ATTEMPTS = 50  # to draw values that are new, and that planning does not refuse
_AT_ONCE_ON_A_CARD = 8  # trials, by default
_TIE_BREAK = 1e-6  # the weight of the return beside the headline


class Trials:
    """The trials of one search, in the folder `out`."""

    def __init__(self, record: Record, plan: Plan, out: Path) -> None:
        self.record, self.plan, self.out = record, plan, out
        self._waiting = deque(trial for trial in record.trials if trial.state == "running")

    def table(self, trial: Trial) -> Table:
        """Its config file."""
        record = self.record
        return trial_table(record.asked, record.usual, record.changes(trial), self.plan)

    def run(self, trial: Trial, name: str, seed: int, evaluations: int) -> Run:
        """A run of its values."""
        request = seeded(self.table(trial), seed, evaluations)
        return Run(name, request, new_plan(request))

    def _next_run(self, count: int) -> Run | None:
        """The next stretch of a trial that is not in training; None once `count` have begun."""
        if self._waiting:
            return self._next_stretch(self._waiting.popleft())
        return self.begin() if len(self.record.trials) < count else None

    def _note(self, news: RunProgress) -> tuple[Trial, float]:
        """Take in news of a stretch. Returns its trial, with the share that is done."""
        trial = self.record.trials[int(Path(news.name).name)]
        if news.over:
            self._judge(trial, news.error)
            self.record.write(self.out / RECORD)
            if trial.state == "running":
                self._waiting.append(trial)
        return trial, (0, *CHECKS)[len(trial.scores)] if news.over else news.share

    def train(self, count: int, pool: TrainerPool) -> Iterator[tuple[Trial, float]]:
        """Go on until `count` trials have ended. Gives each as it advances, with its share done."""

        def more() -> Run | None:
            """Trials that begin together learn nothing from each other, so few do."""
            running = sum(trial.state == "running" for trial in self.record.trials)
            most = pool.runtime.batch_runs or _AT_ONCE_ON_A_CARD
            is_full = pool.batching.runs > 1 and running >= most and not self._waiting
            return None if is_full else self._next_run(count)

        if (first := self._next_run(count)) is not None:
            with closing(pool.train_for_scores([first], more)) as all_news:
                yield from map(self._note, all_news)

    def _defaults(self) -> Trial:
        """The first trial."""
        return Trial(0, {name: entry["usual"] for name, entry in self.record.space.items()})

    def begin(self) -> Run:
        """The next trial is drawn only once a trainer is free, so it learns from all before it."""
        record = self.record
        trial = self._draw() if record.trials else self._defaults()
        record.trials.append(trial)
        record.write(self.out / RECORD)
        return self._next_stretch(trial)

    def _draw(self) -> Trial:
        """New values; or the leader's on another seed, since one seed's score is much luck."""
        record = self.record
        seeds = _SEEDS_OF_A_LEADER - (len(record.trials) < _EARLY)
        if (leader := record.leader) and len(record.repeats(leader)) < seeds:
            return Trial(len(record.trials), dict(leader.values))
        # Two sets of values are one trial if they differ only in settings that their parts lack.
        tried, fallback = list(map(self.table, record.trials)), self._defaults().values
        for attempt in range(_ATTEMPTS):
            trial = Trial(len(tried), propose(record, attempt))
            try:
                self._next_stretch(trial)
            except (TypeError, ValueError):
                continue
            if self.table(trial) not in tried:
                return trial
            fallback = trial.values
        return Trial(len(tried), fallback)

    def _next_stretch(self, trial: Trial) -> Run:
        run = self.run(trial, f"trials/{trial.number}", trial.number % TUNING_SEEDS, _EVALUATIONS)
        until = math.ceil(CHECKS[len(trial.scores)] * run.plan.config.steps)
        return replace(run, until=until)

    def _judge(self, trial: Trial, error: str | None) -> None:
        if not error:
            log = RunFolder(self.out / f"trials/{trial.number}").metrics
            score, objective = latest_score(self.plan, read_csv(log))
            error = None if math.isfinite(objective) else "its score is not a number"
        if error:
            trial.state, trial.error = "failed", error
            return
        trial.scores.append(score)
        trial.merits.append(objective)
        if len(trial.scores) == len(CHECKS):
            trial.state = "finished"
        elif (
            trial.number and self.record.repeats(trial)[0] is trial and is_weak(self.record, trial)
        ):
            trial.state = "stopped"  # never the defaults or a repeat, whose mean must be fair


def latest_score(plan: Plan, rows: Sequence[Mapping[str, float]]) -> tuple[float, float]:
    """The last score in a run's log, as the mean over its tasks, and the search's objective."""
    row = next((row for row in reversed(rows) if any(n.startswith("eval_") for n in row)), {})
    tasks = list(evaluated(plan, row))
    objective = sum(sign * score + _TIE_BREAK * math.asinh(ret) for score, sign, ret in tasks)
    return sum(score for score, _, _ in tasks) / len(tasks), objective
