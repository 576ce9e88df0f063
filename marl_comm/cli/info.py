"""`marl-comm info`: a task's manual page, or the levels in a file."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="A task id, or a .toml or .xml level file")
    levels = parser.add_argument_group("level files")
    levels.add_argument("--index", type=int, metavar="N", help="Only this level, counted from 1")
    levels.add_argument("--png", type=Path, metavar="FILE", help="Draw the level to this file")


def run(args: argparse.Namespace) -> None:
    path = Path(args.task)
    if path.suffix or path.name != args.task or (path.is_file() and not _is_task(args.task)):
        from marl_comm.cli.info_levels import describe_level_file

        describe_level_file(path, args.index, args.png)
    elif args.index is not None or args.png:
        raise ValueError("--index and --png apply to a level file; to draw a task, use record")
    else:
        _show_page(args.task)


def _is_task(name: str) -> bool:
    from marl_comm.envs.registry import task_ids

    return any(name in (task_id, task_id.rpartition("-v")[0]) for task_id in task_ids())


def _show_page(task_id: str) -> None:
    """Typeset on a terminal, and as Markdown into a file or a pipe."""
    from rich.console import Console
    from rich.markdown import Markdown

    from marl_comm.analysis.output.pages import task_page

    encoding = sys.stdout.encoding or "utf-8"
    page = task_page(task_id).encode(encoding, "replace").decode(encoding)
    console = Console()
    if console.is_terminal:
        console.print(Markdown(page), width=min(console.width, 100))
    else:
        print(page, end="")
