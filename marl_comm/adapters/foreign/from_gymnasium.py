"""A Gymnasium environment as a parallel one: of one agent or, with `Tuple` spaces, of a team."""

import copy
from collections.abc import Mapping, Sized
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_comm.adapters.foreign.agent_spaces import MASK
from marl_comm.adapters.foreign.flags import LAST_OBSERVATIONS, last_observation, one_flag
from marl_comm.adapters.foreign.from_dicts import (
    DictTeam,
    GymnasiumFacade,
    agents_by_name,
    reset_gymnasium,
    step_gymnasium,
)
from marl_comm.adapters.foreign.infos import POSITION
from marl_comm.adapters.parallel import ByAgent

MASK_METHOD = "action_masks"  # as sb3-contrib calls it


class GymnasiumTeam(GymnasiumFacade):
    """A team's observations and actions are `Tuple`s of one length, as in level-based foraging.

    A reward or an end flag is one for all, or a list. All stay in `agents` until the end,
    since a joint action has a part for each.
    """

    def __init__(self, env: gymnasium.Env, mask_method: str = MASK_METHOD) -> None:
        super().__init__(env)
        self._mask_method = mask_method
        if any(getattr(env, name, None) is None for name in ("observation_space", "action_space")):
            env.reset(seed=0)  # some have no spaces until then
        seen, acted = env.observation_space, env.action_space
        self._team = (
            isinstance(seen, spaces.Tuple)
            and isinstance(acted, spaces.Tuple)
            and len(seen) == len(acted)
            # A choice and some reals are one agent's action, unless it counts its agents.
            and (
                len({isinstance(part, spaces.Box) for part in acted}) == 1
                or getattr(env.unwrapped, "n_agents", 1) == len(acted)
            )
        )
        self.interface = "tuple" if self._team else "single"
        self.possible_agents = [f"agent_{n}" for n in range(len(self._parts(acted)))]
        self.observation_spaces, self.action_spaces = self._each(seen), self._each(acted)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        obs, info = reset_gymnasium(self.env, seed, options)
        self.agents = self.possible_agents[:]
        return self._each(obs), self._infos(info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        agents = self.possible_agents
        joint = tuple(actions[agent] for agent in agents)
        obs, *results, info = step_gymnasium(self.env, joint if self._team else joint[0])
        earned, *ends = map(self._shared_out, results)
        parts = self.env.action_space if isinstance(self.env.action_space, spaces.Dict) else ()
        terminated, truncated = ({a: one_flag(end[a], parts) for a in agents} for end in ends)
        truncated = {agent: truncated[agent] and not terminated[agent] for agent in agents}
        if all(terminated[agent] or truncated[agent] for agent in agents):
            self.agents, obs = [], last_observation(info, obs)
        infos = self._infos({key: info[key] for key in info if key not in LAST_OBSERVATIONS})
        return {} if obs is None else self._each(obs), earned, terminated, truncated, infos

    def _shared_out(self, result: Any) -> ByAgent:
        """A reward or an end flag for each agent: from a list, a dict by number, or one for all."""
        agents = self.possible_agents
        if (
            self._team
            and isinstance(result, Mapping)
            and all(n in result for n in range(len(agents)))
        ):
            result = [result[n] for n in range(len(agents))]
        listed = isinstance(result, list | tuple) or getattr(result, "ndim", 0) > 0
        one_each = self._team and listed and len(result) == len(agents)
        return dict(zip(agents, result if one_each else [result] * len(agents), strict=True))

    def _parts(self, joint: Any) -> Any:
        return joint if self._team else [joint]

    def _each(self, joint: Any) -> ByAgent:
        return dict(zip(self.possible_agents, self._parts(joint), strict=True))

    def _infos(self, info: dict[str, Any]) -> ByAgent:
        """A mask and a position are one an agent. All else goes to every agent."""
        if info.get(MASK) is None and (method := self._method_of_masks()):
            info = info | {MASK: method()}
        infos = {agent: dict(info) for agent in self.possible_agents}
        for key in (MASK, POSITION):
            if (given := info.get(key)) is None:
                continue
            if self._team and key == MASK and np.isscalar(given[0]):  # all joined end to end
                sizes = [spaces.flatdim(space) for space in self.action_spaces.values()]
                given = np.split(np.asarray(given), np.cumsum(sizes)[:-1])
            one_each = isinstance(given, Sized) and len(given) == len(infos)
            if key == MASK or not self._team or (one_each and not isinstance(given, Mapping)):
                for agent, own in self._each(given).items():
                    infos[agent][key] = own
        return infos

    def _method_of_masks(self) -> Any:
        """The outermost wrapper's that has one."""
        env = self.env
        while isinstance(env, gymnasium.Wrapper) and not hasattr(env, self._mask_method):
            env = env.env
        method = getattr(env, self._mask_method, None)
        return method if callable(method) else None


def as_parallel(env: Any, mask_method: str = MASK_METHOD) -> Any:
    """A Gymnasium environment as a parallel one, and anything else as it is."""
    if not isinstance(env, gymnasium.Env) or isinstance(env, ParallelEnv):
        return env
    agents = agents_by_name(env)
    return DictTeam(env, agents) if agents else GymnasiumTeam(env, mask_method)


def make_registered(gymnasium_id: str, /, max_cycles: int | None = None, **options: Any) -> Any:
    """`gymnasium.make`, with our name for the limit of an episode."""
    spec = copy.deepcopy(gymnasium.spec(gymnasium_id))
    if (limit := max_cycles or options.get("max_episode_steps")) is not None:
        options["max_episode_steps"] = limit
        if "max_episode_steps" in spec.kwargs:  # its own keyword, which `make` would keep from it
            spec.kwargs["max_episode_steps"] = limit
    return gymnasium.make(spec, **{"disable_env_checker": True} | options)  # it knows no teams
