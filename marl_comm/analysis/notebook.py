"""An episode, a report and training progress, shown inline in Jupyter. None needs a display."""

from __future__ import annotations

import base64
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from marl_comm.analysis.output.charts import Style
from marl_comm.analysis.protocol.factories import opener
from marl_comm.analysis.protocol.findings import findings
from marl_comm.analysis.protocol.report import read_report, report_body
from marl_comm.baselines.config.objective import followed_metrics
from marl_comm.core.chart_look import draw_logs
from marl_comm.core.support.errors import require_extra

if TYPE_CHECKING:
    from marl_comm.baselines import Policy
    from marl_comm.baselines.runner.callbacks import Status


@dataclass(frozen=True, repr=False)
class Inline:
    """Shows as `html` when it ends a cell or is given to `display`, and elsewhere as `text`."""

    text: str
    html: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def show_report(report: Mapping[str, Any] | Path | str) -> Inline:
    """The page of what `analyze` returned, or of its JSON file."""
    data = read_report(report) if isinstance(report, str | Path) else report
    html = report_body(data)
    return Inline("\n".join(findings(data)), html)


def show_episode(
    run: Policy | Path | str,
    *,
    team: str = "trained",
    episodes: int = 1,
    seed: int = 0,
    size: int | tuple[int, int] | None = None,
    panel: bool = True,
    **keywords: Any,
) -> Inline:
    """A video of a team. `size` and `panel` are as for `record`, and the rest as for `analyze`."""
    require_extra("render", "show_episode")
    from marl_comm.viewer.record import record

    open_team, subject = opener(run, team, seed, **keywords)
    worlds, players = open_team(1, {})
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "episode.gif")
        record(worlds, players, video, episodes=episodes, seed=seed, size=size, panel=panel)
        text = f"{subject.title(worlds)}, playing {worlds.spec.name}"
        return Inline(text, _image("gif", video.read_bytes()))


class LiveCurves:
    """For `train(..., report=LiveCurves())`: curves that are redrawn in the cell's output.

    It draws `metrics`, or else the return and any success, at most once in `seconds`.
    """

    def __init__(self, *metrics: str, seconds: float = 2.0) -> None:
        self._metrics, self._seconds = metrics, seconds
        self._status: Status | None = None
        self._output: Any = None
        self._drawn = 0.0

    def __call__(self, status: Status) -> None:
        begins = self._status is None or self._status.began != status.began
        due = time.monotonic() - self._drawn >= self._seconds or status.steps >= status.total
        if not (begins or due):
            return
        try:
            from IPython.display import display
        except ImportError:
            raise ImportError("LiveCurves draws in Jupyter, which is not installed") from None
        self._status, frame = status, self._frame(status)
        if begins or self._output is None:
            self._output = display(frame, display_id=True)
        else:
            self._output.update(frame)
        self._drawn = time.monotonic()

    def _frame(self, status: Status) -> Inline:
        steps = min(status.steps, status.total)
        text = f"{steps:,} of {status.total:,} steps, in {status.seconds:.0f} s"
        html = f'<p><progress value="{steps}" max="{status.total}"></progress> {text}</p>'
        logged = {name: None for row in status.rows for name in row}
        if missing := [name for name in self._metrics if name not in logged]:
            # Some figures are logged late, and a slip in a name should not cost the run.
            html += f"<p>Not logged so far: {escape(', '.join(missing))}</p>"
        wanted = self._metrics or followed_metrics(status.policy.plan)
        metrics = [name for name in wanted if name in logged]

        def draw(figure: Figure) -> None:
            draw_logs(figure, {"": status.rows}, metrics)
            for axes in figure.axes:
                axes.set_xlim(0, status.total)

        if metrics:
            png = Style().render(draw, (3.6 * len(metrics), 2.4), ["png"])["png"]
            html += _image("png", png, f' width="{360 * len(metrics)}"')
        return Inline(text, html)


def _image(kind: str, data: bytes, attributes: str = "") -> str:
    return f'<img src="data:image/{kind};base64,{base64.b64encode(data).decode()}"{attributes}>'
