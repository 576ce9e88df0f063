"""What a run is: its experiment, its method, its training aids, its seed and its weights.

Sweeps, tables, plots and studies all group and skip runs by this. `naming` puts it into words.
"""

from __future__ import annotations

import functools
import hashlib
import logging
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from marl_comm.adapters.foreign.given import is_trusted
from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.plan import Plan, SavedTeam
from marl_comm.baselines.runs.finding import UNREADABLE, find_runs
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.teams import Location, locate, refer_to
from marl_comm.baselines.runs.versions import by_version
from marl_comm.core.channel import Channel
from marl_comm.core.support.wording import keyword

Values = Mapping[str, Any]
"""By the names of their flags. Each value is hashable."""

_RECORDING = ("evaluations", "eval_episodes", "snapshot_every")

_log = logging.getLogger("marl_comm")


@dataclass(frozen=True)
class File:
    """A file that an option names. Each run has its own copy, so its content tells it."""

    digest: str

    def __str__(self) -> str:
        return f"file {self.digest[:8]}"


@dataclass(frozen=True)
class Origin:
    """A saved team that a run starts from or plays beside. Another seed of it is equal."""

    recipe: Hashable
    name: str = field(compare=False)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Identity:
    """A plan in the form in which runs are compared."""

    values: Values  # all that the seeds of one team share
    teams: tuple[str, ...]  # digests of the very start and partners, which vary as a seed does
    weights: str | None  # a digest; None for a run that is only planned
    seed: int
    recording: Values  # what is measured and kept on the way, which changes no weight
    plan: Plan = field(compare=False, repr=False)

    @property
    def aids(self) -> Values:
        """The training aids that are in use."""
        return _prefixed("task.", self.plan.env.aids())

    @functools.cached_property
    def recipe(self) -> Hashable:
        """`values`, as a key."""
        return _frozen(self.values)

    def digest(self) -> str:
        """Of `values` and `teams`. A later setting that is off by default leaves it alone."""
        off = {f.name: f.default for f in fields(self.plan.config) if not f.default}
        off |= {f"channel.{name}": value for name, value in Channel.off().as_dict().items()}
        kept = {n: x for n, x in self.values.items() if n not in off or x != off[n]}
        text = repr((_frozen({n: _spelt(x) for n, x in kept.items()}), self.teams))
        return hashlib.sha256(text.encode()).hexdigest()[:8]


class StoredRun(NamedTuple):
    """A finished run."""

    folder: RunFolder
    identity: Identity


@dataclass(frozen=True)
class RunSet:
    """The seeds of one team."""

    identity: Identity  # of the first, with names that stand for all their starts and partners
    runs: Sequence[StoredRun]
    place: str = ""  # their version of the code, or their folder, if only that tells them apart


def identify(plan: Plan, weights: str | None = None, known: Mapping[str, Plan] = {}) -> Identity:
    """A plan's identity. `known` has other runs by their weights, which it may descend from."""
    env, channel = plan.env, plan.env.channel
    aids, shape = env.aids(), channel.shape()
    options = {n: x for n, x in options_of(env.without_aids()).items() if n not in aids}
    origins: dict[Any, Origin] = {team: _origin(team, known) for team in plan.saved_teams()}
    values = (
        {"task": env.task, "max_cycles": env.max_cycles}
        | _prefixed("task.", options)
        | _prefixed("channel.", {n: x for n, x in channel.as_dict().items() if n not in shape})
        | {f"partner.{a}": tuple(origins.get(x, x) for x in of) for a, of in plan.partners.items()}
        | {"algo": plan.algo, "init": origins.get(plan.init)}
        | _prefixed("channel.", shape)
        | _prefixed("", plan.config.as_dict())
        | _prefixed("task.", aids)
    )
    recording = {name: values.pop(name) for name in _RECORDING}
    teams = tuple(team.digest for team in plan.saved_teams())
    return Identity(values, teams, weights, plan.seed, recording, plan)


def options_of(env: EnvConfig) -> dict[str, Any]:
    """The task's options, with each file known by what the task reads of it."""
    task = env.make_task()  # which has any option that it gained after the run
    options = task.options.as_dict() if task else env.options
    return {n: File(env.comparable(x)) if isinstance(x, Path) else x for n, x in options.items()}


def weights_digest(plan: Plan, weights: Mapping[str, Any]) -> str:
    """As runs that start from these weights, or play beside them, know them."""
    return refer_to("", plan, weights).digest


def differences(first: Identity, second: Identity) -> dict[str, tuple[Any, Any]]:
    """Each planned value in which two runs differ, with None for one that a run lacks."""
    one, other = ({**x.values, **x.recording, "seed": x.seed} for x in (first, second))
    found = {n: (one.get(n), other.get(n)) for n in one | other if one.get(n) != other.get(n)}
    if first.teams != second.teams and not found:
        found["the weights of its start or partners"] = first.teams, second.teams
    return found


