"""Before a card's worlds are trusted, a few of them play their first steps beside the CPU."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.support.task_errors import place_of
from marl_comm.core.teams import RandomTeam

TRIAL_WORLDS, _MOVES, _EPISODE = 48, 8, 5  # more worlds than a block has, and episodes that end
_TOLERANCE = 1e-4
_MOST_ASTRAY = 0.02  # of the worlds' moves: the last bit of a sine can tip a comparison


def compare_with_cpu(env: BatchEnv, join: Callable[[BatchEnv], Any]) -> None:
    """Raise `TaskError` unless joined worlds step as `env`'s do. `env` is left as it was.

    Each step begins from the CPU's state, so that rounding cannot add up.
    """
    twin, team = _first_worlds(env), RandomTeam(seed=0)
    joined, astray, culprit = join(twin), 0, ""
    for _ in range(_MOVES * env.channel.calls):
        joined.load()
        action = team.act(twin.last)
        for name, values in zip(("moves", "messages", "priorities"), action, strict=False):
            if values is not None and (target := getattr(joined, name)) is not None:
                target[...] = values
        joined.step()
        expected, found = twin.step(*action).arrays(), joined.last.arrays()
        wrong = np.zeros(twin.num_envs, bool)
        for name, values in expected.items():
            near = np.isclose(
                np.asarray(found[name]), values, _TOLERANCE, _TOLERANCE, equal_nan=True
            )
            wrong |= ~near.reshape(twin.num_envs, -1).all(1)
            culprit = culprit or ("" if near.all() else name)
        astray += int(wrong.sum())
    if astray > _MOST_ASTRAY * _MOVES * twin.num_envs:
        raise place_of(env.task.rules.step).error(
            f"on the GPU, {env.spec.name} does not play as on the CPU: its {culprit} differs",
            "Look for an index out of range with NUMBA_BOUNDSCHECK=1, or use device='cpu'.",
        )


def _first_worlds(env: BatchEnv) -> BatchEnv:
    """A copy of them, with short episodes."""
    count = min(env.num_envs, TRIAL_WORLDS)
    twin = BatchEnv(
        copy.copy(env.task),  # whose params a level pool would take over
        count,
        name=env.spec.name,
        channel=env.channel,
        max_cycles=min(env.max_cycles, _EPISODE),
        autoreset=env.autoreset,
        eased_starts=env.eased_starts,
    )
    sizes = {name: len(array) for name, array in twin.arrays().items()}
    state = {name: array[: sizes[name]] for name, array in env.arrays().items()}
    twin.load_state_dict(state | {"begun": np.array([True])})
    return twin
