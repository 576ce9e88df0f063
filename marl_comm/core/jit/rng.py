"""Random streams for compiled code: SplitMix64 (Steele, Lea and Flood, 2014).

A stream is an array of one uint64, so a world can carry its own, and be copied with it.
"""

import math
from typing import Any

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.support.errors import whole_number

TASK, CHANNEL, SCRIPT = range(3)  # one seed feeds these purposes, each with streams of its own

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


def streams(seed: int | None, purpose: int, count: int) -> np.ndarray:
    """`count` streams as [count, 1]. The first n are the same whatever `count` is."""
    entropy = None if seed is None else whole_number("seed", seed, 0)
    key = np.random.SeedSequence(entropy, spawn_key=(purpose,)).generate_state(1, np.uint64)
    return _mix(key + np.arange(count, dtype=np.uint64) * _STRIDE).reshape(count, 1)


@rule
def _mix(z: Any) -> Any:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@rule
def random_bits(rng: np.ndarray) -> np.uint64:
    """The next 64 bits of the stream."""
    rng[0] += _STRIDE
    return _mix(rng[0])


@rule
def random(rng: np.ndarray) -> float:
    """Uniform in [0, 1)."""
    return float(np.int64(random_bits(rng) >> np.uint64(11))) * 2.0**-53


@rule
def uniform(rng: np.ndarray, low: float, high: float) -> float:
    """Uniform in [low, high)."""
    return low + (high - low) * random(rng)


@rule
def randint(rng: np.ndarray, count: int) -> int:
    """Uniform among 0 to `count` - 1."""
    return int(random(rng) * count)


@rule
def chance(rng: np.ndarray, probability: float) -> bool:
    """True with this probability."""
    return random(rng) < probability


@rule
def normal(rng: np.ndarray) -> float:
    """Standard normal, by the Box-Muller transform."""
    return math.sqrt(-2.0 * math.log(1.0 - random(rng))) * math.cos(2.0 * math.pi * random(rng))
