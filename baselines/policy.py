"""A trained team, and how to load one."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from marl_comm.adapters.codec import Codec
from marl_comm.adapters.foreign.given import is_trusted
from marl_comm.adapters.foreign.names import scoring_worlds
from marl_comm.adapters.own_agents import is_own_agent, with_own_agents
from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.plan import Plan, SavedTeam
from marl_comm.baselines.models.loading import check_channel, load_network
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.playing import Actor, TrainedTeam
from marl_comm.baselines.runs.teams import locate, refer_to
from marl_comm.core.channel import Channel
from marl_comm.core.play.episodes import EVAL_SEED, play_episodes
from marl_comm.core.play.partners import (
    UNTRAINED,
    PartneredTeam,
    Partners,
    by_seat,
    check_scripts,
    make_partners,
    untrained_team,
)
from marl_comm.core.support.errors import unknown, whole_number
from marl_comm.core.support.omissions import refusing_omissions
from marl_comm.core.support.wording import keyword
from marl_comm.core.worlds import Spec, Team, Worlds
from marl_comm.envs import full_id


class Policy:
    """A trained team with its environment. Get one from `load_policy` or `train`."""

    def __init__(self, plan: Plan, net: TeamNetwork, folder: Path, task: str | None = None) -> None:
        self.plan, self.net, self.folder = plan, net, folder
        self.task = task or plan.env.tasks[0]
        self._env = plan.env.only(self.task).without_aids()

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
        """Its PettingZoo parallel environment, from normal starts.

        Keywords change task options, `channel` or `max_cycles`.
        """
        return self._env.changed(**keywords).parallel_env()

    def make_worlds(self, num_envs: int = 1, *, autoreset: bool = True, **keywords: Any) -> Worlds:
        """The same environment as a batch of worlds, for `team`."""
        with refusing_omissions() if keywords.get("path") else nullcontext():
            return self._env.changed(**keywords).worlds(num_envs, autoreset=autoreset)

    def actor(
        self, agent: str, *, env: Any = None, seed: int | None = None, greedy: bool | None = None
    ) -> Actor:
        """One agent with its own memory. Call `act(obs, mask=None)`, and `reset()` each episode.

        Pass `env` if `make_env` gave it another team size or action encoding.
        """
        codec = self._codec if env is None else env.codec
        match self.plan.partners.get(str(agent)):
            case None:
                return Actor(self._net_for(codec.spec), codec, agent, seed, self._greedy(greedy))
            case [SavedTeam() as partner]:
                net = partners_network(partner, codec.spec)
                return Actor(
                    net, codec, agent, seed, net.config.greedy if greedy is None else greedy
                )
        raise ValueError(f"partners played {agent} in this run; use policy.team(), which has them")

    def team(
        self,
        worlds: Worlds,
        *,
        seed: int | None = None,
        greedy: bool | None = None,
        partner: Mapping[str, Any] | None = None,
    ) -> Any:
        """All agents of batched worlds, as a team whose `act(step)` acts for everyone.

        `partner` has others play an agent or role: a run, a `Policy`, "scripted", "silent",
        "random" or the class of an agent of your own, or a list of these to draw from. By default,
        the run's own partners play the agents that they played in training.
        """
        net, seed = self._net_for(worlds.spec), seed and whole_number("seed", seed, 0)
        team = TrainedTeam(net, worlds.spec, worlds.num_envs, seed, self._greedy(greedy))
        asked = by_seat(worlds.spec, partner or {})
        check_scripts(asked, worlds.spec, getattr(worlds, "task", None))
        pools = by_seat(worlds.spec, self.plan.partners) | asked
        return PartneredTeam(team, seat_partners(pools, worlds, seed)) if pools else team

    def score(
        self,
        episodes: int = 1000,
        seed: int = EVAL_SEED,
        *,
        greedy: bool | None = None,
        partner: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> dict[str, np.ndarray]:
        """Each metric of fresh episodes, as [episode]. Other keywords are as for `make_env`."""
        count = scoring_worlds(self._env.task, whole_number("episodes", episodes, 1))
        with closing(self.make_worlds(count, autoreset=False, **keywords)) as worlds:
            team = self.team(worlds, seed=seed, greedy=greedy, partner=partner)
            return play_episodes(worlds, team, episodes, seed)

    @functools.cached_property
    def _codec(self) -> Codec:
        return self._env.codec()

    def _greedy(self, greedy: bool | None) -> bool:
        return self.plan.config.greedy if greedy is None else greedy

    def _net_for(self, spec: Spec) -> TeamNetwork:
        """The same weights, for an environment that may have other agents or faults."""
        fitted = _spec_to_play(self.plan.env, self._env, spec)
        if fitted == self.net.spec:
            return self.net
        return load_network(fitted, self.plan.config, self.net.state_dict())


def load_policy(run: Path | str, *, trust: Any = None) -> Policy:
    """The team in a run folder, its RUN@best or RUN@STEPS, or one that is shipped for a task id.

    A run on a foreign environment imports it only if `trust` names it again, as text or by
    its class or function.
    """
    location = locate(run)
    plan = location.folder.plan()
    check_trust(plan.env, trust, f"pass it as {keyword('trust')}")
    net = load_network(plan.env.spec(), plan.config, location.weights())
    return Policy(plan, net, location.folder.path)


def check_trust(env: EnvConfig, trust: Any, how: str) -> None:
    """A run folder may come from anyone, and importing runs code."""
    if env.trust_name and not is_trusted(env.trust_name, trust):
        raise ValueError(f"this run would import {env.task}; if you trust that, {how}")


def find_team(team: Any, with_learner: bool = False) -> SavedTeam:
    """A `Policy` as it is now, or the team that a name stands for. Imports nothing that it names.

    `with_learner` adds the rest of its checkpoint, where that is of this very team.
    """
    if not isinstance(team, Policy | Path | str):
        raise TypeError(f"name a team by its run folder or give its Policy, not {team!r}")
    if isinstance(team, Policy):
        weights = {name: w.detach().cpu().clone() for name, w in team.net.state_dict().items()}
        held = refer_to(str(team.folder), team.plan, weights)
        on_disk = with_learner and (team.folder / "policy.safetensors").exists()
        saved = find_team(team.folder, with_learner) if on_disk else held
        return saved if saved == held else held
    folder, file = location = locate(team)
    plan, weights, learner = folder.plan(), location.weights(), None
    if with_learner and file == folder.policy and folder.checkpoint.exists():
        learner = folder.load(folder.checkpoint, "checkpoint")["algorithm"]
        learner = {name: state for name, state in learner.items() if name != "replay"}
    return refer_to(str(team), plan, weights, learner)


def find_partners(pool: Sequence[Any], agent: str) -> list[SavedTeam | str]:
    """Who plays an agent. If a named run had partners for that agent, those are used."""
    found: list[SavedTeam | str] = []
    for partner in pool:
        if isinstance(partner, SavedTeam) or partner in UNTRAINED:
            found.append(partner)
        elif is_own_agent(partner):
            raise ValueError(
                f"a run cannot keep a partner that is code, as {partner} is; train beside a run, "
                "scripted or random, and use your agent in eval, watch or play"
            )
        else:
            team = find_team(partner)
            found += team.plan.partners.get(agent, [team])
    return found


def seat_partners(
    pools: Mapping[int, Sequence[Any]], worlds: Worlds, seed: int | None, plans: bool = True
) -> Partners:
    """The teams that play these agent slots. `plans` is as for `TrainedTeam`."""

    def make(partner: SavedTeam | str, worlds: Worlds, seed: int | None) -> Team:
        if isinstance(partner, str):
            return untrained_team(partner, worlds, seed)
        net = partners_network(partner, worlds.spec)
        return TrainedTeam(net, worlds.spec, worlds.num_envs, seed, net.config.greedy, plans)

    def saved(slot: int, partner: Any) -> Sequence[Any]:
        return (
            [partner] if callable(partner) else find_partners([partner], worlds.spec.agents[slot])
        )

    pools = with_own_agents(pools)
    found = {slot: [one for x in pool for one in saved(slot, x)] for slot, pool in pools.items()}
    return make_partners(found, worlds, seed, make)


def partners_network(team: SavedTeam, spec: Spec) -> TeamNetwork:
    """A saved team's networks, for worlds of this spec."""
    saved = team.plan
    env = saved.env.only(spec.name if spec.name in saved.env.tasks else saved.env.tasks[0])
    kind: dict[str, Any] = env.channel.shape() | {"rounds": env.channel.rounds}
    if any(getattr(spec.channel, name) != value for name, value in kind.items()):
        raise ValueError(
            f"the partner {team.name} speaks on {Channel(**kind)}, not {spec.channel}; "
            "choose that channel, or a partner that trained on this one"
        )
    try:
        return load_network(
            _spec_to_play(saved.env, env, spec), saved.config, team.state["weights"]
        )
    except ValueError as error:
        raise ValueError(f"the partner {team.name} cannot play here: {error}") from None


def _spec_to_play(whole: EnvConfig, single: EnvConfig, spec: Spec) -> Spec:
    """The spec for networks that trained on `whole`, to play worlds like those of `single`."""
    check_channel(single.channel, spec.channel)
    if len(whole.tasks) == 1:
        return spec
    if spec.view != single.spec().view or spec.name not in whole.tasks:
        raise ValueError("a team of several tasks plays each only with the view it trained on")
    return whole.spec()
