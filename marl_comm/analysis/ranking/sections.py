"""What the benchmark's page holds, in order: findings, texts, figures and tables."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from marl_comm.analysis.compare.tables import span
from marl_comm.analysis.output.blocks import Blocks, Chart, Picture, Table, Text
from marl_comm.analysis.output.charts import Style, legend_below
from marl_comm.analysis.ranking.board import Board
from marl_comm.baselines.runs.naming import spell
from marl_comm.core.chart_look import GREY, hue, series

SCALE = "0 is the best silent team, 1 the script"


def about(board: Board) -> str:
    """The budget, and how to read the page."""
    budget = board.suite.budgets[board.budget]
    tuning = f"{budget.trials} trials of tune" if budget.trials else "no tuning"
    steps = "the same steps" if board.budget == "full" else "the same few steps, for a first look"
    return (
        f"Suite {board.suite.version}: {', '.join(board.tasks)}. On each task every method had "
        f"{steps}, no preset, {tuning}, and then {budget.seeds} seeds. On the scale of scores, "
        f"{SCALE}. A run that failed counts as random play. These are marl-comm's "
        "implementations, on small tasks."
    )


def findings(boards: Sequence[Board]) -> Iterator[str]:
    """Where each new method stands."""
    for board in boards:
        standings, count = board.standings, len(board.results)
        for name in board.new:
            place, iqm = 1 + standings.order.index(name), span(standings.iqm[name], 2)
            yield f"On the {board.track} track, {name} is number {place} of {count}: IQM {iqm}."
            wins, losses = standings.beats[name], standings.beaten_by(name)
            ties = [other for other in standings.order if other not in (name, *wins, *losses)]
            verdicts = {
                "It beats": wins,
                "It is beaten by": losses,
                "It is not told apart from": ties,
            }
            yield from (f"{text} {', '.join(names)}." for text, names in verdicts.items() if names)
            if failures := list(board.results[name].failures()):
                task, first = failures[0]
                yield f"{len(failures)} of its runs failed. The first, on {task}: {first.error}"


def sections(boards: Sequence[Board]) -> Blocks:
    """All that follows the findings."""
    for board in boards:
        yield from _track(board)
    if len(boards) > 1:
        yield Text("h2", "From track to track")
        yield tracks_picture(boards)


def ranking_table(board: Board) -> Table:
    """With each method's costs and failures."""
    headers = {
        "message_bits": "Bits a message",
        "bits_heard": "Bits heard a move",
        "seconds": "Seconds a run",
    }
    costs = {name: board.costs(name) for name in board.results}
    more = {
        header: {
            name: "" if own[key] is None else f"{own[key]:,.0f}" for name, own in costs.items()
        }
        for key, header in headers.items()
    }
    more["Failed runs"] = {n: str(len(list(own.failures()))) for n, own in board.results.items()}
    return board.standings.ranking(f"{board.track}_ranking", more)


def tracks_picture(boards: Sequence[Board]) -> Picture:
    """Each method's IQM on every track, in the first track's order."""
    names = list(dict.fromkeys(name for board in boards for name in board.standings.order))
    chart = Chart(partial(_draw_tracks, boards, names), 1.4 + 0.26 * len(names))
    return Picture("tracks", "Each method's IQM on each track", chart)


def _track(board: Board) -> Blocks:
    track, standings, prefix = board.suite.tracks[board.track], board.standings, f"{board.track}_"
    ranking, profiles, improvement = standings.pictures(prefix, SCALE)
    yield Text("h2", f"The {board.track} track")
    yield Text(
        "note",
        f"{track.rounds} round{'s' * (track.rounds != 1)} of talk before each move, at most "
        f"{track.bits} bits a message, and {track.loss:.0%} of messages lost. The IQM is the mean "
        "of the middle half of all runs, with a 95% interval over seeds. A method beats another "
        "where a rank test within tasks finds it, at 5% over all pairs together. Bits and seconds "
        "are means over the tasks, and stored seconds are of another machine.",
    )
    yield from (ranking, ranking_table(board), Text("h3", "How the runs' scores spread"), profiles)
    yield from (Text("h3", "Mean score on each task"), standings.by_task(f"{prefix}tasks"))
    if len(standings.order) > 1:
        yield from (Text("h3", "Which differences are real"), improvement)
        yield standings.pairs(f"{prefix}pairs", board.new)
    for name in board.new if board.suite.budgets[board.budget].trials else ():
        rows = [
            [spell(own.tuned) or "the defaults", task, str(own.failed_trials)]
            for task, own in board.results[name].tasks.items()
        ]
        yield Text("h3", f"What tuning chose for {name}")
        yield Table(f"{prefix}tuned", ["Settings", "Task", "Failed trials"], rows)


def _draw_tracks(boards: Sequence[Board], names: list[str], figure: Figure, text: Style) -> None:
    axes, marks = figure.subplots(), []
    for index, board in enumerate(boards):
        iqm = board.standings.iqm
        rows = np.array([names.index(name) for name in iqm]) + 0.3 * (index - (len(boards) - 1) / 2)
        value, low, high = np.array(list(iqm.values()), float).T
        axes.hlines(rows, low, high, color=hue(index), linewidth=1.8)
        marks += axes.plot(value, rows, linestyle="", **series(index))
    for level in (0, 1):
        axes.axvline(level, color=GREY, linestyle="--", linewidth=1)
    axes.set_yticks(range(len(names)), map(text, names))
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=text(f"IQM, with 95% interval; {SCALE}"))
    axes.grid(False, axis="y")
    legend_below(figure, marks, [text(f"{board.track} track") for board in boards])
