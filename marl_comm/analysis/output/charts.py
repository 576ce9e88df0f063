"""Rendering charts, with their legends and rules. They are drawn without pyplot or a window."""

import io
import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from marl_comm.core.chart_look import LOOK
from marl_comm.core.support.errors import unknown
from marl_comm.core.support.files import MARK

_LARGEST = 40  # inches
_DASH = 4.0  # points
_ALWAYS_FITS = 8  # characters

PICTURES = ("png", "pdf", "svg")
LATEX = "tex"
# Without dates, the same data gives the same file.
_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": MARK},
    "pdf": {"Creator": MARK, "CreationDate": None},
    "svg": {"Creator": MARK, "Date": None},
}

_SMALL: Any = {"font.size": 7.5, "axes.titlesize": 8.5}  # for one column of a paper
_COLUMN = 4.5  # inches

log = logging.getLogger(__name__)


class Style:
    """A user's choices for figures: `size` in inches, and `labels` that replace our texts."""

    def __init__(
        self, size: Sequence[float] | None = None, labels: Mapping[str, str] | None = None
    ) -> None:
        if size is not None and not (
            isinstance(size, tuple | list)
            and len(size) == 2
            and all(isinstance(side, int | float) and 1 <= side <= _LARGEST for side in size)
        ):
            raise ValueError(
                f"size is a width and a height, from 1 to {_LARGEST} inches, not {size}"
            )
        if not isinstance(labels, Mapping | None):
            raise TypeError(f'labels is a dict such as {{"steps": "Frames"}}, not {labels!r}')
        self.size, self._labels = size, dict(labels or {})
        self._texts: dict[str, None] = {}

    def __call__(self, text: str) -> str:
        """What to write in place of one of our texts."""
        self._texts[text] = None
        return str(self._labels.get(text, text))

    def render(
        self, draw: Callable[[Figure], object], size: tuple[float, float], kinds: Collection[str]
    ) -> dict[str, bytes]:
        """What `draw` draws, as each kind of picture. `size` holds unless one was chosen."""
        if not kinds:
            return {}
        width, height = self.size or size
        files = {}
        with matplotlib.rc_context(LOOK | (_SMALL if width <= _COLUMN else {})):
            figure = Figure((width, height), layout="constrained")
            draw(figure)
            _fit_texts(figure)
            dpi = 300 if self.size and width * height < 50 else 150
            for kind in kinds:
                file = io.BytesIO()
                figure.savefig(file, format=kind, dpi=dpi, metadata=_METADATA[kind])
                files[kind] = file.getvalue()
        return files

    def warn_of_unused(self) -> None:
        """After drawing, name each label that replaced nothing."""
        for text in self._labels:
            if text not in self._texts:
                log.warning("Nothing was relabelled: %s", unknown("label", text, self._texts))


def _fit_texts(figure: Figure) -> None:
    """Wrap each title and axis's name that would run over its neighbour or off the figure."""
    for title in figure.texts:
        _wrap(title, 0.98 * figure.bbox.width)
    texts = [(axes, text) for axes in figure.axes for text in _texts_across(axes)]
    if not any(len(text.get_text()) > _ALWAYS_FITS for _, text in texts):
        return
    figure.draw_without_rendering()  # which gives the axes their sizes
    for axes, text in texts:
        box = axes.get_window_extent()
        room = box.width
        if len(figure.axes) == 1:
            centre = (box.x0 + box.x1) / 2
            centred = 2 * min(centre, figure.bbox.width - centre)
            room = 0.97 * (centred if text is axes.xaxis.label else figure.bbox.width - box.x0)
        _wrap(text, room)


def _texts_across(axes: Axes) -> list[Text]:
    titles = [x for x in axes.get_children() if isinstance(x, Text) and x not in axes.texts]
    return [*titles, axes.xaxis.label]


def _wrap(text: Text, room: float) -> None:
    """`room` is in pixels."""
    lines = text.get_text().split("\n")
    columns = max(map(len, lines))
    while columns > _ALWAYS_FITS and (width := text.get_window_extent().width) > room:
        columns = max(_ALWAYS_FITS, min(columns - 1, int(columns * room / width)))
        text.set_text("\n".join(fill(line, columns) for line in lines))


def check_formats(formats: Collection[str] | str) -> list[str]:
    """The kinds of file that were asked for, each once."""
    chosen = list(dict.fromkeys([formats] if isinstance(formats, str) else formats))
    for kind in chosen:
        if kind not in (*PICTURES, LATEX):
            raise ValueError(unknown("format", kind, (*PICTURES, LATEX)))
    return chosen


def rule(axes: Axes, levels: Sequence[float], vertical: bool = False) -> list[Line2D]:
    """A dashed line at each level, drawn after the data.

    Lines that would lie on each other take turns along their length, so that each one shows.
    """
    draw = axes.axvline if vertical else axes.axhline
    lines = [draw(level, lw=1.4, zorder=1.5, dash_capstyle="butt") for level in levels]
    near = 0.012 * abs(np.diff(axes.get_xlim() if vertical else axes.get_ylim())[0])
    order = np.argsort(levels, kind="stable")
    for group in np.split(order, 1 + np.flatnonzero(np.diff(np.sort(levels)) > near)):
        for turn, index in enumerate(group):
            period = 1.4 * _DASH * len(group)
            lines[index].set_linestyle((period * turn / len(group), (_DASH, period - _DASH)))
    return lines


def legend_below(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """One legend under the axes, in as many columns as fit."""
    for rows in range(1, len(labels) + 1):
        columns = math.ceil(len(labels) / rows)
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        if legend.get_window_extent().width <= figure.bbox.width:
            return
        if columns == 1:
            beside = legend.get_window_extent().width - max(
                text.get_window_extent().width for text in legend.get_texts()
            )
            for text in legend.get_texts():
                _wrap(text, 0.97 * figure.bbox.width - beside)
            return
        legend.remove()
