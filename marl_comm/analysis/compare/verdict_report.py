"""Verdicts in words and tables, and the page and the results.json that hold them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from marl_comm.analysis.compare import verdict_charts
from marl_comm.analysis.compare.tables import number, span, without_empty_columns
from marl_comm.analysis.compare.task_scores import TaskScores
from marl_comm.analysis.compare.verdicts import (
    BETTER,
    FAILED,
    TOO_FEW,
    WORSE,
    Outcome,
    Pair,
    Verdicts,
)
from marl_comm.analysis.differences import seeds_needed
from marl_comm.analysis.output.blocks import Blocks, Table, Text, html_body, html_page
from marl_comm.analysis.output.pages import describe_channel
from marl_comm.baselines.runs.naming import message_bits, spell_bits
from marl_comm.core.support.files import check_output

FORMAT = 1  # of a comparison's results.json
PAGE, DATA = "index.html", "results.json"
COLUMNS = ("Difference", "p", "Verdict")
HOW_TO_READ = (
    "A difference above 0 favours the method, and the brackets hold its 95% interval over seeds. "
    "Each p is corrected for the other rows of its table, and a verdict needs p below 0.05. "
    "Where all seeds succeed, or all fail, an interval allows for outcomes too rare to be seen."
)
_TITLE = "A marl-comm comparison"
_MUTED = "With both muted"
_WORDS = {BETTER: "is better than", WORSE: "is worse than"}


def cells(outcome: Outcome) -> list[str]:
    """Those of `COLUMNS`."""
    p = "< 0.001" if outcome.p < 0.001 else f"{outcome.p:.{3 if outcome.p < 0.1 else 2}f}"
    return [span(outcome.difference, _digits(outcome)), p, outcome.verdict]


def findings(verdicts: Verdicts) -> Iterator[str]:
    """A sentence or two for each pair, and then whatever went wrong."""
    tasks = verdicts.tasks
    where = f"On {tasks[0].heading}" if len(tasks) == 1 else f"Over {len(tasks)} tasks"
    for pair, outcome in verdicts.overall.items():
        gap, p, verdict = cells(outcome)
        words = _WORDS.get(verdict, "is not told apart from")
        words = "has no verdict against" if verdict in (TOO_FEW, FAILED) else words
        line = f"{where}, {pair[0]} {words} {pair[1]}: {gap}, p {'= ' * ('<' not in p)}{p}."
        for kind in (BETTER, WORSE) if len(tasks) > 1 else ():
            each = zip(tasks, verdicts.by_task[pair], strict=True)
            names = [task.name for task, own in each if own.verdict == kind]
            line += f" It is {kind} on {', '.join(names)}." * bool(names)
        if verdict == BETTER and (muted := outcome.muted) and (muted.low or 0) > 0:
            line += (
                f" With both muted it still leads by {span(muted, _digits(outcome))}, so not all "
                "of its gain comes from talk."
            )
        yield line + _unequal_messages(tasks, pair)
    if any(outcome.verdict == TOO_FEW for outcome in verdicts.overall.values()):
        yield f"A verdict needs at least {seeds_needed(len(tasks), len(verdicts.pairs))} seeds."
    for name in verdicts.methods:
        yield from mishaps(tasks, name)


def _unequal_messages(tasks: Sequence[TaskScores], pair: Pair) -> str:
    for task in tasks:
        own, rival = (task.channels.get(name) for name in pair)
        if own and rival and own.on and rival.on and message_bits(own) != message_bits(rival):
            return (
                f" Their messages differ in size, which may explain some of a difference: "
                f"{spell_bits(own)} against {spell_bits(rival)} on {task.name}."
            )
    return ""


def mishaps(tasks: Sequence[TaskScores], name: str) -> Iterator[str]:
    """A method's failed runs, and the tasks that it cannot do."""
    if errors := [f"{t.name}: {error}" for t in tasks for error in t.failed.get(name, ())]:
        yield (
            f"{name}: {len(errors)} of its runs failed, and count as random play. The first, on "
            f"{errors[0]}"
        )
    for task in tasks:
        if name in task.unable:
            yield f"{name} cannot do {task.name}, and scores 0 there: {task.unable[name]}"


def overall_table(verdicts: Verdicts, name: str) -> Table:
    rows = [[*pair, *_with_muted(outcome)] for pair, outcome in verdicts.overall.items()]
    return _filled(name, ["Method", "Against", *COLUMNS, _MUTED], rows)


