"""`marl-comm play`: a task from the keyboard."""

import argparse

from marl_comm.cli import teams
from marl_comm.cli.watch import find_agent
from marl_comm.core.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    teams.add_team_arguments(parser)
    parser.epilog = (
        "With a task id, your partners are scripted; --team trained gives the shipped team."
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


def run(args: argparse.Namespace) -> None:
    require_extra("render", "play")
    from marl_comm.viewer.play import Play
    from marl_comm.viewer.window import require_display

    require_display("play")
    if args.team is None and not (teams.run_folder(args.run) or "@" in args.run):
        args.team = "scripted"
    worlds, team = teams.open_team(args)
    names = worlds.spec.agents
    if args.players > len(names):
        raise ValueError(f"{worlds.spec.name} has one agent; leave out --players")
    agents = [find_agent(name, names) for name in args.agents]
    free = [agent for agent in range(len(names)) if agent not in agents]
    Play(worlds, team, agents + free[: max(0, args.players - len(agents))], args.seed).run()
