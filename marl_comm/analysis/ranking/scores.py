"""Trained and stored results, as the scores that verdicts are reached on."""

from collections.abc import Mapping

from marl_comm.analysis.compare.results import RANDOM, score_group
from marl_comm.analysis.compare.runsets import RunGroup
from marl_comm.analysis.compare.task_scores import Scale, TaskScores, scale_of
from marl_comm.baselines.benchmark.results import TaskResult
from marl_comm.baselines.benchmark.suite import SuiteTask
from marl_comm.baselines.config.objective import objective_of
from marl_comm.baselines.config.plan import Plan
from marl_comm.core.play.episodes import EVAL_SEED
from marl_comm.envs import make_task

SCALE = "0 is the best silent team, 1 the best known"


def on_suite_task(
    task: str, marks: SuiteTask, results: Mapping[str, TaskResult], unable: Mapping[str, str]
) -> TaskScores:
    """A method that is `unable`, for the reason given, scores as the best silent team."""
    scale, metric = Scale(marks.silent, marks.best, SCALE), make_task(task).headline
    return _scores(task, metric, scale, marks.random, results, unable)


def on_any_task(plan: Plan, episodes: int, results: Mapping[str, TaskResult]) -> TaskScores:
    """Random play and any script are scored now. `plan` is that of any of the runs."""
    task, metric = plan.env.task, objective_of(plan).headlines[0]
    untrained = score_group(
        RunGroup(task, plan.env.without_aids(), {}), metric, episodes, EVAL_SEED
    )
    seeds = (one.headline for result in results.values() for one in result.seeds)
    scale = scale_of(untrained, (headline for headline in seeds if headline is not None))
    return _scores(
        task, metric, scale, untrained.references[RANDOM].score(metric).mean, results, {}
    )


def _scores(
    task: str,
    metric: str,
    scale: Scale,
    random: float,
    results: Mapping[str, TaskResult],
    unable: Mapping[str, str],
) -> TaskScores:
    """A run that failed counts as `random` play."""
    nothing = [scale.zero] * max([2, *(len(result.seeds) for result in results.values())])
    scores, muted, failed = dict.fromkeys(unable, nothing), dict.fromkeys(unable, nothing), {}
    for name, result in results.items():
        scores[name] = [random if one.headline is None else one.headline for one in result.seeds]
        failed[name] = [one.error for one in result.seeds if one.error]
        known = [x for one in result.seeds if (x := random if one.error else one.muted) is not None]
        muted |= {name: known} if len(known) == len(result.seeds) else {}
    return TaskScores(task, metric, scale, scores, muted, failed, unable)
