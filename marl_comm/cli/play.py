"""`marl-comm play`: a task from the keyboard."""

import argparse
from pathlib import Path

from marl_comm.cli import logs, shipped, teams
from marl_comm.cli.watch import find_agent, open_window
from marl_comm.core.support.errors import require_extra
from marl_comm.core.support.wording import counted
from marl_comm.core.worlds import Spec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    teams.add_team_arguments(parser)
    parser.epilog = (
        "With a task id, your partners are scripted. --team trained gives a shipped team: "
        "TASK@partner or TASK@words where there is one, and otherwise the task's own. "
        "With a level file in place of RUN, you play it beside geo_any@partner."
    )
    parser.add_argument(
        "--players", type=int, choices=(1, 2), default=1, help="People at the keyboard (default: 1)"
    )
    parser.add_argument(
        "--as",
        dest="agents",
        action="append",
        default=[],
        metavar="AGENT",
        help="The agent that you play; give it twice for two people (default: the first)",
    )
    parser.add_argument(
        "--log",
        type=lambda text: Path(text).expanduser(),
        metavar="DIR",
        help="Keep each episode here, for watch, record and analyze",
    )


def run(args: argparse.Namespace) -> None:
    require_extra("render", "play")
    from marl_comm.viewer.play import Play

    logbook = None
    with open_window("play", args.run) as window:
        _suit_people(args)
        worlds, team = teams.open_team(args)
        agents = _seats(args, worlds.spec)
        logbook = logs.open_logbook(args, worlds, agents) if args.log else None
        window.run(Play(worlds, team, agents, args.seed, logbook, teams.named_words(args, worlds)))
    if logbook:
        print(f"Logged {counted(logbook.written, 'episode')} in {args.log}")


def _suit_people(args: argparse.Namespace) -> None:
    """Fill in the options and the team that the flags leave open."""
    from marl_comm.adapters.foreign import is_foreign
    from marl_comm.envs import make_task

    shipped.take_level_file(args)
    if task := teams.named_task(args.run):
        suited = make_task(task, **args.task_options).options.for_people()
        args.task_options = suited | args.task_options
    if not (teams.run_folder(args.run) or "@" in args.run):
        args.team = args.team or ("random" if is_foreign(args.run) else "scripted")
    shipped.choose_trained(args, beside_a_person=True)


def _seats(args: argparse.Namespace, spec: Spec) -> list[int]:
    """The agents that people play."""
    if args.players > len(spec.agents):
        raise ValueError(f"{spec.name} has one agent; leave out --players")
    agents = [find_agent(name, spec.agents) for name in args.agents]
    free = [agent for agent in range(len(spec.agents)) if agent not in agents]
    return agents + free[: max(0, args.players - len(agents))]
