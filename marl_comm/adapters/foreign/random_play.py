"""Seeded random play of a foreign environment, to learn what its spaces do not say."""

from collections.abc import Callable, Sequence

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.foreign.agent_spaces import AgentSpaces
from marl_comm.adapters.foreign.env_copy import EnvCopy, Outcome
from marl_comm.adapters.foreign.generators import callers_generators_kept
from marl_comm.adapters.foreign.infos import EpisodeInfos

LENGTHS = (200, 400, 800, 1600, 3200)  # a trial grows through these until it has its answer


class RandomPlay:
    """Plays on when it is asked for more steps. An answer owes nothing to earlier questions."""

    def __init__(
        self, make: Callable[[], EnvCopy], seats: Sequence[AgentSpaces], limit: int | None
    ) -> None:
        self._make, self._seats, self._limit = make, seats, limit
        self._copy: EnvCopy | None = None
        self._restart()

    def close(self) -> None:
        """Close its copy. What was played is kept, and more is played from the start again."""
        if self._copy:
            self._copy.close()
        self._copy = None

    def rewards(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The first steps' rewards [step, agent], NaN if it did not act, and whether each ended."""
        self._play_to(steps)
        return np.array(self._rewards[:steps]), np.array(self._ends[:steps])

    def episodes(self) -> list[EpisodeInfos]:
        """The infos of some whole episodes or, if none ends, of the start of one."""
        for steps in LENGTHS:
            self._play_to(steps)
            if ended := sum(self._ends[:steps]):
                return self._episodes[:ended]
        return self._episodes[:1]

    def has_masks(self) -> bool:
        """Whether an agent had a mask in the first steps."""
        self._play_to(LENGTHS[0])
        return any(self._masked[: LENGTHS[0]])

    def _restart(self) -> None:
        self._draw = np.random.default_rng(0)
        self._rewards: list[list[float]] = []
        self._ends: list[bool] = []
        self._masked: list[bool] = []
        self._episodes: list[EpisodeInfos] = []
        self._length = 0

    def _play_to(self, steps: int) -> None:
        if len(self._ends) >= steps:
            return
        try:
            with callers_generators_kept():
                if not self._copy:
                    self._restart()
                    self._copy = self._make()
                while len(self._ends) < steps:
                    self._step(self._copy)
        except BaseException:  # such as Ctrl-C in a notebook, after which the trial is used again
            self._restart()
            self.close()
            raise

    def _step(self, copy: EnvCopy) -> None:
        seats = self._seats
        if not self._length:
            copy.reset(len(self._ends))
            self._episodes.append(EpisodeInfos(copy))
        self._masked.append(any(seat.mask(copy) is not None for seat in seats))
        acting = set(copy.agents)
        outcome = random_step(copy, seats, self._draw)
        self._episodes[-1].note(copy)
        ended = not copy.agents or self._length + 1 == self._limit
        self._length = 0 if ended else self._length + 1
        earned = outcome.rewards
        self._rewards.append(
            [earned.get(seat.agent, 0) if seat.agent in acting else np.nan for seat in seats]
        )
        self._ends.append(ended)


def random_step(copy: EnvCopy, seats: Sequence[AgentSpaces], draw: np.random.Generator) -> Outcome:
    """One step in which each agent plays any move that its mask allows."""
    actions, present = {}, set(copy.env.agents)
    for seat in seats:
        if seat.agent not in present:
            continue
        if isinstance(seat.move, spaces.Box):
            low, high = seat.move.low, seat.move.high
            if seat.moves.is_vast:  # which its environment may not survive
                low, high = np.clip(-1, low, high), np.clip(1, low, high)
            move = draw.uniform(low, high)
        else:
            allowed = seat.allowed(copy)
            move = (draw.random(seat.move.n) + (0 if allowed is None else allowed)).argmax()
        actions[seat.agent] = seat.act(move, copy)
    return copy.step(actions)
