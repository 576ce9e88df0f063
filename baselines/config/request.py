"""What a user asks of a run, by keywords, flags or a file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from marl_comm.adapters.foreign.given import env_name
from marl_comm.baselines.config.compose import all_settings
from marl_comm.baselines.config.draft import FILE, GIVEN
from marl_comm.baselines.config.files import read_toml
from marl_comm.baselines.config.migrations import split_settings
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.core.channel import Channel
from marl_comm.core.support.errors import unknown

TABLES = ("channel", "options", "settings", "partner")
PRESETS = ("task", "none", "plain")
KEYS = ("task", "algo", "seed", "silent", "preset", "max_cycles", "init", *TABLES)


@dataclass(frozen=True, kw_only=True)
class Request:
    """What is left out comes from the preset, from the team it starts from, or from the run."""

    task: Any = None  # text, once it is made
    algo: str | None = None
    seed: int | None = None
    silent: bool = False
    preset: str | None = None  # one of PRESETS; by default the "task"'s
    max_cycles: int | None = None
    init: Any = None  # a saved team, by name until it has been located
    channel: Channel | Mapping[str, Any] = field(default_factory=dict)  # whole, or changes
    options: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    partner: Mapping[str, Any] = field(default_factory=dict)  # by agent or role: one, or a list
    optional: Mapping[str, Any] = field(default_factory=dict)  # settings, if the run has them
    from_config: frozenset[str] = frozenset()  # the flags' names of what a config file gave

    def __post_init__(self) -> None:
        if self.task is not None:  # a class, a function or a file goes by its name from here on
            object.__setattr__(self, "task", env_name(self.task))
        for name in TABLES:
            if not isinstance(value := getattr(self, name), Mapping | Channel):
                raise TypeError(f"{name} must be a table of names and values, not {value!r}")
        if not isinstance(self.silent, bool):
            raise TypeError(f"silent must be true or false, not {self.silent!r}")
        if self.preset not in (None, *PRESETS):
            raise ValueError(f"preset must be task, none or plain, not {self.preset!r}")

    @classmethod
    def from_file(cls, path: Path | str) -> Request:
        """A TOML file whose keys are named as the keywords of `train`."""
        table = read_toml(path)
        if "grid" in table or any(isinstance(value, list) for value in table.values()):
            raise ValueError(f"{path} has lists of values, so it is for `marl-comm sweep`")
        try:
            request = cls.from_table(table)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None
        return replace(request, from_config=frozenset(request.named()))

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Request:
        """A file's keys and tables. TOML has no None, so in a table "none" stands for it."""
        cls.check_keys(table)
        fields = dict(table)
        for key, values in table.items():
            if isinstance(values, dict):
                fields[key] = {n: None if v == "none" else v for n, v in values.items()}
        if isinstance(fields.get("settings"), dict):
            fields["settings"], fields["optional"] = split_settings(fields["settings"])
        return cls(**fields)

    @classmethod
    def check_keys(cls, table: Mapping[str, Any]) -> None:
        """Refuse a key of a file that is unknown, or in the wrong place."""
        for key, value in table.items():
            inner = list(value) if key == "settings" and isinstance(value, dict) else []
            for name in RuntimeConfig.docs().keys() & {key, *inner}:
                raise ValueError(f"{name} is of the machine, not the run; give it as a flag")
            for name in set(KEYS) & set(inner):
                raise ValueError(f"{name} is not a setting; move it above [settings]")
            if key in all_settings():
                raise ValueError(f"{key} is a setting; move it under [settings]")
            if key not in KEYS:
                raise ValueError(unknown("key", key, KEYS))

    def over(self, base: Request) -> Request:
        """This request, with its gaps filled from `base`."""
        given = {n: v for n, v in vars(self).items() if v is not None and v is not False}
        for name in TABLES:
            mine, theirs = getattr(self, name), getattr(base, name)
            if isinstance(mine, Mapping):
                whole = isinstance(theirs, Channel)
                given[name] = theirs.adjusted(**mine) if whole else {**theirs, **mine}
        if self.silent and not self.channel:
            given["channel"] = {}
        given["optional"] = {**base.optional, **self.optional}
        given["from_config"] = self.from_config | (base.from_config - self.named())
        return replace(base, **given)

    def source(self, name: str) -> str:
        """How the user gave the value of this flag."""
        return FILE if name in self.from_config else GIVEN

    def channel_fields(self) -> Mapping[str, Any]:
        """Those that the user has decided. A whole `Channel` decides them all."""
        given = self.channel
        if self.silent and (given.on if isinstance(given, Channel) else given):
            raise ValueError("silent turns the channel off, so it takes no channel fields")
        return given.as_dict() if isinstance(given, Channel) else given

    def named(self) -> set[str]:
        """What it gives, by the names of the flags."""
        fields = Channel.docs() if isinstance(self.channel, Channel) else self.channel
        plain = {key for key in KEYS if getattr(self, key) or (key, self.seed) == ("seed", 0)}
        plain |= {"channel.symbols", "channel.vector"} if self.silent else set()
        return {
            *plain,
            *self.optional,
            *self.settings,
            *(f"channel.{n}" for n in fields),
            *(f"task.{n}" for n in self.options),
        }
