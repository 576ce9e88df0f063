"""`marl-comm watch`: a team in a window."""

import argparse
from collections.abc import Sequence

from marl_comm.cli import logs, teams
from marl_comm.core.support.errors import require_extra, unknown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    teams.add_team_arguments(parser)
    add_view_arguments(parser)
    parser.add_argument("--paused", action="store_true", help="Begin paused")


def run(args: argparse.Namespace) -> None:
    require_extra("render", "watch")
    from marl_comm.viewer.playback import Playback
    from marl_comm.viewer.watch import Watch
    from marl_comm.viewer.window import require_display

    require_display("watch")
    worlds, team, words = logs.open_team_or_log(args)
    watch = Watch(Playback(worlds, team, args.seed, words=words), args.speed)
    watch.show.see_as(None if args.agent is None else find_agent(args.agent, worlds.spec.agents))
    watch.paused = args.paused
    watch.run()


def add_view_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that watching and recording share."""
    parser.add_argument("--as", dest="agent", help="Show only what this agent sees and hears")
    parser.add_argument(
        "--speed", type=float, default=1.0, metavar="X", help="Times the task's own pace"
    )


def find_agent(name: str, agents: Sequence[str]) -> int:
    """The index of the agent with this name."""
    if name not in agents:
        raise ValueError(unknown("agent", name, agents[:12]))
    return agents.index(name)
