"""`marl-comm crossplay`: every pairing of some runs."""

import argparse
from functools import partial

from marl_comm.cli import figures
from marl_comm.core.support.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="Runs, or folders that hold them")
    parser.add_argument("--who", help="The agent or role that changes teams (default: the first)")
    figures.add_study_arguments(parser, "crossplay")


def run(args: argparse.Namespace) -> None:
    require_extra("baselines", "crossplay")
    from marl_comm.analysis import cross_play

    figures.run_study(args, partial(cross_play, args.runs, who=args.who))
