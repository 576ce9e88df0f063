"""Score against any swept setting."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from marl_comm.analysis import tables
from marl_comm.analysis.charts import Style, hue, legend_below, metric_label, series
from marl_comm.analysis.meaning import message_bits
from marl_comm.analysis.plots import draw_references
from marl_comm.analysis.results import Entry, TaskResults, score_groups
from marl_comm.analysis.runsets import as_label, find_runs, label_sets, sort_runs, title_of
from marl_comm.analysis.studies.study import Study
from marl_comm.baselines.config.plan import Plan
from marl_comm.core.episodes import EVAL_SEED
from marl_comm.core.errors import unknown

BITS = "bits"  # of a whole message; the channel's own field is channel.bits
_OF_BITS = ("symbols", "length", "vector", "bits")
_COLUMNS = 3  # of panels


class Point(NamedTuple):
    """One team. `value` is its setting; `level` means that it has none, and is ruled across."""

    line: str
    value: Any
    level: bool
    entry: Entry
    results: TaskResults


def score_against(
    setting: str,
    folders: Iterable[Path | str] | Path | str,
    *,
    metric: str | None = None,
    episodes: int = 1000,
    seed: int = EVAL_SEED,
    trust: Collection[str] = (),
) -> Study:
    """The scores of the runs in or below `folders` against one setting, with a panel a task.

    `setting` is named as its flag is, such as "channel.loss", "task.values" or "lr". Or it is
    "bits", the size of a message, where a silent team has 0. The rest is as for `plot`.
    """
    groups = sort_runs(find_runs(folders))
    setting = _full_name(setting, [runs.plan for group in groups for runs in group.sets])
    titles = {group.title: title_of(group.env, without=setting) for group in groups}
    by_title: dict[str, list[TaskResults]] = {}
    for results in score_groups(groups, metric, episodes, seed, trust):
        by_title.setdefault(titles[results.title], []).append(results)
    panels = {title: _points(setting, scored) for title, scored in by_title.items()}

    rows, cells = [], []
    for title, points in panels.items():
        for line, value, level, entry, results in points:
            score, text = entry.score(results.metric), "" if level else _text(value)
            plain = value if isinstance(value, int | float) and not level else text
            own = {"task": title, "team": line, "value": plain, "seeds": len(entry.played)}
            rows.append(own | {"metric": results.metric} | score._asdict())
            cells.append([title, line, text, str(own["seeds"]), results.metric, tables.span(score)])
    note = (
        f"Means of {episodes:,} episodes for each seed, from seed {seed}, with 95% intervals over "
        "seeds and episodes. In the figure, dots are seeds."
    )
    across, down = min(len(panels), _COLUMNS), -(-len(panels) // _COLUMNS)
    header = ["Task", "Team", _axis_name(setting), "Seeds", "Metric", "Score"]
    draw = partial(_draw, panels, setting)
    return Study(rows, (header, cells), note, draw, (max(6, 3.6 * across), 0.7 + 3 * down))


def _values(plan: Plan) -> dict[str, Any]:
    """A silent run has no channel to set."""
    flat, channel = plan.flat(), plan.env.channel
    kept = {name: x for name, x in flat.items() if channel.on or not name.startswith("channel.")}
    return {n: x for n, x in kept.items() if n not in ("task", "seed")} | {
        BITS: message_bits(channel)
    }


def _full_name(setting: str, plans: Sequence[Plan]) -> str:
    """The flag's name, if the runs differ in it. Its prefix may be left out."""
    values: dict[str, set[str]] = {}
    for plan in plans:
        for name, value in _values(plan).items():
            values.setdefault(name, set()).add(_text(value))
    bare = str(setting).replace("-", "_")
    swept = [name for name, seen in values.items() if len(seen) > 1]
    names = [name for name in (bare, f"channel.{bare}", f"task.{bare}") if name in values]
    if not names:
        raise ValueError(unknown("setting", setting, swept or values))
    if not (varied := [name for name in names if name in swept]):
        others = f"they differ in {', '.join(swept[:12])}" if swept else "sweep it first"
        raise ValueError(f"all these runs have one value of {names[0]}; {others}")
    return varied[0]


