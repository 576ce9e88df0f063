"""`compare_methods`: train some methods and their rivals alike, and say which are better."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from marl_comm.analysis.compare import verdict_report
from marl_comm.analysis.compare.task_scores import TaskScores
from marl_comm.analysis.compare.verdicts import Pair, Verdicts
from marl_comm.analysis.differences import seeds_needed
from marl_comm.analysis.output.blocks import as_files
from marl_comm.analysis.output.charts import LATEX, Style, check_formats
from marl_comm.analysis.output.paths import output_folder
from marl_comm.analysis.ranking.benchmarking import PAPER
from marl_comm.analysis.ranking.scores import on_any_task, on_suite_task
from marl_comm.analysis.ranking.sections import describe_tuning
from marl_comm.baselines.benchmark.entries import choose_entries
from marl_comm.baselines.benchmark.methods import PLAIN, Method
from marl_comm.baselines.benchmark.results import TaskResult
from marl_comm.baselines.benchmark.running import BenchmarkProgress, Campaign, final_seeds
from marl_comm.baselines.benchmark.setups import Setup, any_setup, tuned_if_whole
from marl_comm.baselines.benchmark.suite import load_suite
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.provenance.changes import UserCode
from marl_comm.baselines.runs.naming import spell
from marl_comm.baselines.sweep.running import TrainerPool, reporter
from marl_comm.core.support.files import check_output, write_all
from marl_comm.core.support.wording import keyword

_log = logging.getLogger("marl_comm")


def compare_methods(
    methods: Iterable[str] | str,
    against: Iterable[str] | str = PLAIN,
    *,
    tasks: Any = None,
    track: str | None = None,
    seeds: int | None = None,
    quick: bool = False,
    out: Path | str = "runs/compare",
    steps: int | None = None,
    options: Mapping[str, Any] | None = None,
    channel: Mapping[str, Any] | None = None,
    max_cycles: int | None = None,
    partner: Mapping[str, Any] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    device: str = RuntimeConfig.device,
    batch_runs: int | None = None,
    compile: bool = False,
    wandb: str | None = None,
    ray_address: str | None = None,
    accept_code_change: bool = False,
    report: Callable[[BenchmarkProgress], object] | None = None,
    formats: Collection[str] = ("pdf", "png", LATEX),
    size: Sequence[float] | None = None,
    labels: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Train each method and each rival on the same budget, and give a verdict on each pair.

    Returns what it writes to `out`/results.json. Runs that `out` holds are not trained again, so
    the same call goes on after a stop, and one with more `seeds` adds to them.

    Args:
        methods: Baselines, perhaps with settings, such as "mine" and "mine:kl_weight=0".
        against: The rival, or several, named in the same way.
        tasks: One or a list, each as `train` takes it; by default those of the benchmark's suite.
        track: "open" or "narrow". By default the suite is open, and `tasks` keep their channels.
        seeds: How many; by default the benchmark's number, or as many as a verdict needs.
        quick: A first look, with no tuning and fewer seeds.
        steps: Of every run; by default the suite's, or those that `mappo` takes on the task.
        options: As for `train`, and the same for every method. So are `channel`, `max_cycles` and
            `partner`.
        seed: The first seed. It and the other keywords are as for `benchmark`.
    """
    suite, budget = load_suite(), "quick" if quick else "full"
    kinds, style = check_formats(formats), Style(size, labels)
    named, pairs = _named(methods, against)
    output_folder((out := output_folder(out, "the comparison")) / PAPER, "the figures and tables")
    verdict_report.read_earlier(out)
    runtime = RuntimeConfig(device=device, batch_runs=batch_runs, compile=compile, wandb=wandb)
    pool = TrainerPool(out, runtime, jobs, ray_address, UserCode(accept_code_change))
    if tasks is None:
        tasks, track = list(suite.tasks), track or next(iter(suite.tracks))
    shared = {"options": options, "channel": channel, "partner": partner}
    given: dict[str, Any] = {name: x for name, x in shared.items() if x} | {
        "max_cycles": max_cycles
    }
    asked = [Request(task=task, **given) for task in _listed(tasks, "task")]
    each = (any_setup(suite, track, budget, request, steps, named) for request in asked)
    setups = tuned_if_whole([*{setup.task: setup for setup in each}.values()])
    count = max(suite.budgets[budget].seeds, seeds_needed(len(setups), len(pairs)))
    finals, tell = final_seeds(suite, seed, count if seeds is None else seeds), reporter(report)
    entries = choose_entries(named, setups)
    campaign = Campaign(entries, finals, pool)
    _warn_of_few_seeds(len(finals), len(setups), len(pairs))

    results: dict[str, dict[str, TaskResult]] = {setup.task: {} for setup in setups}
    for entry, result in zip(entries, campaign.run(tell), strict=True):
        results[entry.setup.task][entry.method.name] = result
    changes = _changes(asked[0])
    scores = (replace(_scores(x, named, results[x.task]), changes=changes) for x in setups)
    verdicts = Verdicts(list(scores), pairs)
    question = {"suite": suite.version, "track": track, "budget": budget, "first_seed": finals[0]}
    question["changes"] = changes
    data = verdict_report.as_data(verdicts, question)
    for entry in entries:
        task, name = entry.setup.task, entry.method.name
        run = {"stored": bool(entry.stored), "folder": entry.folder} | asdict(results[task][name])
        data["tasks"][task]["methods"][name]["runs"] = run
    write_all(verdict_report.files(verdicts, data, _about(setups, finals, changes), out))
    paper = as_files(verdict_report.blocks(verdicts), out / PAPER, kinds, style)
    write_all({check_output(path): content for path, content in paper.items()})
    style.warn_of_unused()
    return data


