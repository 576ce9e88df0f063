"""An agent that a user has written in Python, as a partner in any seat."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from marl_comm.adapters.codec import Codec
from marl_comm.core.play.partners import filled_in
from marl_comm.core.worlds import Action, Step, Team, Worlds

_NAME = re.compile(r"(.+\.py|[\w.]+):[A-Za-z_][\w.]*")


def is_own_agent(partner: object) -> bool:
    """Whether it is a class or a function, or names one as `module:name` or `file.py:name`."""
    if isinstance(partner, str):
        return bool(_NAME.fullmatch(partner)) and not Path(partner).is_dir()
    return callable(partner)


def with_own_agents(pools: Mapping[int, Sequence[Any]]) -> dict[int, list[Any]]:
    """The partners of each seat, with the user's own agents as `make_partners` takes them."""

    def seated(partner: Any) -> Any:
        if not is_own_agent(partner):
            return partner
        return OwnAgent(partner, tuple(seat for seat, pool in pools.items() if partner in pool))

    return {seat: list(map(seated, pool)) for seat, pool in pools.items()}


@dataclass(frozen=True)
class OwnAgent:
    """Makes the team that plays these seats."""

    given: Any
    seats: tuple[int, ...]

    def __call__(self, worlds: Worlds, seed: int | None) -> Team:
        from marl_comm.adapters.foreign.loading import load_factory

        kind = load_factory(self.given) if isinstance(self.given, str) else self.given
        return _OwnTeam(kind, self.seats, worlds, seed)


class _OwnTeam:
    """An instance for each seat of each world, which sees what PettingZoo's would."""

    def __init__(self, kind: Any, seats: Sequence[int], worlds: Worlds, seed: int | None) -> None:
        spec, rng = worlds.spec, np.random.default_rng(seed)
        self._codec = codec = Codec(spec, "dict")
        self._name = getattr(kind, "__name__", repr(kind))
        self._acts: dict[tuple[int, int], Any] = {}
        self._resets: dict[tuple[int, int], Any] = {}
        for env in range(worlds.num_envs):
            for seat in seats:
                agent = spec.agents[seat]
                offered = {"agent": agent, "layout": spec.layout, "seed": int(rng.integers(2**63))}
                offered["observation_space"] = codec.observation_spaces[agent]
                offered["action_space"] = codec.encodings[agent].space
                player = kind(**_taken(kind, offered)) if inspect.isclass(kind) else kind
                act: Any = getattr(player, "act", player)
                if not callable(act):
                    raise TypeError(f"{self._name} needs a method act(obs) that gives an action")
                self._acts[env, seat], self._resets[env, seat] = act, getattr(player, "reset", None)
        self._takes_mask = bool(_taken(act, {"mask": None}))

    def act(self, step: Step) -> Action:
        action = filled_in(step, None)
        for (env, seat), act in self._acts.items():
            if step.ended[env] or not step.active[env, seat]:
                continue
            if step.entered[env, seat] and not step.round[env] and self._resets[env, seat]:
                self._resets[env, seat]()
            agent = step.spec.agents[seat]
            obs = self._codec.to_observation(agent, step.vector[env, seat], step.image[env, seat])
            chosen = act(obs, mask=step.mask[env, seat].copy()) if self._takes_mask else act(obs)
            for whole, own in zip(action, self._split(agent, chosen), strict=True):
                if whole is not None:
                    whole[env, seat] = own
        return action

    def _split(self, agent: str, chosen: Any) -> tuple[Any, ...]:
        """A move alone is made in silence."""
        encoding = self._codec.encodings[agent]
        try:
            return encoding.split(chosen if isinstance(chosen, Mapping) else encoding.join(chosen))
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self._name}, as {agent}, gave {chosen!r}: {error}") from None


def _taken(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    names = inspect.signature(function).parameters
    return {name: value for name, value in offered.items() if name in names}
