"""`marl-comm export`."""

import argparse
from pathlib import Path

from marl_comm.core.support.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="A run folder, RUN@best, or a task id for its shipped team"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="Where to write")
    parser.add_argument("--trust", metavar="NAME", help="The outside environment of the run")


def run(args: argparse.Namespace) -> None:
    require_extra("baselines", "exporting")
    from marl_comm.baselines import export_team

    for path in export_team(args.run, args.out, trust=args.trust):
        print(f"Wrote {path}")
