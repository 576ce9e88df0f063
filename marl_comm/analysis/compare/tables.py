"""Results as tables: Markdown to read, CSV with every metric, and LaTeX for a paper."""

from collections.abc import Iterable, Mapping, Sequence

from marl_comm.analysis.compare.results import RANDOM, SCRIPTED, SILENT_SCRIPT, Entry, TaskResults
from marl_comm.analysis.output.pages import describe_channel, plain, table
from marl_comm.analysis.stats import LEAST_FOR_IQM, Estimate
from marl_comm.baselines.config.compose import unused_settings
from marl_comm.baselines.runs.naming import as_label, differing, shared_settings, spell
from marl_comm.core.channel import Channel
from marl_comm.core.support.csv_files import encode_csv

Table = tuple[Sequence[str], Sequence[Sequence[str]]]
"""A header and rows, as plain text."""

_SPAN = ("", "_low", "_high")
_CSV_HEADER = (
    *("task", "team", "channel", "steps", "seeds", "episodes", "metric"),
    *(f"{name}{end}" for name in ("mean", "muted", "iqm") for end in _SPAN),
    "settings",
)


def as_markdown(
    groups: Sequence[TaskResults], episodes: int, seed: int, published: Mapping[str, str]
) -> str:
    """An overview with a row for each task, and then a table for each."""
    blocks = [
        "# Results",
        markdown(overview(groups, published)),
        f"Every team and seed played {episodes:,} episodes from normal starts, from seed {seed}. "
        "Return is an episode's reward sum, averaged over agents. Brackets hold 95% intervals "
        "over seeds and episodes, or over episodes alone for one seed. One task's interquartile "
        f"mean (IQM) needs {LEAST_FOR_IQM} seeds.",
    ]
    for results in groups:
        blocks += [f"## {plain(results.name)}", markdown(details(results))]
        if results.ceiling is not None:
            blocks.append(f"Proved ceiling without talk: {number(results.ceiling)}.")
        if shared := shared_settings([entry.identity for entry in results.trained]):
            blocks.append(f"Every trained team has {plain(spell(shared))}.")
        if (settings := settings_table(results))[1]:
            blocks += ["All the settings in which they differ:", markdown(settings)]
    return "\n\n".join(blocks) + "\n"


def as_csv(groups: Sequence[TaskResults]) -> bytes:
    """A row for each task, team and metric."""
    rows: list[Sequence[object]] = [_CSV_HEADER]
    for results in {results.title: results for results in groups}.values():
        runs = [entry.identity for entry in results.trained]
        names = [*differing(runs), *shared_settings(runs)]
        for entry in (*results.trained, *results.references.values()):
            own = entry.identity.values if entry.runs else {}
            settings = spell({name: own[name] for name in names if name in own})
            for metric in entry.played[0]:
                rows.append((*_csv_row(results.title, entry, metric), settings))
    return encode_csv(rows, digits=6)


def is_our_markdown(data: bytes) -> bool:
    """Whether `as_markdown`, of any release, wrote this."""
    return b"Brackets hold 95% intervals" in data and data.startswith(b"# Results")


def is_our_csv(data: bytes) -> bool:
    """Whether `as_csv`, of any release, wrote this."""
    return ",".join(_CSV_HEADER[:7]).encode() in data[:100]


def overview(groups: Sequence[TaskResults], published: Mapping[str, str]) -> Table:
    """A row for each task."""
    header = ["Task", "Metric", "Random", "Scripted", "Scripted, silent", "Silent ceiling"]
    header += ["Best trained, silent", "Best trained, talking", "Published"]
    rows = []
    for results in groups:
        metric, references = results.metric, results.references
        marks = [
            number(references[name].score(metric).mean) if name in references else ""
            for name in (RANDOM, SCRIPTED, SILENT_SCRIPT)
        ]
        best = [_credit(results.best(talking), metric) for talking in (False, True)]
        quoted = published.get(results.title, "")
        rows.append([results.title, metric, *marks, number(results.ceiling), *best, quoted])
    return without_empty_columns(header, rows)


def details(results: TaskResults) -> Table:
    """A row for each team of one task."""
    metric = results.metric
    header = ["Team", "Channel", "Steps", "Seeds", metric[0].upper() + metric[1:], "Muted", "IQM"]
    rows = [
        [
            entry.label,
            describe_channel(entry.channel) + _rules_of(entry.channel) * (not entry.runs),
            f"{entry.identity.plan.config.steps:,}" if entry.runs else "",
            str(len(entry.played)) if entry.runs else "",
            span(entry.score(metric)),
            span(entry.score(metric, muted=True) if entry.muted else None),
            span(entry.interquartile_mean(metric)),
        ]
        for entry in (*results.trained, *results.references.values())
    ]
    return without_empty_columns(header, rows)


def settings_table(results: TaskResults) -> Table:
    """A row for each value in which the trained teams differ, by whoever's choice."""
    runs = [entry.identity for entry in results.trained]
    talking = [run for run in runs if run.plan.env.channel.on]
    unused = [unused_settings(run.plan.config.as_dict()) for run in runs]
    rows = []
    for name in differing(runs):
        using = [run for run, idle in zip(runs, unused, strict=True) if name not in idle]
        having = talking if name.startswith("channel.") else using
        if name != "algo" and differing(having, [name]):
            cells = (
                as_label(x.values[name]) if name in x.values and x in having else "" for x in runs
            )
            rows.append([name, *cells])
    return ["Setting", *(entry.label for entry in results.trained)], rows


def _rules_of(channel: Channel) -> str:
    """The faults and rounds of an untrained team, which has no label to show them."""
    rules = spell({n: x for n, x in channel.changed().items() if n not in channel.shape()})
    return rules and f", {rules}"


def markdown(cells: Table) -> str:
    """A table in which every cell stays text."""
    header, rows = cells
    return table([plain(cell) for cell in header], [[plain(c) for c in row] for row in rows])


def without_empty_columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """A table of those columns that have anything in them."""
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    first, *rest = ([line[column] for column in used] for line in (header, *rows))
    return first, rest


def _credit(entry: Entry | None, metric: str) -> str:
    if entry is None:
        return ""
    seeds, label = len(entry.played), entry.label.replace(", silent", "")
    return f"{number(entry.score(metric).mean)} ({label}; {seeds} seed{'s' * (seeds > 1)})"


def number(value: float | None, digits: int = 3) -> str:
    """A score in a table."""
    return "" if value is None else f"{value:z.{digits if abs(value) < 10 else 2}f}"


def span(estimate: Estimate | None, digits: int = 3) -> str:
    """A score, with its interval if it has one."""
    if estimate is None:
        return ""
    value, low, high = (number(own, digits) for own in estimate)
    return f"{value} ({low} to {high})" if low else value


def _csv_row(title: str, entry: Entry, metric: str) -> Iterable[object]:
    seeds, episodes = len(entry.played), len(entry.played[0][metric])
    yield from (title, entry.label, repr(entry.channel))
    yield from (entry.identity.plan.config.steps, seeds) if entry.runs else (None, None)
    yield from (episodes, metric)
    muted = entry.score(metric, muted=True) if entry.muted else None
    for estimate in (entry.score(metric), muted, entry.interquartile_mean(metric)):
        yield from estimate or (None,) * len(_SPAN)
