"""A Gymnasium environment as a parallel one: of one agent or, with `Tuple` spaces, of a team."""

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_comm.adapters.foreign.agent_spaces import MASK
from marl_comm.adapters.parallel import ByAgent


class GymnasiumTeam(ParallelEnv):
    """A team's observations and actions are `Tuple`s of one length, as in level-based foraging.

    A reward or an end flag is one for all, or a list. The agents leave together, at the end.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        self.env = env
        seen, acted = env.observation_space, env.action_space
        self._team = (
            isinstance(seen, spaces.Tuple)
            and isinstance(acted, spaces.Tuple)
            and len(seen) == len(acted)
        )
        self.possible_agents = [f"agent_{n}" for n in range(len(self._parts(acted)))]
        self.agents: list[str] = []
        self.observation_spaces, self.action_spaces = self._each(seen), self._each(acted)
        self.metadata = {"name": env.spec.id if env.spec else type(env).__name__} | env.metadata
        self.render_mode = env.render_mode
        self.max_cycles = env.spec.max_episode_steps if env.spec else None

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.agents = self.possible_agents[:]
        return self._each(obs), self._infos(info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        joint = tuple(actions[agent] for agent in self.possible_agents)
        obs, reward, terminated, truncated, info = self.env.step(joint if self._team else joint[0])
        agents = self.possible_agents
        earned = np.broadcast_to(np.ravel(np.asarray(reward, float)), len(agents)).tolist()
        over = bool(np.all(terminated))
        cut = not over and bool(np.all(np.logical_or(terminated, truncated)))
        if over or cut:
            self.agents = []
        ends = dict.fromkeys(agents, over), dict.fromkeys(agents, cut)
        return self._each(obs), dict(zip(agents, earned, strict=True)), *ends, self._infos(info)

    def state(self) -> np.ndarray:
        """The environment's own, if it has such a method."""
        if not callable(state := getattr(self.env.unwrapped, "state", None)):
            raise NotImplementedError
        return state()

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _parts(self, joint: Any) -> Any:
        return joint if self._team else [joint]

    def _each(self, joint: Any) -> ByAgent:
        return dict(zip(self.possible_agents, self._parts(joint), strict=True))

    def _infos(self, info: dict[str, Any]) -> ByAgent:
        if info.get(MASK) is None:
            return {agent: dict(info) for agent in self.possible_agents}
        return {agent: info | {MASK: mask} for agent, mask in self._each(info[MASK]).items()}


def as_parallel(env: Any) -> Any:
    """A Gymnasium environment as a parallel one, and anything else as it is."""
    return GymnasiumTeam(env) if isinstance(env, gymnasium.Env) else env


def make_registered(gymnasium_id: str, /, max_cycles: int | None = None, **options: Any) -> Any:
    """`gymnasium.make`, with our name for the limit of an episode."""
    spec = copy.deepcopy(gymnasium.spec(gymnasium_id))
    if (limit := max_cycles or options.get("max_episode_steps")) is not None:
        options["max_episode_steps"] = limit
        if "max_episode_steps" in spec.kwargs:  # its own keyword, which `make` would keep from it
            spec.kwargs["max_episode_steps"] = limit
    return gymnasium.make(spec, **{"disable_env_checker": True} | options)  # it knows no teams
