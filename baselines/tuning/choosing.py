"""Optuna's part: the next values to try, and whether a trial is worth its remaining steps.

A study is made anew from the record for each question, so the record is all that must be saved.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState, create_trial

from marl_comm.baselines.tuning.record import Record, Trial
from marl_comm.baselines.tuning.space import is_logarithmic

_VARIED = 4  # settings that one trial draws; the rest are the best trial's so far
_RANDOM_TRIALS = 8  # before the sampler trusts its model
_UNJUDGED_TRIALS = 4  # that reach a check before any is stopped there


def propose(record: Record, attempt: int) -> dict[str, Any]:
    """Values for the next trial, by a tree-structured Parzen estimator (Bergstra et al., 2011).

    With dozens of trials for a dozen settings, a draw of all at once is nearly always worse than
    the defaults. So each trial draws only a few.
    """
    rng = np.random.default_rng([len(record.trials), attempt])
    ranges = {name: _distribution(entry) for name, entry in record.space.items()}
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_TRIALS, seed=int(rng.integers(2**31))
    )
    with _quietly():
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in record.trials:
            if trial.state != "running":
                done = trial.state == "finished"
                study.add_trial(
                    create_trial(
                        state=TrialState.COMPLETE if done else TrialState.PRUNED,
                        value=trial.merits[-1] if done else None,
                        params={n: _encoded(ranges[n], x) for n, x in trial.values.items()},
                        distributions=ranges,
                        intermediate_values=dict(enumerate(trial.merits)),
                    )
                )
        drawn = study.ask(ranges).params
    values = dict((record.best or record.trials[0]).values)
    for name in rng.permutation(list(ranges))[:_VARIED].tolist():
        values[name] = _decoded(drawn[name])
    return values


def is_weak(record: Record, trial: Trial) -> bool:
    """Whether it is behind the median of the others that have come as far."""
    check = len(trial.merits) - 1
    pruner = optuna.pruners.MedianPruner(n_startup_trials=_UNJUDGED_TRIALS)
    with _quietly():
        study = optuna.create_study(direction="maximize", pruner=pruner)
        for other in record.trials:
            if other is not trial and len(other.merits) > check:
                value = other.merits[check]
                study.add_trial(create_trial(value=value, intermediate_values={check: value}))
        judged = study.ask()
        judged.report(trial.merits[check], check)
        return judged.should_prune()


def _distribution(entry: dict[str, Any]) -> BaseDistribution:
    if "choices" in entry:
        return CategoricalDistribution([json.dumps(choice) for choice in entry["choices"]])
    low, high = entry["low"], entry["high"]
    kind = IntDistribution if isinstance(low, int) else FloatDistribution
    return kind(low, high, log=is_logarithmic(entry))


def _encoded(distribution: BaseDistribution, value: Any) -> Any:
    """Optuna takes no list as a choice."""
    if isinstance(distribution, CategoricalDistribution):
        return json.dumps(value)
    ranged: Any = distribution
    return min(max(value, ranged.low), ranged.high)  # rounding may have passed an end


def _decoded(drawn: Any) -> Any:
    if isinstance(drawn, str):
        return json.loads(drawn)
    return float(f"{drawn:.3g}") if isinstance(drawn, float) else drawn


@contextmanager
def _quietly() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
