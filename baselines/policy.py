"""A trained team, and how to load one."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch

from marl_comm.adapters.codec import Codec
from marl_comm.baselines.config.environment import EnvConfig, is_foreign
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.trained import Actor, TrainedTeam
from marl_comm.baselines.runs.files import load_state
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.core.channel import Channel
from marl_comm.core.episodes import MOST_WORLDS, play_episodes
from marl_comm.core.errors import unknown, whole_number
from marl_comm.core.worlds import Spec, Worlds
from marl_comm.envs import full_id

SHIPPED = Path(__file__).parent / "shipped"


class Policy:
    """A trained team with its environment. Get one from `load_policy` or `train`."""

    def __init__(self, plan: Plan, net: TeamNetwork, folder: Path, task: str | None = None) -> None:
        self.plan, self.net, self.folder = plan, net, folder
        tasks = plan.env.tasks
        self.task = task or tasks[0]
        env = plan.env.only(self.task) if len(tasks) > 1 else plan.env
        self._env: EnvConfig = env.true_starts()

    @property
    def channel(self) -> Channel:
        """The channel that it was trained with."""
        return self._env.channel

    def on(self, task_id: str) -> Policy:
        """A team that trained on several tasks, for one of them. At first it is for the first."""
        if full_id(task_id) not in self.plan.env.tasks:
            raise ValueError(unknown("task of this run", task_id, self.plan.env.tasks))
        return Policy(self.plan, self.net, self.folder, full_id(task_id))

    def each_task(self) -> list[Policy]:
        """The team for each task that it trained on."""
        return [Policy(self.plan, self.net, self.folder, task) for task in self.plan.env.tasks]

    def make_env(self, **keywords: Any) -> Any:
        """Its PettingZoo parallel environment, from true starts. Keywords replace its own."""
        return self._env.changed(**keywords).parallel_env()

    def make_worlds(self, num_envs: int = 1, *, autoreset: bool = True, **keywords: Any) -> Worlds:
        """The same, batched."""
        return self._env.changed(**keywords).worlds(num_envs, autoreset=autoreset)

    def actor(
        self, agent: str, *, env: Any = None, seed: int | None = None, greedy: bool | None = None
    ) -> Actor:
        """One agent. Pass `env` if `make_env` gave it another team size or action encoding."""
        codec = self._codec if env is None else env.codec
        return Actor(self._net_for(codec.spec), codec, agent, seed, self._greedy(greedy))

    def team(
        self, worlds: Worlds, *, seed: int | None = None, greedy: bool | None = None
    ) -> TrainedTeam:
        """All agents of batched worlds."""
        net, seed = self._net_for(worlds.spec), seed and whole_number("seed", seed, 0)
        return TrainedTeam(net, worlds.spec, worlds.num_envs, seed, self._greedy(greedy))

    def score(self, episodes: int = 1000, seed: int = 0, **keywords: Any) -> dict[str, np.ndarray]:
        """Each metric of fresh episodes, as [episode]. Keywords are as for `make_env`."""
        count = min(whole_number("episodes", episodes, 1), MOST_WORLDS)
        worlds = self.make_worlds(count, autoreset=False, **keywords)
        return play_episodes(worlds, self.team(worlds, seed=seed), episodes, seed)

    @functools.cached_property
    def _codec(self) -> Codec:
        return self.make_env().codec if is_foreign(self.task) else Codec(self._env.spec())

    def _greedy(self, greedy: bool | None) -> bool:
        return self.plan.config.greedy if greedy is None else greedy

    def _net_for(self, spec: Spec) -> TeamNetwork:
        """The same weights, for an environment that may have other agents or faults."""
        trained, given = self.channel, spec.channel
        if any(getattr(trained, n) != getattr(given, n) for n in ("symbols", "length", "vector")):
            raise ValueError(
                f"this team speaks on {trained}, not {given}; change only the faults, "
                "or mute it with loss=1.0"
            )
        mixed = len(self.plan.env.tasks) > 1
        if mixed and spec.view != self._env.spec().view:
            raise ValueError("a team of several tasks plays each only with the view it trained on")
        if mixed or spec == self.net.spec:
            return self.net
        return _build(spec, self.plan, self.net.state_dict())


def load_policy(run: Path | str, *, trust: str | None = None) -> Policy:
    """The team in a run folder, or the one that is shipped for a task id.

    A run on a foreign environment imports it only if `trust` names it again.
    """
    folder = RunFolder(run if Path(run).exists() else _shipped(str(run)))
    plan = folder.plan()
    check_trust(plan, trust, "pass it as --trust, or trust=")
    if not folder.policy.exists():
        raise ValueError(f"{folder.path} has no {folder.policy.name} yet; train it with --resume")
    weights = load_state(folder.policy, "policy", folder.run_id)
    return Policy(plan, _build(plan.env.spec(), plan, weights), folder.path)


def check_trust(plan: Plan, trust: str | None, how: str) -> None:
    """A run folder may come from anyone, and importing runs code."""
    if is_foreign(task := plan.env.task) and trust != task:
        raise ValueError(f"this run would import {task}; if you trust that, {how}")


def _shipped(name: str) -> Path:
    try:
        task_id = full_id(name)
    except ValueError as error:
        hint = "" if Path(name).name != name else f", and {error}"
        raise ValueError(f"there is no run folder {name}{hint}") from None
    if not (SHIPPED / task_id).is_dir():
        raise ValueError(
            f"no trained team is shipped for {task_id}; train one with "
            f"`marl-comm train {task_id}`, or use --team scripted"
        )
    return SHIPPED / task_id


def _build(spec: Spec, plan: Plan, weights: dict[str, torch.Tensor]) -> TeamNetwork:
    with torch.random.fork_rng(devices=[]):
        net = TeamNetwork(spec, plan.config)
    shapes = {name: tensor.shape for name, tensor in net.state_dict().items()}
    if shapes != {name: tensor.shape for name, tensor in weights.items()}:
        raise ValueError(
            "this team's networks do not fit that environment's views, inbox, moves or roles; "
            "for another team size, train with a mean or attention reader on a view of fixed size"
        )
    net.load_state_dict(weights)
    return net
