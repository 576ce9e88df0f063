"""Several methods on the same tasks: their order, and how their scores spread."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from marl_comm.analysis import aggregates
from marl_comm.analysis.aggregates import Scores
from marl_comm.analysis.compare.tables import span
from marl_comm.analysis.output.blocks import Chart, Picture, Table
from marl_comm.analysis.output.charts import (
    Drawn,
    Style,
    draw_estimate,
    draw_matrix,
    legend_below,
    name_rows,
)
from marl_comm.analysis.stats import Estimate
from marl_comm.core.chart_look import GREY, MIST, scaled

_PROFILED = 6  # lines in colour; the rest are grey


class Standings:
    """`scores` are by method, each as [task, seed]. The `marked` ones stand out in the figures.

    Seeds that play the same episodes share some luck, which their spread lacks. `luck` is how far
    that may move each method's mean.
    """

    def __init__(
        self,
        scores: Mapping[str, Scores],
        tasks: Sequence[str],
        marked: Collection[str] = (),
        luck: Mapping[str, float] = {},
    ) -> None:
        self.scores, self.tasks, self.marked, self._luck = scores, tasks, marked, luck
        self.iqm = {name: self._estimate(aggregates.interquartile_mean, name) for name in scores}
        self.order = sorted(scores, key=lambda name: (-self.iqm[name].mean, name))

    @cached_property
    def improvement(self) -> dict[tuple[str, str], Estimate]:
        """For each two methods, the chance that a run of the first beats one of the second."""
        found = {}
        for a, b in combinations(self.order, 2):
            value, low, high = found[a, b] = aggregates.improvement(self.scores[a], self.scores[b])
            ends = (None, None) if low is None or high is None else (1 - high, 1 - low)
            found[b, a] = Estimate(1 - value, *ends)
        return found

    def ranking(self, name: str, more: Mapping[str, Mapping[str, str]] = {}) -> Table:
        """A row for each method. `more` has further columns, each by method."""
        rows = [
            [
                *(method, span(self.iqm[method], 2)),
                span(self._estimate(aggregates.mean, method), 2),
                *(column.get(method, "") for column in more.values()),
            ]
            for method in self.order
        ]
        return Table(name, ["Method", "IQM", "Mean", *more], rows)

    def pictures(self, prefix: str, scale: str) -> list[Picture]:
        """The ranking, the profiles and the chances of improvement. `scale` names the scores."""
        count = len(self.order)
        charts = {
            "ranking": Chart(lambda f, text: self._draw_iqm(f, text, scale), 1.1 + 0.24 * count),
            "profiles": Chart(lambda f, text: self._draw_profiles(f, text, scale), 4.2),
            "improvement": Chart(self._draw_improvement, 2.2 + 0.24 * count),
        }
        return [Picture(prefix + name, name, chart) for name, chart in charts.items()]

    def _estimate(self, statistic: Callable[[Scores], Estimate], method: str) -> Estimate:
        value, _, high = estimate = statistic(self.scores[method])
        if high is None or method not in self._luck:
            return estimate
        reach = math.hypot(high - value, self._luck[method])
        return Estimate(value, value - reach, value + reach)

    def _draw_iqm(self, figure: Figure, text: Style, scale: str) -> None:
        axes, teams = figure.subplots(), text.teams(figure, self.order)
        for row, (name, team) in enumerate(zip(self.order, teams, strict=True)):
            draw_estimate(axes, row, self.iqm[name], **team.series)
            if name in self.marked:
                axes.axhspan(row - 0.5, row + 0.5, color=MIST, alpha=0.6, lw=0, zorder=0)
        frame_iqm(axes, teams, text, scale)

    def _draw_profiles(self, figure: Figure, text: Style, scale: str) -> None:
        axes = figure.subplots()
        every = np.concatenate([own for scores in self.scores.values() for own in scores])
        thresholds = np.linspace(max(min(every.min(), 0), -0.5), max(every.max(), 1), 300)
        teams = dict(zip(self.order, text.teams(figure, self.order), strict=True))
        legend, others = [], []
        for place, name in enumerate(dict.fromkeys([*self.marked, *self.order])):
            (line,) = axes.plot(thresholds, aggregates.profile(self.scores[name], thresholds))
            if place < _PROFILED:
                line.set(zorder=3 - place / 10, markevery=(7 * place, 45), **teams[name].series)
                legend.append((line, teams[name].name))
            else:
                line.set(color=GREY, linewidth=scaled(0.6), alpha=0.6)
                others = [(line, text("the others"))]
        axes.set(xlabel=text(f"score; {scale}"), ylabel=text("share of runs above it"))
        lines, names = zip(*legend, *others, strict=True)
        legend_below(figure, lines, names)

    def _draw_improvement(self, figure: Figure, text: Style) -> None:
        order = self.order
        teams = text.teams(figure, order, "Chance in 100 that the row beats the column")
        chances = np.full((len(order), len(order)), np.nan)
        for (a, b), (chance, _, _) in self.improvement.items():
            chances[order.index(a), order.index(b)] = 100 * chance
        names = [team.name for team in teams]
        axes = figure.subplots()
        figure.colorbar(draw_matrix(axes, chances, names, ".0f", cmap="RdBu", vmin=0, vmax=100))


def frame_iqm(axes: Axes, teams: Sequence[Drawn], text: Style, scale: str) -> None:
    """Name the rows and the axis of a ranking, and rule its scores of 0 and 1."""
    for level in (0, 1):
        axes.axvline(level, color=GREY, linestyle="--", linewidth=scaled(1), zorder=1.5)
    axes.set(xlabel=text(f"IQM, with 95% interval; {scale}"))
    name_rows(axes, [team.name for team in teams])
