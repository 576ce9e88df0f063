"""What the benchmark's page holds, in order: findings, texts, figures and tables."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from marl_comm.analysis.compare import verdict_charts, verdict_report
from marl_comm.analysis.compare.standings import frame_iqm
from marl_comm.analysis.compare.tables import number, span, without_empty_columns
from marl_comm.analysis.compare.verdicts import ALIKE, BETTER, CANNOT, TOO_FEW, WORSE
from marl_comm.analysis.output.blocks import Blocks, Chart, Picture, Table, Text
from marl_comm.analysis.output.charts import Style, draw_estimate, legend_below
from marl_comm.analysis.ranking.board import Board
from marl_comm.analysis.ranking.scores import SCALE
from marl_comm.baselines.runs.naming import spell
from marl_comm.core.chart_look import INK, kind_marker

_GROUPS = {"ideas": "Ideas, under mappo's update", "learners": "Other learners"}
_COSTS = {
    "message_bits": "Bits a message",
    "bits_heard": "Bits heard a move",
    "seconds": "Seconds a run",
}


def about(board: Board) -> str:
    """The budget, and how to read the page."""
    suite, name = board.suite, board.new
    effort = {
        n: f"{describe_tuning(x.trials)}, and {x.seeds} seeds" for n, x in suite.budgets.items()
    }
    first_look = name and board.results[name].budget != "full"
    own = f" For this first look, {name} had {effort['quick']}." if first_look else ""
    return (
        f"Suite {suite.version}: {', '.join(board.tasks)}. Every method had the same steps on each "
        f"task, no preset, {effort['full']}.{own} On the scale of scores, {SCALE}. A run that "
        "failed counts as random play. These are marl-comm's implementations, on small tasks."
    )


def describe_tuning(trials: int) -> str:
    return f"a search of {trials} trials over any settings of its own" if trials else "no tuning"


def findings(boards: Sequence[Board]) -> Iterator[str]:
    """Where the new method stands."""
    openings = {
        BETTER: "It beats",
        WORSE: "It is beaten by",
        ALIKE: "It is not told apart from",
        TOO_FEW: "There are too few seeds for a verdict against",
    }
    for board in boards:
        if not (name := board.new):
            continue
        standings, outcomes = board.standings, board.verdicts.overall
        order = [other for other in standings.order if other not in board.stale]
        place, iqm = 1 + order.index(name), span(standings.iqm[name], 2)
        standing = f"is number {place} of {len(order)}:" if outcomes else "has"
        yield f"On the {board.track} track, {name} {standing} IQM {iqm}."
        for verdict, opening in openings.items():
            if names := [rival for (_, rival), x in outcomes.items() if x.verdict == verdict]:
                yield f"{opening} {', '.join(names)}."
        if board.stale:
            yield stale_notice(len(board.stale), board.track)
        yield from verdict_report.mishaps(board.verdicts.tasks, name)


def stale_notice(count: int, track: str) -> str:
    """Why some rivals have no verdict, and how to get one."""
    return (
        f"Of the stored results on the {track} track, {count} {'is' if count == 1 else 'are'} of "
        "earlier code, and so shown without a verdict. `marl-comm compare` trains a rival anew."
    )


def sections(boards: Sequence[Board]) -> Blocks:
    """All that follows the findings."""
    for board in boards:
        yield from _track(board)
    if len(boards) > 1:
        yield Text("h2", "From track to track")
        yield tracks_picture(boards)


def ranking_table(board: Board, group: str) -> Table:
    """The "ideas" or the "learners", with their costs. Without a new method, with verdicts too."""
    more: dict[str, dict[str, str]] = {}
    for (name, _), outcome in () if board.new else board.verdicts.overall.items():
        for header, cell in zip(verdict_report.COLUMNS, verdict_report.cells(outcome), strict=True):
            more.setdefault(header, {})[name] = cell
    more["Muted"] = {name: number(board.muted(name), 2) for name in board.results}
    costs = {name: board.costs(name) for name in board.results}
    for key, header in _COSTS.items():
        more[header] = {n: f"{own[key]:,.0f}" for n, own in costs.items() if own[key] is not None}
    failures = {name: len(list(own.failures())) for name, own in board.results.items()}
    more["Failed runs"] = {name: str(count) for name, count in failures.items() if count}
    more["Code"] = dict.fromkeys(board.stale, "earlier")
    _, columns, rows = board.standings.ranking("", more)
    rows = [row for row in rows if board.results[row[0]].is_idea == (group == "ideas")]
    file = f"{board.track}_{'ranking' if group == 'ideas' else group}"
    return Table(file, *without_empty_columns(columns, rows))


def tasks_table(board: Board) -> Table:
    """Each method's mean score on each task."""
    rows = [
        [
            name,
            *(
                CANNOT if name in task.unable else f"{np.mean(scores):z.2f}"
                for task, scores in zip(board.verdicts.tasks, own, strict=True)
            ),
        ]
        for name in board.standings.order
        if (own := board.standings.scores[name])
    ]
    return Table(f"{board.track}_tasks", ["Method", *board.tasks], rows)