def blocks(verdicts: Verdicts, prefix: str = "") -> Blocks:
    """All that follows the findings."""
    tasks, several = verdicts.tasks, len(verdicts.tasks) > 1
    units = "Each task's scores are put on its scale, and the tasks count alike."
    yield Text("h2", "Verdicts over all tasks" if several else f"Verdicts on {tasks[0].heading}")
    yield Text("note", f"{units} {HOW_TO_READ}" if several else HOW_TO_READ)
    yield overall_table(verdicts, f"{prefix}verdicts")
    yield verdict_charts.differences(verdicts, f"{prefix}differences")
    if several:
        yield from _each_task(verdicts, prefix)
    yield Text("h2", "Scores, with talk and muted")
    yield Text("note", "A muted team is the same trained team, with every message lost.")
    yield verdict_charts.seeds(verdicts, f"{prefix}scores")
    rows = [
        [task.heading, name, _message(task, name), *_means(task, name)]
        for task in tasks
        for name in verdicts.methods
    ]
    yield _filled(f"{prefix}scores", ["Task", "Method", "Message", "Seeds", "Mean", "Muted"], rows)
    if several:
        rows = [[t.heading, *map(number, t.scale[:2]), t.scale.meaning] for t in tasks]
        yield Text("h2", "Each task's scale")
        yield Table(f"{prefix}scales", ["Task", "Score 0", "Score 1", "Where"], rows)


def _each_task(verdicts: Verdicts, prefix: str) -> Blocks:
    yield Text("h2", "Verdicts on each task")
    yield Text("note", "These are in each task's own units. Each p is corrected for all of them.")
    for (method, rival), outcomes in verdicts.by_task.items():
        each = zip(verdicts.tasks, outcomes, strict=True)
        rows = [[task.heading, *_with_muted(outcome)] for task, outcome in each]
        yield Text("h3", heading := f"{method} against {rival}")
        yield _filled(f"{prefix}{heading}", ["Task", *COLUMNS, _MUTED], rows)


def as_data(verdicts: Verdicts, question: Mapping[str, Any]) -> dict[str, Any]:
    """results.json. The `question` has whatever else decides the scores, such as the track."""
    tasks = {
        task.name: {
            "metric": task.metric,
            "scale": task.scale._asdict(),
            "methods": {
                name: {
                    "scores": list(task.scores[name]),
                    "muted": list(task.muted[name]) if name in task.muted else None,
                    "errors": list(task.failed.get(name, ())),
                    "cannot": task.unable.get(name),
                }
                for name in verdicts.methods
            },
        }
        for task in verdicts.tasks
    }
    data = {"format": FORMAT, "comparisons": verdicts.as_data()}
    return data | {"findings": list(findings(verdicts)), "question": dict(question), "tasks": tasks}


def read_earlier(out: Path) -> dict[str, Any]:
    """The comparison that `out` holds, if any. Refuses any other file of the report's names."""
    check_output(out / PAGE, lambda data: f"<title>{_TITLE}".encode() in data)
    path = check_output(out / DATA, lambda data: b'"comparisons": ' in data[:40])
    if not (path.exists() and (text := path.read_bytes())):
        return {}
    try:
        data = json.loads(text)
        if (version := data["format"]) == FORMAT:
            _answers(data)
            return data
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(
            f"{path} is damaged; move it away, and the same command writes it anew"
        ) from None
    raise ValueError(f"{path} has format {version!r}, and this marl-comm reads {FORMAT}")


def files(verdicts: Verdicts, data: Mapping[str, Any], about: str, out: Path) -> dict[Path, bytes]:
    """The page and `data`. An earlier report with anything that they lack is kept beside them."""
    page = html_page(_TITLE, html_body(_TITLE, about, data["findings"], blocks(verdicts)))
    new = {out / DATA: json.dumps(data, indent=1).encode() + b"\n", out / PAGE: page.encode()}
    if not (earlier := read_earlier(out)) or _answers(earlier) <= _answers(data):
        return new
    names = ({path: path.with_stem(f"{path.stem}-{n}") for path in new} for n in count(1))
    aside = next(paths for paths in names if not any(map(Path.exists, paths.values())))
    return {to: path.read_bytes() for path, to in aside.items() if path.exists()} | new


def _answers(data: Mapping[str, Any]) -> set[tuple[str, ...]]:
    question = json.dumps(data["question"], sort_keys=True)
    each = data["comparisons"]
    return {(question, x["method"], x["against"], task) for x in each for task in x["tasks"]}


def _digits(outcome: Outcome) -> int:
    """Two, or as many as it takes to show a small difference."""
    size = max(abs(value or 0) for value in outcome.difference)
    return int(np.clip(np.ceil(-np.log10(size)) + 1, 2, 6)) if size else 2


def _with_muted(outcome: Outcome) -> list[str]:
    return [*cells(outcome), span(outcome.muted, _digits(outcome))]


def _message(task: TaskScores, name: str) -> str:
    if not (channel := task.channels.get(name)):
        return ""
    return f"{describe_channel(channel)} ({spell_bits(channel)})" if channel.on else "none"


def _means(task: TaskScores, name: str) -> list[str]:
    if name in task.unable:
        return ["", "cannot", ""]
    own = task.scores[name], task.muted.get(name)
    return [str(len(task.scores[name])), *(number(float(np.mean(x))) if x else "" for x in own)]


def _filled(name: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    return Table(name, *without_empty_columns(header, rows))
