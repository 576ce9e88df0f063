"""Means with their uncertainty."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A value and its 95% interval, which a single sample does not have."""

    mean: float
    low: float | None
    high: float | None


def mean_interval(values: np.ndarray) -> Estimate:
    """The mean of independent episodes: Wilson's interval for yes-or-no ones, else the normal."""
    count, mean = len(values), float(np.mean(values))
    if count < 2:
        return Estimate(mean, None, None)
    if np.isin(values, (0, 1)).all():
        pull = _Z**2 / count
        centre = (mean + pull / 2) / (1 + pull)
        reach = _Z * (mean * (1 - mean) / count + pull / count / 4) ** 0.5 / (1 + pull)
        return Estimate(mean, min(mean, max(0, centre - reach)), max(mean, min(1, centre + reach)))
    return normal_interval(values)


def normal_interval(values: np.ndarray) -> Estimate:
    """The mean of two or more independent values, with the normal interval."""
    mean = float(np.mean(values))
    reach = _Z * float(np.std(values, ddof=1)) / len(values) ** 0.5
    return Estimate(mean, mean - reach, mean + reach)
