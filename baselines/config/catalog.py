"""The named baselines and their tuned presets, both of which are data."""

import functools
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Literal

from marl_comm.baselines.config.compose import make_config
from marl_comm.baselines.config.registry import IMPORT_HINT, UnregisteredError, check_name
from marl_comm.core.channel import Channel
from marl_comm.core.errors import unknown


@dataclass(frozen=True)
class Preset:
    """A baseline, as it is or as tuned for a task."""

    summary: str
    channel: str | dict[str, Any]  # "task", "off", or a Channel's fields
    settings: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)  # a user's own, which no preset changes


_registered: dict[str, Preset] = {}


def register_baseline(
    name: str,
    summary: str = "",
    *,
    base: str | None = None,
    channel: Channel | Literal["task", "off"] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Make a choice of parts and settings available as `--algo name`. Register the parts first.

    Args:
        base: A baseline whose channel and settings this one starts from.
        channel: Its usual channel: a `Channel`, the "task"'s own, or "off" if it never talks.
        settings: Values of any settings, such as `update`, `message_head` and `losses`. A task's
            preset changes none of these.
    """
    check_name("baseline", name)
    if name in _table("catalog.toml") or name == "all":
        raise ValueError(f"the baseline {name} is built in; choose another name")
    start = preset_for(base) if base else Preset("", "task", {})
    if not isinstance(channel, Channel) and channel not in (None, "task", "off"):
        raise TypeError(f'a baseline\'s channel is a Channel, "task" or "off", not {channel!r}')
    usual = (channel.changed() or "off") if isinstance(channel, Channel) else channel
    make_config(settings or {}, start.settings)  # refuses a misspelt setting or part
    fixed = {**start.fixed, **(settings or {})}
    _registered[name] = Preset(summary, usual or start.channel, start.settings, fixed=fixed)


def baselines() -> list[str]:
    """The names that `algo` takes."""
    return [*_table("catalog.toml"), *_registered]


def preset_for(algo: str, task_id: str = "", channel_used: Channel | None = None) -> Preset:
    """A baseline with the task's preset, if there is one, laid over it.

    Some lines of a preset hold only for the kind of channel that the run turns out to use.
    """
    if algo not in baselines():
        raise UnregisteredError(f"{unknown('baseline', algo, baselines())} ({IMPORT_HINT})")
    base = _registered.get(algo) or Preset(**_table("catalog.toml")[algo])
    task, tuned = task_id.rpartition("-v")[0], dict[str, Any]()
    kind = "" if channel_used is None else f":{_kind(channel_used)}"
    for wanted in ("all", f"all{kind}", algo, f"{algo}{kind}"):
        for tasks, tables in _table("presets.toml").items():
            for names, table in tables.items():
                if task in tasks.split() and wanted in names.split():
                    tuned |= table
    channel, options = tuned.pop("channel", base.channel), tuned.pop("options", {})
    if base.channel == "off":
        channel = "off"
    return Preset(base.summary, channel, base.settings | tuned | base.fixed, options, base.fixed)


def _kind(channel: Channel) -> str:
    return "words" if channel.symbols else "vectors" if channel.vector else "silent"


@functools.cache
def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(name).read_text("utf-8"))
