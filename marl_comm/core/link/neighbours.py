"""Neighbour search on a grid of buckets, in time linear in the number of points."""

import math
from typing import NamedTuple

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rows import fill

_NONE = 2**31 - 1  # a key beyond every distance's


class Buckets(NamedTuple):
    """Points sorted into `side` x `side` square cells, each a linked list that ends in -1."""

    first: np.ndarray  # int32 [side * side]: a cell's first point
    following: np.ndarray  # int32 [point]: the next point in the same cell
    side: int
    left: float
    top: float
    cell: float  # the width of a cell


@rule
def cell_of(buckets: Buckets, x: float, y: float) -> tuple[int, int]:
    """The column and row that hold a point. Points outside go to the cell at the edge."""
    last = buckets.side - 1
    column = min(max(int((x - buckets.left) / buckets.cell), 0), last)
    return column, min(max(int((y - buckets.top) / buckets.cell), 0), last)


@rule
def insert(buckets: Buckets, point: int, x: float, y: float) -> None:
    """Add a point to its cell."""
    column, row = cell_of(buckets, x, y)
    buckets.following[point] = buckets.first[row * buckets.side + column]
    buckets.first[row * buckets.side + column] = point


@rule
def squared_distance(position: np.ndarray, a: int, b: int, wrap: float) -> float:
    """Between two of `position` [point, 2], the short way round if the world wraps."""
    dx, dy = abs(position[a, 0] - position[b, 0]), abs(position[a, 1] - position[b, 1])
    if wrap:
        dx, dy = min(dx, wrap - dx), min(dy, wrap - dy)
    return dx * dx + dy * dy


@rule
def find_nearest(
    position: np.ndarray, active: np.ndarray, wrap: float, scratch: np.ndarray, found: np.ndarray
) -> None:
    """Fill `found` [point, k] with each active point's nearest active others, then -1.

    The nearest comes first, and of two at one distance the lower index. `scratch` is int32
    [2, point].
    """
    fill(found, -1)
    rank_nearest(position, active, wrap, scratch, found)


@rule
def rank_nearest(
    position: np.ndarray, active: np.ndarray, wrap: float, scratch: np.ndarray, found: np.ndarray
) -> None:
    """`find_nearest` where the active points' rows are -1 already. The others are left alone."""
    buckets = _sort_into_buckets(position, active, wrap, scratch)
    for point in range(len(position)):
        if not active[point]:
            continue
        if buckets.side == 1:
            _scan(position, active, wrap, point, scratch[1], found[point])
            continue
        for ring in range(buckets.side):
            _search_ring(buckets, position, wrap, point, ring, found[point])
            farthest = found[point, -1]
            searched = (ring * buckets.cell) ** 2  # all points this near have been seen
            if farthest >= 0 and squared_distance(position, point, farthest, wrap) < searched:
                break


@rule
def _scan(
    position: np.ndarray,
    active: np.ndarray,
    wrap: float,
    point: int,
    keys: np.ndarray,
    best: np.ndarray,
) -> None:
    """Among few points, picking the least again and again is quickest: it needs no branch.

    A key is a distance's bits, which sort as the distance does.
    """
    for other in range(len(position)):
        bits = np.float32(squared_distance(position, point, other, wrap)).view(np.int32)
        keys[other] = bits if active[other] else _NONE
    keys[point] = _NONE
    for place in range(len(best)):
        least = _NONE << 32
        for other in range(len(position)):
            least = min(least, int(np.int64(keys[other])) << 32 | other)
        if least >> 32 == _NONE:
            return
        best[place] = least & _NONE
        keys[best[place]] = _NONE


@rule
def _sort_into_buckets(
    position: np.ndarray, active: np.ndarray, wrap: float, scratch: np.ndarray
) -> Buckets:
    left, top, span = 0.0, 0.0, float(wrap)
    if not wrap:
        left, top, right, bottom = math.inf, math.inf, -math.inf, -math.inf
        for point in range(len(position)):
            if active[point]:
                left, right = min(left, position[point, 0]), max(right, position[point, 0])
                top, bottom = min(top, position[point, 1]), max(bottom, position[point, 1])
        span = max(right - left, bottom - top, 1e-6)
    side = 1 if len(position) < 32 else int(math.sqrt(len(position) / 2))
    buckets = Buckets(scratch[0], scratch[1], side, left, top, span / side)
    fill(buckets.first, -1)
    for point in range(len(position)):
        if active[point]:
            insert(buckets, point, position[point, 0], position[point, 1])
    return buckets


@rule
def _search_ring(
    buckets: Buckets, position: np.ndarray, wrap: float, point: int, ring: int, best: np.ndarray
) -> None:
    side = buckets.side
    column, row = cell_of(buckets, position[point, 0], position[point, 1])
    # The offsets that reach each cell once: to the edges, or half-way round.
    x_low, y_low = (-(side // 2), -(side // 2)) if wrap else (-column, -row)
    for dy in range(max(-ring, y_low), min(ring + 1, y_low + side)):
        for dx in range(-ring, ring + 1, 1 if abs(dy) == ring else 2 * ring):
            if x_low <= dx < x_low + side:
                other = buckets.first[(row + dy) % side * side + (column + dx) % side]
                while other >= 0:
                    if other != point:
                        _rank(position, wrap, point, other, best)
                    other = buckets.following[other]


@rule
def _rank(position: np.ndarray, wrap: float, point: int, other: int, best: np.ndarray) -> None:
    distance = squared_distance(position, point, other, wrap)
    for place in range(len(best) - 1, -1, -1):
        held = best[place]
        if held >= 0:
            held_distance = squared_distance(position, point, held, wrap)
            if held_distance < distance or (held_distance == distance and held < other):
                return
        if place + 1 < len(best):
            best[place + 1] = held
        best[place] = other
