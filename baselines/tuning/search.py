"""`tune`: search, write the best config, and score it on fresh seeds beside the defaults."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli_w

from marl_comm.baselines.config.draft import BASELINE
from marl_comm.baselines.config.files import FORMAT
from marl_comm.baselines.config.objective import check_can_be_ranked, objective_of
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.policy import load_policy
from marl_comm.baselines.provenance.changes import UserCode, check_registration, registration
from marl_comm.baselines.provenance.syntax import digest_of
from marl_comm.baselines.runner.planning import new_plan
from marl_comm.baselines.runs.files import locked
from marl_comm.baselines.runs.folder import run_name
from marl_comm.baselines.sweep.grid import MAX_RUNS
from marl_comm.baselines.sweep.running import TrainerPool, reporter
from marl_comm.baselines.training import gather
from marl_comm.baselines.tuning.record import Record, Trial
from marl_comm.baselines.tuning.rescoring import rescore
from marl_comm.baselines.tuning.space import asked_table, search_space, tuned_settings
from marl_comm.baselines.tuning.trials import RECORD, TUNING_SEEDS, Trials
from marl_comm.core.play.episodes import reported
from marl_comm.core.support.errors import whole_number
from marl_comm.core.support.files import check_output, write_bytes
from marl_comm.core.support.wording import keyword

BEST = "best.toml"
_MOST_SEEDS = 100
_EPISODES_PER_CHECK = 8  # a fresh seed is scored on this many times `eval_episodes`


class TuningProgress(NamedTuple):
    """How far one run of a search has come."""

    name: str  # its folder, within the search's
    share: float  # of its steps
    trial: Trial | None  # None for a run on a fresh seed
    changes: dict[str, Any]  # from the defaults


@dataclass(frozen=True)
class Tuned:
    """What a search found. The scores are of each fresh seed."""

    config: Path
    changes: dict[str, Any]
    metric: str
    lower_is_better: bool
    seeds: list[int]
    scores: list[float]
    default_scores: list[float]


def tune(
    task: Any = None,
    algo: str | None = None,
    *,
    trials: int = 24,
    out: Path | str | None = None,
    fresh_seeds: int = 3,
    jobs: int | None = None,
    accept_code_change: bool = False,
    report: Callable[[TuningProgress], object] | None = None,
    **keywords: Any,
) -> Tuned:
    """Search the settings that a run's parts declare ranges for, and write `out`/best.toml.

    The same call goes on after a stop, and one with more `trials` adds to them.

    Args:
        trials: How many sets of values to try. The first is the defaults.
        out: By default runs/tune-TASK-ALGO.
        fresh_seeds: How many seeds, from 10 on, the best values and the defaults then train on.
        jobs: Runs at once; by default one a core, here or on the cluster at `ray_address`.
        accept_code_change: Go on though your own code has changed since the search began.
        report: Gets each run's progress and end.
        keywords: As for `train`, less `seed` and `workers`. A setting that is given stays as it is.
    """
    trials, count = whole_number("trials", trials, 1), whole_number("fresh_seeds", fresh_seeds, 1)
    for name, value, most in ("trials", trials, MAX_RUNS), ("fresh_seeds", count, _MOST_SEEDS):
        if value > most:
            raise ValueError(f"{name} must be at most {most:,}, not {value:,}")
    address, code = keywords.pop("ray_address", None), UserCode(accept_code_change)
    request, runtime = gather(task=task, algo=algo, **keywords)
    if request.seed is not None or runtime.workers:
        raise ValueError("tune chooses each run's seed, and gives it one core; leave these out")
    check_can_be_ranked(plan := new_plan(request))
    out = Path(out or f"runs/tune-{run_name(plan).rpartition('-')[0]}").expanduser()
    pool, tell = TrainerPool(out, runtime, jobs, address, code), reporter(report)
    record = _new_record(request, plan, code)
    if not record.space:
        raise ValueError("every setting that has a range is given, so there is nothing to tune")
    with locked(out):
        record = _continued(record, plan, out, code)
        check_output(out / BEST, lambda data: digest_of(data) in record.written)
        search = Trials(record, plan, out)
        for trial, share in search.train(trials, pool):
            tell(TuningProgress(f"trials/{trial.number}", share, trial, record.changes(trial)))
        if (best := record.best) is None:
            raise ValueError(f"every trial failed; the first with: {record.trials[0].error}")
        _write_best(search, best)
        seeds = list(range(TUNING_SEEDS, TUNING_SEEDS + count))
        scores = _fresh_scores(search, best, seeds, pool, tell)
    (metric, *_), _, sign = objective_of(plan)
    return Tuned(out / BEST, record.changes(best), metric, sign < 0, seeds, *scores)


def _new_record(request: Request, plan: Plan, code: UserCode) -> Record:
    """Of a search that has no trials yet."""
    question = asked_table(request, plan), tuned_settings(plan), search_space(plan)
    return Record(*question, code=code.of(plan), registered=registration(plan))


def _continued(new: Record, plan: Plan, out: Path, code: UserCode) -> Record:
    """The search that `out` holds, if it asks the same of the same code, or else the new one.

    Its failed trials are tried again, since what failed them may have been mended.
    """
    if not (out / RECORD).exists():
        return new
    stored = Record.read(out / RECORD)
    had, now = (_flat(record.asked) for record in (stored, new))
    for name in had | now:
        if had.get(name) != now.get(name):
            raise ValueError(
                f"the search in {out} has {name} = {had.get(name, 'its default')}, not "
                f"{now.get(name, 'its default')}; go on without changing it, or use another "
                f"{keyword('out')}"
            )
    holder, registered = f"the search in {out}", stored.registered
    if registered is None and new.registered:  # of format 1, which shows only what was left open
        added = {n for n in stored.usual | stored.space if plan.sources.get(n) == BASELINE}
        registered = {n: v for n, v in new.registered.items() if n not in added}
    check_registration(registered, plan, holder)
    if changed := code.check(stored.code, plan, holder):
        stored.code_changes.append(
            {"trials": len(stored.trials), "changed": changed, "was": stored.code}
        )
    if stored.code is None:
        rescore(stored, plan, out)
    stored.code, stored.registered = new.code, new.registered
    for trial in stored.trials:
        if trial.state == "failed":
            trial.state, trial.error = "running", None
    return stored


def _flat(table: dict[str, Any]) -> dict[str, Any]:
    flat = {key: value for key, value in table.items() if not isinstance(value, dict)}
    inner = {key: value for key, value in table.items() if key not in flat}
    return flat | {f"{key}.{n}": value for key in inner for n, value in inner[key].items()}


def _write_best(search: Trials, best: Trial) -> None:
    record, path = search.record, search.out / BEST
    head = f"# The best of {len(record.trials)} trials: number {best.number}.\n"
    data = (head + tomli_w.dumps({"format": FORMAT} | search.table(best))).encode()
    check_output(path, lambda found: digest_of(found) in record.written)
    record.written = [*dict.fromkeys([*record.written, digest_of(data)])]
    record.write(search.out / RECORD)
    write_bytes(path, data)


def _fresh_scores(
    search: Trials, best: Trial, seeds: list[int], pool: TrainerPool, tell: Callable[..., object]
) -> list[list[float]]:
    """Of the best trial's values, and then of the defaults. A run that fails scores NaN."""
    rows = [
        [search.run(trial, f"fresh/{trial.number}-{seed}", seed, 0) for seed in seeds]
        for trial in (best, search.record.trials[0])
    ]
    runs, failed = {run.name: run for row in rows for run in row}, set()
    with closing(pool.train_for_scores(pool.left_of(list(runs.values())))) as all_news:
        for news in all_news:
            failed |= {news.name} if news.error else set()
            tell(TuningProgress(news.name, 1.0 if news.over else min(news.share, 0.99), None, {}))
    scores = {n: _score(search.out / n, search.plan) for n in runs.keys() - failed}
    return [[scores.get(run.name, np.nan) for run in row] for row in rows]


def _score(folder: Path, plan: Plan) -> float:
    means = []
    for policy in load_policy(folder, trust=plan.env.task).each_task():
        metric = objective_of(plan, policy.task).headlines[0]
        episodes = policy.score(_EPISODES_PER_CHECK * plan.config.eval_episodes)
        means.append(reported(metric, episodes[metric]).mean())
    return float(np.mean(means))
