"""Putting other teams' agents in some of a team's seats."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.play.bystanders import Bystander, stands_by
from marl_comm.core.play.handicaps import Handicaps
from marl_comm.core.support.errors import unknown
from marl_comm.core.task import Task
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.core.worlds import Action, Spec, Step, Team, Worlds

UNTRAINED = ("scripted", "silent", "random")


def seats_of(spec: Spec, who: str) -> list[int]:
    """The agent with this name, or all agents with this role."""
    names = zip(spec.agents, spec.roles, strict=True)
    if seats := [seat for seat, own in enumerate(names) if who in own]:
        return seats
    raise ValueError(unknown("agent or role", who, dict.fromkeys(spec.roles + spec.agents[:12])))


def by_seat(spec: Spec, partner: Mapping[str, Any]) -> dict[int, list[Any]]:
    """From one partner or several for each agent or role, to a list of them for each seat."""
    pools: dict[int, list[Any]] = {}
    for who, given in partner.items():
        pool = list(given) if isinstance(given, list | tuple) else [given]
        if not pool:
            raise ValueError(f"the list of partners for {who} is empty")
        for seat in seats_of(spec, who):
            pools.setdefault(seat, []).extend(pool)
    return dict(sorted(pools.items()))


def untrained_team(kind: str, worlds: Worlds, seed: int | None) -> Team:
    """The "random" team, the "scripted" one, or the best "silent" script."""
    if kind == "random":
        return RandomTeam(seed)
    if not isinstance(worlds, BatchEnv) or not hasattr(worlds.task, "script"):
        raise ValueError(f"{worlds.spec.name} has no scripted team; use a trained or a random one")
    return ScriptedTeam(worlds, seed, silent=kind == "silent")


def filled_in(
    step: Step,
    moves: np.ndarray | None,
    messages: np.ndarray | None = None,
    priorities: np.ndarray | None = None,
) -> Any:
    """An `Action` in fresh arrays, with zeros for each part that the channel takes and it lacks."""
    spec, team = step.spec, step.active.shape
    if moves is None:
        moves = np.zeros((*team, spec.controls)) if spec.controls else np.zeros(team, np.int64)
    if spec.channel.on:
        kind = np.float32 if spec.channel.vector else np.int64
        silence = np.zeros((*team, *spec.message_shape), kind)
        messages = silence if messages is None else silence + messages
    if not spec.channel.capacity:
        return moves.copy(), messages
    ties = np.zeros(team, np.float32)
    return moves.copy(), messages, ties if priorities is None else ties + priorities


class Partners:
    """For each of some seats, the teams that may fill it. One is drawn whenever its agent enters.

    Each team acts for all agents, from their own observations, and only its seats are taken.
    """

    def __init__(self, pools: Mapping[int, Sequence[Team]], num_envs: int, seed: Any) -> None:
        self.seats = list(pools)
        self.teams: list[Any] = list({id(t): t for pool in pools.values() for t in pool}.values())
        self._pools = [np.array([self.teams.index(team) for team in pools[s]]) for s in pools]
        self.drawn = np.zeros((num_envs, len(pools)), np.int64)  # an index into `teams`
        self._rng = np.random.default_rng(seed)
        self.handicaps: Handicaps | None = None

    def take_seats(
        self,
        step: Step,
        moves: np.ndarray | None,
        messages: np.ndarray | None,
        priorities: np.ndarray | None = None,
    ) -> Action:
        """An action of the whole team, with the partners' own in their seats."""
        whole = filled_in(step, moves, messages, priorities)
        actions = [filled_in(step, *team.act(step)) for team in self.teams]
        for column, (seat, pool) in enumerate(zip(self.seats, self._pools, strict=True)):
            entered = step.entered[:, seat]
            self.drawn[entered, column] = self._rng.choice(pool, entered.sum())
            for index in set(pool.tolist()):
                own = self.drawn[:, column] == index
                for part, theirs in zip(whole, actions[index], strict=True):
                    if part is not None:
                        part[own, seat] = theirs[own, seat]
        if self.handicaps:
            self.handicaps.apply(step, *whole[:2])
        return whole

    def state_dict(self) -> dict[str, Any]:
        own = {"drawn": self.drawn.copy(), "rng": self._rng.bit_generator.state}
        if self.handicaps:
            own["handicaps"] = self.handicaps.state_dict()
        return own | {"teams": [team.state_dict() for team in self.teams]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.drawn[:], self._rng.bit_generator.state = state["drawn"], state["rng"]
        if self.handicaps:
            self.handicaps.load_state_dict(state["handicaps"])
        for team, own in zip(self.teams, state["teams"], strict=True):
            team.load_state_dict(own)


def make_partners(
    pools: Mapping[int, Sequence[Any]],
    worlds: Worlds,
    seed: int | None,
    make: Callable[[Any, Worlds, int | None], Team] = untrained_team,
) -> Partners:
    """A team for each partner, with a seed of its own. One that is a function makes its own."""
    teams: dict[Any, Team] = {}
    for partner in dict.fromkeys(partner for pool in pools.values() for partner in pool):
        own = (
            None
            if seed is None
            else int(np.random.default_rng([seed, 3, len(teams)]).integers(2**63))
        )
        build = partner if callable(partner) else partial(make, partner)
        if channel := stands_by(worlds.spec, pools, partner):
            teams[partner] = Bystander(worlds, channel, build, own)
            continue
        teams[partner] = build(worlds, own)
    seated = {seat: [teams[partner] for partner in pool] for seat, pool in pools.items()}
    return Partners(seated, worlds.num_envs, None if seed is None else [seed, 4])


def check_scripts(pools: Mapping[int, Sequence[Any]], spec: Spec, task: Task | None) -> None:
    """Refuse a request for a script that could not talk as it does. A stored run keeps its own."""
    for seat, pool in pools.items():
        if "silent" in pool and Path("silent", "run.json").exists():
            raise ValueError(
                "the partner silent may be the script without talk, or the run in this folder; "
                "name the run as ./silent, or work in another folder"
            )
        if "scripted" not in pool or task is None or not hasattr(task, "script"):
            continue
        has_mates = spec.talk_teams.count(spec.talk_teams[seat]) > 1
        words, here = task.channel, spec.channel
        if has_mates and here.on and here.num_messages < words.num_messages:
            raise ValueError(
                f"a scripted partner could neither speak nor listen on {here}, since its words "
                f"need {words}; use that channel, or the partner silent for a script without talk"
            )


class PartneredTeam:
    """A team with partners in some of its seats."""

    def __init__(self, team: Team, partners: Partners) -> None:
        self.team, self.partners = team, partners

    def act(self, step: Step) -> Action:
        """The arguments of the next call."""
        return self.partners.take_seats(step, *self.team.act(step))
