"""Curriculum starts: worlds part-way through an episode, by default the scripted team's."""

from typing import Protocol, runtime_checkable

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.jit.driver import CORE_FIELDS
from marl_comm.core.task import Task, records
from marl_comm.core.teams import ScriptedTeam

_EPISODES = 256
_MAX_STARTS = 8192
_MAX_BYTES = 32 * 2**20


@runtime_checkable
class HasStartStates(Protocol):
    """A task that knows better starts than those of its scripted team."""

    def eased_starts(self) -> np.ndarray:
        """Records with the fields of the task's `world`, the same on every call.

        They may have a field `t` too. At -n, the episode is truncated after at most n steps.
        """


def eased_starts(task: Task, name: str) -> np.ndarray:
    """The worlds that a curriculum begins episodes in, the same on every call."""
    if not isinstance(task, HasStartStates):
        return _scripted_starts(task, name)
    own = task.eased_starts()
    starts = records({**CORE_FIELDS, **task.world}, len(own))
    for field in [*task.world, *{"t"}.intersection(own.dtype.names or ())]:
        starts[field] = own[field]
    starts.eased = True
    return starts


def _scripted_starts(task: Task, name: str) -> np.ndarray:
    """Worlds drawn evenly from the steps of scripted episodes."""
    env = BatchEnv(task, _EPISODES, name=name, autoreset=False)
    team, step = ScriptedTeam(env, seed=0), env.reset(seed=0)
    draw = np.random.default_rng(0)
    limit = max(1, min(_MAX_STARTS, _MAX_BYTES // env.worlds.itemsize))
    starts = np.zeros(limit, env.worlds.dtype).view(np.recarray)
    seen = 0
    while not step.ended.all():
        # Reservoir sampling keeps memory flat however long the episodes are.
        playing = np.flatnonzero(~step.ended)
        order = seen + np.arange(len(playing))
        places = np.where(order < limit, order, draw.integers(0, order + 1))
        starts[places[places < limit]] = env.worlds[playing[places < limit]]
        seen += len(playing)
        step = env.step(*team.act(step))
    starts.eased, starts.team_return = True, 0.0
    return starts[:seen]
