"""The level files of the official Geometry Friends game. Names may be in any letter case."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from marl_comm.core.support.errors import unknown
from marl_comm.envs.geo.levels.model import (
    DEFAULT_TIME_LIMIT,
    MAX_COORDINATE,
    Diamond,
    LeftOutWarning,
    Level,
    LevelWarning,
    Platform,
    Start,
    check_counts,
)
from marl_comm.envs.geo.levels.shapes import Area
from marl_comm.envs.geo.physics import BODIES

# The game's colour names are the reverse of what it draws.
_OBSTACLES = {
    "BlackObstacles": BODIES,
    "GreenObstacles": ("square",),
    "YellowObstacles": ("circle",),
}
_LISTS = {"Collectibles": "Collectible"} | dict.fromkeys(_OBSTACLES, "Obstacle")
_LISTS |= dict.fromkeys(("GreenElevators", "OrangeElevators"), "Elevator")
_STARTS = ("BallStartingPosition", "SquareStartingPosition")
_OTHERS = ("TimeLimit", "SpecialPlatform")
_IGNORED = ("Description", "Tips", "Medals", "HighScores")
_ABSENT_BEYOND = 200  # a start this far outside the world means that the body is absent
_MAX_WARNINGS = 20
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def xml_levels(text: str, source: str) -> list[tuple[str, Callable[[], Level]]]:
    """Each level's name, and a function that reads the rest of it."""
    try:
        # A byte of a legacy encoding can only be in text that we skip, or in a name we don't know.
        root = ElementTree.fromstring(text.lstrip().replace("\ufffd", "_"))
    except DefusedXmlException:
        raise ValueError("it declares XML entities, which levels may not; remove them") from None
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not valid XML: {error}") from None
    if _name(root.tag).lower() != "levels":
        raise ValueError(f"its root element must be Levels, not {_name(root.tag)}")
    reader = _Reader(source)
    levels: list[tuple[str, Callable[[], Level]]] = []
    for element in root:
        name = _name(element.tag)
        if re.fullmatch(r"level\d*", name.lower()):
            name = name.capitalize()
            levels.append((name, partial(reader.level, element, name)))
        else:
            reader.warn("Levels", "element", name, [f"Level{len(levels) + 1}"])
    return levels


def _name(tag: str) -> str:
    """A tag or an attribute without its namespace."""
    return tag.rpartition("}")[2][:60]


