"""The bucketed neighbour search finds what comparing every pair finds."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.core.jit.compiler import compile_entry
from marl_comm.core.link.neighbours import find_nearest

PERIOD = 16.0

# Coordinates are multiples of 1/16, so that distances are exact and ties are real.
LAYOUTS = {
    "uniform": lambda draw, n: draw.integers(256, size=(n, 2)) / 16,
    "grid": lambda draw, n: draw.integers(16, size=(n, 2)),
    "line": lambda draw, n: draw.integers(256, size=(n, 2)) / 16 * (1, 0),
    "heap": lambda draw, n: np.full((n, 2), 3),
    "corners": lambda draw, n: draw.integers(-8, 8, size=(n, 2)) / 16 % PERIOD,
}


def search(position, active, wrap, scratch, found):
    find_nearest(position, active, wrap, scratch, found)


def brute_force(position, active, wrap, count):
    gaps = np.abs(position[:, None] - position)
    distances = np.square(np.minimum(gaps, wrap - gaps) if wrap else gaps).sum(-1)
    found = np.full((len(position), count), -1)
    for point in np.flatnonzero(active):
        order = np.argsort(distances[point], kind="stable")
        others = order[active[order] & (order != point)][:count]
        found[point, : len(others)] = others
    return found


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    points=st.integers(1, 31) | st.integers(32, 300),
    count=st.integers(1, 6),
    layout=st.sampled_from(list(LAYOUTS)),
    in_play=st.sampled_from([1.0, 0.5, 0.03]),
    wrap=st.sampled_from([0.0, PERIOD]),
    seed=st.integers(0, 2**32),
)
def test_against_brute_force(points, count, layout, in_play, wrap, seed):
    draw = np.random.default_rng(seed)
    position = LAYOUTS[layout](draw, points).astype(np.float32)
    active, found = draw.random(points) < in_play, np.zeros((points, count), np.int32)
    arguments = position, active, wrap, np.zeros((2, points), np.int32), found
    compile_entry(search, arguments, "the search")(*arguments)
    np.testing.assert_array_equal(found, brute_force(position, active, wrap, count))
