"""Score against any swept setting."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from marl_comm.analysis.compare import tables
from marl_comm.analysis.compare.plots import draw_references
from marl_comm.analysis.compare.results import Entry, TaskResults, name_of, score_groups
from marl_comm.analysis.compare.runsets import group_runs, in_order
from marl_comm.analysis.output.charts import Drawn, Style, legend_below
from marl_comm.analysis.studies.study import Study
from marl_comm.analysis.studies.values import value_order, value_places, value_text
from marl_comm.baselines.runs import naming
from marl_comm.baselines.runs.identity import Identity
from marl_comm.baselines.runs.naming import BITS, SILENT, SIZES, differing, spell
from marl_comm.core.chart_look import metric_label, scaled
from marl_comm.core.play.episodes import EVAL_SEED
from marl_comm.core.support.errors import unknown

_OF_BITS = (BITS, *SIZES, "channel.bits")
# A baseline chooses these to suit the channel, so they go with a change of it.
_OF_MESSAGES = ("message_", "gate", "reader", "losses", "positive_signalling", "communicator")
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

    The bits of words are log2 of the number of messages. Those of a vector are its length times the
    channel's `bits`, or times 32 if that is not set. Against any other field of the channel, a
    silent team is a level line.

    A line joins only runs that differ in nothing but the setting, and in what their baseline
    chooses to suit it, such as the message head. The `settings` of each row give all that differs.
    """
    groups = group_runs(folders, trust)
    setting = _full_name(setting, [x.identity for group in groups for x in group.sets.values()])
    titles = {group.title: naming.title_of(group.env, without=setting) for group in groups}
    by_title: dict[str, list[TaskResults]] = {}
    for results in score_groups(groups, metric, episodes, seed):
        name = name_of(titles[results.title], results.metric, results.one_of_several)
        by_title.setdefault(name, []).append(results)
    panels = {title: _points(setting, scored) for title, scored in by_title.items()}

    rows, cells, notes = [], [], []
    for title, points in panels.items():
        runs = [point.entry.identity for point in points]
        if shared := naming.shared_settings(runs):
            notes.append(f" Every run of {title} has {spell(shared)}.")
        others = [name for name in differing(runs) if name != setting]
        for line, value, level, entry, results in points:
            score, text = entry.score(results.metric), "" if level else value_text(value)
            plain = value if isinstance(value, int | float) and not level else text
            own = {"task": title, "team": line, "value": plain, "seeds": len(entry.played)}
            values = _values(entry.identity)
            settings = {"settings": spell({n: values[n] for n in others if n in values})}
            rows.append(own | {"metric": results.metric} | score._asdict() | settings)
            cells.append([title, line, text, str(own["seeds"]), results.metric, tables.span(score)])
    note = (
        f"Means of {episodes:,} episodes for each seed, from seed {seed}, with 95% intervals over "
        "seeds and episodes. In the figure, dots are seeds."
    ) + "".join(notes)
    across, down = min(len(panels), _COLUMNS), -(-len(panels) // _COLUMNS)
    header = ["Task", "Team", _axis_name(setting), "Seeds", "Metric", "Score"]
    draw = partial(_draw, panels, setting)
    size = max(6, 3.6 * across), 0.7 + 3 * down + 0.12 * len({row["team"] for row in rows})
    return Study(rows, (header, cells), note, draw, size)


def _values(run: Identity) -> dict[str, Any]:
    """A silent run has no channel to set."""
    channel, flat = run.plan.env.channel, run.values
    kept = {name: x for name, x in flat.items() if channel.on or not name.startswith("channel.")}
    del kept["task"]
    return kept | {BITS: naming.message_bits(channel)}


def _full_name(setting: str, runs: Sequence[Identity]) -> str:
    """The flag's name, if the runs differ in it. Its prefix may be left out."""
    values: dict[str, set[Any]] = {}
    for run in runs:
        for name, value in _values(run).items():
            values.setdefault(name, set()).add(value)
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
    teams = [(entry, results) for results in scored for entry in results.trained]
    lines = _lines(setting, [entry for entry, _ in teams])
    points = []
    for line, (entry, results) in zip(lines, teams, strict=True):
        values = _values(entry.identity)
        points.append(Point(line, values.get(setting), setting not in values, entry, results))
    return sorted(points, key=lambda point: (in_order(point.line), value_order(point.value)))


def _lines(setting: str, entries: Sequence[Entry]) -> list[str]:
    """A name for each team's line, which joins only teams that differ in nothing but `setting`."""
    sets, runs = [x.runs for x in entries if x.runs], [x.identity for x in entries]
    ignored = {setting, *(_OF_BITS if setting == BITS else [BITS] * (setting in _OF_BITS))}
    labels = naming.label_sets(sets, ignored)
    if setting == BITS:  # a silent team is the start of its one talking twin's line
        of_channels = {name for run in runs for name in run.values if name.startswith("channel.")}
        bare = naming.label_sets(sets, {SILENT, *ignored, *of_channels})
        for index, entry in enumerate(entries):
            twins = [i for i, x in enumerate(entries) if x.channel.on and bare[i] == bare[index]]
            alike = not any(_besides(setting, [runs[index], runs[i]]) for i in twins)
            if not entry.channel.on and alike and len({labels[i] for i in twins}) == 1:
                labels[index] = labels[twins[0]]
    lines = []
    for label, run in zip(labels, runs, strict=True):
        fellows = [x for x, other in zip(runs, labels, strict=True) if other == label]
        own = {n: run.values[n] for n in _besides(setting, fellows) if n in run.values}
        lines.append(", ".join(filter(None, [label, spell(own)])) or "trained")
    return lines


def _besides(setting: str, runs: Sequence[Identity]) -> list[str]:
    """What these runs differ in that does not go with `setting`, such as by their presets."""
    if setting in ("algo", "update"):
        return []
    of_channel = setting == BITS or setting.startswith("channel.")
    follow = ("channel.", *(_OF_MESSAGES if of_channel else ()))
    return [name for name in differing(runs) if name != setting and not name.startswith(follow)]


def _axis_name(setting: str) -> str:
    return "bits a message" if setting == BITS else setting


def _draw(panels: Mapping[str, list[Point]], setting: str, figure: Figure, text: Style) -> None:
    lines = list(dict.fromkeys(point.line for points in panels.values() for point in points))
    across, down = min(len(panels), _COLUMNS), -(-len(panels) // _COLUMNS)
    alone = len(panels) == 1
    teams = dict(zip(lines, text.teams(figure, lines, next(iter(panels)) * alone), strict=True))
    handles: dict[str, Any] = {}
    rules: dict[str, Any] = {}
    for number, (title, points) in enumerate(panels.items(), 1):
        axes, results = figure.add_subplot(down, across, number), points[0].results
        places = value_places([point.value for point in points if not point.level])
        for line in dict.fromkeys(point.line for point in points):
            own = [point for point in points if point.line == line]
            handles[line] = _draw_line(axes, teams[line], own, places)
        if all(point.results is results for point in points):  # else they vary with the setting
            found = draw_references(axes, results, text, scores=False)
            rules |= {label: handle for handle, label in found}
        axes.set_xticks(list(places.values()), [text(name) for name in places])
        axes.set(xlabel=text(_axis_name(setting)), title="" if alone else text(title))
        metrics = [own[0].results.metric for own in panels.values()]
        if (number - 1) % across == 0 or metrics[number - 2] != results.metric:
            axes.set_ylabel(text(metric_label(results.metric)))
    names = [teams[line].name for line in handles]
    legend_below(figure, [*handles.values(), *rules.values()], [*names, *rules])


def _draw_line(
    axes: Axes, team: Drawn, points: Sequence[Point], places: Mapping[str, float]
) -> Any:
    metric, colour = points[0].results.metric, team.colour
    scores = np.array([point.entry.score(metric) for point in points])  # [point, mean low high]
    if points[0].level:
        axes.axhspan(*scores[0, 1:], color=colour, alpha=team.shade, lw=0)
        return axes.axhline(scores[0, 0], clip_on=False, **team.series)
    xs = [places[value_text(point.value)] for point in points]
    for x, point in zip(xs, points, strict=True):
        seeds = point.entry.by_seed(metric)
        axes.plot(np.full(len(seeds), x), seeds, ".", color=colour, alpha=0.5)
    axes.vlines(xs, scores[:, 1], scores[:, 2], color=colour, lw=scaled(1))
    return axes.plot(xs, scores[:, 0], **team.series)[0]
