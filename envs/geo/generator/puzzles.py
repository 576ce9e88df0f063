"""Puzzles and their mutants, for levels that evolve. None has a plan, and many cannot be finished.

A search that is quick enough for the generator finds only what a trained team finds easy. So these
are drawn as a person would draw them, and the team's own episodes sort them.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from marl_comm.envs.geo.generator import SECONDS
from marl_comm.envs.geo.generator.diamonds import MOST_DIAMONDS, is_clear
from marl_comm.envs.geo.generator.layouts import GROUND, Rng, random_platforms
from marl_comm.envs.geo.generator.puzzle_layouts import add_piece, puzzle_platforms, puzzle_starts
from marl_comm.envs.geo.levels.model import Diamond, Level, Platform, Start
from marl_comm.envs.geo.levels.shapes import BORDERS, Area, Point
from marl_comm.envs.geo.physics import BODIES, BORDER, DIAMOND_RADIUS, EAST, FLOOR, SIDE

# By the bodies, in px: how far up the next surface may be, and a diamond above its surface.
_CLIMB: dict[tuple[str, ...], float] = {BODIES: 520, ("circle",): 320, ("square",): 0}
_REACH: dict[tuple[str, ...], float] = {BODIES: 560, ("circle",): 390, ("square",): 215}
_PLAIN = 0.2  # the share of layouts that are the usual generator's
_THINNEST = 20


@dataclass
class _Draft:
    starts: dict[str, Start]
    platforms: list[Platform]
    diamonds: list[Point]

    @property
    def team(self) -> tuple[str, ...]:
        return tuple(self.starts)

    def surfaces(self) -> list[Area]:
        """Those that are not too high, as far as heights alone tell."""
        highest = min(start.area.top for start in self.starts.values()) + SIDE / 4
        tops = [GROUND, *(platform.area for platform in self.platforms)]
        for area in sorted(tops, key=lambda area: -area.top):
            highest = area.top if highest - _CLIMB[self.team] <= area.top < highest else highest
        return [area for area in tops if area.top >= highest]

    def has_room(self, point: Point, others: list[Point]) -> bool:
        """For a diamond."""
        solid = [p.area for p in self.platforms if set(self.team) <= set(p.blocks)]
        avoid = [*(start.area.middle for start in self.starts.values()), *others]
        top = min(area.top for area in self.surfaces()) - _REACH[self.team]
        inside = BORDER < point[0] < EAST and max(top, BORDER) < point[1] < FLOOR
        return inside and bool(is_clear(np.array(point), np.array([*BORDERS, *solid]), avoid))

    def level(self) -> Level | None:
        """Without the diamonds that have no room; None if it cannot be played."""
        kept: list[Point] = []
        for point in self.diamonds:
            kept += [point] * self.has_room(point, kept)
        diamonds = tuple(Diamond((Area(x, y, x, y),)) for x, y in kept)
        circle, square = self.starts.get("circle"), self.starts.get("square")
        with contextlib.suppress(ValueError):
            return Level("puzzle", circle, square, tuple(self.platforms), diamonds, SECONDS)
        return None


def new_puzzle(rng: Rng, team: tuple[str, ...]) -> Level:
    """Random pieces, with diamonds over their surfaces."""
    while True:
        platforms = (random_platforms if rng.chance(_PLAIN) else puzzle_platforms)(rng, team)
        if starts := puzzle_starts(rng, team, platforms):
            draft = _Draft(starts, list(platforms), [])
            for _ in range(rng.pick([(1, 0.5), (2, 4), (3, 4), (4, 2), (MOST_DIAMONDS, 0.7)])):
                _add_diamond(draft, rng)
            if level := draft.level():
                return level


def mutant(parent: Level, rng: Rng) -> Level:
    """The level after a few random edits, and often mirrored."""
    while True:
        points = [diamond.places[0].middle for diamond in parent.diamonds]
        draft = _Draft(parent.starts, list(parent.platforms), points)
        for _ in range(rng.pick([(1, 2), (2, 3), (3, 2)])):
            rng.pick(list(_EDITS.items()))(draft, rng)
        if level := draft.level():
            return level.mirrored() if rng.chance(0.5) else level


def _add_diamond(draft: _Draft, rng: Rng) -> None:
    """Often near an end of a surface, and either low or as high as can be reached."""
    surfaces = [(area, (area.right - area.left) ** 0.5) for area in draft.surfaces()]
    reach = _REACH[draft.team]
    for _ in range(5 * (len(draft.diamonds) < MOST_DIAMONDS)):
        area, inset = rng.pick(surfaces), rng.length(30, 120)
        anywhere = rng.length(area.left - 60, area.right + 60)
        x = rng.pick([(area.left + inset, 1), (area.right - inset, 1), (anywhere, 2)])
        heights = [((DIAMOND_RADIUS + 10, 90), 3), ((90, reach), 2), ((reach - 90, reach), 1)]
        point = x, area.top - rng.length(*rng.pick(heights))
        if draft.has_room(point, draft.diamonds):
            draft.diamonds.append(point)
            return


def _remove_diamond(draft: _Draft, rng: Rng) -> None:
    if len(draft.diamonds) > 1:
        draft.diamonds.pop(rng.whole(0, len(draft.diamonds) - 1))


def _replace_diamond(draft: _Draft, rng: Rng) -> None:
    _remove_diamond(draft, rng)
    _add_diamond(draft, rng)


def _shift_diamond(draft: _Draft, rng: Rng) -> None:
    x, y = draft.diamonds.pop(rng.whole(0, len(draft.diamonds) - 1))
    draft.diamonds.append((x + rng.length(-200, 200), y + rng.length(-80, 80)))


def _shift_start(draft: _Draft, rng: Rng) -> None:
    body = draft.team[rng.whole(0, len(draft.team) - 1)]
    x, y = draft.starts[body].area.middle
    x += rng.length(-240, 240)
    draft.starts[body] = Start(Area(x, y, x, y))


def _draw_starts(draft: _Draft, rng: Rng) -> None:
    draft.starts = puzzle_starts(rng, draft.team, draft.platforms) or draft.starts


def _move_edges(draft: _Draft, rng: Rng) -> None:
    """Move one edge of a platform or a pair of them, and the edges that meet those."""
    if not draft.platforms:
        return
    chosen = draft.platforms[rng.whole(0, len(draft.platforms) - 1)].area
    axis = int(rng.chance(0.4))
    by, end = rng.length(-80, 80) if axis else rng.length(-140, 140), (EAST, FLOOR)[axis]
    moved = {chosen[axis + side] for side in rng.pick([((0,), 1), ((2,), 1), ((0, 2), 1 + axis)])}
    moved -= {BORDER, end}
    for place, platform in enumerate(draft.platforms):
        edges = list(platform.area)
        if all(edges[a] <= chosen[a + 2] and chosen[a] <= edges[a + 2] for a in (0, 1)):
            for side in (axis, axis + 2):
                edges[side] = min(max(edges[side] + by * (edges[side] in moved), BORDER), end)
            if edges[axis + 2] - edges[axis] >= _THINNEST:
                draft.platforms[place] = Platform(Area(*edges), platform.blocks)


def _add_piece(draft: _Draft, rng: Rng) -> None:
    add_piece(rng, draft.team, draft.platforms)


def _remove_platform(draft: _Draft, rng: Rng) -> None:
    if draft.platforms:
        draft.platforms.pop(rng.whole(0, len(draft.platforms) - 1))


def _change_blocks(draft: _Draft, rng: Rng) -> None:
    if draft.platforms and len(draft.team) == 2:
        place = rng.whole(0, len(draft.platforms) - 1)
        blocks = rng.pick([(BODIES, 1), (("circle",), 1), (("square",), 1.5)])
        draft.platforms[place] = Platform(draft.platforms[place].area, blocks)


_EDITS: dict[Callable[[_Draft, Rng], None], float] = {
    _add_diamond: 2,
    _remove_diamond: 0.7,
    _replace_diamond: 1.5,
    _shift_diamond: 3,
    _shift_start: 2,
    _draw_starts: 1,
    _move_edges: 5,
    _add_piece: 1.2,
    _remove_platform: 1.5,
    _change_blocks: 0.7,
}
