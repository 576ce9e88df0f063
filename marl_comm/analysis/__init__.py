"""Statistics, plots, and measures of what teams say."""

from typing import TYPE_CHECKING

from marl_comm.analysis.actions import decode_action
from marl_comm.core.lazy import lazy_names

if TYPE_CHECKING:
    from marl_comm.analysis.notebook import LiveCurves, show_episode, show_report
    from marl_comm.analysis.plots import plot
    from marl_comm.analysis.protocol import analyze
    from marl_comm.analysis.report import read_report, write_figures, write_report
    from marl_comm.analysis.studies.against import score_against
    from marl_comm.analysis.studies.crossplay import cross_play
    from marl_comm.analysis.studies.study import Study
    from marl_comm.analysis.studies.teaching import ease_of_teaching
    from marl_comm.analysis.transcripts import write_corpus

__all__ = [
    "LiveCurves",
    "Study",
    "analyze",
    "cross_play",
    "decode_action",
    "ease_of_teaching",
    "plot",
    "read_report",
    "score_against",
    "show_episode",
    "show_report",
    "write_corpus",
    "write_figures",
    "write_report",
]

# Loaded on first use, since the plain install has neither SciPy nor Matplotlib.
_HOMES = {
    "LiveCurves": "notebook",
    "Study": "studies.study",
    "analyze": "protocol",
    "cross_play": "studies.crossplay",
    "ease_of_teaching": "studies.teaching",
    "plot": "plots",
    "read_report": "report",
    "score_against": "studies.against",
    "show_episode": "notebook",
    "show_report": "notebook",
    "write_corpus": "transcripts",
    "write_figures": "report",
    "write_report": "report",
}
__getattr__ = lazy_names(__name__, _HOMES, "baselines")