class _Reader:
    def __init__(self, source: str) -> None:
        self._source, self._warnings = source, 0

    def warn(self, place: str, kind: str, name: str, known: Sequence[str]) -> None:
        self._ignore(place, lambda: unknown(kind, name, known))

    def _ignore(self, place: str, what: Callable[[], str], as_the_game: bool = False) -> None:
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            message = f"{self._source}, {place}: ignoring the {what()}"
            refusal = f"{self._source}, {place}: cannot play the {what()}; correct or remove it"
            warning = LevelWarning(message) if as_the_game else LeftOutWarning(message, refusal)
            warnings.warn(warning, stacklevel=2)
        elif self._warnings == _MAX_WARNINGS + 1:
            message = f"{self._source}: more is ignored; fix what is named above to see it"
            warnings.warn(message, LevelWarning, stacklevel=2)

    def level(self, element: Element, name: str) -> Level:
        if any(_name(part.tag).lower() == "elevator" for part in element.iter()):
            raise ValueError("it has an Elevator, and moving platforms are not supported")
        parts = self._children(element, name, (*_STARTS, *_OTHERS, *_LISTS, *_IGNORED))
        for single in _STARTS:
            if len(parts[single]) > 1:
                raise ValueError(f"it has more than one {single}; keep one")
        items: dict[str, list[Element]] = {group: [] for group in _LISTS}
        for group, item in _LISTS.items():
            for part in parts[group]:
                for attribute in part.attrib:
                    self.warn(f"{name}, {group}", "attribute", _name(attribute), ())
                items[group] += self._children(part, f"{name}, {group}", (item,))[item]
        check_counts(sum(len(items[group]) for group in _OBSTACLES), len(items["Collectibles"]))
        limits = [self._read(e, name, "TimeLimit", ("value",))[0] for e in parts["TimeLimit"]]
        if len(set(limits)) > 1:
            self._ignore(
                name, lambda: f"TimeLimit that follows {limits[0]:g} s; keep one", as_the_game=True
            )
        if any(len(spring) or spring.attrib for spring in parts["SpecialPlatform"]):
            self._ignore(name, lambda: "SpecialPlatform, since springs are not supported")
        for attribute in map(_name, element.attrib):
            if attribute.lower() in ("timelimit", "time_limit"):
                self._ignore(name, lambda: 'time limit here; write <TimeLimit value="..." />')
        return Level(
            name=name,
            circle=self._start(parts, name, "BallStartingPosition"),
            square=self._start(parts, name, "SquareStartingPosition"),
            platforms=tuple(
                Platform(area, blocks)
                for group, blocks in _OBSTACLES.items()
                for number, obstacle in enumerate(items[group], 1)
                if (area := self._obstacle(obstacle, name, f"{group}, Obstacle {number}"))
                is not None
            ),
            diamonds=tuple(
                Diamond((self._point(collectible, name, f"Collectible {number}"),))
                for number, collectible in enumerate(items["Collectibles"], 1)
            ),
            time_limit=limits[0] if limits else DEFAULT_TIME_LIMIT,
            timed=bool(limits),
        )

    def _children(
        self, element: Element, place: str, names: tuple[str, ...]
    ) -> dict[str, list[Element]]:
        found: dict[str, list[Element]] = {name.lower(): [] for name in names}
        for child in element:
            if (name := _name(child.tag)).lower() in found:
                found[name.lower()].append(child)
            else:
                self.warn(place, "element", name, names)
        return {name: found[name.lower()] for name in names}

    def _start(self, parts: dict[str, list[Element]], level: str, tag: str) -> Start | None:
        if not parts[tag]:
            return None
        point = self._point(parts[tag][0], level, tag)
        return Start(point) if point.in_world(-_ABSENT_BEYOND) else None

    def _point(self, element: Element, level: str, place: str) -> Area:
        x, y = self._read(element, level, place, ("X", "Y"))
        return Area(x, y, x, y)

    def _obstacle(self, element: Element, level: str, place: str) -> Area | None:
        names = ("X", "Y", "width", "height", "centered")
        x, y, width, height, centred = self._read(element, level, place, names)
        if width == height == 0:  # as some level generators write; it blocks nothing
            return None
        if min(width, height) < 1:
            raise ValueError(
                f"{place}: its size must be at least 1 x 1, not {width:g} x {height:g}"
            )
        if centred:
            x, y = x - width / 2, y - height / 2
        return Area(x, y, x + width, y + height)

    def _read(
        self, element: Element, level: str, place: str, names: tuple[str, ...]
    ) -> list[float]:
        """The values of an element's attributes, which should be all that it holds."""
        self._children(element, f"{level}, {place}", ())
        known, given = {name.lower() for name in names}, {}
        for attribute, value in element.items():
            name = _name(attribute)
            if name.lower() not in known:
                self.warn(f"{level}, {place}", "attribute", name, names)
            elif name.lower() in given:
                raise ValueError(f"{place}: {name} is given twice; keep one")
            given[name.lower()] = value.strip()
        return [_value(given.get(name.lower()), name, place) for name in names]


def _value(text: str | None, name: str, place: str) -> float:
    if name == "centered":
        word = "false" if text is None else text.lower()
        if word not in ("true", "false", "1", "0"):
            raise ValueError(f"{place}: centered must be true or false, not {word[:60]!r}")
        return word in ("true", "1")
    if text is None:
        raise ValueError(f"{place}: the attribute {name} is missing; add it")
    if not _NUMBER.fullmatch(text[:60]) or len(text) > 60 or abs(float(text)) > MAX_COORDINATE:
        raise ValueError(
            f"{place}: {name} must be a number such as 40 or 40.5, within {MAX_COORDINATE} of 0, "
            f"not {text[:60]!r}"
        )
    return float(text)
