"""The suite, and how a method enters it: the run that it gets on each task of a track."""

import functools
import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from marl_comm.baselines.config.catalog import Baseline, baseline, catalog_entries
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.runner.planning import new_plan
from marl_comm.core.channel import Channel
from marl_comm.envs import make_task

_REAL = 32  # bits of a number that is not rounded
_WIDEST = 16  # numbers, for a method that leaves its message to the task


@dataclass(frozen=True)
class Track:
    """What a channel allows."""

    rounds: int
    bits: int  # of one message on one link
    loss: float


@dataclass(frozen=True)
class Budget:
    """What every method gets on each task."""

    trials: int
    seeds: int
    share: float  # of the task's steps
    seconds: float  # of one core, for a run of a usual method


@dataclass(frozen=True)
class SuiteTask:
    """A task's budget, and the marks of its headline that scores are set against."""

    steps: int
    random: float
    silent: float
    script: float
    options: Mapping[str, Any] = field(default_factory=dict)

    def score(self, headline: float | None) -> float:
        """0 for the best silent team and 1 for the script. None, for a failed run, is as random."""
        value = self.random if headline is None else headline
        return (value - self.silent) / (self.script - self.silent)


@dataclass(frozen=True)
class Suite:
    """As in suite.toml."""

    version: int
    episodes: int
    first_seed: int
    tracks: dict[str, Track]
    budgets: dict[str, Budget]
    tasks: dict[str, SuiteTask]


@functools.cache
def load_suite() -> Suite:
    """The suite of this version of the package."""
    table = tomllib.loads(resources.files(__package__).joinpath("suite.toml").read_text("utf-8"))
    for key, kind in (("tracks", Track), ("budgets", Budget), ("tasks", SuiteTask)):
        table[key] = {name: kind(**fields) for name, fields in table[key].items()}
    return Suite(**table)


def method_name(algo: str, update: str | None = None) -> str:
    """Such as "mappo"; or "ndq+ppo", for a baseline under another update than its own."""
    return algo if update in (None, baseline(algo).update) else f"{algo}+{update}"


def built_in_methods() -> list[str]:
    """Every baseline of the catalog, and under PPO too those that stand on QMIX."""
    entries = catalog_entries()
    return [*entries, *(f"{algo}+ppo" for algo in entries if entries[algo].get("base") == "qmix")]


def untuned_run(
    suite: Suite, method: str, track: str, budget: str, task: str
) -> tuple[Request, Plan]:
    """A method's run before any tuning. Refuses a method of which no message fits the track."""
    (algo, plus, update), marks, refusals = method.partition("+"), suite.tasks[task], []
    settings: dict[str, Any] = {"steps": round(marks.steps * suite.budgets[budget].share)}
    settings |= {"update": update} if plus else {}
    table = {"task": task, "algo": algo, "preset": "none", "options": dict(marks.options)}
    for channel in _channels(baseline(algo), suite.tracks[track], task):
        given = {"channel": channel, "settings": settings | _shorter_key(baseline(algo), channel)}
        try:
            request = Request.from_table(table | given)
            return request, new_plan(request)
        except (TypeError, ValueError) as error:
            refusals.append(error)
    raise ValueError(f"{method} cannot run {task} on the {track} track: {refusals[0]}")


def _shorter_key(entry: Baseline, channel: Mapping[str, Any]) -> dict[str, int]:
    """A message that was cut to its attention key would have no room for a value."""
    numbers, key = channel.get("vector", 0), (entry.settings | entry.fixed).get("key_size", 0)
    cut = isinstance(entry.channel, dict) and numbers < entry.channel.get("vector", 0)
    return {"key_size": numbers // 2} if cut and key >= numbers else {}


def _channels(entry: Baseline, track: Track, task: str) -> Iterator[dict[str, Any]]:
    """Its own shape of message, cut to the track's bits; or else numbers, and then words."""
    if entry.channel == "off":
        yield {}
        return
    shapes = [Channel(vector=_WIDEST), make_task(task).channel]
    for shape in shapes if isinstance(entry.channel, str) else [Channel(**entry.channel)]:
        yield _within(shape, track.bits) | {"rounds": track.rounds, "loss": track.loss}


def _within(shape: Channel, bits: int) -> dict[str, Any]:
    """Numbers are rounded, and then fewer. Words are fewer, and then from a smaller vocabulary."""
    if shape.vector:
        numbers = min(shape.vector, bits)
        each = bits // numbers
        return {"vector": numbers} | ({"bits": each} if each < _REAL else {})
    symbols = min(shape.symbols, 2**bits)
    room = int(bits / math.log2(symbols)) if symbols > 1 else shape.length
    return {"symbols": symbols, "length": min(shape.length, room)}
