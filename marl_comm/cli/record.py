"""`marl-comm record`: a team's episodes as a GIF or an MP4."""

import argparse
import re
from pathlib import Path

from marl_comm.cli import logs, teams
from marl_comm.cli.watch import add_view_arguments, find_agent
from marl_comm.core.support.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    teams.add_team_arguments(parser)
    add_view_arguments(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="A .gif or .mp4 to write")
    add("--episodes", type=int, metavar="N", help="To record (default: 1, or all of a log)")
    add("--size", type=_size, metavar="WxH", help="In pixels; one number is the longer side")
    add("--no-panel", action="store_true", help="Only the world and its speech bubbles")
    add("--fps", type=float, default=25.0, help="Most frames a second (default: 25)")
    add("--max-frames", type=int, metavar="N", help="Stop after this many frames")


def run(args: argparse.Namespace) -> None:
    require_extra("render", "record")
    from marl_comm.viewer.record import check_film_path, record

    check_film_path(args.out.expanduser())
    worlds, team, words = logs.open_team_or_log(args)
    usual = len(getattr(team, "episodes", [None]))
    out = record(
        worlds,
        team,
        args.out,
        episodes=usual if args.episodes is None else args.episodes,
        seed=args.seed,
        size=args.size,
        panel=not args.no_panel,
        agent=None if args.agent is None else find_agent(args.agent, worlds.spec.agents),
        speed=args.speed,
        fps=args.fps,
        max_frames=args.max_frames,
        words=words,
    )
    print(f"Wrote {out} ({out.stat().st_size / 1000:,.0f} kB)")


def _size(text: str) -> int | tuple[int, int]:
    if not (sides := re.fullmatch(r"([0-9]+)(?:x([0-9]+))?", text.lower())):
        raise argparse.ArgumentTypeError(f"a size looks like 960x540 or 480, not {text!r}")
    return (int(sides[1]), int(sides[2])) if sides[2] else int(sides[1])
