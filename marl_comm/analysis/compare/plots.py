"""Learning curves, final scores and tables for folders of runs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from marl_comm.analysis import stats
from marl_comm.analysis.compare import across_tasks, tables
from marl_comm.analysis.compare.results import (
    RANDOM,
    SCRIPTED,
    SILENT_SCRIPT,
    TaskResults,
    choose_metrics,
    name_of,
    score_groups,
)
from marl_comm.analysis.compare.runsets import RunGroup, group_runs
from marl_comm.analysis.output import charts
from marl_comm.analysis.output.blocks import Block, as_files
from marl_comm.analysis.output.charts import LATEX, Style
from marl_comm.analysis.output.latex import as_latex
from marl_comm.analysis.output.paths import file_stem, output_folder
from marl_comm.baselines.runs.naming import shared_settings, spell
from marl_comm.core.chart_look import GREY, INK, hue, metric_label, series
from marl_comm.core.play.episodes import EVAL_SEED
from marl_comm.core.support.errors import unknown
from marl_comm.core.support.files import check_output, is_marked, write_all

PANELS = ("both", "curves", "scores")
_OVERALL = "overall_"
_CEILING = "silent ceiling"
_RULES = {RANDOM: GREY, SCRIPTED: INK, SILENT_SCRIPT: "#8c510a", _CEILING: "#7b3294"}


def plot(
    folders: Iterable[Path | str] | Path | str,
    out: Path | str = "plots",
    *,
    metric: str | None = None,
    episodes: int = 1000,
    seed: int = EVAL_SEED,
    published: Mapping[str, str] | None = None,
    trust: Collection[str] = (),
    formats: Collection[str] = ("png", "svg"),
    size: Sequence[float] | None = None,
    labels: Mapping[str, str] | None = None,
    panel: str = "both",
) -> list[Path]:
    """Score the finished runs in or below `folders`. Returns the files written in `out`.

    They are results.md, results.csv, and a file of each of the `formats` for each task, where
    "tex" is its table. The files overall_* rank the teams that played every task. `metric`
    replaces each task's own. `published` gives a figure to quote, by task id. `trust` names the
    foreign environments that may be imported. `size` is in inches, `labels` replaces any of the
    figures' texts, and `panel` can keep only "curves" or "scores".
    """
    kinds, style = charts.check_formats(formats), Style(size, labels)
    if panel not in PANELS:
        raise ValueError(unknown("panel", panel, PANELS))
    groups = group_runs(folders, trust)
    out, stems = output_folder(out, "the plots"), _stems(groups, metric)
    _check_room(out, stems.values(), kinds)
    scored = score_groups(groups, metric, episodes, seed)

    files = {
        "results.md": tables.as_markdown(scored, episodes, seed, published or {}).encode(),
        "results.csv": tables.as_csv(scored),
    }
    if LATEX in kinds:
        files["results.tex"] = as_latex(tables.overview(scored, published or {}), style)
    for results in scored:
        usual = (11.5 if panel == "both" else 6.5, max(4.6, 2 + 0.42 * len(results.trained)))
        draw = partial(_draw, results=results, text=style, panel=panel)
        versions = style.render(draw, usual, [kind for kind in kinds if kind != LATEX])
        if LATEX in kinds:
            versions[LATEX] = as_latex(tables.details(results), style)
        files |= {f"{stems[results.name]}.{kind}": data for kind, data in versions.items()}
    written = {out / name: data for name, data in files.items()}
    overall = across_tasks.overall(scored)
    if overall.standings or len(scored) > 1:
        written[out / "results.md"] += across_tasks.as_markdown(overall).encode()
    if standings := overall.standings:
        pictures = standings.pictures(_OVERALL, across_tasks.SCALE)[: 1 + len(standings.order)]
        blocks: list[Block] = [standings.ranking(f"{_OVERALL}ranking"), *pictures]
        written |= {check_output(p): x for p, x in as_files(blocks, out, kinds, style).items()}
    style.warn_of_unused()
    return write_all(written)


def _stems(groups: Sequence[RunGroup], metric: str | None) -> dict[str, str]:
    stems: dict[str, str] = {}
    for number, group in enumerate(groups):
        metrics = choose_metrics(group, metric)
        for name in (name_of(group.title, own, len(metrics) > 1) for own in metrics):
            stem = file_stem(name)
            while stem in stems.values():
                stem += f"_{number}"
            stems[name] = stem
    return stems


def _check_room(out: Path, stems: Iterable[str], kinds: Collection[str]) -> None:
    """Refuse to replace a file that `plot` did not write."""
    check_output(out / "results.md", tables.is_our_markdown)
    check_output(out / "results.csv", tables.is_our_csv)
    if LATEX in kinds:
        check_output(out / "results.tex")
    summary = out / "results.md"
    earlier = summary.exists() and b"intervals: by bootstrap" in summary.read_bytes()

    def is_our_picture(data: bytes) -> bool:
        """The first release left only Matplotlib's mark."""
        return is_marked(data) or (earlier and b"matplotlib.org" in data)

    for stem in stems:
        for kind in kinds:
            check_output(
                out / f"{stem}.{kind}", is_our_picture if kind in ("png", "svg") else is_marked
            )


