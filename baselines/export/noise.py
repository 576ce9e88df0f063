"""Which of NumPy's distributions a part draws its noise from."""

from typing import Any

import numpy as np

_DISTRIBUTIONS = (
    "standard_normal",
    "random",
    "gumbel",
    "logistic",
    "laplace",
    "standard_exponential",
    "standard_cauchy",
)
_WITH_DTYPE = ("standard_normal", "random", "standard_exponential")  # float32 has its own stream


def noise_distribution(part: Any) -> str | None:
    """The method of a `Generator` that draws as `part.sample_noise` does. None if that is zeros."""
    noise = part.sample_noise(np.random.default_rng(0), (8, 2)).cpu().numpy()
    if not noise.any():
        return part.noise_distribution
    for name in _DISTRIBUTIONS:
        for keywords in ({}, {"dtype": np.float32})[: 1 + (name in _WITH_DTYPE)]:
            draws = getattr(np.random.default_rng(0), name)(size=noise.shape, **keywords)
            if np.allclose(noise, draws, atol=1e-6):
                return name
    if part.noise_distribution is None:
        raise ValueError(
            "a part's sample_noise draws in a way that team.json cannot name; have it return plain "
            "draws, such as rng.standard_normal's, and scale them where they are used, or give "
            "the part a noise_distribution"
        )
    return part.noise_distribution
