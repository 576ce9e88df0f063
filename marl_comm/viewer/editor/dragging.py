"""What a held mouse button does to a thing."""

from marl_comm.envs.geo.levels.shapes import Area, Point
from marl_comm.envs.geo.physics import HEIGHT, WIDTH
from marl_comm.viewer.editor.patching import Values
from marl_comm.viewer.editor.things import LEAST_SIZE, Thing, snapped

Sides = tuple[int, int]  # on each axis: -1 for the low edge, 1 for the high one, and 0 for neither


def sides_at(thing: Thing, point: Point, margin: float) -> Sides:
    """The edges of a platform that a pointer takes hold of. Its middle always moves it."""
    if thing.kind != "platform":
        return 0, 0

    def side(low: float, at: float, high: float) -> int:
        inner = min(margin, (high - low) / 4)
        return -1 if at <= low + inner else 1 if at >= high - inner else 0

    box = thing.box
    return side(box.left, point[0], box.right), side(box.top, point[1], box.bottom)


class Drag:
    """Moves a thing, or its `sides`. The opposite edge stays, and the dragged one may cross it."""

    def __init__(self, level: Values, thing: Thing, point: Point, sides: Sides = (0, 0)) -> None:
        self.thing, self._level, self._from, self._sides = thing, level, point, sides
        self._box = thing.box

    def to(self, point: Point, snap: bool) -> None:
        """Follow the pointer."""
        shifts = [round(point[axis] - self._from[axis]) for axis in (0, 1)]
        if any(self._sides):
            (left, right), (top, bottom) = (self._span(a, shifts[a], snap) for a in (0, 1))
            self.thing.cover(Area(left, top, right, bottom))
        else:
            self.thing.move(*(self._shift(axis, shifts[axis], snap) for axis in (0, 1)))

    def _shift(self, axis: int, shift: float, snap: bool) -> float:
        low, high = self._box[axis] + shift, self._box[axis + 2] + shift
        if snap:
            origin = low if self.thing.kind == "platform" else (low + high) / 2
            edges = [] if self.thing.kind == "diamond" else [low, high]
            low += snapped(self._level, self.thing, axis, origin, edges)
        return low - self.thing.box[axis]

    def _span(self, axis: int, shift: float, snap: bool) -> tuple[float, float]:
        low, high, side = self._box[axis], self._box[axis + 2], self._sides[axis]
        if not side:
            return low, high
        held, edge = (low, high + shift) if side > 0 else (high, low + shift)
        edge += snapped(self._level, self.thing, axis, edge) if snap else 0
        edge = min(max(edge, 0), (WIDTH, HEIGHT)[axis])
        if abs(edge - held) < LEAST_SIZE:
            edge = held + (LEAST_SIZE if edge >= held else -LEAST_SIZE)
        return min(held, edge), max(held, edge)