def _draw(figure: Figure, results: TaskResults, text: Style, panel: str) -> None:
    both = panel == "both"
    row = figure.subplots(1, 1 + both, squeeze=False, width_ratios=(3, 2)[: 1 + both])[0]
    if title := text(results.name):
        shared = spell(shared_settings([entry.identity for entry in results.trained]))
        # A figure of a chosen size is for a paper, whose caption gives such details.
        title += f"; all with {shared}" * bool(shared and not text.size)
        figure.suptitle(title, x=0.01, ha="left", weight="bold")
    legend: list[tuple[Any, str]] = []
    if panel != "scores":
        legend = _draw_curves(row[0], results, text)
        rules = draw_references(row[0], results, text)
    if panel != "curves":
        _draw_finals(row[-1], results, text)
        rules = draw_references(row[-1], results, text, vertical=True)
    if both:
        row[0].set(title=text("In training"))
        row[1].set(title=text("Final score"))
    charts.legend_below(figure, *zip(*legend, *rules, strict=True))


def draw_references(
    axes: Axes, results: TaskResults, text: Style, *, vertical: bool = False, scores: bool = True
) -> list[tuple[Line2D, str]]:
    """Rule the untrained teams' scores and any proved ceiling. Returns the entries of a legend."""
    levels = {name: e.score(results.metric).mean for name, e in results.references.items()}
    levels |= {} if results.ceiling is None else {_CEILING: results.ceiling}
    legend = []
    for name, line in zip(levels, charts.rule(axes, list(levels.values()), vertical), strict=True):
        line.set_color(_RULES[name])
        label = text(name) + f": {levels[name]:.3g}" * scores
        legend.append((Line2D([], [], color=_RULES[name], linestyle="--"), label))
    return legend


def draw_curve(axes: Axes, index: int, steps: np.ndarray, values: np.ndarray) -> Line2D:
    """The mean of [step, seed] in the band of its interval, as the index-th series."""
    (line,) = axes.plot(steps, values.mean(-1), markevery=(3 * index % 20, 20), **series(index))
    if values.shape[-1] > 1:
        # The band of two seeds can be so wide that it would flatten every curve.
        limits = axes.dataLim.frozen()
        axes.fill_between(steps, *stats.band(values), color=hue(index), alpha=0.18, lw=0)
        axes.dataLim.set(limits)
        axes.update_datalim([(steps[0], values.min()), (steps[0], values.max())])
    axes.set_xlim(0, max(steps[-1] * 1.03, axes.dataLim.x1 * 1.03))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return line


def _draw_curves(axes: Axes, results: TaskResults, text: Style) -> list[tuple[Any, str]]:
    """Each line has the colour and marker of its row among the final scores."""
    axes.set(xlabel=text("steps"), ylabel=text(metric_label(results.metric)))
    return [
        (draw_curve(axes, index, *logged), text(entry.label))
        for index, entry in enumerate(results.trained)
        if (logged := results.curves(entry))
    ]


def _draw_finals(axes: Axes, results: TaskResults, text: Style) -> None:
    metric, labels = results.metric, []
    for row, entry in enumerate(results.trained):
        score, seeds = entry.score(metric), entry.by_seed(metric)
        axes.plot(np.array([score.low, score.high]), [row, row], color=hue(row), linewidth=2.5)
        axes.plot(score.mean, row, **series(row, size=8))
        axes.plot(seeds, np.full(len(seeds), row + 0.22), ".", color=hue(row), alpha=0.6)
        if middle := entry.interquartile_mean(metric):
            axes.plot(middle.mean, row, "|", color=INK, markersize=16)
        count = f"{len(seeds)}\N{NO-BREAK SPACE}seed{'s' * (len(seeds) > 1)}"
        labels.append(fill(f"{text(entry.label)} ({count})", 24 if text.size else 36))
    key = "mean and 95% interval; dots are seeds"
    key += "; | is the IQM" * any(entry.interquartile_mean(metric) for entry in results.trained)
    # A figure of a chosen size is for a paper, whose caption gives the key.
    axes.set(xlabel=text(metric_label(metric)) + f"\n{key}" * (not text.size))
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(False, axis="y")
