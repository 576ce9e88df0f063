"""Means with 95% intervals, over episodes and over seeds.

`eval` needs these on the plain install, which has no SciPy, so the two quantiles are worked out
here. The tests compare them with SciPy's, and simulate how often each interval holds the truth.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from marl_comm.core.play.episodes import reported

LEAST_FOR_IQM = 5  # seeds
_TAIL = 0.025
_TRIMMED = 0.25  # of the seeds at each end, for the interquartile mean


class Estimate(NamedTuple):
    """A value and its 95% interval, which a single sample does not have."""

    mean: float
    low: float | None
    high: float | None


def mean_interval(values: np.ndarray) -> Estimate:
    """The mean of independent episodes.

    The interval is Clopper and Pearson's for yes-or-no episodes, and Student's for others.
    Wilson's would hold a rate near 0 or 1 as little as 84% of the time.
    """
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, None, None)
    below, above = _reach(values)
    return Estimate(mean, mean - below, mean + above)


def summarise(played: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """`mean_interval` of each metric as plain data, over the episodes that report it."""
    return {name: mean_interval(reported(name, x))._asdict() for name, x in played.items()}


def difference_interval(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The mean of `first` less `second`, which are of the same two or more episodes."""
    change = first.astype(float) - second
    mean = float(change.mean())
    if _is_binary(first) and _is_binary(second):
        # Where few episodes change, their spread says too little. This bounds the gains and the
        # losses, and joins the bounds as Zou and Donner (2008) do.
        gains, losses = _reach(change > 0), _reach(change < 0)
        both = float((change > 0).mean() * (change < 0).mean())
        opposed = 2 * math.sqrt(both / max(np.mean(change <= 0) * np.mean(change >= 0), 1e-12))
        below, above = (
            math.sqrt(a**2 + b**2 + opposed * a * b)
            for a, b in zip(gains, losses[::-1], strict=True)
        )
    else:
        below = above = float(_student_reach(change))
    return Estimate(mean, mean - below, mean + above)


def band(curves: np.ndarray) -> np.ndarray:
    """Student's interval of the mean of [point, seed], as [2, point]. Needs two seeds."""
    mean, reach = curves.mean(-1), _student_reach(curves)
    return np.array([mean - reach, mean + reach])


def mean_over_seeds(scores: np.ndarray) -> Estimate:
    """The mean of [seed, episode], where all seeds played the same episodes.

    With one seed, the interval is over its episodes alone.
    """
    if len(scores) == 1:
        return mean_interval(scores[0])
    means = scores.mean(1)
    return _with_episodes(scores, float(means.mean()), float(_student_reach(means)))


def interquartile_mean(scores: np.ndarray) -> Estimate | None:
    """The mean of the middle half of the seeds of [seed, episode]; None for too few.

    Over seeds, the interval is Tukey and McLaughlin's. A bootstrap of so few is too narrow.
    """
    from scipy.stats import mstats, trim_mean

    if len(scores) < LEAST_FOR_IQM:
        return None
    means = scores.mean(1)
    kept = len(means) - 2 * int(_TRIMMED * len(means))
    squares = len(means) * np.var(np.asarray(mstats.winsorize(means, (_TRIMMED, _TRIMMED))))
    reach = student_quantile(kept - 1) * math.sqrt(squares / (kept * (kept - 1)))
    return _with_episodes(scores, float(trim_mean(means, _TRIMMED)), reach)


def unshared_variance(scores: np.ndarray) -> float:
    """Of scores [seed, episode]: the variance of episodes' means that is each seed's own luck."""
    residual = scores - scores.mean(0) - scores.mean(1, keepdims=True)
    return float(residual.var()) / (len(scores) - 1)


def _with_episodes(scores: np.ndarray, centre: float, over_seeds: float) -> Estimate:
    """Adds the luck that seeds share by playing the same episodes, which their spread lacks."""
    seeds, by_episode = len(scores), scores.mean(0)
    total, unshared = by_episode.var(), unshared_variance(scores)
    shared = max(0.0, 1 - unshared / total) if total > 1e-12 else 1.0
    if binary := _is_binary(scores):
        # As many independent episodes as would give the variance that is seen.
        rate = float(scores.mean())
        worth = min(seeds, rate * (1 - rate) / total) if total > 1e-12 else 1
        reach = _binomial_reach(rate, round(worth * len(by_episode)))
    else:
        reach = (float(_student_reach(by_episode)),) * 2
    below, above = (math.sqrt(over_seeds**2 + shared * side**2) for side in reach)
    low, high = centre - below, centre + above
    return (
        Estimate(centre, max(low, 0.0), min(high, 1.0)) if binary else Estimate(centre, low, high)
    )


def _is_binary(values: np.ndarray) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def _reach(values: np.ndarray) -> tuple[float, float]:
    """How far the interval of the mean goes below it, and above."""
    if _is_binary(values):
        return _binomial_reach(float(np.mean(values)), len(values))
    reach = float(_student_reach(values))
    return reach, reach


def _student_reach(values: np.ndarray) -> np.ndarray:
    count = values.shape[-1]
    return student_quantile(count - 1) * values.std(-1, ddof=1) / math.sqrt(count)


@functools.cache
def student_quantile(freedom: int) -> float:
    """Of 97.5%. Where t = sqrt(freedom) tan(a), the density of a is cos(a) ** (freedom - 1)."""
    edges = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(freedom)), 20_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp((1 - 2 * _TAIL) * mass[-1], mass, edges[1:]))


def _binomial_reach(rate: float, count: int) -> tuple[float, float]:
    low = _least_rate(math.floor(rate * count + 1e-9), count)
    high = 1 - _least_rate(math.floor((1 - rate) * count + 1e-9), count)
    return rate - low, high - rate


@functools.lru_cache(maxsize=4096)
def _least_rate(successes: int, count: int) -> float:
    """The 2.5% quantile of Beta(successes, count - successes + 1), integrated over log odds."""
    if not successes:
        return 0.0
    a, b = successes, count - successes + 1
    edges = math.log(a / b) + np.linspace(-16, 16, 8001) * math.sqrt(1 / a + 1 / b)
    middles = (edges[1:] + edges[:-1]) / 2
    log_density = a * middles - (a + b) * np.logaddexp(0, middles)
    mass = np.cumsum(np.exp(log_density - log_density.max()))
    return 1 / (1 + math.exp(-np.interp(_TAIL * mass[-1], mass, edges[1:])))
