"""`tune.json`: a search's question and its trials so far, from which it goes on after a kill."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from marl_comm.baselines.tuning.space import Space, Table
from marl_comm.core.support.files import write_bytes
from marl_comm.core.support.text import decode_text
from marl_comm.core.support.wording import keyword

FORMAT = 2  # 1 lacks `code`, `code_changes` and `registered`


@dataclass
class Trial:
    """One set of values. The first trial has the usual ones."""

    number: int
    values: dict[str, Any]  # of each setting in the space
    state: Literal["running", "stopped", "finished", "failed"] = "running"
    scores: list[float] = field(default_factory=list)  # the headline, at each check so far
    merits: list[float] = field(default_factory=list)  # the objective at each: higher is better
    error: str | None = None


@dataclass
class Record:
    """All that decides the next trial."""

    asked: Table
    usual: dict[str, Any]  # the preset's or adapted values when the search began
    space: Space
    trials: list[Trial] = field(default_factory=list)
    written: list[str] = field(default_factory=list)  # digests of each best.toml that we wrote
    code: dict[str, str] | None = None  # digests of the user's code that it last went on with
    code_changes: list[dict[str, Any]] = field(default_factory=list)  # those that were accepted
    registered: dict[str, Any] | None = None  # what `register_baseline` decided

    @property
    def leader(self) -> Trial | None:
        """The first trial of the values with the best mean, perhaps from one lucky seed."""
        return max(self._finished(), key=self._mean, default=None)

    @property
    def best(self) -> Trial | None:
        """The same, among values that have finished on several seeds, if any have."""
        confirmed = [trial for trial in self._finished() if len(self._finished(trial)) > 1]
        return max(confirmed, key=self._mean, default=self.leader)

    def repeats(self, trial: Trial) -> list[Trial]:
        """All trials with its values, itself too."""
        return [other for other in self.trials if other.values == trial.values]

    def _finished(self, like: Trial | None = None) -> list[Trial]:
        trials = self.repeats(like) if like else self.trials
        return [trial for trial in trials if trial.state == "finished"]

    def _mean(self, trial: Trial) -> float:
        return statistics.fmean(other.merits[-1] for other in self._finished(trial))

    def changes(self, trial: Trial) -> dict[str, Any]:
        """The values in which a trial differs from the first."""
        return {n: value for n, value in trial.values.items() if value != self.space[n]["usual"]}

    def write(self, path: Path) -> None:
        write_bytes(path, json.dumps({"format": FORMAT} | asdict(self), indent=1).encode() + b"\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = json.loads(decode_text(path.read_bytes()))
            if (version := stored.pop("format")) in range(1, FORMAT + 1):
                return cls(**stored | {"trials": [Trial(**one) for one in stored["trials"]]})
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is not the record of a search, or is damaged ({error}); restore it, or "
                f"use another {keyword('out')}"
            ) from None
        raise ValueError(f"{path} has format {version!r}, and this marl-comm reads up to {FORMAT}")
