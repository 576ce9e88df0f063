"""Teams that need no training: random and scripted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.checking.declaration import check_rule
from marl_comm.core.jit import rng
from marl_comm.core.jit.compiler import compile_entry, rule
from marl_comm.core.jit.rows import fill, read_one_hot
from marl_comm.core.task import pack, records
from marl_comm.core.worlds import Action, Step

__all__ = ["RandomTeam", "ScriptedTeam"]


class RandomTeam:
    """Uniform among the unmasked moves, the messages and the priorities."""

    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, step: Step) -> Action:
        """The arguments of the next call."""
        spec, team, draw = step.spec, step.active.shape, self._rng
        if spec.controls:
            moves = draw.uniform(-1, 1, (*team, spec.controls))
        else:
            moves = (draw.random(step.mask.shape) + step.mask).argmax(-1)
        shape = (*team, *spec.message_shape)
        messages: np.ndarray | None = None
        if spec.channel.vector:
            messages = draw.uniform(-1, 1, shape)
        elif spec.channel.symbols:
            messages = draw.integers(0, 1 + spec.channel.num_messages, shape)
        if spec.channel.capacity:
            return moves, messages, draw.uniform(-1, 1, team).astype(np.float32)
        return moves, messages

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

    With rounds it listens in every call. What it would have said with a move, it says in the last
    exchange before the next, so that it is heard as soon as without them. It says the same to
    every address, and its priorities tie.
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
        self._controls, self._spec = task.controls, spec
        slots = spec.slots if self.talks else 0
        self._heard = np.zeros((*team, slots), np.int64)  # the latest since an agent's last move
        self._moves, self._messages = np.zeros(team, np.int64), np.zeros(team, np.int64)
        self._unsaid, self._speaks_first = np.zeros(team, np.int64), script.speaks_first
        vocabulary = (spec.channel.symbols, spec.channel.length, task.channel.num_messages)
        self._fixed = (
            self._memory,
            records(fields, 1),
            pack(task.params),
            self._heard,
            (spec.world_view_size, spec.view_size, spec.channel.rounds, *vocabulary),
            self._moves,
            self._messages,
        )
        example = (*self._sights(env.last), *self._fixed)
        self._play = compile_entry(_build_player(script.act), example, f"{spec.name}'s script")

    def act(self, step: Step) -> Action:
        """The arguments of the next call."""
        if step.active.shape != self._moves.shape:
            raise ValueError("this scripted team was made for another environment")
        self._play(*self._sights(step), *self._fixed)
        moves = self._moves.copy() if self._controls is None else self._controls[self._moves]
        spec, messages = self._spec, None
        if self.talks:
            messages = self._in_rounds(step) if spec.channel.rounds else self._messages.copy()
        if spec.addresses and messages is not None:
            messages = messages[..., None].repeat(spec.addresses, -1)
        if spec.channel.capacity:
            return moves, messages, np.zeros(self._moves.shape, np.float32)
        return moves, messages

    def state_dict(self) -> dict[str, Any]:
        """All that `load_state_dict` needs to go on identically."""
        state: dict[str, Any] = {"memory": np.asarray(self._memory).view(np.uint8).copy()}
        if self._spec.channel.rounds:
            state |= {"heard": self._heard.copy(), "unsaid": self._unsaid.copy()}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`."""
        np.asarray(self._memory).view(np.uint8)[...] = state["memory"]
        if self._spec.channel.rounds:
            self._heard[:], self._unsaid[:] = state["heard"], state["unsaid"]

    def _in_rounds(self, step: Step) -> np.ndarray | None:
        """The messages of this call, on a channel with rounds."""
        ahead = self._spec.channel.rounds - step.round[0]  # calls before the move
        self._unsaid[step.entered] = 0
        if ahead == 0:
            self._unsaid[:] = self._messages
        if ahead != 1:
            return None
        if not self._speaks_first:
            return self._unsaid.copy()
        memory = self._memory.copy()  # decide as for the move, and then forget having done so
        self._play(*self._sights(step)[:-1], step.round + 1, *self._fixed)
        self._memory[:] = memory
        return self._messages.copy()

    @staticmethod
    def _sights(step: Step) -> tuple[np.ndarray, ...]:
        return step.vector, step.active, step.entered, step.round


def _build_player(act: Callable[..., tuple[int, int]]) -> Callable[..., None]:
    def play(
        vector: np.ndarray,
        active: np.ndarray,
        entered: np.ndarray,
        call: np.ndarray,
        memory: np.ndarray,
        blank: np.ndarray,
        params: np.ndarray,
        heard: np.ndarray,
        sizes: tuple[int, int, int, int, int, int],
        moves: np.ndarray,
        messages: np.ndarray,
    ) -> None:
        view_size, inbox_start, rounds, symbols, length, known = sizes
        for env in range(active.shape[0]):
            for agent in range(active.shape[1]):
                notes: Any = memory[env, agent]
                if entered[env, agent]:
                    stream = notes.rng[0]
                    memory[env, agent] = blank[0]
                    notes.rng[0] = stream
                moves[env, agent] = messages[env, agent] = 0
                if not active[env, agent]:
                    continue
                row, latest = vector[env, agent], heard[env, agent]
                if call[env] == 0:
                    fill(latest, 0)
                _read_inbox(row[inbox_start:], symbols, length, known, latest)
                if call[env] == rounds:
                    action = act(row[:view_size], latest, notes, params[0])
                    moves[env, agent], messages[env, agent] = action
                    notes.t += 1

    return play


@rule
def _read_inbox(
    inbox: np.ndarray, symbols: int, length: int, known: int, heard: np.ndarray
) -> None:
    """Note each arriving message's number. One that the script does not know is as silence."""
    for slot in range(len(heard)):
        at, number = slot * (1 + symbols * length), 0
        if inbox[at] > 0:
            for place in range(length):
                number = number * symbols + read_one_hot(inbox, at + 1 + place * symbols, symbols)
            if number < known:
                heard[slot] = number + 1
