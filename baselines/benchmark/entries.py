"""Which cells a comparison has, and which of them the stored results already answer."""

import logging
from collections.abc import Sequence
from pathlib import Path

from marl_comm.baselines.benchmark.cells import Entry
from marl_comm.baselines.benchmark.methods import Method
from marl_comm.baselines.benchmark.results import MethodResult, TaskResult, stored_path
from marl_comm.baselines.benchmark.setups import Setup
from marl_comm.baselines.benchmark.staleness import why_stale

_log = logging.getLogger("marl_comm")


def choose_entries(methods: Sequence[Method], setups: Sequence[Setup]) -> list[Entry]:
    """Each method on each task that it can do. Says where stored results are used or not."""
    entries = []
    for method in methods:
        if not (able := [setup for setup in setups if not setup.why_unable(method)]):
            raise ValueError(
                f"{method.name} cannot do {setups[0].task}: {setups[0].why_unable(method)}"
            )
        notes: dict[str, list[str]] = {}
        for setup in able:
            stored, note = _stored(method, setup)
            notes.setdefault(note, []).append(setup.task)
            entries.append(Entry(method, setup, Path("runs", method.folder), stored))
        for note, tasks in notes.items():
            if note:
                _log.info("%s on %s: %s", method.name, ", ".join(tasks), note)
    return entries


def _stored(method: Method, setup: Setup) -> tuple[TaskResult | None, str]:
    """Its result, if today's code would give that again; and what to tell the user."""
    if not (setup.track and setup.is_standard and method.stored_name):
        return None, ""
    path = stored_path(method.stored_name, setup.track)
    result = MethodResult.read(path) if path.exists() else None
    if not (result and result.suite == setup.suite.version and setup.task in result.tasks):
        return None, ""
    if result.tasks[setup.task].tuned and not setup.trials:
        return None, "the stored result is not used, as it was tuned"
    if why := why_stale(setup.suite, result, setup.task):
        return None, f"the stored result is not used, as {why}"
    return result.tasks[setup.task], "the stored result is used"
