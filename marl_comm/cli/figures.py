"""The flags of the commands that score runs and draw figures."""

import argparse
from collections.abc import Sequence
from typing import Any

from marl_comm.core.episodes import EVAL_SEED


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    """What to score by, and on which episodes."""
    add = parser.add_argument
    add("--metric", metavar="NAME", help="What to compare by (default: the task's own)")
    add("--episodes", type=int, default=1000, metavar="N", help="For each score (default: 1000)")
    add("--seed", type=int, default=EVAL_SEED, help=f"Of those episodes (default: {EVAL_SEED})")
    add(
        "--trust",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="Name a run's foreign environment again, to allow importing it",
    )


def scoring(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags as keywords."""
    return {name: getattr(args, name) for name in ("metric", "episodes", "seed", "trust")}


def add_style_arguments(parser: argparse.ArgumentParser, formats: Sequence[str] = ()) -> None:
    """`--size` and `--label`; and `--format`, for a command with default `formats`."""
    add = parser.add_argument_group("figures").add_argument
    if formats:
        add(
            "--format",
            type=lambda text: text.split(","),
            default=formats,
            metavar="KIND,...",
            help=f"Of png, pdf, svg, and tex for the tables (default: {','.join(formats)})",
        )
    add("--size", type=_size, metavar="WxH", help="In inches, such as 3.3x2.4")
    add(
        "--label",
        action="append",
        default=[],
        nargs=2,
        metavar=("OLD", "NEW"),
        help="Replace a text, such as a title, an axis's name or a team's; repeatable",
    )


def style(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags as keywords."""
    formats = {"formats": args.format} if "format" in args else {}
    return formats | {"size": args.size, "labels": dict(args.label)}


def _size(text: str) -> tuple[float, float]:
    try:
        width, height = map(float, text.lower().split("x"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give inches, such as 3.3x2.4, not {text!r}") from None
    return width, height
