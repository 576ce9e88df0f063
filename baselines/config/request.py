"""What a user asks of a run, by keywords, flags or a file."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from marl_comm.baselines.config.compose import all_settings
from marl_comm.baselines.config.files import read_toml
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.core.channel import Channel
from marl_comm.core.errors import unknown

TABLES = ("channel", "options", "settings", "partner")


@dataclass(frozen=True, kw_only=True)
class Request:
    """What is left out comes from the preset, from the team it starts from, or from the run."""

    task: str | None = None
    algo: str | None = None
    seed: int | None = None
    silent: bool = False
    max_cycles: int | None = None
    init: Any = None  # a saved team, by name until it has been located
    channel: Channel | Mapping[str, Any] = field(default_factory=dict)  # whole, or changes
    options: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    partner: Mapping[str, Any] = field(default_factory=dict)  # by agent or role: one, or a list

    def __post_init__(self) -> None:
        for name in TABLES:
            if not isinstance(value := getattr(self, name), Mapping | Channel):
                raise TypeError(f"{name} must be a table of names and values, not {value!r}")
        if not isinstance(self.silent, bool):
            raise TypeError(f"silent must be true or false, not {self.silent!r}")

    @classmethod
    def from_file(cls, path: Path | str) -> Request:
        """A TOML file with this class's fields as its keys."""
        table = read_toml(path)
        if "grid" in table or any(isinstance(value, list) for value in table.values()):
            raise ValueError(f"{path} has lists of values, so it is for `marl-comm sweep`")
        try:
            return cls.from_table(table)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Request:
        """A file's keys and tables. TOML has no None, so in a table "none" stands for it."""
        cls.check_keys(table)
        fields = dict(table)
        for key, values in table.items():
            if isinstance(values, dict):
                fields[key] = {n: None if v == "none" else v for n, v in values.items()}
        return cls(**fields)

    @classmethod
    def check_keys(cls, table: Mapping[str, Any]) -> None:
        """Refuse a key of a file that is unknown, or in the wrong place."""
        names = [f.name for f in dataclasses.fields(cls)]
        for key, value in table.items():
            inner = list(value) if key == "settings" and isinstance(value, dict) else []
            for name in RuntimeConfig.docs().keys() & {key, *inner}:
                raise ValueError(f"{name} is of the machine, not the run; give it as a flag")
            for name in set(names) & set(inner):
                raise ValueError(f"{name} is not a setting; move it above [settings]")
            if key in all_settings():
                raise ValueError(f"{key} is a setting; move it under [settings]")
            if key not in names:
                raise ValueError(unknown("key", key, names))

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
        return replace(base, **given)
