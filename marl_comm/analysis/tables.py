"""TaskResults as tables: Markdown to read, and CSV with every metric."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence

from marl_comm.analysis.bootstrap import LEAST_FOR_IQM
from marl_comm.analysis.pages import describe_channel, table
from marl_comm.analysis.results import RANDOM, SCRIPTED, SILENT_SCRIPT, Entry, TaskResults
from marl_comm.analysis.stats import Estimate
from marl_comm.baselines.runs.logs import as_text

_MARKUP = re.compile(r"[\\`*\[\]<>&]|(?<![^\W_])_|_(?![^\W_])")
_SPAN = ("", "_low", "_high")
_CSV_HEADER = (
    *("task", "team", "channel", "steps", "seeds", "episodes", "metric"),
    *(f"{name}{end}" for name in ("mean", "muted", "iqm") for end in _SPAN),
)


def as_markdown(
    groups: Sequence[TaskResults], episodes: int, seed: int, published: Mapping[str, str]
) -> str:
    """An overview with a row for each task, and then a table for each."""
    blocks = [
        "# Results",
        _overview(groups, published),
        f"Every team and seed played {episodes:,} episodes from true starts, from seed {seed}. "
        "Return is an episode's reward sum, averaged over agents. Brackets hold 95% intervals: by "
        "bootstrap over seeds and episodes, or over episodes for one seed. The interquartile mean "
        f"(IQM) needs {LEAST_FOR_IQM} seeds.",
    ]
    for results in groups:
        blocks += [f"## {_plain(results.title)}", _details(results)]
        if results.ceiling is not None:
            blocks.append(f"Proved ceiling without talk: {_number(results.ceiling)}.")
    return "\n\n".join(blocks) + "\n"


def as_csv(groups: Sequence[TaskResults]) -> str:
    """A row for each task, team and metric."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(_CSV_HEADER)
    for results in groups:
        for entry in (*results.trained, *results.references.values()):
            for metric in entry.played[0]:
                writer.writerow(map(_csv_cell, _csv_row(results.title, entry, metric)))
    return file.getvalue()


def _overview(groups: Sequence[TaskResults], published: Mapping[str, str]) -> str:
    header = ["Task", "Metric", "Random", "Scripted", "Scripted, silent", "Silent ceiling"]
    header += ["Best trained, silent", "Best trained, talking", "Published"]
    rows = []
    for results in groups:
        metric, references = results.metric, results.references
        marks = [
            _number(references[name].score(metric).mean) if name in references else ""
            for name in (RANDOM, SCRIPTED, SILENT_SCRIPT)
        ]
        best = [_credit(results.best(talking), metric) for talking in (False, True)]
        quoted = published.get(results.title, "")
        rows.append([results.title, metric, *marks, _number(results.ceiling), *best, quoted])
    return _table(header, rows)


def _details(results: TaskResults) -> str:
    metric = results.metric
    header = ["Team", "Channel", "Steps", "Seeds", metric.capitalize(), "Muted", "IQM"]
    rows = [
        [
            entry.label,
            describe_channel(entry.channel),
            f"{entry.runs.plan.config.steps:,}" if entry.runs else "",
            str(len(entry.played)) if entry.runs else "",
            _span(entry.score(metric)),
            _span(entry.score(metric, muted=True) if entry.muted else None),
            _span(entry.interquartile_mean(metric)),
        ]
        for entry in (*results.trained, *results.references.values())
    ]
    return _table(header, rows)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Without the columns that are empty."""
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    first, *rest = ([_plain(line[column]) for column in used] for line in (header, *rows))
    return table(first, rest)


def _plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return _MARKUP.sub(lambda mark: f"\\{mark[0]}", " ".join(text.split()))


def _credit(entry: Entry | None, metric: str) -> str:
    if entry is None:
        return ""
    seeds, label = len(entry.played), entry.label.replace(", silent", "")
    return f"{_number(entry.score(metric).mean)} ({label}; {seeds} seed{'s' * (seeds > 1)})"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:z.{3 if abs(value) < 10 else 2}f}"


def _span(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return f"{_number(estimate.mean)} ({_number(estimate.low)} to {_number(estimate.high)})"


def _csv_row(title: str, entry: Entry, metric: str) -> Iterable[object]:
    seeds, episodes = len(entry.played), len(entry.played[0][metric])
    yield from (title, entry.label, repr(entry.channel))
    yield from (entry.runs.plan.config.steps, seeds) if entry.runs else (None, None)
    yield from (episodes, metric)
    muted = entry.score(metric, muted=True) if entry.muted else None
    for estimate in (entry.score(metric), muted, entry.interquartile_mean(metric)):
        yield from estimate or (None,) * len(_SPAN)


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    return f"{value:.6g}" if isinstance(value, float) else value
