"""Whether the copies of a foreign environment play independent episodes, and making them do so."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from marl_comm.adapters.foreign.agent_spaces import AgentSpaces
from marl_comm.adapters.foreign.contents import contents, generators_in, innermost, state_of
from marl_comm.adapters.foreign.env_copy import EnvCopy, Handling
from marl_comm.adapters.foreign.generators import callers_generators_kept
from marl_comm.adapters.foreign.random_play import random_step

_STEPS = 16  # of an episode, that are compared
_EPISODES = 8  # that are compared, or as many as take twice those steps
_REPEATS = 6  # of a trial, before an environment is refused for it

_log = logging.getLogger("marl_comm")


class Independence(NamedTuple):
    """What it takes for copies to be independent, or why they cannot be."""

    handling: Handling = Handling()
    fault: str | None = None  # the refusal for whoever would train on copies, or score them


@callers_generators_kept()
def examine(make: Callable[[], Any], seats: Sequence[AgentSpaces], name: str) -> Independence:
    """Play a few copies against each other. At most two are open at once."""
    with closing(EnvCopy.made(make, 0)) as one, closing(EnvCopy.made(make, 1)) as other:
        handling = Handling(generators=_deaf_generators(one, other))
        has_method = callable(getattr(innermost(one.env), "seed", None))
        # Gymnasium's normalising wrappers go on learning, so no episode of theirs repeats.
        learns = any(
            "_update_running_mean" in getattr(x, "__dict__", ()) for _, x in contents(one.env)
        )
    trials = _Trials(make, seats, handling)
    alone, beside = trials.alone(), trials.beside_another()
    series, repeated = alone
    if beside != series:
        if _repeats(trials.alone, alone) and _repeats(trials.beside_another, beside):
            fault = (
                f"the copies of {name} share their state, so a step in one changes another; keep "
                "all that changes, generators too, in objects that are made anew for each copy"
            )
            return Independence(handling, fault)
        _log.warning(
            "%s gives other episodes for the same seed, so runs on it cannot be repeated; "
            "seed its generator in reset(seed=...).",
            name,
        )
    elif any(episode != series[0] for episode in repeated) and not learns:
        if trials.heeds_seed() or not _repeats(trials.alone, alone):
            return Independence(handling)
        handling = replace(handling, method=has_method)
        if not (has_method and _Trials(make, seats, handling).heeds_seed()):
            fault = (
                f"{name} ignores the seed of reset(), so all its copies would play the same "
                "series of episodes; draw what differs between episodes from that seed"
            )
            return Independence(handling, fault)
    return Independence(handling)


def _repeats(trial: Callable[[], Any], found: Any) -> bool:
    """An environment that is seldom random may give the same results once by chance."""
    return all(trial() == found for _ in range(_REPEATS))


def _deaf_generators(one: EnvCopy, other: EnvCopy) -> tuple[Any, ...]:
    """The places of the generators that begin alike in every copy, and that no reset seeds."""

    def after_reset(copy: EnvCopy, seed: int) -> dict[Any, str]:
        copy.reset(seed)
        return {place: state_of(own) for place, own in generators_in(copy.env).items()}

    first, twin = after_reset(one, 1), after_reset(other, 1)
    second, again = after_reset(one, 2), after_reset(one, 1)
    shared = {id(own) for own in generators_in(other.env).values()}
    return tuple(
        place
        for place, own in generators_in(one.env).items()
        if id(own) not in shared
        and first.get(place) == twin.get(place, "")
        and not first[place] == again[place] != second.get(place)
    )


class _Trials:
    """Short episodes of fresh copies, all with the same random moves."""

    def __init__(
        self, make: Callable[[], Any], seats: Sequence[AgentSpaces], handling: Handling
    ) -> None:
        self._make, self._seats, self._handling = make, seats, handling

    def alone(self) -> tuple[list[Any], list[Any]]:
        """Episodes from several seeds, and then as many from the first seed."""
        with self._fresh() as copy:
            episodes = self._series(copy)
            return episodes, [self._episode(copy, 0) for _ in episodes]

    def beside_another(self) -> list[Any] | None:
        """The same episodes, while a second copy plays others. None if that breaks either."""
        draw = np.random.default_rng(1)
        with self._fresh() as copy, self._fresh() as other:
            other.reset(_EPISODES)

            def meddle() -> None:
                if not other.agents or draw.random() < 0.25:
                    other.reset(int(draw.integers(2**31)))
                else:
                    random_step(other, self._seats, draw)

            try:
                return self._series(copy, meddle)
            except (LookupError, AssertionError, AttributeError, ValueError, RuntimeError):
                return None

    def heeds_seed(self) -> bool:
        """Whether fresh copies differ for different seeds."""
        with self._fresh() as copy:
            usual = self._series(copy)
        with self._fresh() as copy:
            return self._series(copy, first_seed=_EPISODES) != usual

    def _fresh(self) -> closing[EnvCopy]:
        return closing(EnvCopy.made(self._make, 0, self._handling))

    def _series(
        self, copy: EnvCopy, meddle: Callable[[], None] | None = None, first_seed: int = 0
    ) -> list[Any]:
        episodes: list[Any] = []
        while len(episodes) < _EPISODES and sum(map(len, episodes)) < 2 * _STEPS:
            episodes.append(self._episode(copy, first_seed + len(episodes), meddle))
        return episodes

    def _episode(
        self, copy: EnvCopy, seed: int, meddle: Callable[[], None] | None = None
    ) -> list[Any]:
        """For each step, what the agents saw before it, and its rewards and end flags."""
        draw, steps = np.random.default_rng(0), list[Any]()
        copy.reset(seed)
        while copy.agents and len(steps) < _STEPS:
            views = [seat.see(copy) for seat in self._seats if seat.agent in copy.obs]
            seen = [np.asarray(p).tobytes() for view in views for p in view if p is not None]
            if meddle:
                meddle()
            steps.append((seen, random_step(copy, self._seats, draw)._replace(obs={}, infos={})))
        return steps
