"""`marl-comm analyze`: what a team says, and whether it matters."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl_comm.cli import figures, logs, teams
from marl_comm.core.play.episodes import EVAL_SEED
from marl_comm.core.support.errors import require_extra

if TYPE_CHECKING:
    from marl_comm.core.worlds import Team, Worlds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    teams.add_team_arguments(parser, EVAL_SEED)
    parser.add_argument(
        "--episodes", type=int, default=1000, metavar="N", help="For each score (default: 1000)"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="A .html, with a .json beside it (default: analysis.html, in the run's folder)",
    )
    parser.add_argument("--corpus", metavar="FILE", help="Also write a .csv with a row a message")
    parser.add_argument("--figures", metavar="DIR", help="Also write each figure and table here")
    figures.add_style_arguments(parser, ("pdf", "png", "tex"))


def run(args: argparse.Namespace) -> None:
    require_extra("baselines", "analyze")
    from marl_comm.analysis.protocol.findings import findings
    from marl_comm.analysis.protocol.measures import measure, measure_log
    from marl_comm.analysis.protocol.report import check_report_path, write_figures, write_report
    from marl_comm.analysis.protocol.transcripts import write_messages

    _check_flags(args)
    home = teams.run_folder(args.run) or Path()
    out = check_report_path(args.out or home / "analysis.html")

    def open_team(num_envs: int, changes: Mapping[str, Any], **more: Any) -> tuple[Worlds, Team]:
        changed = {
            "channel_fields": {**args.channel_fields, **changes},
            "task_options": args.task_options | more,
        }
        return teams.open_team(argparse.Namespace(**vars(args) | changed), num_envs)

    def open_log(*_: Any, **__: Any) -> tuple[Worlds, Team]:
        worlds, replay = logs.open_log(args)
        return worlds, replay.finished_only()

    if logged := logs.names_a_log(args):
        name, report = "", measure_log(*logs.open_log(args), args.run, args.seed)
    else:
        name = f"The {args.team or 'trained'} team of {args.run}"
        report = measure(open_team, teams.subject(args, name), args.episodes, args.seed)
    page, data = write_report(report, out)
    if report["team"] != name:
        print(f"{report['team']}.")
    print(*findings(report), f"Wrote {page} and {data}", sep="\n")
    if args.corpus:
        opener = open_log if logged else open_team
        print(f"Wrote {write_messages(opener, args.corpus, report['episodes'], args.seed)}")
    if args.figures:
        written = write_figures(report, args.figures, **figures.style(args))
        print(f"Wrote {len(written)} files in {args.figures}")


def _check_flags(args: argparse.Namespace) -> None:
    """Whatever can be refused before the work."""
    from marl_comm.analysis.output.charts import Style, check_formats
    from marl_comm.analysis.output.paths import output_folder
    from marl_comm.analysis.protocol.transcripts import check_corpus_path

    if args.mute:
        raise ValueError("analyze scores the muted team by itself; leave out --mute")
    if args.corpus:
        check_corpus_path(args.corpus)
    if args.figures:
        output_folder(args.figures, "the figures")
        check_formats(args.format)
        Style(args.size)
    elif args.size or args.label or isinstance(args.format, list):
        raise ValueError("--format, --size and --label are for files of figures; add --figures DIR")
