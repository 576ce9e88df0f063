"""Random platforms and starts, made of the pieces that people build levels from."""

from collections.abc import Callable, Sequence
from random import Random
from typing import TypeVar

from marl_comm.envs.geo.levels.model import Platform, Start
from marl_comm.envs.geo.levels.shapes import Area
from marl_comm.envs.geo.physics import BODIES, BORDER, EAST, FLOOR, RADIUS, SIDE, Box

T = TypeVar("T")

MOST_PLATFORMS = 16

_GRID = 10
GROUND = Area(BORDER, FLOOR, EAST, FLOOR)
LOW_GAP = (60, 70)  # only the flat square gets under
_SLOT = (60, 70)  # only the tall square drops through
_LIFT = (340, 490)  # too high for the circle alone, and within reach from the tall square
_HEADROOM = 130  # between two floors
TEAMS: dict[tuple[str, ...], int] = {BODIES: 2, ("circle",): 1, ("square",): 1}  # weights
_HIGH_START = {BODIES: 0.3, ("circle",): 0.4, ("square",): 0.9}  # the square cannot climb
_ONE_BODY = 0.15  # the share of pieces that block one body only


class Rng:
    """Random choices that a seed fixes in every version of Python, as only `random()` is."""

    def __init__(self, seed: str) -> None:
        self.random = Random(seed).random

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def whole(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""
        return low + int(self.random() * (high - low + 1))

    def length(self, low: float, high: float) -> float:
        """A multiple of the grid, between about `low` and `high`."""
        return float(_GRID * self.whole(int(low // _GRID), int(max(low, high) // _GRID)))

    def pick(self, weighted: Sequence[tuple[T, float]]) -> T:
        left = self.random() * sum(weight for _, weight in weighted)
        for choice, weight in weighted:
            if (left := left - weight) < 0:
                return choice
        return weighted[-1][0]


def box(x: float, y: float, width: float, height: float) -> Area:
    """From its top left corner, cut off at the right wall and the floor."""
    return Area(x, y, min(x + width, EAST), min(y + height, FLOOR))


def _ledge(rng: Rng, _: Area) -> list[Area]:
    width = rng.length(100, 480)
    x = rng.length(120, EAST - 80 - width)
    return [box(x, rng.length(190, 640), width, rng.length(20, 60))]


def _shelf(rng: Rng, _: Area) -> list[Area]:
    width = rng.length(140, 700)
    return [box(BORDER, rng.length(190, 620), width, rng.length(20, 60))]


def _storey(rng: Rng, _: Area) -> list[Area]:
    """A floor from wall to wall, with holes."""
    y, thickness, x = rng.length(220, 600), rng.length(20, 50), BORDER
    parts: list[Area] = []
    holes = rng.pick([(1, 3), (2, 2), (3, 1)])
    for hole in range(1, holes + 1):
        edge = rng.length(x + 120 * (hole > 1), BORDER + 1100 * hole / holes)
        if x < edge and x < EAST:
            parts.append(box(x, y, edge - x, thickness))
        x = edge + rng.length(*rng.pick([(_SLOT, 1), ((100, 170), 2), ((180, 300), 1)]))
    return [*parts, box(x, y, EAST, thickness)] if x < EAST else parts


def _islands(rng: Rng, _: Area) -> list[Area]:
    """Ledges in a row, level or stepped, with gaps to cross."""
    x, y = rng.length(BORDER, 240), rng.length(200, 480)
    parts: list[Area] = []
    drop = rng.pick([(0.0, 1), (rng.length(40, 160), 2)])
    while x < EAST - 120 and y < FLOOR - 100 and len(parts) < 4:
        parts.append(box(x, y, rng.length(120, 340), 30))
        x, y = parts[-1].right + rng.length(60, 260), y + drop
    return parts


def _pillar(rng: Rng, ground: Area) -> list[Area]:
    width = rng.length(30, 260)
    height = min(rng.length(*rng.pick([((50, 300), 3), (_LIFT, 2)])), ground.top - 160)
    gap = rng.length(*LOW_GAP) if height > 100 and rng.chance(0.45) else 0
    x = rng.length(ground.left, ground.right - width)
    return [box(x, ground.top - height, width, height - gap)]


def _plateau(rng: Rng, _: Area) -> list[Area]:
    height = rng.length(*rng.pick([((60, 300), 1), (_LIFT, 1)]))
    return [box(BORDER, FLOOR - height, rng.length(140, 480), height)]


def _curtain(rng: Rng, ground: Area) -> list[Area]:
    """A wall that hangs from the ceiling."""
    gap = rng.length(*rng.pick([(LOW_GAP, 2), ((100, 300), 1)]))
    x = rng.length(max(ground.left, 160), min(ground.right, EAST - 160))
    return [box(x, BORDER, rng.length(30, 160), ground.top - gap - BORDER)]


def _stairs(rng: Rng, _: Area) -> list[Area]:
    count, width, rise = rng.whole(2, 4), rng.length(130, 260), rng.length(50, 190)
    heights = [min(rise * (count - step), 560) for step in range(count)]
    return [box(BORDER + n * width, FLOOR - high, width, high) for n, high in enumerate(heights)]


def _pit(rng: Rng, _: Area) -> list[Area]:
    """Two walls, on the floor or on a ledge of their own."""
    inside, wall, depth = rng.length(100, 340), rng.length(30, 120), rng.length(80, 380)
    x = rng.length(140, EAST - 100 - inside - 2 * wall)
    base = FLOOR if rng.chance(0.6) else rng.length(depth + 180, 640)
    sides = [box(left, base - depth, wall, depth) for left in (x, x + wall + inside)]
    return sides if base == FLOOR else [*sides, box(x, base, inside + 2 * wall, 30)]


def _room(rng: Rng, _: Area) -> list[Area]:
    """A roof on two walls, with a door under one or both."""
    width, height = rng.length(260, 560), rng.length(180, 480)
    x, top = rng.length(140, EAST - 100 - width), FLOOR - height
    door = rng.length(*rng.pick([(LOW_GAP, 2), ((100, 130), 1)]))
    back = door * rng.chance(0.5)
    walls = [box(x, top, 30, height - door), box(x + width - 30, top, 30, height - back)]
    return [box(x, top, width, 30), *walls]


Piece = Callable[[Rng, Area], list[Area]]
# Each piece's weight for both bodies, for the circle and for the square.
PIECES: dict[Piece, tuple[int, int, int]] = {
    _ledge: (4, 5, 3),
    _shelf: (4, 4, 4),
    _storey: (2, 2, 5),
    _islands: (1, 2, 3),
    _pillar: (4, 4, 2),
    _plateau: (2, 1, 1),
    _curtain: (2, 1, 2),
    _stairs: (1, 1, 1),
    _pit: (1, 2, 1),
    _room: (1, 1, 1),
}


def random_team(rng: Rng) -> tuple[str, ...]:
    """The bodies of a level."""
    return rng.pick(list(TEAMS.items()))


def random_platforms(rng: Rng, team: tuple[str, ...]) -> tuple[Platform, ...]:
    """One to five pieces, none of which crowds another."""
    column = list(TEAMS).index(team)
    pieces = [(piece, weights[column]) for piece, weights in PIECES.items()]
    wanted = rng.pick([(1, 1 if len(team) == 2 else 0.3), (2, 3), (3, 4), (4, 3), (5, 1)])
    platforms: list[Platform] = []
    for _ in range(4 * wanted):
        flip = rng.chance(0.5)
        wide = [p.area for p in platforms if p.area.right - p.area.left > 250 and p.area.top > 280]
        ground = rng.pick([(GROUND, 2), *((area, 1) for area in wide)])
        areas = rng.pick(pieces)(rng, ground.mirrored() if flip else ground)
        areas = [area.mirrored() if flip else area for area in areas]
        if not fits(areas, platforms):
            continue
        one_body = rng.chance(_ONE_BODY if len(team) == 2 else _ONE_BODY / 3)
        blocks = (BODIES[rng.whole(0, 1)],) if one_body else BODIES
        platforms += [Platform(area, blocks) for area in areas]
        if not (wanted := wanted - 1):
            break
    return tuple(platforms)


def fits(areas: Sequence[Area], platforms: Sequence[Platform]) -> bool:
    """Whether a piece can join these platforms."""
    crowded = any(_crowds(area, other.area) for area in areas for other in platforms)
    sliver = any(min(a.right - a.left, a.bottom - a.top) < 2 * _GRID for a in areas)
    return not (crowded or sliver or len(platforms) + len(areas) > MOST_PLATFORMS)


def _crowds(area: Area, other: Area) -> bool:
    """Whether they overlap, or both are floors with no headroom between."""
    floors = all(a.right - a.left > 2 * (a.bottom - a.top) for a in (area, other))
    margin = _HEADROOM if floors else 0
    return _overlap((area.left, area.top - margin, area.right, area.bottom + margin), other)


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def random_starts(
    rng: Rng,
    team: tuple[str, ...],
    platforms: Sequence[Platform],
    odd: bool,
    high_share: float | None = None,
    drop: float = 60,
) -> dict[str, Start] | None:
    """A start for each body, on or just over a surface, or None if there is no room.

    `odd` says whether x is an odd or an even number. A body falls at most `drop` px.
    """
    high = rng.chance(high_share or _HIGH_START[team])
    starts: dict[str, Start] = {}
    taken: list[Box] = []
    for body in team:
        half = RADIUS if body == "circle" else SIDE / 2
        walls = [p.area for p in platforms if body in p.blocks]
        tops = [(a, (FLOOR - a.top) ** 2) for a in walls if high and a.right - a.left >= 100]
        for _ in range(20):
            surface = rng.pick([(GROUND, 200**2), *tops])
            x = 2.0 * rng.whole(int(surface.left + 40) // 2, int(surface.right - 40) // 2) + odd
            y = surface.top - half - rng.length(0, drop) * rng.chance(0.3)
            room = Area(x - half, y - half, x + half, y + half)
            if room.in_world(BORDER) and not any(_overlap(room, wall) for wall in (*walls, *taken)):
                starts[body] = Start(Area(x, y, x, y))
                taken.append(room)
                break
        else:
            return None
    return starts
