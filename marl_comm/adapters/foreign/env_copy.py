"""One copy of a foreign environment, whose results come in one checked form."""

import contextlib
import inspect
import math
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from marl_comm.adapters.foreign import flags
from marl_comm.adapters.foreign.closing import close_copy
from marl_comm.adapters.foreign.contents import Place, generators_in, innermost, reseed
from marl_comm.adapters.foreign.generators import GlobalGenerators

_RESULTS = {
    "reset": ("observations", "infos"),
    "step": ("observations", "rewards", "terminations", "truncations", "infos"),
}
_COMMON = "__common__"  # RLlib's key for the infos that are of no one agent


class Outcome(NamedTuple):
    """What a parallel environment's `step` returns, each by agent."""

    obs: dict[Any, Any]
    rewards: dict[Any, float]
    terminated: dict[Any, bool]
    truncated: dict[Any, bool]
    infos: dict[Any, Any]


@dataclass(frozen=True)
class Handling:
    """What an environment's habits ask of whoever makes copies of it."""

    generators: tuple[Place, ...] = ()  # that its `reset` does not seed, so that we do
    method: bool = False  # whether to call its `seed()` before a reset
    closes: bool = True  # false if every copy is one object, which is then the user's


class EnvCopy:
    """Resets and steps `env`, and keeps the `obs` and `infos` that it last gave."""

    def __init__(self, env: Any, generators: GlobalGenerators | None = None) -> None:
        self.env, self._generators = env, generators
        self.obs: dict[Any, Any] = {}
        self.infos: dict[Any, Any] = {}
        self._latest: dict[Any, Any] = {}  # each agent's observation, also from earlier steps
        self._done: set[Any] = set()  # still listed, though their last flag was an end
        self.timed_out: list[Any] = []  # those whose time was up in the last step
        self.common: dict[Any, Any] = {}  # the part of the infos that is of no one agent
        self._roster_size = 0  # at the last reset
        self._keywords = keywords_of_reset(env)
        self._handling, self._own = Handling(), list[Any]()  # and the generators that it names
        self._closer: weakref.finalize[..., Self] | None = None

    @classmethod
    def made(
        cls, make: Callable[[], Any], number: int = 0, handling: Handling | None = None
    ) -> Self:
        """A new copy, with global generators of its own. `number` seeds what `make` draws.

        It is closed by `close`, or else once it is dropped, or at the end of the process.
        """
        generators = GlobalGenerators(number)
        with generators.in_use():
            copy = cls(make(), generators)
        handling = handling or Handling()
        if handling.closes:
            copy._closer = weakref.finalize(copy, close_copy, copy.env)
        if handling.generators:
            copy.reset(number)  # what it draws only once, such as a map, stays as it would be
            found = generators_in(copy.env)
            copy._own = [found[place] for place in handling.generators if place in found]
        copy._handling = handling
        return copy

    @property
    def agents(self) -> list[Any]:
        """Those in play. Some environments go on listing an agent whose part has ended."""
        return [agent for agent in self.env.agents if agent not in self._done]

    def reset(self, seed: int | None, options: Any = None) -> None:
        """Begin an episode."""
        if self._generators and seed is not None:
            self._generators.seed(seed)
        given = {"seed": seed, "options": options}
        with self._own_generators():
            if seed is not None:
                self._seed_its_parts(seed)
            results = self.env.reset(**{name: given[name] for name in self._keywords})
        obs, infos = _returned(results, "reset")
        self._check_roster()
        self.obs, self.timed_out = _given(obs), []
        self.infos, self._latest, self._done = self._by_agent(infos), dict(self.obs), set()

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Play an action for each of `env.agents`, as the environment takes it.

        An agent whose time is up and that gets no last observation keeps its latest.
        """
        acted = self.agents
        with self._own_generators():
            results = self.env.step(actions)
        obs, rewards, terminated, truncated, infos = _returned(results, "step")
        self.infos = self._by_agent(infos)
        terminated, truncated = flags.by_agent(terminated, acted), flags.by_agent(truncated, acted)
        for agent, info in self.infos.items():
            if terminated.get(agent) and flags.one_flag(info.get(flags.TIME_LIMIT, False)):
                terminated[agent], truncated[agent] = False, True
        self._done = {
            agent
            for agent in self.env.agents
            if terminated.get(agent)
            or truncated.get(agent)
            or (agent in self._done and agent not in terminated and agent not in truncated)
        }
        self.obs, present = _given(obs), set(self.agents)
        self._latest |= self.obs
        self.timed_out = [
            a for a in acted if not terminated.get(a) and (truncated.get(a) or not present)
        ]
        for agent in self._latest.keys() & self.timed_out:
            self.obs[agent] = flags.last_observation(self.infos.get(agent, {}), self._latest[agent])
        earned = {agent: _one_number(reward, agent) for agent, reward in rewards.items()}
        return Outcome(self.obs, earned, terminated, truncated, self.infos)

    def close(self) -> None:
        """Close the environment, if `made` made it and it is still open."""
        if self._closer:
            self._closer()

    def disown(self) -> None:
        """Leave the closing to someone else."""
        if self._closer:
            self._closer.detach()

    def _check_roster(self) -> None:
        roster = getattr(self.env, "possible_agents", None) or ()
        if len(roster) < self._roster_size and self.env.agents is self.env.possible_agents:
            raise ValueError(
                "the environment's possible_agents has shrunk, as it does when agents is the same "
                "list; copy it in reset(), with self.agents = list(self.possible_agents)"
            )
        self._roster_size = len(roster)

    def _seed_its_parts(self, seed: int) -> None:
        if self._handling.method:
            innermost(self.env).seed(seed)
        if self._own:
            seeds = np.random.SeedSequence(seed).generate_state(len(self._own)).tolist()
            for generator, own in zip(self._own, seeds, strict=True):
                reseed(generator, own)

    def _own_generators(self) -> contextlib.AbstractContextManager[None]:
        return self._generators.in_use() if self._generators else contextlib.nullcontext()

    def _by_agent(self, infos: dict[Any, Any]) -> dict[Any, Any]:
        """Entries that are under no agent's name go to every agent."""
        roster = getattr(self.env, "possible_agents", self.obs)
        others = infos.keys() - roster
        self.common = {}
        if not others:
            return {agent: info or {} for agent, info in infos.items()}
        common = self.common = {name: value for name, value in infos.items() if name in others}
        common |= common.pop(_COMMON, {})
        shown = [agent for agent in roster if agent in infos or agent in self.obs]
        return {agent: common | (infos.get(agent) or {}) for agent in shown}


