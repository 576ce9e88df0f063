"""Teams that need no training: random and scripted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from marl_comm.core import rng
from marl_comm.core.batch import BatchEnv
from marl_comm.core.compiler import compile_entry, rule
from marl_comm.core.rows import read_one_hot
from marl_comm.core.statement import check_rule
from marl_comm.core.task import pack, records
from marl_comm.core.worlds import Step

__all__ = ["RandomTeam", "ScriptedTeam"]


class RandomTeam:
    """Uniform among the unmasked moves, and among the messages."""

    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray | None]:
        """The moves and messages for the next step."""
        spec, team, draw = step.spec, step.active.shape, self._rng
        if spec.controls:
            moves = draw.uniform(-1, 1, (*team, spec.controls))
        else:
            moves = (draw.random(step.mask.shape) + step.mask).argmax(-1)
        if spec.channel.vector:
            return moves, draw.uniform(-1, 1, (*team, spec.channel.vector))
        if spec.channel.symbols:
            return moves, draw.integers(0, 1 + spec.channel.num_messages, team)
        return moves, None

    def state_dict(self) -> dict[str, Any]:
        """All that `load_state_dict` needs to go on identically."""
        return {"rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`."""
        self._rng.bit_generator.state = state["rng"]


class ScriptedTeam:
    """The task's own team, which acts from each agent's view and inbox alone.

    It speaks in the words of the task's default channel. On a channel that cannot carry them,
    or if `silent`, it is the task's best silent script instead.
    """

    def __init__(self, env: BatchEnv, seed: int | None = None, *, silent: bool = False) -> None:
        task, spec = env.task, env.spec
        self.talks = not silent and 0 < task.channel.num_messages <= spec.channel.num_messages
        script = task.script if self.talks else task.silent_script or task.script
        check_rule(script.act, "act")
        team = (env.num_envs, len(spec.agents))
        fields = {"rng": (np.uint64, (1,)), "t": np.int64, **script.memory}
        self._memory = records(fields, team)
        self._memory.rng[:] = rng.streams(seed, rng.SCRIPT, team[0] * team[1]).reshape(*team, 1)
        self._controls = task.controls
        self._moves, self._messages = np.zeros(team, np.int64), np.zeros(team, np.int64)
        vocabulary = (spec.channel.symbols, spec.channel.length, task.channel.num_messages)
        self._fixed = (
            self._memory,
            records(fields, 1),
            pack(task.params),
            np.zeros(spec.slots if self.talks else 0, np.int64),
            (spec.view_size, *vocabulary),
            self._moves,
            self._messages,
        )
        example = (*self._sights(env.last), *self._fixed)
        self._play = compile_entry(_build_player(script.act), example, f"{spec.name}'s script")

    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray | None]:
        """The moves and messages for the next step."""
        if step.active.shape != self._moves.shape:
            raise ValueError("this scripted team was made for another environment")
        self._play(*self._sights(step), *self._fixed)
        moves = self._moves.copy() if self._controls is None else self._controls[self._moves]
        return moves, self._messages.copy() if self.talks else None

    def state_dict(self) -> dict[str, Any]:
        """All that `load_state_dict` needs to go on identically."""
        return {"memory": np.asarray(self._memory).view(np.uint8).copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`."""
        np.asarray(self._memory).view(np.uint8)[...] = state["memory"]

    @staticmethod
    def _sights(step: Step) -> tuple[np.ndarray, ...]:
        return step.vector, step.active, step.entered


def _build_player(act: Callable[..., tuple[int, int]]) -> Callable[..., None]:
    def play(
        vector: np.ndarray,
        active: np.ndarray,
        entered: np.ndarray,
        memory: np.ndarray,
        blank: np.ndarray,
        params: np.ndarray,
        heard: np.ndarray,
        sizes: tuple[int, int, int, int],
        moves: np.ndarray,
        messages: np.ndarray,
    ) -> None:
        view_size, symbols, length, known = sizes
        for env in range(active.shape[0]):
            for agent in range(active.shape[1]):
                notes: Any = memory[env, agent]
                if entered[env, agent]:
                    stream = notes.rng[0]
                    memory[env, agent] = blank[0]
                    notes.rng[0] = stream
                moves[env, agent] = messages[env, agent] = 0
                if active[env, agent]:
                    row = vector[env, agent]
                    _read_inbox(row[view_size:], symbols, length, known, heard)
                    action = act(row[:view_size], heard, notes, params[0])
                    moves[env, agent], messages[env, agent] = action
                    notes.t += 1

    return play


@rule
def _read_inbox(
    inbox: np.ndarray, symbols: int, length: int, known: int, heard: np.ndarray
) -> None:
    """Each slot's message number. One that the script does not know counts as silence."""
    for slot in range(len(heard)):
        at, number = slot * (1 + symbols * length), 0
        for place in range(length):
            number = number * symbols + read_one_hot(inbox, at + 1 + place * symbols, symbols)
        heard[slot] = number + 1 if inbox[at] > 0 and number < known else 0
