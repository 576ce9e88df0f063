"""The training loop of a batch."""

import copy
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from marl_comm.baselines.batched.batch import RunBatch
from marl_comm.baselines.batched.member import Member
from marl_comm.baselines.batched.processes import Helpers
from marl_comm.baselines.runner.callbacks import Callback
from marl_comm.baselines.runner.interrupts import deferred_stop
from marl_comm.baselines.runner.loop import interrupted
from marl_comm.baselines.runner.sources import Outcome

Errors = dict[Path, Exception]  # by the run's folder


class Lockstep:
    """As `Loop.run`, for all the runs of a batch. An error ends its own run alone."""

    def __init__(
        self,
        members: Sequence[Member],
        batch: RunBatch,
        callbacks: Sequence[Callback],
        helpers: Helpers,
    ) -> None:
        self._going, self._batch, self._helpers = dict(enumerate(members)), batch, helpers
        self._errors = Errors()
        for member in members:
            member.callbacks = copy.deepcopy(callbacks) if members[1:] else callbacks

    def run(self, checkpoint_seconds: float) -> Errors:
        going, saved = self._going, time.monotonic()
        with deferred_stop() as interrupt:
            for member in going.values():
                member.call("on_start")
            self._end([run for run, member in going.items() if member.is_over])
            while going:
                start = time.monotonic()
                self._iterate(start)
                if interrupt.is_set() and going:
                    paths = [member.folder.path for member in going.values()]
                    stop = interrupted(next(iter(going.values())).status, *paths)
                    self._end(list(going))
                    raise stop
                self._end([run for run, member in going.items() if member.is_over])
                if going and 2 * time.monotonic() - start - saved >= checkpoint_seconds:
                    self._batch.fetch(going)
                    self._each(list(going), lambda run: going[run].save())
                    saved = time.monotonic()
        return self._errors

    def _iterate(self, start: float) -> None:
        going, batch = self._going, self._batch
        outcomes, rows = batch.iterate(going), {run: len(m.status.rows) for run, m in going.items()}

        def record(run: int) -> None:
            if not isinstance(outcome := outcomes[run], Outcome):
                raise going[run].explained(outcome)
            going[run].record(outcome)

        due = {run for run, member in going.items() if member.needs_team(batch.steps)}
        batch.fetch_teams(due if len(going) > 1 else going)  # a lone run's callbacks see its team
        self._each([run for run in going if run not in due], record, map)
        self._each(due, record)
        seconds = time.monotonic() - start
        for run, member in going.items():
            member.updated(seconds, rows[run])

    def _end(self, runs: Sequence[int]) -> None:
        if runs:
            self._batch.fetch(runs)
            self._each(runs, lambda run: self._going[run].end())
            for run in self._going.keys() & runs:
                (member := self._going.pop(run)).call("on_end")
                if member.failure:
                    self._errors[member.folder.path] = member.failure

    def _each(
        self,
        runs: Iterable[int],
        work: Callable[[int], None],
        each: Callable[..., Iterable[None]] | None = None,
    ) -> None:
        """By default with the helpers."""

        def guarded(run: int) -> None:
            try:
                work(run)
            except Exception as error:  # a user's part may raise anything
                self._errors[self._going.pop(run).folder.path] = error

        if runs:
            list((each or self._helpers.map)(guarded, runs))
