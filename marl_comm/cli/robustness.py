"""`marl-comm robustness`: teams' scores against the faults of a channel."""

import argparse
from functools import partial

from marl_comm.cli import figures
from marl_comm.core.support.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="Teams of one task, or folders that hold them"
    )
    figures.add_study_arguments(parser, "robustness")


def run(args: argparse.Namespace) -> None:
    require_extra("baselines", "robustness")
    from marl_comm.analysis import robustness

    figures.run_study(args, partial(robustness, args.runs))
