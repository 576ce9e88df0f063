"""Which shipped team "trained" means, for every command that is given a task and no run."""

import argparse
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from marl_comm.cli.teams import run_folder
from marl_comm.core.support.errors import require_extra

_log = logging.getLogger("marl_comm")

_TALKERS = {  # the best first
    "@partner": "can play with a stranger",
    "@words": "talks in words, as you can",
}


def trained_team(
    task: str, options: Mapping[str, Any], beside_a_person: bool = False, in_words: bool = True
) -> tuple[str, dict[str, Any]]:
    """The name of a task's shipped team, and the task options to give it. Announces a variant.

    A variant that talks takes the place of the task's own team beside a person, and wherever
    that team is mute and the task hides a goal from one of its agents.
    """
    require_extra("baselines", "a trained team")
    from marl_comm.baselines.runs.teams import SHIPPED, locate

    own = locate(task).folder
    if own.path.name == "geo_level-v0" and "path" in options:
        _log.warning(
            "geo_level's team has learned only its built-in level. For one that plays new levels, "
            "name your file in place of the task"
        )
    usable = (variant for variant in _TALKERS if in_words or variant != "@words")
    variant = next((one for one in usable if (SHIPPED / (own.path.name + one)).is_dir()), "")
    name = own.path.name + variant
    if variant and beside_a_person:
        _log.info("You play beside %s, which %s.", name, _TALKERS[variant])
        return name, dict(options)
    env = own.plan().env.without_aids()
    if variant and not env.channel.on:
        with warnings.catch_warnings(action="ignore"):  # making the worlds gives them
            asked = env.changed(**options).make_task()
        if asked and asked.hides_goals:
            _log.info("The agents see different goals here, so %s plays, which can talk.", name)
            # Another team must not change the experiment.
            theirs = locate(name).folder.plan().env.without_aids().options
            kept = {key: value for key, value in env.options.items() if theirs.get(key) != value}
            return name, kept | dict(options)
    return task, dict(options)


def take_level_file(args: argparse.Namespace) -> None:
    """A level file in place of RUN stands for `geo_any` on that file, with its trained team."""
    if Path(args.run).suffix.lower() in (".toml", ".xml") and not run_folder(args.run):
        args.task_options = args.task_options | {"path": args.run}
        args.run, args.team = "geo_any", args.team or "trained"


def choose_trained(args: argparse.Namespace, beside_a_person: bool = False) -> None:
    """If the flags ask for a task's trained team, put that team's name in place of the task's."""
    take_level_file(args)
    if args.team not in (None, "trained") or run_folder(args.run) or "@" in args.run:
        return
    if args.partner and not beside_a_person:  # they were chosen for the own team's channel
        return
    # These flags may need the channel of the task's own team, and @words has another.
    in_words = not (args.channel_fields or args.partner)
    args.run, args.task_options = trained_team(
        args.run, args.task_options, beside_a_person, in_words
    )
