"""Many worlds of a whole team as a Gymnasium vector environment, on the batched core."""

import math
import re
import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from marl_comm.adapters.codec import Codec
from marl_comm.adapters.gym import MASK, as_team, each_action, pick, team_spaces
from marl_comm.adapters.rendering import RENDER_MODES, Screen
from marl_comm.adapters.vector_masks import MaskedSampler, batch_masks
from marl_comm.core.batch import BatchEnv
from marl_comm.core.support.errors import require_memory, unknown
from marl_comm.core.worlds import Step
from marl_comm.envs.registry import cpu_env

_GYMNASIUM = tuple(map(int, re.findall(r"\d+", gymnasium.__version__)[:2]))


class TeamVectorEnv(VectorEnv):
    """Many `TeamEnv`s. `batch` resets by itself in the same-step mode, and only in that one."""

    metadata: dict[str, Any] = {
        "render_modes": RENDER_MODES,
        "autoreset_mode": AutoresetMode.SAME_STEP,
    }

    def __init__(
        self,
        batch: BatchEnv,
        *,
        actions: str | None = None,
        render_mode: str | None = None,
        per_agent_rewards: bool = False,
        autoreset_mode: AutoresetMode = AutoresetMode.SAME_STEP,
    ) -> None:
        self.closed = True  # until there is a screen; Gymnasium closes even one that was refused
        codec, spec = Codec(batch.spec, actions), batch.spec
        if spec.channel.rounds and autoreset_mode is AutoresetMode.NEXT_STEP:
            raise ValueError(
                "all worlds make a move's exchanges together, and a call spent on a reset would "
                "put one behind; with rounds, use autoreset_mode='SameStep' or "
                "vectorization_mode='sync'"
            )
        self.batch, self.num_envs, self.n_agents = batch, batch.num_envs, len(spec.agents)
        self.single_observation_space, self.single_action_space = team_spaces(codec)
        bounds = 10 * batch.last.vector.size + 4 * batch.last.image.size  # bytes
        require_memory(bounds, f"the spaces of {self.num_envs:,} worlds", "use fewer worlds")
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.autoreset_mode, fps = autoreset_mode, max(1, round(1 / spec.step_seconds))
        self.metadata = self.metadata | {"render_fps": fps, "autoreset_mode": autoreset_mode}
        self.render_mode, self._screen = render_mode, Screen(render_mode)
        self.closed = False
        self._encoding = codec.encodings[spec.agents[0]]
        self._per_agent_rewards = per_agent_rewards
        # Before 1.4, Gymnasium's RecordEpisodeStatistics would miscount in the same-step mode. It
        # refuses an environment that gives these statistics itself.
        counts = autoreset_mode is AutoresetMode.SAME_STEP and _GYMNASIUM < (1, 4)
        self._statistics = _Statistics(self.num_envs) if counts else None
        self._masked = spec.masked and self._encoding.maskable
        if self._masked:
            sampler = MaskedSampler(self.action_space, self.single_action_space, self.num_envs)
            vars(self.action_space)["sample"] = sampler

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin a new episode in every world, or in those of `options["reset_mask"]`.

        One seed gives each world a stream of its own. A list has a seed for each.
        """
        step = self.batch.reset(seed, where=(options or {}).get("reset_mask"))
        if self._statistics:
            self._statistics.begin((options or {}).get("reset_mask"))
        first = seed[0] if isinstance(seed, list | tuple) else seed
        super().reset(seed=None if first is None else int(first))
        return self._by_agent(step.obs), self._masks(step)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Move every agent of every world once. The step that ends an episode has its metrics."""
        each = each_action(actions, self.n_agents)
        parts = zip(*(self._encoding.split(a, (self.num_envs,)) for a in each), strict=True)
        action = [None if part[0] is None else np.stack(part, axis=1) for part in parts]
        waiting = self.batch.last.ended.copy()
        if self.autoreset_mode is AutoresetMode.DISABLED and waiting.any():
            raise ValueError("some worlds have ended; call reset(options={'reset_mask': ended})")
        step = self.batch.step(*action)
        if self.autoreset_mode is AutoresetMode.NEXT_STEP and waiting.any():
            self.batch.reset(where=waiting)
        reward, info = step.reward.astype(float), self._masks(step)
        if step.ended.any():
            info |= self._endings(step)
        if self._statistics:
            info |= self._statistics.count(reward.mean(axis=1), step.ended)
        if self.render_mode == "human":
            self.render()
        reward = reward if self._per_agent_rewards else reward.mean(axis=1)
        return self._by_agent(step.obs), reward, step.terminated.copy(), step.truncated.copy(), info

    def state(self) -> np.ndarray:
        """The global states, [env, state]."""
        return self.batch.last.state.copy()

    def render(self) -> Any:
        """A frame for each world. A window shows only the first."""
        if (first := self._screen.render(self.batch)) is None:
            return None
        require_memory(
            first.nbytes * self.num_envs, f"{self.num_envs:,} frames", "use fewer worlds"
        )
        return first, *(self._screen.render(self.batch, env) for env in range(1, self.num_envs))

    def close_extras(self, **_: Any) -> None:
        self._screen.close()

    def _by_agent(self, obs: Any, worlds: Any = slice(None)) -> Any:
        return as_team([pick(obs, (worlds, agent)) for agent in range(self.n_agents)])

    def _masks(self, step: Step) -> dict[str, Any]:
        if not self._masked:
            return {}
        return _flagged({MASK: batch_masks(self._encoding, step)}, np.ones(self.num_envs, bool))

    def _endings(self, step: Step) -> dict[str, Any]:
        metrics = {name: np.where(step.ended, values, 0) for name, values in step.metrics.items()}
        final_info = _flagged(metrics | {"TimeLimit.truncated": step.truncated.copy()}, step.ended)
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            return final_info
        final_obs, shown = np.full(self.num_envs, None), step.final_obs
        for env in np.flatnonzero(step.ended):
            final_obs[env] = self._by_agent(shown, env)
        return _flagged({"final_obs": final_obs, "final_info": final_info}, step.ended)


