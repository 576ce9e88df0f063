"""From the arguments of `analyze` and its kin to worlds and a team, as often as they need them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl_comm.analysis.subject import Subject
from marl_comm.core.play.partners import PartneredTeam, by_seat, check_scripts, untrained_team
from marl_comm.core.support.errors import unknown
from marl_comm.core.worlds import Team, Worlds
from marl_comm.envs import batch_env, make_task

if TYPE_CHECKING:
    from marl_comm.baselines import Policy

EnvFactory = Callable[..., tuple[Worlds, Team]]
"""`(num_envs, changes to the channel, **task options)` to new worlds and their team.

The worlds have autoreset off.
"""

_TEAMS = ("trained", "scripted", "random")


def as_policy(run: Policy | Path | str) -> Policy:
    """A run folder's team or a task's shipped one; a `Policy` is itself."""
    from marl_comm.baselines import load_policy

    return load_policy(run) if isinstance(run, str | Path) else run


def opener(
    run: Policy | Path | str, team: str, seed: int, **keywords: Any
) -> tuple[EnvFactory, Subject]:
    """An opener for the team, and who that is."""
    if team not in _TEAMS:
        raise ValueError(unknown("team", team, _TEAMS))
    usual, partner = keywords.pop("channel", None), keywords.pop("partner", None)
    policy = as_policy(run) if team == "trained" else None

    def open_team(num_envs: int, changes: Mapping[str, Any], **more: Any) -> tuple[Worlds, Team]:
        given = keywords | more
        if policy:
            channel = (usual or policy.channel).replace(**changes)
            trained = policy.make_worlds(num_envs, autoreset=False, channel=channel, **given)
            return trained, policy.team(trained, seed=seed, partner=partner)
        options = {name: value for name, value in given.items() if name != "max_cycles"}
        channel = (usual or make_task(str(run), **options).channel).replace(**changes)
        worlds = batch_env(str(run), num_envs, autoreset=False, channel=channel, **given)
        players = untrained_team(team, worlds, seed)
        if partner:
            from marl_comm.baselines.policy import seat_partners

            pools = by_seat(worlds.spec, partner)
            check_scripts(pools, worlds.spec, worlds.task)
            players = PartneredTeam(players, seat_partners(pools, worlds, seed))
        return worlds, players

    name = f"The team trained with {policy.plan.algo}" if policy else f"The {team} team"
    return open_team, Subject(name, policy, partner or {}, scripted=team == "scripted")


def open_talkers(open_team: EnvFactory, num_envs: int) -> tuple[Worlds, Team]:
    """The worlds and team as they are, if there is talk in them to study."""
    worlds, team = open_team(num_envs, {})
    if not worlds.spec.channel.on:
        raise ValueError(
            f"this team of {worlds.spec.name} has no channel, so there is no talk to analyze; "
            "marl-comm eval scores it"
        )
    if "eased" in worlds.spec.metrics:
        raise ValueError("scores come from normal starts; leave out the curriculum")
    return worlds, team
