"""From RUN and its flags to worlds and a team, for the commands that need both."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl_comm.cli.flags import add_partner_flag, add_task_flags
from marl_comm.core.channel import MESSAGE_SIZES, Channel
from marl_comm.core.support.errors import require_extra, whole_number
from marl_comm.core.support.omissions import refusing_omissions

if TYPE_CHECKING:
    from marl_comm.analysis.subject import Subject
    from marl_comm.baselines.policy import Policy
    from marl_comm.core.worlds import Team, Worlds

TEAMS = ("trained", "scripted", "silent", "random")


def add_team_arguments(parser: argparse.ArgumentParser, seed: int = 0) -> None:
    """RUN, and the flags that choose a team and change its environment."""
    parser.add_argument(
        "run", metavar="RUN", help="A run folder, RUN@best, RUN@STEPS, or a task id"
    )
    parser.add_argument(
        "--team",
        choices=TEAMS,
        help="Who plays; silent is the best script without talk. Default: the trained team",
    )
    parser.add_argument("--mute", action="store_true", help="Lose every message")
    parser.add_argument("--seed", type=int, default=seed, help=f"Of the episodes (default: {seed})")
    parser.add_argument(
        "--greedy",
        action=argparse.BooleanOptionalAction,
        help="A trained team takes its likeliest moves, or samples (default: as its run says)",
    )
    parser.add_argument("--on", metavar="TASK", help="Which task, for a run that has several")
    parser.add_argument(
        "--trust",
        metavar="MODULE:FUNCTION",
        help="Name a run's foreign environment again, to allow importing it",
    )
    add_partner_flag(parser)
    add_task_flags(parser)


def open_team(args: argparse.Namespace, num_envs: int = 1) -> tuple[Worlds, Team]:
    """The worlds, with autoreset off, and the team that the flags ask for."""
    from marl_comm.adapters.own_agents import is_own_agent, with_own_agents
    from marl_comm.core.play.partners import (
        UNTRAINED,
        PartneredTeam,
        by_seat,
        check_scripts,
        make_partners,
        untrained_team,
    )

    whole_number("--seed", args.seed, 0)
    policy = open_policy(args)
    with nullcontext() if policy else refusing_omissions():
        worlds = _make_worlds(args, policy, num_envs)
    worlds.link.muted = args.mute
    if policy and args.team in (None, "trained"):
        return worlds, policy.team(worlds, seed=args.seed, greedy=args.greedy, partner=args.partner)
    team = untrained_team(args.team, worlds, args.seed)
    if not (pools := by_seat(worlds.spec, args.partner)):
        return worlds, team
    check_scripts(pools, worlds.spec, getattr(worlds, "task", None))
    if all(x in UNTRAINED or is_own_agent(x) for pool in pools.values() for x in pool):
        return worlds, PartneredTeam(team, make_partners(with_own_agents(pools), worlds, args.seed))
    require_extra("baselines", "a trained partner")
    from marl_comm.baselines.policy import seat_partners

    return worlds, PartneredTeam(team, seat_partners(pools, worlds, args.seed))


def named_words(args: argparse.Namespace, worlds: Worlds) -> Sequence[str]:
    """The names of the script's words, if the team of these flags is found to speak as it does."""
    from marl_comm.adapters.own_agents import is_own_agent
    from marl_comm.core.play.naming_words import WORLDS, script_words, words_of

    # A user's agent may be slow or costly to call, so it is never tried unseen.
    own = any(is_own_agent(partner) for pool in args.partner.values() for partner in pool)
    if own or not script_words(worlds):
        return ()
    with warnings.catch_warnings(action="ignore"):  # they have been given once
        return words_of(*open_team(args, WORLDS))


def subject(args: argparse.Namespace, name: str) -> Subject:
    """Who plays under these flags."""
    from marl_comm.analysis.subject import Subject

    policy = open_policy(args) if args.team in (None, "trained") else None
    return Subject(name, policy, args.partner, scripted=args.team == "scripted")


def run_folder(name: str) -> Path | None:
    """The folder that RUN, RUN@best or RUN@STEPS names; None for a task id."""
    places = (Path(place).expanduser() for place in (name, name.rpartition("@")[0]) if place)
    return next((place for place in places if place.is_dir()), None)


def named_task(name: str) -> str | None:
    """The task that TASK or TASK@VARIANT names; None for anything else."""
    from marl_comm.envs import task_ids

    task = name.partition("@")[0]
    known = any(task in (one, one.rpartition("-v")[0]) for one in task_ids())
    return task if known and not run_folder(name) else None


def open_policy(args: argparse.Namespace) -> Policy | None:
    """The trained team that RUN names, unless RUN is a task and another team is to play it."""
    if args.team not in (None, "trained") and not (run_folder(args.run) or "@" in args.run):
        return None
    require_extra("baselines", "a trained team")
    from marl_comm.baselines import load_policy

    policy = load_policy(args.run, trust=args.trust)
    return policy.on(args.on) if args.on else policy


def _make_worlds(args: argparse.Namespace, policy: Policy | None, num_envs: int) -> Worlds:
    from marl_comm.adapters.foreign import foreign_worlds, is_foreign
    from marl_comm.envs import batch_env, make_task

    keywords: dict[str, Any] = {**args.task_options, "autoreset": False}
    if args.max_cycles is not None:
        keywords["max_cycles"] = args.max_cycles
    if not policy and is_foreign(args.run):
        if args.channel_fields:
            usual = foreign_worlds(args.run, **keywords).spec.channel
            keywords["channel"] = usual.adjusted(**args.channel_fields)
        return foreign_worlds(args.run, num_envs, **keywords)
    if args.channel_fields:
        usual = policy.channel if policy else make_task(args.run, **args.task_options).channel
        keywords["channel"] = usual.adjusted(**args.channel_fields)
    if policy and args.team == "scripted" and not args.channel_fields.keys() & MESSAGE_SIZES:
        keywords["channel"] = _for_the_script(policy, keywords.get("channel", policy.channel), args)
    if policy:
        return policy.make_worlds(num_envs, **keywords)
    return batch_env(args.run, num_envs, **keywords)


def _for_the_script(policy: Policy, channel: Channel, args: argparse.Namespace) -> Channel:
    """A run's experiment with the script's own words, as the shape of a message is a team's own."""
    task = policy.plan.env.only(policy.task).changed(**args.task_options).make_task()
    if not (task and channel.on and task.channel.num_messages > channel.num_messages):
        return channel
    if channel.noise or channel.bits:
        fault = "noise" if channel.noise else "bits"
        raise ValueError(
            f"this run's channel.{fault} acts only on vectors, so the script's words would escape "
            f"it; pass --channel.symbols {task.channel.symbols} to do without, or --team silent"
        )
    return channel.adjusted(symbols=task.channel.symbols, length=task.channel.length)
