"""The figures of a comparison: its differences, and the seeds behind them."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from marl_comm.analysis.compare.verdicts import BETTER, WORSE, Outcome, Verdicts
from marl_comm.analysis.output.blocks import Chart, Picture
from marl_comm.analysis.output.charts import (
    Drawn,
    Style,
    draw_estimate,
    is_narrow,
    legend_below,
    name_rows,
)
from marl_comm.core.chart_look import GREY, INK, metric_label, scaled, series

_WITH_TASKS = 4  # pairs, above which a row for each task would be too crowded
_COLUMNS = 3  # of panels
_IN_LEGEND = 5  # methods
_ALL = "all tasks"


def differences(verdicts: Verdicts, name: str) -> Picture:
    """Each difference with its interval. A filled mark has a verdict."""
    pairs, tasks = len(verdicts.pairs), len(verdicts.tasks)
    by_task = tasks > 1 and pairs <= _WITH_TASKS
    height = 1.3 + ((tasks + 1) * (0.16 + 0.12 * pairs) if by_task else 0.26 * pairs)
    draw = partial(_draw_by_task if by_task else _draw_overall, verdicts)
    return Picture(name, "Each difference, with its interval", Chart(draw, height))


def seeds(verdicts: Verdicts, name: str) -> Picture:
    """A panel for each task, with each seed's score as it trained and muted."""
    rows = math.ceil(len(verdicts.tasks) / _COLUMNS)
    chart = Chart(partial(_draw_seeds, verdicts), 0.4 + rows * (0.8 + 0.34 * len(verdicts.methods)))
    return Picture(name, "Each seed's score, with talk and muted", chart)


def _draw_overall(verdicts: Verdicts, figure: Figure, text: Style) -> None:
    axes, (task, *others) = figure.subplots(), verdicts.tasks
    teams = _teams(verdicts, figure, text, "" if others else task.title)
    pairs, lead = _pairs(verdicts, teams)
    for row, (pair, outcome) in enumerate(zip(pairs, verdicts.overall.values(), strict=True)):
        _mark(axes, row, outcome, 1.0, pair)
    metric = "score" if others else metric_label(task.metric)
    _frame(axes, [pair.name for pair in pairs], text(f"{lead} in {metric}"))
    legend_below(figure, *_key(text))


def _draw_by_task(verdicts: Verdicts, figure: Figure, text: Style) -> None:
    axes, units = figure.subplots(), [1.0, *(task.unit for task in verdicts.tasks)]
    pairs, lead = _pairs(verdicts, _teams(verdicts, figure, text))
    for index, (names, pair) in enumerate(zip(verdicts.pairs, pairs, strict=True)):
        shift = 0.7 * (index - (len(pairs) - 1) / 2) / len(pairs)
        for row, outcome in enumerate([verdicts.overall[names], *verdicts.by_task[names]]):
            _mark(axes, row + shift, outcome, units[row], pair)
    axes.axhline(0.5, color=GREY, linewidth=scaled(0.8))
    rows = [_ALL, *(task.name for task in verdicts.tasks)]
    _frame(axes, [*map(text, rows)], text(f"{lead} in score"))
    marks, labels = _key(text)
    marks = [Line2D([], [], **pair.series) for pair in pairs] + marks
    legend_below(figure, marks, [pair.name for pair in pairs] + labels)


def _draw_seeds(verdicts: Verdicts, figure: Figure, text: Style) -> None:
    tasks, teams = verdicts.tasks, _teams(verdicts, figure, text)
    # In a column, the names of a few methods go to the legend, which leaves room for a panel more.
    in_legend = is_narrow(figure) and len(tasks) > _COLUMNS and len(teams) <= _IN_LEGEND
    rows = math.ceil(len(tasks) / (_COLUMNS + in_legend))
    panels = figure.subplots(rows, math.ceil(len(tasks) / rows), sharey=True, squeeze=False).ravel()
    dot: dict[str, Any] = {"marker": "o", "markersize": scaled(4), "linestyle": "", "alpha": 0.7}
    cross = dot | {"marker": "x", "color": GREY, "alpha": 1}
    dots = {name: dot | {"color": team.colour} for name, team in teams.items()}
    if in_legend:
        dots = {name: dot | team.series for name, team in teams.items()}
    for axes, task in zip(panels, tasks, strict=False):
        for row, name in enumerate(teams):
            if name not in task.unable:
                own, muted = task.scores[name], task.muted.get(name, ())
                axes.plot(own, np.full(len(own), row - 0.15), **dots[name])
                axes.plot(muted, np.full(len(muted), row + 0.2), **cross)
        axes.set(
            title=text(task.name if len(tasks) > 1 else task.title),
            xlabel=text(metric_label(task.metric)),
        )
        name_rows(axes, [team.name * (not in_legend) for team in teams.values()])
    for axes in panels[len(tasks) :]:
        axes.remove()
    keys = [(dots[name], team.name) for name, team in teams.items()]
    keys = keys if in_legend else [(dot | {"color": INK}, text("a seed"))]
    looks, labels = zip(*keys, (cross, text("muted")), strict=True)
    legend_below(figure, [Line2D([], [], **look) for look in looks], labels)


def _teams(verdicts: Verdicts, figure: Figure, text: Style, title: str = "") -> dict[str, Drawn]:
    return dict(zip(verdicts.methods, text.teams(figure, verdicts.methods, title), strict=True))


def _pairs(verdicts: Verdicts, teams: Mapping[str, Drawn]) -> tuple[list[Drawn], str]:
    """Each pair goes by the side that tells it apart. The words for the axis name the other."""
    methods, rivals = ([teams[name] for name in side] for side in zip(*verdicts.pairs, strict=True))
    if all(rival is rivals[0] for rival in rivals):
        return methods, f"lead over {rivals[0].name}"
    if all(method is methods[0] for method in methods):
        return [x._replace(name=f"over {x.name}") for x in rivals], f"lead of {methods[0].name}"
    names = [f"{a.name} over {b.name}" for a, b in zip(methods, rivals, strict=True)]
    return [Drawn(name, series(index), 0) for index, name in enumerate(names)], "lead"


def _mark(axes: Axes, row: float, outcome: Outcome, unit: float, pair: Drawn) -> None:
    face = pair.colour if outcome.verdict in (BETTER, WORSE) else "white"
    look = pair.series | {"fillstyle": "full", "markerfacecolor": face}
    draw_estimate(axes, row, [*np.array(outcome.difference, float) / unit], **look)


def _frame(axes: Axes, rows: Sequence[str], label: str) -> None:
    axes.axvline(0, color=INK, linewidth=scaled(1), zorder=1.5)
    axes.set(xlabel=label)
    name_rows(axes, rows)


def _key(text: Style) -> tuple[list[Line2D], list[str]]:
    faces = {"significant": INK, "not significant": "white"}
    look: dict[str, Any] = {"color": INK, "marker": "o", "linestyle": ""}
    return [Line2D([], [], markerfacecolor=x, **look) for x in faces.values()], [*map(text, faces)]
