"""Finding run folders, and sorting them: by task, then into sets that differ only in seed."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.files import content_digest
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.runs import finding
from marl_comm.baselines.runs.folder import RunFolder


@dataclass
class RunSet:
    """Runs that differ only in their seed."""

    plan: Plan  # of the first
    folders: dict[int, RunFolder] = field(default_factory=dict)  # by seed
    label: str = ""


@dataclass
class RunGroup:
    """The sets of runs whose scores compare: one task, with the same options and time limit."""

    title: str
    env: EnvConfig  # from true starts
    sets: list[RunSet]


def find_runs(folders: Iterable[Path | str] | Path | str) -> list[RunFolder]:
    """The finished runs in or below these folders. The others are named and left out."""
    return finding.find_runs(folders, lambda run: sort_runs([run]))


def sort_runs(runs: Iterable[RunFolder]) -> list[RunGroup]:
    """A run on several tasks enters the group of each. Copies of a run count once."""
    envs: dict[str, EnvConfig] = {}
    sets: dict[str, dict[str, RunSet]] = {}
    for run in runs:
        plan = run.plan()
        for task in plan.env.tasks:
            env = plan.env.only(task).true_starts()
            title, recipe = title_of(env), repr(sorted(_recipe(plan).items()))
            envs.setdefault(title, env)
            own = sets.setdefault(title, {}).setdefault(recipe, RunSet(plan))
            own.folders.setdefault(plan.seed, run)
    return [RunGroup(name, envs[name], _labelled([*sets[name].values()])) for name in sorted(sets)]


def title_of(env: EnvConfig, without: str = "") -> str:
    """The task, with the options that are not its defaults, but for the flag `without`."""
    options = task.options.changed() if (task := env.make_task()) else dict(env.options)
    if env.max_cycles is not None:
        options["max_cycles"] = env.max_cycles
    options = {name: x for name, x in options.items() if without not in (name, f"task.{name}")}
    details = ", ".join(f"{name}={as_label(value)}" for name, value in sorted(options.items()))
    return f"{env.task} ({details})" if details else env.task


def _recipe(plan: Plan) -> dict[str, Any]:
    """All that tells two sets of one group apart."""
    kept = {
        name.removeprefix("channel."): value
        for name, value in plan.flat().items()
        if name not in ("seed", "max_cycles") and not name.startswith("task.")
    }
    return kept | {"curriculum": plan.env.options.get("curriculum", 0.0)}


def _labelled(sets: list[RunSet]) -> list[RunSet]:
    """With their labels, by baseline and then by what sets them apart."""
    order = {}
    for runs, label, own in zip(sets, label_sets(sets), _differences(sets, ()), strict=True):
        sortable = [(n, x if isinstance(x, int | float) else 0, str(x)) for n, x in own.items()]
        runs.label, order[label] = label, (_family(runs), len(own), sortable)
    return sorted(sets, key=lambda runs: order[runs.label])


def label_sets(sets: Sequence[RunSet], ignoring: Collection[str] = ()) -> list[str]:
    """Each is named by its baseline, and by what sets it apart from others of that baseline."""
    return [
        ", ".join(_family(runs) + [f"{name}={as_label(x)}" for name, x in own.items()])
        for runs, own in zip(sets, _differences(sets, ignoring), strict=True)
    ]


def _family(runs: RunSet) -> list[str]:
    silent, mixed = not runs.plan.env.channel.on, len(runs.plan.env.tasks) > 1
    return [runs.plan.algo] + ["silent"] * silent + [f"on {runs.plan.env.task}"] * mixed


def _differences(sets: Sequence[RunSet], ignoring: Collection[str]) -> list[dict[str, Any]]:
    kin: dict[str, list[dict[str, Any]]] = {}
    recipes = [{n: x for n, x in _recipe(runs.plan).items() if n not in ignoring} for runs in sets]
    families = [kin.setdefault(str(_family(runs)), []) for runs in sets]
    for family, recipe in zip(families, recipes, strict=True):
        family.append(recipe)
    return [_peculiarities(*pair) for pair in zip(recipes, families, strict=True)]


def _peculiarities(own: Mapping[str, Any], rivals: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Of each setting, one value goes without saying: that of most rivals, or else none or 0."""
    found = {}
    for name, value in own.items():
        usual, count = Counter(rival.get(name) for rival in rivals).most_common(1)[0]
        if value != usual if 2 * count > len(rivals) else value:
            found[name] = value
    return found


def as_label(value: Any) -> str:
    """A setting's value in a title or a legend."""
    if isinstance(value, Path):  # each run has its own copy, so the content names it
        return f"file {content_digest(value)[:8]}"
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
