"""`marl-comm plot`: learning curves, final scores and tables."""

import argparse
from pathlib import Path

from marl_comm.core.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", metavar="DIR", help="Run folders, or folders that hold them")
    add("--out", type=Path, default=Path("plots"), metavar="DIR", help="Default: plots")
    add("--metric", metavar="NAME", help="What to compare by (default: each task's own)")
    add("--episodes", type=int, default=1000, metavar="N", help="For each score (default: 1000)")
    add("--seed", type=int, help="Of those episodes (default: 12345)")
    add("--published", metavar="FILE", help='A TOML file of lines like junction_easy = "0.93"')
    add(
        "--trust",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="Name a run's foreign environment again, to allow importing it",
    )


def run(args: argparse.Namespace) -> None:
    require_extra("baselines", "plot")
    from marl_comm.analysis.plots import FRESH_SEED, plot

    summary, *others = plot(
        args.folders,
        args.out,
        metric=args.metric,
        episodes=args.episodes,
        seed=FRESH_SEED if args.seed is None else args.seed,
        published=_published(args.published) if args.published else None,
        trust=args.trust,
    )
    print(summary.read_text(encoding="utf-8"))
    print(f"Wrote {summary.name}, {others[0].name} and {len(others) - 1} pictures in {args.out}")


def _published(path: str) -> dict[str, str]:
    from marl_comm.baselines.config.files import read_toml
    from marl_comm.envs import full_id

    figures = read_toml(path)
    for task, figure in figures.items():
        if not isinstance(figure, str | int | float):
            raise ValueError(f'{path}: give {task} a number or text, such as "0.93 (IC3Net)"')
    return {full_id(task): str(figure) for task, figure in figures.items()}
