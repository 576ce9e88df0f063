"""Simulates how often the verdicts of `compare`, `plot --against` and `benchmark` are right.

python benchmarks/verdicts.py [--pairs N] [--draws N]

A population is what a method might score on each of eight tasks. Some are the stored results of
the benchmark, whose seeds stand for all that a method might give. The others are made up, in the
shapes that trouble a t test. Each figure is a mean over many pairs of populations.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from marl_comm.analysis.differences import LEVEL, difference, holm
from marl_comm.analysis.output.pages import table
from marl_comm.baselines.benchmark.results import stored_results
from marl_comm.baselines.benchmark.suite import load_suite
from marl_comm.envs import make_task

TASKS, SEEDS, GAIN = 8, (3, 5, 8, 10), 0.1
_SIZE = 200  # scores in a made-up population
_FAMILY = 5  # comparisons with one rival


class Pair(NamedTuple):
    """Two methods' populations, as [task, score], and whether each task's metric is a rate."""

    first: Sequence[np.ndarray]
    second: Sequence[np.ndarray]
    rates: Sequence[bool]


class Shares(NamedTuple):
    """Shares of the draws."""

    false: float  # a verdict between two sets of seeds of one method
    false_in_family: float  # any such verdict, among several sets against one
    held: float  # the interval between two methods holds their true difference
    found: float  # a method is found better than itself less `GAIN`


@cache
def _stored_cells() -> tuple[np.ndarray, np.ndarray]:
    """Scores as [method, cell, seed] and which cells are rates, for each task on each track."""
    suite = load_suite()
    tracks = [{x.name: x.scores(suite) for x in stored_results(suite, t)} for t in suite.tracks]
    names = sorted(set.intersection(*map(set, tracks)))
    rates = [make_task(task).headline == "success" for task in suite.tasks]
    scores = [[own for track in tracks for own in track[name]] for name in names]
    return np.array(scores), np.tile(rates, len(tracks))


def stored(rng: np.random.Generator) -> Pair:
    scores, rates = _stored_cells()
    cells = rng.choice(len(rates), TASKS, replace=len(rates) < TASKS)
    first, second = scores[rng.choice(len(scores), 2, replace=False)][:, cells]
    return Pair(first, second, rates[cells].tolist())


def normal(rng: np.random.Generator) -> Pair:
    means, spreads = rng.uniform(0, 1, (2, TASKS, 1)), rng.uniform(0.02, 0.3, (2, TASKS, 1))
    return Pair(*rng.normal(means, spreads, (2, TASKS, _SIZE)), [False] * TASKS)


def skewed(rng: np.random.Generator) -> Pair:
    """Most seeds come near a method's best, and a few fall far short."""
    best, spreads = rng.uniform(0.5, 1, (2, TASKS, 1)), rng.uniform(0.02, 0.3, (2, TASKS, 1))
    return Pair(*(best - rng.exponential(spreads, (2, TASKS, _SIZE))), [False] * TASKS)


def high_or_low(rng: np.random.Generator) -> Pair:
    """A rate of success, where a seed finds a language or does not."""
    found = rng.random((2, TASKS, _SIZE)) < rng.uniform(0.1, 1, (2, TASKS, 1))
    return Pair(*abs(found - rng.uniform(0, 0.05, found.shape)), [True] * TASKS)


def mostly_perfect(rng: np.random.Generator) -> Pair:
    """On half of the tasks every seed of a method ends at 1. On the others, some end at 0."""
    chances = np.maximum(rng.uniform(0.7, 1, (2, TASKS, 1)), rng.random((2, TASKS, 1)) < 0.5)
    return Pair(*(1.0 * (rng.random((2, TASKS, _SIZE)) < chances)), [True] * TASKS)


POPULATIONS = (stored, normal, skewed, high_or_low, mostly_perfect)
Populations = Callable[[np.random.Generator], Pair]


def simulate(populations: Populations, tasks: int, seeds: int, pairs: int, draws: int) -> Shares:
    """Over `draws` comparisons for each of so many pairs. The same call gives the same."""
    rng, shares = np.random.default_rng([tasks, seeds]), []

    def draw(method: Sequence[np.ndarray], sets: int = 1) -> np.ndarray:
        return np.array([rng.choice(task, (draws, sets, seeds)) for task in method])

    for _ in range(pairs):
        first, second, rates = (part[:tasks] for part in populations(rng))
        truth, own = np.mean(first) - np.mean(second), draw(first)
        twins = difference(draw(first, _FAMILY), own.repeat(_FAMILY, 2), rates).p
        _, low, high, _ = difference(own, draw(second), rates)
        gained = difference(draw(first) + GAIN, own, rates)
        outcomes = (
            twins < LEVEL,
            (holm(twins) < LEVEL).any(-1),
            (low <= truth + 1e-12) & (truth - 1e-12 <= high),
            (gained.p < LEVEL) & (gained.mean > 0),
        )
        shares.append([outcome.mean() for outcome in outcomes])
    return Shares(*np.mean(shares, 0))


def rows(pairs: int, draws: int) -> Iterator[list[object]]:
    for populations in POPULATIONS:
        for tasks in (TASKS, 1):
            for seeds in SEEDS:
                shares = simulate(populations, tasks, seeds, pairs, draws)
                yield [populations.__name__, tasks, seeds, *(f"{x:.1%}" for x in shares)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pairs", type=int, default=300, help="Of populations, for each row")
    parser.add_argument("--draws", type=int, default=100, help="Of seeds, for each pair")
    args = parser.parse_args()
    header = ["Scores", "Tasks", "Seeds", "False verdicts", f"Any false, of {_FAMILY}"]
    header += ["Intervals that hold", f"A gain of {GAIN} is found"]
    print(table(header, rows(args.pairs, args.draws)))
