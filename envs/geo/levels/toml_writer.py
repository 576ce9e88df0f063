"""Writing levels in our own format."""

from collections.abc import Sequence
from typing import Any

import tomli_w

from marl_comm.envs.geo.levels.model import Diamond, Level, Platform, Start
from marl_comm.envs.geo.levels.shapes import Area
from marl_comm.envs.geo.levels.toml_format import FORMAT


def levels_as_toml(levels: Sequence[Level]) -> str:
    """The text of a file that reads back as these levels."""
    return tomli_w.dumps(_tidy({"format": FORMAT, "levels": list(map(_level, levels))}))


def _level(level: Level) -> dict[str, Any]:
    return {
        "name": level.name,
        "time_limit": level.time_limit,
        "mirror": level.mirror or None,
        **{body: _start(start) for body, start in level.starts.items()},
        "platforms": list(map(_platform, level.platforms)),
        "diamonds": list(map(_diamond, level.diamonds)),
    }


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


def _tidy(value: Any) -> Any:
    """Without the keys that hold None, and with whole numbers as a person would write them."""
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_tidy, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
