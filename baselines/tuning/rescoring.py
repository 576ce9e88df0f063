"""A search of format 1 scored a task with opponents over both sides. Its logs have each side's."""

import math
from pathlib import Path

from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.tuning.record import Record
from marl_comm.baselines.tuning.trials import CHECKS, latest_score
from marl_comm.core.support.wording import keyword


def rescore(record: Record, plan: Plan, out: Path) -> None:
    """Score each check so far by the side that learns. A trial that was stopped goes on."""
    if not any(any(plan.env.only(task).spec().teams) for task in plan.env.tasks):
        return
    for trial in record.trials:
        log = RunFolder(out / f"trials/{trial.number}").metrics
        rows = read_csv(log) if log.exists() else []
        for check, share in enumerate(CHECKS[: len(trial.scores)]):
            later = (n for n, row in enumerate(rows) if row["steps"] >= share * plan.config.steps)
            score, objective = latest_score(plan, rows[: next(later, len(rows)) + 1])
            if not math.isfinite(objective):
                raise ValueError(
                    f"the search in {out} scored its trials over both sides, and {log} lacks the "
                    f"learners' own scores; restore it, or use another {keyword('out')}"
                )
            trial.scores[check], trial.merits[check] = score, objective
        if trial.state == "stopped":
            trial.state = "running"
