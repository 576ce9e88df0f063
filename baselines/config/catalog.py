"""The named baselines and their tuned presets, both of which are data."""

import functools
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any, Literal

from marl_comm.baselines.config.compose import make_config
from marl_comm.baselines.config.registry import IMPORT_HINT, UnregisteredError, check_name
from marl_comm.baselines.config.settings import Config
from marl_comm.core.channel import MESSAGE_SIZES, Channel
from marl_comm.core.support.errors import unknown
from marl_comm.core.support.wording import entry

SHAPE = (*MESSAGE_SIZES, "addressed")
"""The fields of a channel that are the method's. All others are the experiment's."""
ASKABLE = ("rounds", "capacity", "topology")
"""Those of the experiment's that a method may ask for, where the user and the task say nothing."""


@dataclass(frozen=True)
class Baseline:
    """A method, before any task has tuned it. The head of catalog.toml explains each field."""

    summary: str = ""
    channel: str | dict[str, Any] = "task"
    asks: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    with_rounds: dict[str, Any] = field(default_factory=dict)
    defines: Sequence[str] = ()
    variants: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    plain: bool = False
    fixed: dict[str, Any] = field(default_factory=dict)  # the settings that a user registered

    @property
    def update(self) -> str:
        """The update that it learns by."""
        return (self.settings | self.fixed).get("update", Config.update)

    def defining(self, rounds: bool) -> set[str]:
        """The settings that make it the method that it is."""
        return {*self.defines, *self.fixed, *(self.with_rounds if rounds else ())}

    def allows(self, name: str, value: Any, rounds: bool) -> bool:
        """Whether it is still this method, if that setting is changed to `value`."""
        if name not in self.defining(rounds):
            return name != "update"
        return name not in self.fixed and value in self.variants.get(name, ())


_registered: dict[str, Baseline] = {}


def register_baseline(
    name: str,
    summary: str = "",
    *,
    base: str | None = None,
    channel: Channel | Literal["task", "off"] | None = None,
    settings: Mapping[str, Any] | None = None,
    with_rounds: Mapping[str, Any] | None = None,
) -> None:
    """Make a choice of parts and settings available as `--algo name`. Register the parts first.

    Args:
        base: A baseline whose channel and settings this one starts from.
        channel: The shape of its messages, as a `Channel`; the "task"'s own; or "off" if it never
            talks. A `Channel` may ask for `rounds`, `capacity` or a `topology`, and has no faults.
        settings: Values of any settings, such as `update`, `message_head` and `losses`. A task's
            preset changes none of these.
        with_rounds: More of the same, which hold only where the channel has rounds.
    """
    check_name("baseline", name)
    if name in catalog_entries() or name == "all":
        raise ValueError(f"the baseline {name} is built in; choose another name")
    start, fixed = baseline(base) if base else Baseline(), dict(settings or {})
    more = {n: v for n, v in start.with_rounds.items() if n not in fixed} | dict(with_rounds or {})
    for values in (fixed, fixed | dict(with_rounds or {})):
        make_config(values, start.settings | start.fixed)  # refuses a misspelt setting or part
    new = replace(start, summary=summary, plain=False, fixed=start.fixed | fixed, with_rounds=more)
    _registered[name] = replace(new, **_channel_fields(channel))


def _channel_fields(channel: object) -> dict[str, Any]:
    if channel is None:
        return {}
    if not isinstance(channel, Channel):
        if channel not in ("task", "off"):
            raise TypeError(f'a baseline\'s channel is a Channel, "task" or "off", not {channel!r}')
        return {"channel": channel}
    fields = channel.changed()
    for name in sorted(fields.keys() - {*SHAPE, *ASKABLE}):
        raise ValueError(
            f"{name} is the experiment's, so that every method meets the same; leave it out of "
            f"the baseline's channel, and train with {entry('channel', name, fields[name])}"
        )
    shape, asks = ({n: fields[n] for n in names if n in fields} for names in (SHAPE, ASKABLE))
    return {"channel": shape or "off", "asks": asks}


def catalog_entries() -> Mapping[str, Mapping[str, Any]]:
    """The built-in baselines, as catalog.toml has them."""
    return {algo: entry for algo, entry in _table("catalog.toml").items() if algo != "trunk"}


def baselines() -> list[str]:
    """The names that `algo` takes."""
    return [*catalog_entries(), *_registered]


def baseline(algo: str) -> Baseline:
    """A baseline by name."""
    if algo not in baselines():
        raise UnregisteredError(f"{unknown('baseline', algo, baselines())} ({IMPORT_HINT})")
    if algo in _registered:
        return _registered[algo]
    entry = dict(catalog_entries()[algo])
    start = baseline(entry.pop("base")) if "base" in entry else Baseline()
    trunk = _table("catalog.toml")["trunk"] if entry.pop("trunk", False) else {}
    entry["settings"] = start.settings | trunk | entry.get("settings", {})
    return replace(replace(start, plain=False, variants={}), **entry)


def plain_baseline(update: str) -> str | None:
    """The baseline whose settings an update learns well with, if the catalog has one."""
    entries = {algo: baseline(algo) for algo in catalog_entries()}
    return next((algo for algo, e in entries.items() if e.plain and e.update == update), None)


def preset_lines(task_id: str, who: str, conditions: Collection[str]) -> dict[str, Any]:
    """A task's lines for "all" or for one baseline, of those whose conditions hold, as one."""
    task, found = task_id.rpartition("-v")[0], []
    for tasks, lines in _table("presets.toml").items():
        for names, line in lines.items() if task in tasks.split() else ():
            for name, *needs in (word.split(":") for word in names.split()):
                if name == who and set(needs) <= set(conditions):
                    found.append((("rounds" in needs, len(needs)), line))
    merged: dict[str, Any] = {}
    for _, line in sorted(found, key=lambda ranked: ranked[0]):
        merged |= line
    return merged


@functools.cache
def _table(name: str) -> dict[str, Any]:
    return _with_none(tomllib.loads(resources.files(__package__).joinpath(name).read_text("utf-8")))


def _with_none(value: Any, key: str = "") -> Any:
    """TOML has no None, so "none" stands for no communicator."""
    if isinstance(value, dict):
        return {name: _with_none(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_none(item, key) for item in value]
    return None if (key, value) == ("communicator", "none") else value
