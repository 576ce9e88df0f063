"""A plan in the making, whose values remember where they came from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marl_comm.baselines.config.environment import EnvConfig
    from marl_comm.baselines.config.plan import Partner, Plan
    from marl_comm.baselines.config.request import Request

DEFAULT = "default"
TASK = "task"
BASELINE = "baseline"
PRESET = "preset"
ADAPTED = "adapted"  # to the task; a colon and the reason follow
IMPLIED = "implied"  # by the channel or the partners
PARTNER = "partner"
START = "init"
FILE = "config file"
GIVEN = "given"  # as a flag, a keyword or a value of a sweep

USERS = (FILE, GIVEN)


@dataclass
class Sourced:
    """Values by name, each with its source."""

    values: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)

    def set(self, values: Mapping[str, Any], source: str | Callable[[str], str]) -> None:
        """Override these. `source` is that of them all, or gives it for each name."""
        self.values |= values
        self.sources |= {n: source if isinstance(source, str) else source(n) for n in values}

    def drop(self, names: Collection[str]) -> None:
        """Forget these, if they are there."""
        for name in names:
            self.values.pop(name, None)
            self.sources.pop(name, None)


@dataclass
class Draft:
    """What `make_plan` has decided so far. Each of its steps fills in some more."""

    request: Request
    algo: str
    start: Plan | None  # of the team that the run starts from
    env: EnvConfig
    options: Sourced = field(default_factory=Sourced)  # those that are not the task's defaults
    channel: Sourced = field(default_factory=Sourced)
    settings: Sourced = field(default_factory=Sourced)
    partners: dict[str, tuple[Partner, ...]] = field(default_factory=dict)  # by agent
    sources: dict[str, str] = field(default_factory=dict)  # of all else, by the names of flags

    @property
    def same_task(self) -> Plan | None:
        """The start's plan, if it trained on this task."""
        return self.start if self.start and self.start.env.task == self.env.task else None
