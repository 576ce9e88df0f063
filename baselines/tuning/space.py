"""What a search may change of a run, and the config file of each set of values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from marl_comm.baselines.config.catalog import baseline
from marl_comm.baselines.config.compose import chosen_parts, make_config, unused_settings
from marl_comm.baselines.config.draft import ADAPTED, PRESET, START, USERS
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.registry import COMMUNICATORS, HEADS, READERS
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.policy import Policy
from marl_comm.core.channel import Channel

Table = dict[str, Any]
"""A config file's keys and tables."""
Space = dict[str, dict[str, Any]]
"""By setting: its "usual" value, and its "choices", or its "low" and "high"."""


def search_space(plan: Plan) -> Space:
    """Each setting that declares a range, unless the user gave it or it defines the method."""
    config, spec, entry = plan.config, plan.env.spec(), baseline(plan.algo)
    values, rounds = config.as_dict(), spec.channel.rounds > 0
    closed = {*config.idle(spec), *unused_settings(values), *entry.defining(rounds)}
    closed |= {name for name in values if plan.sources[name] in USERS}
    closed |= {name for name in config.marked("shapes_actors") if plan.sources[name] == START}
    for registry, _, part in chosen_parts(config):
        mute = not spec.channel.on and registry in (HEADS, READERS, COMMUNICATORS)
        if mute or (plan.init and registry.in_actors):
            closed |= part.Config.docs().keys() - Config.docs().keys()
    space: Space = {}
    for name, value in values.items():
        search = config.search(name)
        if search is None or value is None or name in closed:
            continue
        usual = as_toml(value)
        if isinstance(search, list):
            choices = as_toml(search)
            space[name] = {"usual": usual, "choices": choices + [usual] * (usual not in choices)}
        else:
            low, high = map(type(value), (min(search[0], value), max(search[1], value)))
            space[name] = {"usual": usual, "low": low, "high": high}
    return space


def is_logarithmic(entry: Mapping[str, Any]) -> bool:
    """Whether a range is so wide that its values are tried by factors."""
    return entry["low"] > 0 and entry["high"] >= 8 * entry["low"]


def asked_table(request: Request, plan: Plan) -> Table:
    """What the user asked for, as a config file has it."""
    table: Table = {"task": plan.env.task, "algo": plan.algo}
    table |= {n: getattr(request, n) for n in ("silent", "preset", "max_cycles", "init")}
    table |= {"options": request.options, "channel": request.channel, "partner": request.partner}
    table |= {"settings": {**request.optional, **request.settings}}
    table = as_toml({name: value for name, value in table.items() if value})
    try:
        tomli_w.dumps(table)
    except TypeError as error:
        raise TypeError(
            f"tune writes a config file, which holds only numbers, text and lists ({error}); "
            "bind such an option in a function that makes the environment"
        ) from None
    return table


def tuned_settings(plan: Plan) -> dict[str, Any]:
    """The values that a preset or an adaptation gave. A trial keeps those that it does not try."""
    values, sources = plan.config.as_dict(), plan.sources
    return {n: as_toml(v) for n, v in values.items() if sources[n].startswith((PRESET, ADAPTED))}


def trial_table(
    asked: Table, usual: Mapping[str, Any], tried: Mapping[str, Any], plan: Plan
) -> Table:
    """The config file of one trial. Another reader, say, takes the first one's settings with it."""
    settings = {**usual, **tried}
    whole = {**plan.config.as_dict(), **Request.from_table({"settings": settings}).settings}
    kept = make_config({}, whole).docs().keys() - unused_settings(whole).keys()
    settings = {name: value for name, value in settings.items() if name in kept}
    return asked | {"settings": settings | asked.get("settings", {})}


def seeded(table: Table, seed: int, evaluations: int = 0) -> Request:
    """One run of a config file."""
    settings = table["settings"] | {"evaluations": evaluations}
    return Request.from_table(table | {"seed": seed, "settings": settings})


def as_toml(value: Any) -> Any:
    """TOML has no None, tuple or path."""
    if isinstance(value, Channel):
        return as_toml(value.as_dict())
    if isinstance(value, Mapping):
        return {name: as_toml(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_toml, value))
    value = value.item() if isinstance(value, np.generic) else value
    value = value.folder if isinstance(value, Policy) else value
    return "none" if value is None else str(value) if isinstance(value, Path) else value
