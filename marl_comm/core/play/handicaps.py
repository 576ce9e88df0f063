"""Making partners slow, clumsy or mute, as people are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from marl_comm.core.teams import RandomTeam
from marl_comm.core.worlds import Step


class Handicap(NamedTuple):
    """What holds a player back for an episode. The chances are for each move."""

    lag: float = 0.0  # that it repeats its last move
    pause: float = 0.0  # that it begins to make move 0, which in most tasks does nothing
    pause_steps: int = 1
    slip: float = 0.0  # that its move is a random one
    mute: bool = False


_OF_MOVES = (
    Handicap(),
    Handicap(lag=0.3),
    Handicap(lag=0.6),
    Handicap(pause=0.4),
    Handicap(pause=0.1, pause_steps=5),
    Handicap(pause=0.04, pause_steps=25),
    Handicap(slip=0.1),
    Handicap(slip=0.25),
)
VARIED = (*_OF_MOVES, *(handicap._replace(mute=True) for handicap in _OF_MOVES))


class Handicaps:
    """Draws one of `pool` for each of some seats, whenever its agent enters."""

    def __init__(self, pool: Sequence[Handicap], seats: list[int], step: Step, seed: int) -> None:
        self._pool, self._seats = np.array(pool, np.float64), seats
        self._rng, self._random = np.random.default_rng([seed, 5]), RandomTeam(seed)
        shape = (len(step.active), len(seats))
        self._drawn, self._paused = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        self._last = np.zeros((*shape, *[step.spec.controls] * bool(step.spec.controls)))

    def apply(self, step: Step, moves: np.ndarray, messages: np.ndarray | None) -> None:
        """Change the team's action in those seats."""
        entered, own = step.entered[:, self._seats], moves[:, self._seats]
        self._drawn[entered] = self._rng.integers(len(self._pool), size=entered.sum())
        self._paused[entered] = self._last[entered] = 0
        lag, pause, pause_steps, slip, mute = np.moveaxis(self._pool[self._drawn], -1, 0)
        if messages is not None:
            envs, columns = np.nonzero(mute)
            messages[envs, np.take(self._seats, columns)] = 0
        if step.round[0] < step.spec.channel.rounds:
            return
        lags, pauses, slips = self._rng.random((3, *entered.shape)) < (lag, pause, slip)
        self._paused[pauses] = pause_steps[pauses]
        own[lags] = self._last[lags]
        own[slips] = self._random.act(step)[0][:, self._seats][slips]
        own[self._paused > 0] = 0
        self._paused -= self._paused > 0
        self._last[:] = moves[:, self._seats] = own

    def state_dict(self) -> dict[str, Any]:
        arrays = {"drawn": self._drawn, "paused": self._paused, "last": self._last}
        streams = {"rng": self._rng.bit_generator.state, "random": self._random.state_dict()}
        return {name: array.copy() for name, array in arrays.items()} | streams

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._drawn[:], self._paused[:] = state["drawn"], state["paused"]
        self._last[:], self._rng.bit_generator.state = state["last"], state["rng"]
        self._random.load_state_dict(state["random"])
