"""Values that remember where they came from."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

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
class Layers:
    """Values by name, where each layer goes before those under it."""

    values: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)

    def lay(self, values: Mapping[str, Any], source: str | Callable[[str], str]) -> None:
        """Put these on top. `source` is that of them all, or gives it for each name."""
        self.values |= values
        self.sources |= {n: source if isinstance(source, str) else source(n) for n in values}

    def drop(self, names: Collection[str]) -> None:
        """Forget these, if they are there."""
        for name in names:
            self.values.pop(name, None)
            self.sources.pop(name, None)

    def flat_sources(self, prefix: str) -> dict[str, str]:
        """The sources, by the names of their flags."""
        return {prefix + name: source for name, source in self.sources.items()}
