"""The look that all charts share, from a run's own curve to a paper's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from marl_comm.core import scene

INK, GREY, MIST = ("#{:02x}{:02x}{:02x}".format(*c) for c in (scene.INK, scene.GREY, scene.MIST))
_HUES = ["#{:02x}{:02x}{:02x}".format(*colour) for colour in scene.HUES[:-1]]  # yellow is too pale
_MARKERS = "os^Dv"

LOOK: Any = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "grid.color": MIST,
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,  # many venues refuse Type 3 fonts
    "svg.hashsalt": "marl-comm",
    "text.color": INK,
    "text.parse_math": False,  # a dollar sign in a label is only that
}
"""Matplotlib's settings."""


def hue(index: int) -> str:
    """The colour of the index-th series."""
    return _HUES[index % len(_HUES)]


def series(index: int, size: float = 5) -> dict[str, Any]:
    """The colour and marker of the index-th series. Together they tell 30 series apart."""
    return {"color": hue(index), "marker": _MARKERS[index % len(_MARKERS)], "markersize": size}


def metric_label(metric: str) -> str:
    """A metric's name on an axis or in a table."""
    return {"return": "return per agent", "length": "steps"}.get(metric, metric)


def draw_logs(
    figure: Figure, logs: Mapping[str, Sequence[Mapping[str, float]]], metrics: Sequence[str]
) -> None:
    """A panel for each metric, with a line for each named log of rows."""
    panels = figure.subplots(1, len(metrics), squeeze=False)[0]
    for axes, metric in zip(panels, metrics, strict=True):
        for index, (label, rows) in enumerate(logs.items()):
            having = [row for row in rows if metric in row]
            points = ([row[name] for row in having] for name in ("steps", metric))
            axes.plot(*points, label=label, **series(index, 2))
        axes.set(xlabel="steps", ylabel=metric_label(metric))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
