"""Seeded random play of a foreign environment, to learn what its spaces do not say."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.foreign.agent_spaces import AgentSpaces
from marl_comm.adapters.foreign.env_copy import EnvCopy, Outcome
from marl_comm.adapters.foreign.generators import callers_generators_kept
from marl_comm.adapters.foreign.infos import EpisodeInfos

LENGTHS = (200, 400, 800, 1600, 3200)  # a trial grows through these until it has its answer
_REPEATED = 8  # steps that are played twice, to see whether a seed decides them


class RandomPlay:
    """Plays on when it is asked for more steps. An answer owes nothing to earlier questions."""

    def __init__(self, copy: EnvCopy, seats: Sequence[AgentSpaces], limit: int | None) -> None:
        self._copy, self._seats, self._limit = copy, seats, limit
        self._restart()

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
                while len(self._ends) < steps:
                    self._step()
        except BaseException:  # such as Ctrl-C in a notebook, after which the trial is used again
            self._restart()
            raise

    def _step(self) -> None:
        copy, seats = self._copy, self._seats
        if not self._length:
            copy.reset(len(self._ends))
            self._episodes.append(EpisodeInfos(copy.infos))
        self._masked.append(any(seat.mask(copy) is not None for seat in seats))
        acting = set(copy.agents)
        outcome = random_step(copy, seats, self._draw)
        self._episodes[-1].note(copy.infos)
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
            move = draw.uniform(seat.move.low, seat.move.high)
        else:
            allowed = seat.allowed(copy)
            move = (draw.random(seat.move.n) + (0 if allowed is None else allowed)).argmax()
        actions[seat.agent] = seat.act(move, copy)
    return copy.step(actions)


def repeats(make: Callable[[], EnvCopy], seats: Sequence[AgentSpaces]) -> bool:
    """Whether two copies that get the same seed and moves show and pay the same."""

    def play(copy: EnvCopy) -> list[Any]:
        draw, record = np.random.default_rng(0), list[Any]()
        for step in range(_REPEATED):
            if not step or not copy.agents:
                copy.reset(step)
            views = [seat.see(copy) for seat in seats if seat.agent in copy.obs]
            record.append(
                [np.asarray(p).tobytes() for view in views for p in view if p is not None]
            )
            record.append(random_step(copy, seats, draw)._replace(obs={}, infos={}))
        return record

    return play(make()) == play(make())
