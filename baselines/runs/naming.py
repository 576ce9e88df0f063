"""Identities in words: the title of an experiment, and labels that tell its teams apart.

A baseline's plain name stands for that baseline as it trains on the task by itself.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any

from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.runs.identity import Identity, Origin, RunSet, Values, options_of
from marl_comm.core.channel import MESSAGE_SIZES, Channel

BITS = "bits"  # of a whole message; the channel's own field is channel.bits
SILENT = "silent"
SIZES = tuple(f"channel.{name}" for name in MESSAGE_SIZES)


def title_of(env: EnvConfig, without: str = "") -> str:
    """The task, with the options that are not its defaults, but for the flag `without`."""
    options = options_of(env)
    if task := env.make_task():
        options = {name: options[name] for name in task.options.changed()}
    if env.max_cycles not in (None, task and task.max_cycles):
        options["max_cycles"] = env.max_cycles
    options = {name: x for name, x in options.items() if without not in (name, f"task.{name}")}
    details = spell(dict(sorted(options.items())))
    return f"{env.task} ({details})" if details else env.task


def label_sets(sets: Sequence[RunSet], ignoring: Collection[str] = ()) -> list[str]:
    """`label_runs` for sets, each with its place if it has one."""
    labels = label_runs([seeds.identity for seeds in sets], ignoring)
    return [x + f", in {one.place}" * bool(one.place) for x, one in zip(labels, sets, strict=True)]


def label_runs(runs: Sequence[Identity], ignoring: Collection[str] = ()) -> list[str]:
    """For runs of one task, labels that are equal only where the runs are, `ignoring` some values.

    A label has the baseline, and each setting that the user changed. It always has the faults,
    rounds, partners, start and training aids. It has the steps and the size of a message where
    the runs differ in them. Tuning that all the runs share is left to `shared_settings`.
    """
    talking = [run for run in runs if run.plan.env.channel.on]
    sizes = SIZES if differing(talking, SIZES) else ()
    bits = {message_bits(run.plan.env.channel) for run in talking}
    with_bits = len(bits) > 1 or any(run.plan.env.channel.rounds for run in talking)
    changes = [_changes(run) for run in runs]
    shared, steps = _shared(runs, changes), differing(runs, ["steps"])
    labels = []
    for run, changed in zip(runs, changes, strict=True):
        channel = run.plan.env.channel
        shown = {f"channel.{name}": value for name, value in channel.changed().items()}
        shown = {n: x for n, x in shown.items() if n in sizes or n not in SIZES}
        rest = {n: x for n, x in run.values.items() if n.startswith("partner.") or n == "init"}
        rest = {n: x for n, x in rest.items() if x} | dict(run.aids)
        rest |= {n: x for n, x in changed.items() if n not in shared}
        rest |= {name: run.values[name] for name in steps}
        words = [
            run.plan.algo * ("algo" not in ignoring),
            SILENT * (not channel.on and SILENT not in ignoring),
            f"on {run.plan.env.task}" * (len(run.plan.env.tasks) > 1),
            spell({n: x for n, x in shown.items() if n not in ignoring}),
            spell_bits(channel) * (with_bits and channel.on and BITS not in ignoring),
            spell({n: x for n, x in rest.items() if n not in ignoring}),
        ]
        labels.append(", ".join(filter(None, words)))
    return _told_apart(labels, runs, ignoring)


def shared_settings(runs: Sequence[Identity]) -> Values:
    """The tuning that the user changed alike in all these runs, which no label shows."""
    return _shared(runs, [_changes(run) for run in runs])


def plain_settings(run: Identity) -> dict[str, str | float]:
    """Every value of a run, by the name of its flag, as a number or as text."""
    values = {**run.values, **run.recording, "seed": run.seed}
    return {n: x if isinstance(x, int | float) else as_label(x) for n, x in values.items()}


def differing(runs: Sequence[Identity], among: Collection[str] | None = None) -> list[str]:
    """The values in which some of the runs that have them differ."""
    seen: dict[str, set[Any]] = {}
    for run in runs:
        for name, value in run.values.items():
            seen.setdefault(name, set()).add(value)
    return [n for n, values in seen.items() if len(values) > 1 and (among is None or n in among)]


def message_bits(channel: Channel) -> float:
    """The size of one message on one link. A number that is not rounded takes 32 bits."""
    if channel.symbols:
        return math.log2(channel.num_messages)
    return float(channel.vector * (channel.bits or 32))


def spell_bits(channel: Channel) -> str:
    """Such as "3.17 bits"."""
    bits = message_bits(channel)
    return f"{round(bits, 2):g} bit{'s' * (bits != 1)}"


def spell(values: Mapping[str, Any]) -> str:
    """Such as "loss=0.5, hidden=64x64"."""
    short = (name.removeprefix("channel.").removeprefix("task.") for name in values)
    return ", ".join(f"{n}={as_label(x)}" for n, x in zip(short, values.values(), strict=True))


def as_label(value: Any) -> str:
    """A setting's value in a title or a legend."""
    if isinstance(value, tuple | list):
        sizes = all(isinstance(item, int) for item in value)
        return ("x" if sizes else "+").join(map(as_label, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _changes(run: Identity) -> dict[str, Any]:
    """The settings that differ from those that the baseline takes here by itself."""
    config = run.plan.config
    usual = {field.name: field.default for field in fields(config)}
    preset = run.plan.preset
    by_itself = _by_itself(run, {}, preset)
    usual |= by_itself
    if usual["update"] != config.update:  # which brings defaults of its own
        usual |= _by_itself(run, {"update": config.update}, preset) | {"update": usual["update"]}
    changed = [name for name, value in config.as_dict().items() if value != usual[name]]
    changes = {name: run.values[name] for name in changed if name in run.values}
    matters = preset != "task" and by_itself != _by_itself(run, {}, "task")
    return ({"preset": preset} if matters else {}) | changes


def _by_itself(run: Identity, settings: Mapping[str, Any], preset: str) -> dict[str, Any]:
    """Empty where the baseline is not registered now, or cannot train here without changes."""
    plan, env = run.plan, run.plan.env
    with suppress(TypeError, ValueError):
        request = Request(
            task=env.task,
            algo=plan.algo,
            preset=preset,
            max_cycles=env.max_cycles,
            channel=env.channel,
            options=env.options,
            settings=settings,
            partner={agent: list(pool) for agent, pool in plan.partners.items()},
        )
        return make_plan(request).config.as_dict()
    return {}


def _shared(runs: Sequence[Identity], changes: Sequence[Values]) -> dict[str, Any]:
    """A part that is replaced or turned off makes an ablation, which never goes unnamed."""

    def is_tuning(value: Any) -> bool:
        numbers = value if isinstance(value, tuple) else (value,)
        return bool(value) and all(type(number) in (int, float) for number in numbers)

    changed = {name: value for one in changes for name, value in one.items() if is_tuning(value)}
    return {n: x for n, x in changed.items() if all(run.values.get(n) == x for run in runs)}


def _told_apart(
    labels: list[str], runs: Sequence[Identity], ignoring: Collection[str]
) -> list[str]:
    """Where one label would stand for different runs, it gains what they differ in.

    That is left to the caller that ignores some values, since others may follow from those.
    """
    if ignoring:
        return labels
    told = []
    for label, run in zip(labels, runs, strict=True):
        rivals = [x for x, other in zip(runs, labels, strict=True) if other == label]
        names = [name for name in differing(rivals) if name in run.values]
        extra = {name: _with_digest(run, run.values[name]) for name in names}
        told.append(", ".join(filter(None, [label, spell(extra)])))
    return told


def _with_digest(run: Identity, value: Any) -> Any:
    """Two different saved teams can have gone by one name."""
    of_teams = any(isinstance(x, Origin) for x in (value if isinstance(value, tuple) else [value]))
    return tuple(digest[:6] for digest in run.teams) if of_teams else value
