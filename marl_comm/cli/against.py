"""`marl-comm against`: scores against a swept setting."""

import argparse
from functools import partial

from marl_comm.cli import figures
from marl_comm.core.support.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "setting",
        metavar="SETTING",
        help="As its flag, such as channel.loss, task.values or lr; or bits, a message's size",
    )
    parser.add_argument("folders", nargs="+", metavar="DIR", help="Folders that hold the runs")
    figures.add_study_arguments(parser, "against")


def run(args: argparse.Namespace) -> None:
    require_extra("baselines", "against")
    from marl_comm.analysis import score_against

    figures.run_study(args, partial(score_against, args.setting, args.folders))
