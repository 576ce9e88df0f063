"""What a foreign environment holds: the environments within it, and its random generators."""

import random
import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

Place = tuple[Any, ...]
"""The attributes, keys and indices that lead from an environment to something in it."""

_MOST_OBJECTS, _MOST_ITEMS = 20_000, 1024  # that are looked at: in all, and in one container
_PLAIN = (str, bytes, int, float, np.ndarray, np.generic, type, ModuleType, type(None))
_ENVS = (ParallelEnv, AECEnv, gymnasium.Env)
_WRAPPED = ("env", "_env", "aec_env", "par_env")


def contents(env: Any) -> Iterator[tuple[Place, Any]]:
    """The objects within `env`, the nearest first, and each once."""
    waiting: deque[tuple[Place, Any]] = deque([((), env)])
    seen = {id(env)}
    while waiting:
        place, value = waiting.popleft()
        yield place, value
        for key, part in islice(_items(value), _MOST_ITEMS):
            if len(seen) < _MOST_OBJECTS and id(part) not in seen and not isinstance(part, _PLAIN):
                seen.add(id(part))
                waiting.append(((*place, key), part))


def innermost(env: Any) -> Any:
    """The environment under all wrappers, including those that have no `unwrapped`."""
    seen = {id(env)}
    while True:
        held = (getattr(env, "__dict__", {}).get(name) for name in _WRAPPED)
        inner = next((part for part in held if isinstance(part, _ENVS)), None)
        if inner is None or id(inner) in seen:
            return env
        seen.add(id(inner))
        env = inner


def generators_in(env: Any) -> dict[Place, Any]:
    """Its generators of NumPy, of `random` and of torch."""
    torch = getattr(sys.modules.get("torch"), "Generator", random.Random)
    kinds = (np.random.Generator, np.random.RandomState, random.Random, torch)
    return {
        place: value
        for place, value in contents(env)
        if isinstance(value, kinds) and not isinstance(value, random.SystemRandom)
    }


def state_of(generator: Any) -> str:
    """Equal for two generators that will give the same numbers."""
    state: Any
    if isinstance(generator, np.random.Generator):
        state = generator.bit_generator.state
    elif isinstance(generator, random.Random):
        state = generator.getstate()
    elif isinstance(generator, np.random.RandomState):
        state = generator.get_state(legacy=False)
    else:
        state = generator.get_state().tolist()
    return repr(state)


def reseed(generator: Any, seed: int) -> None:
    """In place, since the environment's parts may each hold it."""
    if isinstance(generator, np.random.Generator):
        bits: Any = generator.bit_generator
        bits.state = type(bits)(seed).state
    else:
        getattr(generator, "manual_seed", generator.seed)(seed)


def _items(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        return ((key, part) for key, part in value.items() if isinstance(key, str | int))
    if isinstance(value, list | tuple):
        return enumerate(value)
    own = getattr(value, "__dict__", None)
    return iter(own.items() if isinstance(own, dict) else ())
