"""The platforms, diamonds and bodies of a level's table, as things that a pointer can take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from marl_comm.envs.geo.levels.shapes import BORDERS, Area, Point
from marl_comm.envs.geo.physics import BODIES, DIAMOND_RADIUS, HEIGHT, RADIUS, SIDE, WIDTH
from marl_comm.viewer.editor.patching import Values

KINDS = ("platform", "diamond", *BODIES)
GRID, LEAST_SIZE = 10, 10
_PULL = 8  # px from which another thing's edge attracts
_HALF = {"diamond": DIAMOND_RADIUS, "circle": RADIUS, "square": SIDE / 2}
_WHO = {"platform": "blocks", "diamond": "seen_by"}
_CHOICES = ("both", *BODIES)


@dataclass(eq=False)
class Thing:
    """Its methods change the level's table in place."""

    kind: str
    table: Values
    place: Values  # with its x and y: `table`, or one of a diamond's `one_of`

    @property
    def box(self) -> Area:
        """All that it covers, wherever in its range it starts."""
        x, y = self.place["x"], self.place["y"]
        if self.kind == "platform":
            return Area(x, y, x + self.place["width"], y + self.place["height"])
        (left, right), (top, bottom), half = _ends(x), _ends(y), _HALF[self.kind]
        return Area(left - half, top - half, right + half, bottom + half)

    @property
    def who(self) -> str | None:
        """Whom a platform blocks, or who sees a diamond."""
        return (
            self.table.get(_WHO[self.kind], "both").strip().lower() if self.kind in _WHO else None
        )

    def choose_next(self) -> None:
        """The next value of `who`."""
        if self.who is not None:
            choice = _CHOICES[(_CHOICES.index(self.who) + 1) % len(_CHOICES)]
            self.table[_WHO[self.kind]] = choice
            if choice == "both":
                del self.table[_WHO[self.kind]]

    def move(self, dx: float, dy: float) -> None:
        """As far as its middle, or all of its range, stays in the world."""
        for axis, shift, limit, middle in zip(
            "xy", (dx, dy), (WIDTH, HEIGHT), self.box.middle, strict=True
        ):
            own = self.place[axis]
            low, high = (middle, middle) if self.kind == "platform" else _ends(own)
            if shift := min(max(shift, min(0, -low)), max(0, limit - high)):
                moved = [_tidy(end + shift) for end in _ends(own)]
                self.place[axis] = moved if isinstance(own, list) else moved[0]

    def cover(self, box: Area) -> None:
        """Make a platform this box."""
        sizes = box.left, box.top, box.right - box.left, box.bottom - box.top
        self.place.update(zip(("x", "y", "width", "height"), map(_tidy, sizes), strict=True))


def things_of(level: Values) -> Iterator[Thing]:
    """From back to front."""
    for platform in level.get("platforms", []):
        yield Thing("platform", platform, platform)
    for diamond in level.get("diamonds", []):
        for place in diamond.get("one_of", [diamond]):
            yield Thing("diamond", diamond, place)
    yield from (Thing(body, level[body], level[body]) for body in BODIES if body in level)


def thing_at(level: Values, point: Point, margin: float) -> Thing | None:
    """The smallest there, so that one behind another can be taken too."""
    x, y = point
    hit = [
        thing
        for thing in things_of(level)
        if thing.box.left - margin <= x <= thing.box.right + margin
        and thing.box.top - margin <= y <= thing.box.bottom + margin
    ]
    return min(reversed(hit), key=lambda t: (t.kind == "platform", t.box.span), default=None)


def add(level: Values, kind: str, point: Point) -> Thing:
    """A new thing there. A body that the level has goes there instead."""
    x, y = _tidy(min(max(point[0], 0), WIDTH)), _tidy(min(max(point[1], 0), HEIGHT))
    if kind in BODIES:
        body = Thing(kind, table := level.setdefault(kind, {"x": x, "y": y}), table)
        body.move(x - body.box.middle[0], y - body.box.middle[1])
        return body
    table = {"x": x, "y": y} | ({"width": 1, "height": 1} if kind == "platform" else {})
    level.setdefault(f"{kind}s", []).append(table)
    return Thing(kind, table, table)


def remove(level: Values, thing: Thing) -> None:
    """Of a diamond with several places, only that place."""
    if thing.kind in BODIES:
        del level[thing.kind]
    elif len(places := thing.table.get("one_of", ())) > 1:
        places[:] = [place for place in places if place is not thing.place]
    else:
        key = f"{thing.kind}s"
        level[key] = [table for table in level[key] if table is not thing.table]
        if not level[key]:
            del level[key]


def snapped(
    level: Values, moved: Thing | None, axis: int, origin: float, edges: Sequence[float] = ()
) -> float:
    """The shift that puts one of `edges` on a near wall's edge, or else `origin` on the grid.

    Without edges, `origin` is the one edge.
    """
    platforms = (thing for thing in things_of(level) if thing.kind == "platform")
    walls = [own.box for own in platforms if not (moved and own.place is moved.place)]
    lines = {wall[axis + side] for wall in (*BORDERS, *walls) for side in (0, 2)}
    nearest = min((line - edge for line in lines for edge in edges or [origin]), key=abs)
    return nearest if abs(nearest) <= _PULL else round(origin / GRID) * GRID - origin


def _ends(position: float | list[float]) -> tuple[float, float]:
    return (position[0], position[1]) if isinstance(position, list) else (position, position)


def _tidy(number: float) -> float:
    number = round(float(number), 3)
    return int(number) if number.is_integer() else number