def _points(setting: str, scored: Sequence[TaskResults]) -> list[Point]:
    """One line a baseline, unless two of its teams share a value: then what differs names them."""
    teams = [(entry, results, entry.runs) for results in scored for entry in results.trained]
    sets = [runs for *_, runs in teams if runs]
    labels = label_sets(sets, _OF_BITS if setting == BITS else [setting.rpartition(".")[2]])
    points = []
    for (entry, results, _), runs, label in zip(teams, sets, labels, strict=True):
        values = _values(runs.plan)
        points.append(Point(label, values.get(setting), setting not in values, entry, results))

    def family(point: Point) -> str:
        algo = point.line.partition(", ")[0]
        silent = not point.entry.channel.on and setting != BITS
        return "" if setting == "algo" else algo + ", silent" * silent

    crowds = Counter((family(point), _text(point.value)) for point in points)
    split = {name for (name, _), count in crowds.items() if count > 1}
    points = [p if family(p) in split else p._replace(line=family(p) or "trained") for p in points]
    return sorted(points, key=lambda point: (point.line, _order(point.value)))


def _order(value: Any) -> tuple[bool, float, str]:
    """Numbers first."""
    number = isinstance(value, int | float)
    return not number, value if number else 0, _text(value)


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else as_label(value)


def _axis_name(setting: str) -> str:
    return "bits a message" if setting == BITS else setting


def _places(values: Sequence[Any]) -> dict[str, float]:
    """Where each value stands: to scale if all are numbers that do not crowd, else evenly."""
    distinct = {_text(value): value for value in sorted(values, key=_order)}
    places = list(distinct.values())
    numbers = len(places) > 1 and all(isinstance(value, int | float) for value in places)
    if numbers and min(np.diff(np.array(places, float))) >= (places[-1] - places[0]) / 12:
        return {text: float(value) for text, value in distinct.items()}
    return {text: place for place, text in enumerate(distinct)}


def _draw(panels: Mapping[str, list[Point]], setting: str, figure: Figure, text: Style) -> None:
    lines = list(dict.fromkeys(point.line for points in panels.values() for point in points))
    across, down = min(len(panels), _COLUMNS), -(-len(panels) // _COLUMNS)
    teams: dict[str, Any] = {}
    rules: dict[str, Any] = {}
    for number, (title, points) in enumerate(panels.items(), 1):
        axes, results = figure.add_subplot(down, across, number), points[0].results
        places = _places([point.value for point in points if not point.level])
        for line in dict.fromkeys(point.line for point in points):
            own = [point for point in points if point.line == line]
            teams[text(line)] = _draw_line(axes, lines.index(line), own, places)
        if all(point.results is results for point in points):  # else they vary with the setting
            found = draw_references(axes, results, text, scores=False)
            rules |= {label: handle for handle, label in found}
        axes.set_xticks(list(places.values()), [text(name) for name in places])
        axes.set(xlabel=text(_axis_name(setting)), ylabel=text(metric_label(results.metric)))
        axes.set_title(fill(text(title), int(10 * figure.get_figwidth() / across)))
    legend_below(figure, [*teams.values(), *rules.values()], [*teams, *rules])


def _draw_line(axes: Axes, index: int, points: Sequence[Point], places: Mapping[str, float]) -> Any:
    metric, colour = points[0].results.metric, hue(index)
    scores = np.array([point.entry.score(metric) for point in points])  # [point, mean low high]
    if points[0].level:
        axes.axhspan(*scores[0, 1:], color=colour, alpha=0.15, lw=0)
        return axes.axhline(scores[0, 0], color=colour, lw=1.2)
    xs = [places[_text(point.value)] for point in points]
    for x, point in zip(xs, points, strict=True):
        seeds = point.entry.by_seed(metric)
        axes.plot(np.full(len(seeds), x), seeds, ".", color=colour, alpha=0.5, markersize=5)
    axes.vlines(xs, scores[:, 1], scores[:, 2], color=colour, lw=1)
    return axes.plot(xs, scores[:, 0], **series(index))[0]