def reasons(board: Board) -> list[str]:
    """For each mark of "cannot"."""
    tasks = board.verdicts.tasks
    return [f"{name} cannot do {t.name}: {why}" for t in tasks for name, why in t.unable.items()]


def tracks_picture(boards: Sequence[Board]) -> Picture:
    """Each method's IQM on every track, in the first track's order."""
    names = list(dict.fromkeys(name for board in boards for name in board.standings.order))
    chart = Chart(partial(_draw_tracks, boards, names), 1.4 + 0.26 * len(names))
    return Picture("tracks", "Each method's IQM on each track", chart)


def _track(board: Board) -> Blocks:
    track, standings, prefix = board.suite.tracks[board.track], board.standings, f"{board.track}_"
    ranking, profiles, _ = standings.pictures(prefix, SCALE)
    yield Text("h2", f"The {board.track} track")
    yield Text(
        "note",
        f"{track.rounds} round{'s' * (track.rounds != 1)} of talk before each move, at most "
        f"{track.bits} bits a message, and {track.loss:.0%} of messages lost. The IQM is the mean "
        "of the middle half of all runs, with a 95% interval over seeds. Bits and seconds are "
        "means over the tasks, and stored seconds are of another machine.",
    )
    yield ranking
    for group, heading in _GROUPS.items():
        if (table := ranking_table(board, group)).rows:
            yield from (Text("h3", heading), table)
    if board.verdicts.pairs:
        yield from (Text("h3", "Verdicts"), Text("note", verdict_report.HOW_TO_READ))
        yield verdict_report.overall_table(board.verdicts, f"{prefix}pairs")
        yield verdict_charts.differences(board.verdicts, f"{prefix}differences")
    yield from (Text("h3", "How the runs' scores spread"), profiles)
    yield from (Text("h3", "Mean score on each task"), tasks_table(board))
    yield from (Text("note", reason) for reason in reasons(board))
    if (name := board.new) and board.suite.budgets[board.results[name].budget].trials:
        rows = [
            [spell(own.tuned) or "the defaults", task, str(own.failed_trials)]
            for task, own in board.results[name].tasks.items()
        ]
        yield Text("h3", f"What tuning chose for {name}")
        yield Table(f"{prefix}tuned", ["Settings", "Task", "Failed runs of the search"], rows)


def _draw_tracks(boards: Sequence[Board], names: list[str], figure: Figure, text: Style) -> None:
    axes, teams = figure.subplots(), text.teams(figure, names)
    looks = [kind_marker(index) for index in range(len(boards))]
    for index, (board, look) in enumerate(zip(boards, looks, strict=True)):
        for name, iqm in board.standings.iqm.items():
            row, shift = names.index(name), 0.36 * (index - (len(boards) - 1) / 2)
            draw_estimate(axes, row + shift, iqm, color=teams[row].colour, **look)
    frame_iqm(axes, teams, text, SCALE)
    marks = [Line2D([], [], color=INK, linestyle="", **look) for look in looks]
    legend_below(figure, marks, [text(f"{board.track} track") for board in boards])
