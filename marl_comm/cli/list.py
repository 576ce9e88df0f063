"""`marl-comm list`: every task, one a line."""

import argparse
import json
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print a JSON list")


def run(args: argparse.Namespace) -> None:
    from marl_comm.envs.registry import task_ids

    rows = [_row(task_id) for task_id in task_ids()]
    if args.json:
        print(json.dumps(rows, indent=2))
    else:
        _print_table(rows)


def _row(task_id: str) -> dict[str, Any]:
    from marl_comm.analysis.output.pages import describe_channel, summary
    from marl_comm.envs.registry import make_task

    task = make_task(task_id)
    return {
        "task": task_id,
        "agents": len(task.roles),
        "channel": describe_channel(task.channel),
        "summary": summary(type(task)),
    }


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # one line a task, for grep
    columns = (Column("Task", style="bold", no_wrap=True), Column("Agents", justify="right"))
    table = Table(*columns, Column("Channel", no_wrap=True), "Summary", box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row.values()))
    with console.capture() as typeset:
        console.print(table)
    print(*(line.rstrip() for line in typeset.get().splitlines()), sep="\n")
