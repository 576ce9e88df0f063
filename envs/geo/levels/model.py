"""A level, whichever file it came from."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from marl_comm.core.support.omissions import OmissionWarning
from marl_comm.envs.geo.levels.shapes import Area
from marl_comm.envs.geo.levels.starts import Room, find_rooms
from marl_comm.envs.geo.physics import BODIES, TICK_SECONDS, Box

MAX_PLATFORMS, MAX_DIAMONDS, MAX_PLACES = 256, 64, 8
MAX_COORDINATE = 100_000
DEFAULT_TIME_LIMIT, MAX_TIME_LIMIT = 120.0, 86_400.0


class LevelWarning(UserWarning):
    """Part of a level is left out, or is unlikely to be what its author meant."""


class LeftOutWarning(LevelWarning, OmissionWarning):
    """A level, or a part that may change how it plays, is left out."""


@dataclass(frozen=True)
class Platform:
    area: Area
    blocks: tuple[str, ...] = BODIES


@dataclass(frozen=True)
class Diamond:
    places: tuple[Area, ...]  # one is drawn each episode, and then a point in it
    seen_by: tuple[str, ...] = BODIES


@dataclass(frozen=True)
class Start:
    area: Area
    sees_partner: bool = True
    final_below: float | None = None  # once its underside is past this y, its choice is made


@dataclass(frozen=True)
class Level:
    """A level that can be played. Making one that cannot raises `ValueError`."""

    name: str
    circle: Start | None
    square: Start | None
    platforms: tuple[Platform, ...]
    diamonds: tuple[Diamond, ...]
    time_limit: float = DEFAULT_TIME_LIMIT  # seconds
    mirror: bool = False  # whether half of the episodes are mirrored
    timed: bool = field(default=True, compare=False)  # whether its file gave the time limit
    rooms: dict[str, Room] = field(init=False, compare=False, repr=False)  # by body

    def __post_init__(self) -> None:
        if not self.starts:
            raise ValueError("it has neither a circle nor a square; give one of them a start")
        if not self.diamonds:
            raise ValueError("it has no diamond; add at least one")
        check_counts(len(self.platforms), len(self.diamonds))
        if not 0 < self.time_limit <= MAX_TIME_LIMIT:
            raise ValueError(
                f"its time limit must be above 0 and at most {MAX_TIME_LIMIT:,.0f} seconds, "
                f"not {self.time_limit:g}"
            )
        areas = {body: start.area for body, start in self.starts.items()}
        object.__setattr__(self, "rooms", find_rooms(areas, {b: self.walls(b) for b in areas}))

    @property
    def starts(self) -> dict[str, Start]:
        """The start of each body that the level has."""
        both = zip(BODIES, (self.circle, self.square), strict=True)
        return {body: start for body, start in both if start}

    def walls(self, body: str) -> list[Box]:
        """The platforms that block a body."""
        return [platform.area for platform in self.platforms if body in platform.blocks]

    def mirrored(self) -> Level:
        """The level with left and right swapped."""
        return replace(
            self,
            circle=self.circle and replace(self.circle, area=self.circle.area.mirrored()),
            square=self.square and replace(self.square, area=self.square.area.mirrored()),
            platforms=tuple(replace(p, area=p.area.mirrored()) for p in self.platforms),
            diamonds=tuple(
                replace(d, places=tuple(place.mirrored() for place in d.places))
                for d in self.diamonds
            ),
        )


def steps_in(seconds: float, ticks: int) -> int:
    """A time limit, in steps of this many ticks."""
    return max(1, math.ceil(round(seconds / (ticks * TICK_SECONDS), 6)))


def check_counts(platforms: int, diamonds: int) -> None:
    """Refuse a level that is past the limits, before any time goes into reading it."""
    for count, limit, kind in (
        (platforms, MAX_PLATFORMS, "platforms"),
        (diamonds, MAX_DIAMONDS, "diamonds"),
    ):
        if count > limit:
            raise ValueError(f"its {count:,} {kind} are over the limit of {limit}; remove some")
