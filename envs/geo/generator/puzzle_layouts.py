"""The platforms of puzzles: pieces that make a ferry, a trap or a long way round."""

import math
from collections.abc import Callable, Sequence

from marl_comm.envs.geo.generator.layouts import (
    GROUND,
    LOW_GAP,
    PIECES,
    TEAMS,
    Rng,
    box,
    fits,
    random_starts,
)
from marl_comm.envs.geo.levels.model import Platform, Start
from marl_comm.envs.geo.levels.shapes import Area
from marl_comm.envs.geo.physics import BODIES, BORDER, EAST, FLOOR

_CIRCLE, _SQUARE = ("circle",), ("square",)
_HIGH_START: dict[tuple[str, ...], float] = {BODIES: 0.6, _CIRCLE: 0.65, _SQUARE: 0.97}
_DROP = 200  # px that a body may fall from its start
_TOGETHER, _BESIDE, _TRIES = 0.6, 300, 8  # the share of pairs that try to start so near, so often
_TWIN, _ONE_BODY = 0.25, 0.12  # the shares of pieces that are mirrored too, and block one body


def _solid(*areas: Area) -> list[Platform]:
    return [Platform(area) for area in areas]


def _thickness(rng: Rng) -> float:
    return rng.length(30, 50)


def _ferry(rng: Rng) -> list[Platform]:
    """A floor of which a long stretch bears one body only, mostly the square."""
    y = rng.length(280, 620)
    depth = FLOOR - y if rng.chance(0.2) else rng.length(30, 70)
    left = BORDER + rng.length(140, 420) * rng.chance(0.8)
    right = EAST - rng.length(140, 420) * rng.chance(0.5)
    banks = [box(BORDER, y, left - BORDER, depth), box(right, y, EAST, depth)]
    if rng.chance(0.3):
        banks[0] = box(BORDER, (top := y - rng.length(0, 160)), left - BORDER, FLOOR - top)
    stretch = Platform(box(left, y, right - left, depth), _SQUARE if rng.chance(0.8) else _CIRCLE)
    return [stretch, *_solid(*(bank for bank in banks if bank.right > bank.left))]


def _trapdoors(rng: Rng) -> list[Platform]:
    """A floor from wall to wall, whose holes may each be shut to one body."""
    y, thickness, x = rng.length(200, 620), _thickness(rng), BORDER
    parts: list[Platform] = []
    solid = rng.chance(0.75)
    while x < EAST - 20:
        width = rng.length(140, 620) if solid else rng.length(80, 240)
        kind = BODIES if solid else rng.pick([(_CIRCLE, 1), (_SQUARE, 1), ((), 1)])
        parts += [Platform(box(x, y, width, thickness), kind)] if kind else []
        x, solid = x + width, not solid
    return parts


def _hook(rng: Rng) -> list[Platform]:
    """A ledge with a wall at one end, and sometimes a second ledge at the wall's other end."""
    width, height, thickness = rng.length(160, 520), rng.length(100, 520), _thickness(rng)
    x = BORDER if rng.chance(0.3) else rng.length(140, EAST - 140 - width)
    top = rng.length(150, FLOOR - height)
    bottom, edge = top + height - thickness, x + width - thickness
    ends = rng.pick([((top,), 4), ((bottom,), 2), ((top, bottom), 2 * (height > 200))])
    ledges = [box(x, y, width, thickness) for y in ends]
    if len(ends) == 1 and rng.chance(0.3):
        ledges.append(box(edge, top + bottom - ends[0], rng.length(140, 400), thickness))
    return _solid(box(edge, top, thickness, height), *ledges)


def _partition(rng: Rng) -> list[Platform]:
    """A wall that must be passed over, under or through a door, with ledges on its sides."""
    x, thickness = rng.length(260, EAST - 300), rng.length(30, 60)
    if rng.chance(0.5):
        gap = rng.length(*rng.pick([(LOW_GAP, 1), ((100, 260), 3)]))
        wall, door = (
            box(x, BORDER, thickness, FLOOR - gap - BORDER),
            box(x, FLOOR - gap, thickness, gap),
        )
    else:
        gap = rng.length(110, 460)
        wall, door = box(x, BORDER + gap, thickness, FLOOR), box(x, BORDER, thickness, gap)
    parts = _solid(wall)
    if rng.chance(0.25):
        parts.append(Platform(door, rng.pick([(_CIRCLE, 1), (_SQUARE, 1)])))
    for side in (-1, 1):
        if rng.chance(0.55):
            width, y = (
                rng.length(100, 220),
                rng.length(max(wall.top, 200), min(wall.bottom, 600) - 40),
            )
            parts += _solid(box(x - width if side < 0 else wall.right, y, width, _thickness(rng)))
    return parts


def _stones(rng: Rng) -> list[Platform]:
    """A row with gaps that the flat square slides over, and the tall one drops through."""
    y, thickness, x = rng.length(200, 520), _thickness(rng), BORDER
    width, gap, parts = rng.length(160, 460), rng.length(60, 150), []
    for _ in range(rng.whole(2, 6)):
        if x < EAST - 20:
            parts.append(box(x, y, width, thickness))
        x, width = x + width + gap, rng.length(*rng.pick([((70, 130), 1), ((140, 520), 1)]))
    return _solid(*parts)