def _one_number(reward: Any, agent: Any) -> float:
    """A reward as a float, from a number or from an array, a tensor or a list that holds one."""
    if not isinstance(reward, float | int):
        parts = reward.tolist() if hasattr(reward, "tolist") else reward
        values = np.ravel(list(parts.values()) if isinstance(parts, Mapping) else parts)
        if len(values) > 1:
            raise ValueError(
                f"{agent}'s reward has {len(values)} objectives, and a team learns from one; wrap "
                "the environment to return one number, such as their weighted sum"
            )
        if not len(values) or values.dtype.kind not in "biuf":
            raise TypeError(f"{agent}'s reward must be a number, not {reward!r}")
        reward = values[0]
    if not math.isfinite(reward):
        raise ValueError(f"{agent}'s reward is {reward}; make the environment's rewards finite")
    return float(reward)


def _given(obs: dict[Any, Any]) -> dict[Any, Any]:
    return {agent: seen for agent, seen in obs.items() if seen is not None}


def _returned(results: Any, method: str) -> list[dict[Any, Any]]:
    names = _RESULTS[method]
    whole = isinstance(results, tuple | list) and len(results) == len(names)
    if not whole or not all(isinstance(part, Mapping) for part in results):
        raise TypeError(
            f"the environment's {method}() must return ({', '.join(names)}), each a dict by agent; "
            "bring it up to today's PettingZoo API"
        )
    return [dict(part) for part in results]


def keywords_of_reset(env: Any) -> list[str]:
    """Those of `seed` and `options` that it takes."""
    both = ["seed", "options"]
    try:
        taken = inspect.signature(env.reset).parameters
    except (AttributeError, TypeError, ValueError):
        return both
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
        return both
    return [name for name in both if name in taken]
