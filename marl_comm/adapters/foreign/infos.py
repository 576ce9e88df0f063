"""What a foreign environment says in its infos: metrics, hidden facts and positions."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from marl_comm.adapters.foreign.env_copy import EnvCopy
from marl_comm.adapters.foreign.flags import LAST_OBSERVATIONS, TIME_LIMIT

POSITION, FACTS = "position", "facts"
HEADLINES = ("success", "is_success")
ReadMetrics = bool | str | Sequence[str]

# "episode" is what Gymnasium's RecordEpisodeStatistics adds, with a wall time among it.
_NO_METRICS = {POSITION, FACTS, "action_mask", TIME_LIMIT, "episode", *LAST_OBSERVATIONS}
# Names that scores and a run's log have already.
_TAKEN = re.compile(
    r"return(/.*)?|length|steps|seconds|eased|lr|epsilon|entropy|kl|clipped|grad_norm|value|q|"
    r"explained_variance|speaks|(.*_)?loss|(eval|message)_.*"
)
_UNKNOWN = -1  # a fact that has not been given in this episode


class Metric(NamedTuple):
    """One figure of an episode, from the last infos."""

    name: str  # in scores and logs
    key: str  # in the infos; "outer/inner" within a dict
    missing: float  # where no agent reports it: 0 for a flag, and NaN for a number
    of_each: bool = False  # it is each agent's own, so one that leaves it out counts as 0


class EpisodeInfos:
    """Each agent's last info in one episode, and the last value of each fact."""

    def __init__(self, copy: EnvCopy) -> None:
        self._last: dict[Any, Any] = {}
        self.players: set[Any] = set()  # all who have been in play
        self.last_players: set[Any] = set()  # those who made the last step
        self._playing: set[Any] = set()
        self.facts: dict[Any, dict[Any, Any]] = {}  # by name, and then by agent
        self.disputed: set[Any] = set()  # the facts that have differed between agents
        self.note(copy)

    def note(self, copy: EnvCopy) -> None:
        """Take in the infos of a reset or a step."""
        infos = copy.infos
        self.last_players, self._playing = self._playing, set(copy.agents)
        self.players |= self._playing
        for agent, info in infos.items():
            kept = self._last.get(agent, {})  # all of it for one who has left, and else its success
            if agent in self.last_players or agent in self._playing:
                kept = {key: kept[key] for key in HEADLINES if key in kept}
            self._last[agent] = kept | dict(info)  # a new dict, since it may reuse its own
        for agent in self.players - infos.keys() if copy.common else ():
            self._last[agent] = self._last.get(agent, {}) | copy.common
        given: dict[Any, dict[Any, Any]] = {}
        for agent, info in infos.items():
            if isinstance(facts := info.get(FACTS), Mapping):
                for name, value in facts.items():
                    given.setdefault(name, {})[agent] = _scalar(value)
        self.facts |= given
        self.disputed |= {name for name, values in given.items() if len({*values.values()}) > 1}

    def reported(self) -> dict[str, dict[Any, float | bool]]:
        """Each number and flag in the last infos, with its value for each agent that has it."""
        found: dict[str, dict[Any, float | bool]] = {}
        for agent, info in self._last.items():
            for key, value in _flat(info):
                if (number := _scalar(value)) is not None:
                    found.setdefault(key, {})[agent] = number
        return found

    def score(self, metric: Metric, values: Mapping[Any, float | bool]) -> float:
        """The mean of a metric's `values`, as `reported` gives them."""
        if not values:
            return metric.missing
        return sum(values.values()) / len(self.players | {*values} if metric.of_each else values)