class _Statistics:
    """Each episode's return, length and seconds, in the form of `RecordEpisodeStatistics`."""

    def __init__(self, num_envs: int) -> None:
        self._returns, self._lengths = np.zeros(num_envs), np.zeros(num_envs, int)
        self._starts = np.full(num_envs, time.perf_counter())

    def begin(self, where: np.ndarray | None) -> None:
        worlds = slice(None) if where is None else where
        self._returns[worlds] = self._lengths[worlds] = 0
        self._starts[worlds] = time.perf_counter()

    def count(self, reward: np.ndarray, ended: np.ndarray) -> dict[str, Any]:
        self._returns += reward
        self._lengths += 1
        if not ended.any():
            return {}
        totals = {"r": self._returns, "l": self._lengths, "t": time.perf_counter() - self._starts}
        episode = {name: np.where(ended, values, 0) for name, values in totals.items()}
        self.begin(ended)
        return _flagged({"episode": _flagged(episode, ended)}, ended)


def _flagged(values: dict[str, Any], present: np.ndarray) -> dict[str, Any]:
    """Gymnasium's form for a vector's info: beside each key, "_key" says which worlds have it."""
    return values | {f"_{name}": present.copy() for name in values}


def vector_env(
    task_id: str,
    num_envs: int = 1,
    *,
    actions: str | None = None,
    render_mode: str | None = None,
    per_agent_rewards: bool = False,
    autoreset_mode: AutoresetMode | str | None = None,
    max_episode_steps: int | None = None,
    **keywords: Any,
) -> TeamVectorEnv:
    """What `gymnasium.make_vec` calls. Other keywords are those of `batch_env`."""
    try:
        mode = AutoresetMode(autoreset_mode or AutoresetMode.SAME_STEP)
    except ValueError:
        names = [known.value for known in AutoresetMode]
        raise ValueError(unknown("autoreset_mode", autoreset_mode, names)) from None
    batch = cpu_env(task_id, num_envs, autoreset=mode is AutoresetMode.SAME_STEP, **keywords)
    if max_episode_steps is not None:  # which counts calls, where our limit counts moves
        moves = math.ceil(max_episode_steps / batch.channel.calls)
        batch.max_cycles = min(moves, keywords.get("max_cycles") or moves)
    return TeamVectorEnv(
        batch,
        actions=actions,
        render_mode=render_mode,
        per_agent_rewards=per_agent_rewards,
        autoreset_mode=mode,
    )
