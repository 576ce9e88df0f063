"""Writing levels in our own format."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from marl_comm.envs.geo.levels.model import Diamond, Level, Platform, Start
from marl_comm.envs.geo.levels.shapes import Area
from marl_comm.envs.geo.levels.toml_format import FORMAT


def levels_as_toml(levels: Sequence[Level]) -> str:
    """The text of a file that reads back as these levels."""
    return "\n".join(
        [f"format = {FORMAT}", *(line for level in levels for line in _lines(level)), ""]
    )


def _lines(level: Level) -> Iterator[str]:
    yield from ("", "[[levels]]", f"name = {_value(level.name)}")
    yield f"time_limit = {_value(level.time_limit)}"
    if level.mirror:
        yield "mirror = true"
    for body, start in level.starts.items():
        yield f"{body} = {_value(_start(start))}"
    lists = {
        "platforms": map(_platform, level.platforms),
        "diamonds": map(_diamond, level.diamonds),
    }
    for key, tables in lists.items():
        yield from (f"{key} = [", *(f"    {_value(table)}," for table in tables), "]")


def _start(start: Start) -> dict[str, Any]:
    blind = None if start.sees_partner else False
    return _position(start.area) | {"sees_partner": blind, "final_below": start.final_below}


def _platform(platform: Platform) -> dict[str, Any]:
    x, y, right, bottom = platform.area
    size = {"width": right - x, "height": bottom - y}
    return {"x": x, "y": y, **size, "blocks": _only(platform.blocks)}


def _diamond(diamond: Diamond) -> dict[str, Any]:
    places = [_position(place) for place in diamond.places]
    where: dict[str, Any] = places[0] if len(places) == 1 else {"one_of": places}
    return where | {"seen_by": _only(diamond.seen_by)}


def _position(area: Area) -> dict[str, Any]:
    ranges = {"x": [area.left, area.right], "y": [area.top, area.bottom]}
    return {axis: ends if ends[0] < ends[1] else ends[0] for axis, ends in ranges.items()}


def _only(bodies: tuple[str, ...]) -> str | None:
    return bodies[0] if len(bodies) == 1 else None


def _value(value: Any) -> str:
    """On one line. A table's keys that hold None are left out."""
    if isinstance(value, dict):
        pairs = (f"{key} = {_value(item)}" for key, item in value.items() if item is not None)
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, ensure_ascii=False)