def find_metrics(episodes: Sequence[EpisodeInfos], wanted: ReadMetrics) -> tuple[Metric, ...]:
    """The flags that any of these episodes ended with, and the numbers that all did.

    Or else those that are `wanted` by name.
    """
    reports = [episode.reported() for episode in episodes]
    keys = list(dict.fromkeys(key for report in reports for key in report))
    flags = {
        key
        for key in keys
        if all(
            isinstance(value, bool) for report in reports for value in report.get(key, {}).values()
        )
    }
    flags |= {*HEADLINES}
    if wanted is True:
        keys = [key for key in keys if key in flags or all(key in report for report in reports)]
    else:
        keys = _names(wanted)
    names = {key: f"info/{key}" if _TAKEN.fullmatch(key) else key for key in keys}
    if "is_success" in names and "success" not in names:
        names["is_success"] = "success"
    metrics = []
    for key, name in names.items():
        given = [report.get(key, {}) for report in reports]
        # A number that is 1 wherever it is given, and that some leave out, is a flag too.
        ones = {value for own in given for value in own.values()} == {1}
        left_out = any(e.players - own.keys() for e, own in zip(episodes, given, strict=True))
        if key in flags or (ones and left_out):
            metrics.append(Metric(name, key, 0, not _is_the_teams(episodes, given)))
        else:
            metrics.append(Metric(name, key, np.nan))
    return tuple(metrics)


def _is_the_teams(episodes: Sequence[EpisodeInfos], given: list[dict[Any, Any]]) -> bool:
    """Whether some agents report a flag for all: in every episode, alike, and also when false.

    They are always the same ones, such as a leader, or else those who are left at the end.
    """
    values = [{*own.values()} for own in given]
    if any(len(own) != 1 for own in values) or all(own == {1} for own in values):
        return False
    pairs = list(zip(episodes, given, strict=True))
    if all(episode.players <= own.keys() for episode, own in pairs):
        return False  # nobody was silent, so nothing is known of what silence means
    survivors = all(own.keys() == episode.last_players for episode, own in pairs)
    return survivors or len({frozenset(own) for own in given}) == 1


def find_facts(episodes: Sequence[EpisodeInfos]) -> dict[str, tuple[Any, Any]]:
    """For each fact's name in a report: its key, and its agent if agents have their own."""
    disputed = {name for episode in episodes for name in episode.disputed}
    found: dict[str, tuple[Any, Any]] = {}
    for episode in episodes:
        for name, values in episode.facts.items():
            owners = values if name in disputed else [None]
            found |= {str(name) if a is None else f"{name}/{a}": (name, a) for a in owners}
    return found


def read_fact(episode: EpisodeInfos, name: Any, agent: Any) -> int:
    """A fact as it was last given."""
    values = episode.facts.get(name, {})
    value = next(iter(values.values()), _UNKNOWN) if agent is None else values.get(agent, _UNKNOWN)
    if value is None or not float(value).is_integer():
        raise ValueError(
            f"the fact {name!r} in the infos is not one whole number or flag; "
            "number its kinds, or round it"
        )
    return int(value)


def read_position(infos: Mapping[Any, Any], agent: Any, name: str) -> np.ndarray:
    """An agent's place on a plane. A place on a line has y = 0."""
    position = infos.get(agent, {}).get(POSITION)
    if position is None:
        raise ValueError(
            f"the agents of {name} have no positions; give {agent} one as info[{POSITION!r}] in "
            "every reset and step, or remove the channel's radius and nearest"
        )
    place = np.ravel(position)
    if place.dtype.kind not in "iuf" or len(place) not in (1, 2) or not np.isfinite(place).all():
        raise ValueError(
            f"{agent}'s info[{POSITION!r}] must be one or two finite numbers, not {place.tolist()}"
        )
    return place if len(place) == 2 else np.append(place, 0)


def _names(wanted: Any) -> list[str]:
    if isinstance(wanted, str):
        wanted = wanted.split(",")
    if not isinstance(wanted, list | tuple) or not all(isinstance(key, str) for key in wanted):
        raise TypeError(f"read_metrics must be true, false or keys of the infos, not {wanted!r}")
    return list(dict.fromkeys(key.strip() for key in wanted if key.strip()))


def _flat(info: Mapping[Any, Any]) -> Iterable[tuple[str, Any]]:
    for key, value in info.items():
        if key in _NO_METRICS:
            continue
        if isinstance(value, Mapping):
            yield from ((f"{key}/{inner}", part) for inner, part in value.items())
        else:
            yield str(key), value


def _scalar(value: Any) -> float | bool | None:
    """A number or a flag, also from an array or a tensor that holds one; else None."""
    if hasattr(value, "item") and np.prod(getattr(value, "shape", 0)) == 1:
        value = value.item()
    if isinstance(value, bool):
        return value
    return float(value) if isinstance(value, numbers.Real) else None
