"""Messages that are places: in a task that allows it, a vector of two numbers is a pointer."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.scene import GREY, Anchor, Disc, Point
from marl_comm.core.worlds import Worlds
from marl_comm.viewer.draw import Canvas

_OFF_CENTRE = 1e-4  # all zeros would be silence
_RING, _GAP = 1.5, 0.7  # ems


def pointing_area(worlds: Worlds) -> Point | None:
    """The size of the scene, if these worlds' messages are places in it."""
    points = isinstance(worlds, BatchEnv) and worlds.spec.channel.vector == 2
    return worlds.task.pointing_area if points else None  # type: ignore[attr-defined]


def as_place(message: Iterable[float], area: Point) -> Point:
    """Where in the scene a message points."""
    x, y = ((number + 1) * side / 2 for number, side in zip(message, area, strict=True))
    return x, y


def as_message(place: Point, area: Point) -> np.ndarray | None:
    """The message that points there, or None outside the scene."""
    message = 2 * np.divide(place, area) - 1
    return np.where(message, message, _OFF_CENTRE) if np.abs(message).max() <= 1 else None


def draw_pointers(
    placed: Canvas,
    anchors: Mapping[int, Anchor],
    now: Iterable[tuple[int, Point, bool]],
    earlier: Iterable[tuple[int, Point]],
    em: float,
) -> None:
    """Dots from each sender to a ring, grey unless it arrived; and faint rings of earlier places.

    `placed` is the scene's canvas. The anchors are in pixels.
    """
    canvas, radius = Canvas(placed.surface), _RING * em
    for sender, place in earlier:
        colour = anchors[sender].colour if sender in anchors else GREY
        canvas.draw(Disc(*placed.pixel(*place), radius, colour, ring=0.12 * em, alpha=0.4))
    for sender, place, arrived in now:
        (x, y), anchor = placed.pixel(*place), anchors.get(sender)
        colour = anchor.colour if anchor and arrived else GREY
        canvas.draw(Disc(x, y, radius, colour, ring=0.25 * em))
        if anchor:
            dx, dy = anchor.x - x, anchor.y - y
            length = math.hypot(dx, dy)
            for along in np.arange(radius + _GAP * em, length - anchor.radius, _GAP * em) / length:
                canvas.draw(Disc(x + along * dx, y + along * dy, 0.14 * em, colour))
