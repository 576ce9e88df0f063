"""Learning curves, final scores and tables for folders of runs."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from marl_comm.analysis import bootstrap, tables
from marl_comm.analysis.charts import GREY, INK, chart, encode, hue, metric_label, save, series
from marl_comm.analysis.results import (
    RANDOM,
    SCRIPTED,
    SILENT_SCRIPT,
    TaskResults,
    choose_metric,
    score_group,
)
from marl_comm.analysis.runsets import find_runs, sort_runs
from marl_comm.core.errors import whole_number

FRESH_SEED = 12345  # unlike the small ones that runs train on
_CEILING = "proved ceiling without talk"
_RULES = {
    RANDOM: (GREY, ":"),
    SCRIPTED: (INK, "--"),
    SILENT_SCRIPT: (GREY, "-."),
    _CEILING: (INK, ":"),
}


def plot(
    folders: Iterable[Path | str] | Path | str,
    out: Path | str = "plots",
    *,
    metric: str | None = None,
    episodes: int = 1000,
    seed: int = FRESH_SEED,
    published: Mapping[str, str] | None = None,
    trust: Collection[str] = (),
) -> list[Path]:
    """Score the finished runs in or below `folders`. Returns the files written in `out`.

    They are results.md, results.csv, and a PNG and an SVG for each task. `metric` replaces each
    task's own. `published` gives a figure to quote, by task id. `trust` names the foreign
    environments that may be imported.
    """
    out = Path(out)
    whole_number("episodes", episodes, 2)
    whole_number("seed", seed, 0)
    groups = sort_runs(find_runs([folders] if isinstance(folders, str | Path) else folders))
    trusted = [trust] if isinstance(trust, str) else trust
    metrics = [choose_metric(group, metric, trusted) for group in groups]
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file; name a folder for the plots")
    scored = [score_group(*pair, episodes, seed) for pair in zip(groups, metrics, strict=True)]

    files = {
        "results.md": tables.as_markdown(scored, episodes, seed, published or {}).encode(),
        "results.csv": tables.as_csv(scored).encode(),
    }
    for number, results in enumerate(scored):
        name = re.sub(r"[^\w-]+", "_", results.title)[:100].strip("_")
        name += f"_{number}" * (f"{name}.png" in files)
        files |= {f"{name}.{kind}": data for kind, data in _pictures(results).items()}
    return [save(out / name, data) for name, data in files.items()]


def _pictures(results: TaskResults) -> dict[str, bytes]:
    with chart(11.5, max(4.2, 1.6 + 0.42 * len(results.trained))) as figure:
        curves, finals = figure.subplots(1, 2, width_ratios=(3, 2))
        figure.suptitle(fill(results.title, 110), x=0.01, ha="left", weight="bold", size=13)
        _draw_curves(curves, results)
        _draw_finals(finals, results)
        levels = {name: e.score(results.metric).mean for name, e in results.references.items()}
        levels |= {} if results.ceiling is None else {_CEILING: results.ceiling}
        rules = []
        for name, level in levels.items():
            colour, dashes = _RULES[name]
            rules.append(curves.axhline(level, color=colour, linestyle=dashes, lw=1.2, zorder=1))
            finals.axvline(level, color=colour, linestyle=dashes, lw=1.2, zorder=1)
        labels = [f"{name}: {level:.3g}" for name, level in levels.items()]
        figure.legend(rules, labels, loc="outside lower center", ncols=len(rules))
        return {kind: encode(figure, kind) for kind in ("png", "svg")}


def _draw_curves(axes: Axes, results: TaskResults) -> None:
    """Each line has the colour and marker of its row among the final scores."""
    for index, entry in enumerate(results.trained):
        if logged := results.curves(entry):
            steps, values = logged
            axes.plot(steps, values.mean(-1), markevery=(3 * index % 20, 20), **series(index))
            axes.fill_between(steps, *bootstrap.band(values), color=hue(index), alpha=0.18, lw=0)
    axes.set(title="In training", xlabel="steps", ylabel=metric_label(results.metric))
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_finals(axes: Axes, results: TaskResults) -> None:
    metric, labels = results.metric, []
    for row, entry in enumerate(results.trained):
        score, seeds = entry.score(metric), entry.by_seed(metric)
        axes.plot(np.array([score.low, score.high]), [row, row], color=hue(row), linewidth=2.5)
        axes.plot(score.mean, row, **series(row, size=8))
        axes.plot(seeds, np.full(len(seeds), row + 0.22), ".", color=hue(row), alpha=0.6)
        if middle := entry.interquartile_mean(metric):
            axes.plot(middle.mean, row, "|", color=INK, markersize=16)
        labels.append(
            fill(f"{entry.label} ({len(seeds)}\N{NO-BREAK SPACE}seed{'s' * (len(seeds) > 1)})", 36)
        )
    key = "mean and 95% interval; dots are seeds"
    key += "; | is the IQM" * any(entry.interquartile_mean(metric) for entry in results.trained)
    axes.set(title="Final score", xlabel=f"{metric_label(metric)}\n{key}")
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(False, axis="y")