def _listed(given: Any, what: str) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    if not (items := list(given) if several else [given]):
        raise ValueError(f"name at least one {what}")
    return items


def _named(methods: Any, against: Any) -> tuple[list[Method], list[Pair]]:
    """Each method once, however it is spelt, and the pairs. A rival does not meet the others."""
    rivals = {x.folder: x for x in map(Method.parse, _listed(against, "rival"))}
    own = {x.folder: x for x in map(Method.parse, _listed(methods, "method"))}
    if not (others := [method for folder, method in own.items() if folder not in rivals]):
        raise ValueError(f"every method is its own rival; name another with {keyword('against')}")
    pairs = [(method.name, rival.name) for method in others for rival in rivals.values()]
    return [*others, *rivals.values()], pairs


def _warn_of_few_seeds(seeds: int, tasks: int, pairs: int) -> None:
    overall, on_each = seeds_needed(tasks, pairs), seeds_needed(1, tasks * pairs)
    if seeds < overall:
        few = f"{seeds} seed{'s' * (seeds > 1)} cannot reach a verdict, whatever the scores"
        _log.warning("%s; that takes %s", few, keyword("seeds", overall))
    elif seeds < on_each:
        few = f"With {seeds} seeds, only the verdict over all tasks is within reach"
        _log.warning("%s; one on each task takes %s", few, keyword("seeds", on_each))


def _scores(setup: Setup, named: Sequence[Method], own: Mapping[str, TaskResult]) -> TaskScores:
    plans = {method.name: setup.untuned_run(method)[1] for method in named if method.name in own}
    if setup.marks:
        unable = {method.name: why for method in named if (why := setup.why_unable(method))}
        scores = on_suite_task(setup.task, setup.marks, own, unable)
    else:
        scores = on_any_task(plans[named[0].name], setup.suite.episodes, own)
    return replace(scores, channels={name: plan.env.channel for name, plan in plans.items()})


def _changes(asked: Request) -> str:
    """What the user has changed for every method, such as "wait=3, loss=0.5"."""
    limit = {} if asked.max_cycles is None else {"max_cycles": asked.max_cycles}
    return spell({**asked.options, **limit, **asked.channel_fields(), **asked.partner})


def _about(setups: Sequence[Setup], seeds: range, changes: str) -> str:
    first = setups[0]
    budgets = (f"{x.steps:,} steps on {x.task}" for x in setups)
    tuning = describe_tuning(max(setup.trials for setup in setups))
    channel = f"the {first.track} track" if first.track else "the task's channel"
    channel = f"{changes}, and otherwise {channel}" if changes else channel
    return (
        f"Every method had {channel}, no preset, {tuning}, and {len(seeds)} "
        f"seed{'s' * (len(seeds) > 1)} from {seeds[0]}. A run had {'; '.join(budgets)}, unless its "
        f"method's name gives other steps. Each seed then played {first.suite.episodes} fresh "
        "episodes."
    )
