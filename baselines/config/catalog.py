"""The named baselines and their tuned presets, both of which are data."""

import functools
import tomllib
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from marl_comm.core.errors import unknown


@dataclass(frozen=True)
class Preset:
    """A baseline, as it is or as tuned for a task."""

    summary: str
    channel: str | dict[str, Any]  # "task", "off", or a Channel's fields
    settings: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)


def baselines() -> list[str]:
    """The names that `algo` takes."""
    return list(_table("catalog.toml"))


def preset_for(algo: str, task_id: str = "") -> Preset:
    """A baseline with the task's preset, if there is one, laid over it."""
    if algo not in baselines():
        raise ValueError(unknown("baseline", algo, baselines()))
    base = Preset(**_table("catalog.toml")[algo])
    presets = _table("presets.toml").get(task_id.rpartition("-v")[0], {})
    tuned = presets.get("all", {}) | presets.get(algo, {})
    channel, options = tuned.pop("channel", base.channel), tuned.pop("options", {})
    if base.channel == "off":
        channel = "off"
    return Preset(base.summary, channel, base.settings | tuned, options)


@functools.cache
def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(
        resources.files("marl_comm.baselines.config").joinpath(name).read_text("utf-8")
    )
