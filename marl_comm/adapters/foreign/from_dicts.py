"""A Gymnasium class whose results are dicts by agent, as RLlib's are, as a parallel environment."""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_comm.adapters.foreign.env_copy import keywords_of_reset
from marl_comm.adapters.foreign.flags import ALL
from marl_comm.adapters.parallel import ByAgent

_ROSTERS = ("possible_agents", "agents", "_agent_ids", "agent_ids")


class GymnasiumFacade(ParallelEnv):
    """What a Gymnasium environment's parallel forms have in common."""

    interface: str  # how it holds its agents: "single", "tuple" or "dicts"

    def __init__(self, env: gymnasium.Env) -> None:
        self.env = env
        self.agents: list[Any] = []
        self.metadata = {"name": env.spec.id if env.spec else type(env).__name__} | env.metadata
        self.render_mode = env.render_mode
        self.max_cycles = env.spec.max_episode_steps if env.spec else None

    def observation_space(self, agent: Any) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Any) -> spaces.Space:
        return self.action_spaces[agent]

    def state(self) -> Any:
        """The environment's own, if it has such a method."""
        if not callable(state := getattr(self.env.unwrapped, "state", None)):
            raise NotImplementedError
        return state()

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class DictTeam(GymnasiumFacade):
    """A reward or an end flag is one for all, or a dict. Agents join when they first observe."""

    interface = "dicts"

    def __init__(self, env: gymnasium.Env, agents: list[Any]) -> None:
        super().__init__(env)
        self.possible_agents = agents
        self.observation_spaces = _spaces(env, "observation", agents)
        self.action_spaces = _spaces(env, "action", agents)
        self._asked: list[Any] = []  # those whose actions it expects

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        obs, infos = reset_gymnasium(self.env, seed, options)
        self.agents = self._asked = [agent for agent in self.possible_agents if agent in obs]
        return obs, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        results = step_gymnasium(self.env, {agent: actions[agent] for agent in self._asked})
        obs, *parts, infos = results
        shown = [agent for agent in self.possible_agents if agent in obs or agent in self.agents]
        rewards, terminated, truncated = (
            dict(part) if isinstance(part, Mapping) else dict.fromkeys(shown, part)
            for part in parts
        )
        # Some want an action of an agent that has ended, for as long as they show and list it.
        listed = () if _is_rllibs(self.env) else getattr(self.env.unwrapped, "agents", shown)
        ended = {agent for agent in shown if terminated.get(agent) or truncated.get(agent)}
        self.agents = [a for a in shown if a not in ended or (a in obs and a in listed)]
        self._asked = [agent for agent in self.agents if agent in obs]
        return obs, rewards, terminated, truncated, infos


def agents_by_name(env: gymnasium.Env) -> list[Any]:
    """Its agents, if it takes and gives dicts by agent; otherwise none.

    One agent's spaces may be `Dict`s too, so a step is played to see the rewards and the flags.
    """
    seen, acted = (getattr(env, f"{kind}_space", None) for kind in ("observation", "action"))
    rosters = (getattr(env.unwrapped, name, None) for name in _ROSTERS)
    named = (r for r in rosters if isinstance(r, list | tuple | set | dict) and r)
    roster = next((r for r in named if all(isinstance(agent, str | int) for agent in r)), ())
    agents = sorted(roster) if isinstance(roster, set) else list(roster)
    both_dicts = isinstance(seen, spaces.Dict) and isinstance(acted, spaces.Dict)
    if both_dicts and isinstance(acted, spaces.Dict) and set(acted) <= set(seen or ()):
        agents = agents if set(agents) == set(acted) else list(acted)
    if not agents or _is_rllibs(env):
        return agents
    try:
        obs, _ = reset_gymnasium(env, 0, None)
        if not isinstance(obs, Mapping) or not obs.keys() & set(agents):
            return []
        own = copy.deepcopy(_spaces(env, "action", agents))
        for space in own.values():
            space.seed(0)
        _, *results, _ = step_gymnasium(env, {a: own[a].sample() for a in agents if a in obs})
    except Exception:  # as one agent, it is played with masks, and any fault is reported
        return []
    keyed = (part.keys() & {ALL, *agents} for part in results if isinstance(part, Mapping))
    return agents if any(keyed) else []


def reset_gymnasium(env: gymnasium.Env, seed: int | None, options: Any) -> Any:
    """Its checked results. It is given only the keywords that it takes."""
    given = {"seed": seed, "options": options}
    results = env.reset(**{name: given[name] for name in keywords_of_reset(env)})
    if not (isinstance(results, tuple) and len(results) == 2 and isinstance(results[1], dict)):
        raise _old_api("reset", "observation, info")
    return results


def step_gymnasium(env: gymnasium.Env, action: Any) -> Any:
    """Its checked results."""
    results: Any = env.step(action)
    if len(results) != 5:
        raise _old_api("step", "observation, reward, terminated, truncated, info")
    return results


def _old_api(method: str, results: str) -> TypeError:
    return TypeError(
        f"the environment's {method}() must return ({results}); "
        "bring it up to today's Gymnasium API"
    )


def _is_rllibs(env: gymnasium.Env) -> bool:
    kinds = type(env.unwrapped).__mro__
    return any(k.__name__ == "MultiAgentEnv" and k.__module__.startswith("ray.") for k in kinds)


def _spaces(env: gymnasium.Env, kind: str, agents: list[Any]) -> ByAgent:
    """From a dict or a `Dict` by agent, or from one space for all."""
    given: Any = getattr(env.unwrapped, f"{kind}_spaces", None) or getattr(env, f"{kind}_space")
    if callable(given):
        return {agent: given(agent) for agent in agents}
    each = isinstance(given, Mapping) and set(agents) <= set(given)
    return {agent: given[agent] if each else given for agent in agents}
