"""Our own level format, which docs/levels.md describes."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable
from functools import partial
from typing import Any

from marl_comm.core.support.errors import unknown
from marl_comm.envs.geo.levels.model import (
    DEFAULT_TIME_LIMIT,
    MAX_COORDINATE,
    MAX_PLACES,
    Diamond,
    Level,
    Platform,
    Start,
    check_counts,
)
from marl_comm.envs.geo.levels.shapes import Area
from marl_comm.envs.geo.physics import BODIES, HEIGHT, WIDTH

FORMAT = 1

_LEVEL_KEYS = ("name", "time_limit", "mirror", "circle", "square", "platforms", "diamonds")
_WHO = {"both": BODIES, "circle": ("circle",), "square": ("square",)}
# tomllib takes quadratic time and memory over the parts of a dotted key.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){16}""")


def toml_levels(text: str, stem: str) -> list[tuple[str, Callable[[], Level]]]:
    """Each level's name, and a function that reads the rest of it."""
    document = _parse(text)
    version = document.pop("format", FORMAT)
    if not _is_number(version):
        raise ValueError(f"format must be a number, such as {FORMAT}, not {_shown(version)}")
    if version != FORMAT:
        raise ValueError(
            f"it is in format {_shown(version)}, and this marl-comm reads format = {FORMAT}; "
            "correct the key, or upgrade marl-comm"
        )
    if "levels" not in document:
        _Table(document, "", ("format", "levels", *_LEVEL_KEYS))
        tables, names = [document], [stem]
    else:
        tables = _Table(document, "", ("format", "levels")).array("levels")
        names = [f"{stem} {number}" for number in range(1, len(tables) + 1)]
    names = [str(table.get("name", name)) for table, name in zip(tables, names, strict=True)]
    return [(n, partial(_level, table, n)) for table, n in zip(tables, names, strict=True)]


def _parse(text: str) -> dict[str, Any]:
    if long_key := _LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.start()) + 1
        raise ValueError(f"line {line} has a key of too many parts; remove it")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise ValueError(f"it is not valid TOML: {error}{_quote_line(text, error)}") from None
    except RecursionError:
        raise ValueError("its arrays or tables are nested too deeply for a level") from None


def _quote_line(text: str, error: ValueError) -> str:
    """The line that an error names, escaped so that a curly quote or an odd space shows."""
    place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
    lines = text.split("\n")
    return f": {lines[int(place[1]) - 1][:80]!a}" if place else ""


def _level(values: dict[str, Any], name: str) -> Level:
    _Table(values, "", _LEVEL_KEYS)
    return Level(**level_parts(values, name))


def level_parts(values: dict[str, Any], name: str) -> dict[str, Any]:
    """The arguments of `Level` that a table gives, though they may make no level to play."""
    table = _Table(values, "", ("format", *_LEVEL_KEYS))
    if not isinstance(values.get("name", ""), str):
        raise table.wrong("name", "text in quotes")
    platforms, diamonds = table.array("platforms"), table.array("diamonds")
    check_counts(len(platforms), len(diamonds))
    return {
        "name": name,
        "circle": _start(table, "circle"),
        "square": _start(table, "square"),
        "platforms": tuple(_platform(p, f"platform {n}: ") for n, p in enumerate(platforms, 1)),
        "diamonds": tuple(_diamond(d, f"diamond {n}: ") for n, d in enumerate(diamonds, 1)),
        "time_limit": table.number("time_limit") if "time_limit" in values else DEFAULT_TIME_LIMIT,
        "mirror": table.flag("mirror", False),
        "timed": "time_limit" in values,
    }


def _start(level: _Table, body: str) -> Start | None:
    if body not in level.values:
        return None
    if not isinstance(level.values[body], dict):
        raise level.wrong(body, "a table, such as { x = 200, y = 700 }")
    table = _Table(level.values[body], f"{body}: ", ("x", "y", "sees_partner", "final_below"))
    line = table.number("final_below") if "final_below" in table.values else None
    return Start(table.area(), table.flag("sees_partner", True), line)


def _platform(values: dict[str, Any], place: str) -> Platform:
    table = _Table(values, place, ("x", "y", "width", "height", "blocks"))
    x, y, width, height = (table.number(key) for key in ("x", "y", "width", "height"))
    if min(width, height) < 1:
        raise table.wrong("width" if width < 1 else "height", "at least 1")
    return Platform(Area(x, y, x + width, y + height), table.who("blocks"))


def _diamond(values: dict[str, Any], place: str) -> Diamond:
    table = _Table(values, place, ("x", "y", "one_of", "seen_by"))
    if "one_of" not in values:
        return Diamond((table.area(),), table.who("seen_by"))
    if values.keys() & {"x", "y"}:
        raise ValueError(f"{place}give x and y, or one_of, but not both")
    choices = table.array("one_of")
    if not 1 <= len(choices) <= MAX_PLACES:
        raise ValueError(f"{place}one_of must list 1 to {MAX_PLACES} places, not {len(choices)}")
    places = (_Table(c, f"{place}place {n}: ", ("x", "y")).area() for n, c in enumerate(choices, 1))
    return Diamond(tuple(places), table.who("seen_by"))


class _Table:
    """A TOML table that has only known keys, and whose errors name the place."""

    def __init__(self, values: dict[str, Any], place: str, keys: tuple[str, ...]) -> None:
        self.values, self._place = values, place
        for key in values:
            if key not in keys:
                raise ValueError(place + unknown("key", key[:60], keys))

    def wrong(self, key: str, wanted: str) -> ValueError:
        if key not in self.values:
            return ValueError(f"{self._place}{key} is missing; add it, as {wanted}")
        return ValueError(f"{self._place}{key} must be {wanted}, not {_shown(self.values[key])}")

    def number(self, key: str) -> float:
        if not _is_number(self.values.get(key)):
            raise self.wrong(key, f"a number from -{MAX_COORDINATE} to {MAX_COORDINATE}")
        return float(self.values[key])

    def flag(self, key: str, default: bool) -> bool:
        value = self.values.get(key, default)
        if not isinstance(value, bool):
            raise self.wrong(key, "true or false")
        return value

    def who(self, key: str) -> tuple[str, ...]:
        value = self.values.get(key, "both")
        if not isinstance(value, str) or value.strip().lower() not in _WHO:
            raise self.wrong(key, '"both", "circle" or "square"')
        return _WHO[value.strip().lower()]

    def array(self, key: str) -> list[dict[str, Any]]:
        value = self.values.get(key, [])
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise self.wrong(key, f"a list of tables, such as [[{key}]] makes")
        return value

    def area(self) -> Area:
        (left, right), (top, bottom) = self._range("x"), self._range("y")
        area = Area(left, top, right, bottom)
        if not area.in_world():
            raise ValueError(
                f"{self._place}x must be 0 to {WIDTH:g}, and y 0 to {HEIGHT:g}; move it in"
            )
        return area

    def _range(self, key: str) -> tuple[float, float]:
        value = self.values.get(key)
        ends: list[Any] = value if isinstance(value, list) else [value, value]
        if len(ends) != 2 or not all(map(_is_number, ends)) or ends[0] > ends[1]:
            raise self.wrong(key, "a number, or a range [low, high]")
        return float(ends[0]), float(ends[1])


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= MAX_COORDINATE


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