def _zigzag(rng: Rng) -> list[Platform]:
    """Shelves from the two walls, one under the other."""
    y, left, parts = rng.length(160, 320), True, []
    for _ in range(rng.whole(2, 4)):
        if y < FLOOR - 130:
            width = rng.length(240, 1060)
            parts.append(box(BORDER if left else EAST - width, y, width, _thickness(rng)))
        y, left = y + rng.length(150, 280), left ^ rng.chance(0.8)
    return _solid(*parts)


def _balcony(rng: Rng) -> list[Platform]:
    """Too high to get back to."""
    width = rng.length(160, 1000)
    x = BORDER if rng.chance(0.5) else rng.length(BORDER, EAST - 100 - width)
    return _solid(box(x, rng.length(160, 420), width, _thickness(rng)))


def _perch(rng: Rng) -> list[Platform]:
    width = rng.length(80, 300)
    x = BORDER if rng.chance(0.3) else rng.length(BORDER, EAST - width)
    return _solid(box(x, rng.length(200, 640), width, _thickness(rng)))


def _wells(rng: Rng) -> list[Platform]:
    """Blocks on the floor, with pits between them."""
    x, height, parts = (
        BORDER + rng.length(0, 200) * rng.chance(0.4),
        rng.length(160, 480),
        list[Area](),
    )
    while x < EAST - 60 and len(parts) < 4:
        parts.append(box(x, FLOOR - height, rng.length(110, 520), height))
        x = parts[-1].right + rng.length(*rng.pick([((90, 170), 2), ((180, 480), 1)]))
        height = min(max(height + rng.length(-160, 160) * rng.chance(0.4), 100), 560)
    return _solid(*parts)


def _pyramid(rng: Rng) -> list[Platform]:
    middle, half, rise = rng.length(480, 800), rng.length(220, 400), rng.length(40, 130)
    steps = rng.whole(2, 5)
    halves = [round(half * (steps - step) / steps) for step in range(steps)]
    return _solid(
        *(box(middle - h, FLOOR - rise * (n + 1), 2 * h, rise) for n, h in enumerate(halves))
    )


def _plain(rng: Rng) -> list[Platform]:
    """One of the usual generator's pieces."""
    return _solid(
        *rng.pick([(piece, sum(weights)) for piece, weights in PIECES.items()])(rng, GROUND)
    )


# Each piece's weight for both bodies, for the circle and for the square.
_PUZZLE_PIECES: dict[Callable[[Rng], list[Platform]], tuple[float, float, float]] = {
    _ferry: (5, 0, 0),
    _trapdoors: (2.5, 1, 2),
    _hook: (3, 4, 3),
    _partition: (1.5, 2, 1.5),
    _stones: (0.5, 1, 4),
    _zigzag: (1, 2.5, 2),
    _balcony: (2, 4, 4),
    _perch: (3, 6, 3),
    _wells: (0.7, 1.5, 0.5),
    _pyramid: (0.2, 0.5, 0.2),
    _plain: (7, 6, 6),
}


def puzzle_platforms(rng: Rng, team: tuple[str, ...]) -> tuple[Platform, ...]:
    """One to five pieces."""
    wanted = rng.pick([(1, 2 if len(team) == 2 else 0.7), (2, 4), (3, 4), (4, 2), (5, 1)])
    platforms: list[Platform] = []
    for _ in range(wanted):
        add_piece(rng, team, platforms)
    return tuple(platforms)


def add_piece(rng: Rng, team: tuple[str, ...], platforms: list[Platform]) -> None:
    """Add one if a few tries find room, and sometimes its mirror image too."""
    column, before = list(TEAMS).index(team), len(platforms)
    pieces = [(piece, weights[column]) for piece, weights in _PUZZLE_PIECES.items()]
    for _ in range(4):
        piece, flip = rng.pick(pieces)(rng), rng.chance(0.5)
        if len(team) == 2 and rng.chance(_ONE_BODY):
            blocks = rng.pick([(_CIRCLE, 1), (_SQUARE, 1)])
            piece = [Platform(part.area, blocks) for part in piece]
        for mirrored in (flip, not flip)[: 1 + rng.chance(_TWIN)]:
            parts = [Platform(p.area.mirrored(), p.blocks) if mirrored else p for p in piece]
            if fits([part.area for part in parts], platforms):
                platforms += parts
        if len(platforms) > before:
            return


def puzzle_starts(
    rng: Rng, team: tuple[str, ...], platforms: Sequence[Platform]
) -> dict[str, Start] | None:
    """Mostly high up, where there is something to lose by a fall, and often side by side."""
    for _ in range(_TRIES if len(team) == 2 and rng.chance(_TOGETHER) else 1):
        starts = random_starts(rng, team, platforms, False, _HIGH_START[team], _DROP)
        if (
            starts
            and math.dist(*[starts[body].area.middle for body in (team[0], team[-1])]) < _BESIDE
        ):
            break
    return starts