def read_runs(folders: Iterable[Path | str] | Path | str, trust: Any = None) -> list[StoredRun]:
    """The finished runs in or below these folders. A copy of another is named and left out.

    So is a run that cannot be read, or whose foreign environment `trust` does not name.
    """
    read: dict[Path, tuple[Plan, str]] = {}

    def check(folder: RunFolder) -> None:
        plan = folder.plan()
        if plan.env.trust_name and not is_trusted(plan.env.trust_name, trust):
            raise ValueError(
                f"scoring would import {plan.env.task}; if you trust that, pass it as "
                f"{keyword('trust')}"
            )
        plan.env.spec()
        read[folder.path] = plan, weights_digest(plan, Location(folder, folder.policy).weights())

    found = find_runs(folders, check)
    known = {weights: plan for plan, weights in read.values()}
    runs: dict[Hashable, StoredRun] = {}
    for folder in found:
        run = identify(*read[folder.path], known)
        key = run.recipe, _frozen(run.recording), run.seed, run.teams, run.weights
        if (first := runs.setdefault(key, StoredRun(folder, run))).folder is not folder:
            _log.warning("Leaving out %s, a copy of %s", folder.path, first.folder.path)
    return list(runs.values())


def into_sets(runs: Iterable[StoredRun]) -> list[RunSet]:
    """Runs that differ only in their seed, or in the seeds of their starts and partners.

    Runs of different versions of the user's code are different teams. So are runs that share even
    their seeds and have other weights, which are told apart by their folders.
    """
    alike: dict[Hashable, dict[Hashable, StoredRun]] = {}
    for run in runs:
        key = run.identity.seed, run.identity.teams, run.identity.weights
        alike.setdefault(run.identity.recipe, {}).setdefault(key, run)
    sets = []
    for distinct in alike.values():
        for version, same in by_version(distinct.values(), lambda run: run.folder).items():
            for folder, members in _by_place(same).items():
                members.sort(key=lambda run: run.identity.seed)
                first = _standing_for([run.identity for run in members])
                sets.append(RunSet(first, members, " in ".join(filter(None, [version, folder]))))
    return sets


def _by_place(runs: Sequence[StoredRun]) -> dict[str, list[StoredRun]]:
    """All together; or, if a seed occurs twice, by the folders that hold them; or one by one."""
    paths = [run.folder.path.resolve() for run in runs]
    with suppress(ValueError):  # on different drives
        top = os.path.commonpath([path.parent for path in paths])
        paths = [path.relative_to(top) for path in paths]
    holders = [f"{path.parts[0]}/" if len(path.parts) > 1 else path.name for path in paths]
    seeds = [(run.identity.seed, run.identity.teams) for run in runs]
    for places in ([""] * len(runs), holders, [path.as_posix() for path in paths]):
        if len(set(zip(places, seeds, strict=True))) == len(runs):
            break
    groups: dict[str, list[StoredRun]] = {}
    for place, run in zip(places, runs, strict=True):
        groups.setdefault(place, []).append(run)
    return groups


def _standing_for(seeds: Sequence[Identity]) -> Identity:
    """The first, with a name such as runs/a/* where the seeds' starts or partners differ."""

    def merged(values: Sequence[Any]) -> Any:
        if isinstance(first := values[0], tuple):
            return tuple(map(merged, zip(*values, strict=True)))
        if isinstance(first, Origin) and len(names := {x.name for x in values}) > 1:
            start = os.path.commonprefix(list(names))  # noqa: RUF071
            return replace(first, name=f"{start}*")
        return first

    values = {name: merged([seed.values[name] for seed in seeds]) for name in seeds[0].values}
    return replace(seeds[0], values=values)


def _origin(team: SavedTeam, known: Mapping[str, Plan]) -> Origin:
    """A run's copy of a team does not say what that team started from, so its own run is sought."""
    tag = team.name.rpartition("@")[2] if "@" in team.name else ""
    with suppress(*UNREADABLE):
        plan = known.get(team.digest) or _plan_on_disk(team)
        plan = plan or replace(team.plan, init=None, partners={})
        others = {digest: other for digest, other in known.items() if digest != team.digest}
        return Origin((identify(plan, None, others).recipe, tag), team.name)
    return Origin(team.digest, team.name)


def _plan_on_disk(team: SavedTeam) -> Plan | None:
    with suppress(*UNREADABLE):
        location = locate(team.name)
        plan = location.folder.plan()
        is_same = weights_digest(plan, location.weights()) == team.digest
        if is_same and team not in plan.saved_teams():
            return plan
    return None


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: _frozen(value) for name, value in values.items()}


def _frozen(value: Any) -> Any:
    """Hashable, and the same before and after `run.json` has held it."""
    if isinstance(value, Mapping):
        return tuple(sorted(((str(n), _frozen(x)) for n, x in value.items()), key=lambda x: x[0]))
    if isinstance(value, set | frozenset):
        return tuple(sorted(map(_frozen, value), key=repr))
    if hasattr(value, "tolist"):
        return _frozen(value.tolist())
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _spelt(value: Any) -> Any:
    """One spelling for 1 and 1.0. A saved team is known by its digest instead."""
    if isinstance(value, tuple):
        return tuple(map(_spelt, value))
    if isinstance(value, Origin):
        return "team"
    return int(value) if isinstance(value, float) and value.is_integer() else value
