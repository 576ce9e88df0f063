"""Is the run in a folder the one that a sweep names today?

A sweep spells each run out in full, so a value that its file no longer gives counts as changed.
Only what a release has retuned may differ: such a run goes on under its own values.
"""

import functools
import json
from importlib import resources
from typing import Any

from marl_comm.baselines.config.compose import all_settings
from marl_comm.baselines.config.draft import ADAPTED, BASELINE, PRESET, USERS
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.provenance.changes import registration
from marl_comm.baselines.runner.planning import stored_plan
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.identity import differences, identify
from marl_comm.baselines.runs.naming import as_label

# How formats 1 and 2 read an outside environment, unless they were told otherwise.
_EARLIER_OPTIONS = {
    "task.teams": ("equal",),
    "task.read_images": ("painted", False),
    "task.read_metrics": (False,),
    "task.mask_method": ("",),
}


def check_same_run(request: Request, plan: Plan, folder: RunFolder) -> None:
    """Refuse a folder that holds another run than `plan`, which is that of `request`."""
    stored = stored_plan(request, folder)
    for name, (had, now) in differences(identify(stored), identify(plan)).items():
        if not _is_retuned(name, stored, plan):
            raise ValueError(
                f"the run in {folder.path} has {name} = {as_label(had)}, and would now have "
                f"{as_label(now)}; give it that value again, move the run away, or use another "
                "folder"
            )


def _is_retuned(name: str, stored: Plan, plan: Plan) -> bool:
    if plan.sources.get(name) in USERS or stored.preset != plan.preset:
        return False
    if plan.sources.get(name) == BASELINE and name in (registration(plan) or ()):
        return False
    if stored.sources:
        source = stored.sources.get(name)
        tuned = any(str(x).startswith((PRESET, ADAPTED)) for x in (source, plan.sources.get(name)))
        return source not in USERS and (tuned or name not in stored.flat())
    return _was_usual(name, stored)


def _was_usual(name: str, stored: Plan) -> bool:
    """Formats 1 and 2 did not keep who chose a value. Could their release have, by itself?"""
    value, table = stored.flat().get(name), _earlier_values()
    if name in _EARLIER_OPTIONS and stored.env.trust_name:
        return value in _EARLIER_OPTIONS[name]
    if name not in table:  # if it is a setting, it came later
        return name in all_settings()
    value, task = list(value) if isinstance(value, tuple) else value, stored.env.task
    for usual, algos, tasks in table[name]:
        listed = task.removesuffix("-v0") in tasks.split()
        if usual == value and stored.algo in algos.split() and listed != tasks.startswith("but"):
            return True
    return value is None and name not in stored.flat()  # of a part that it lacks


@functools.cache
def _earlier_values() -> dict[str, list[tuple[Any, str, str]]]:
    """By setting: a value, the baselines that took it, and on which tasks, or all "but" which."""
    return json.loads(resources.files(__package__).joinpath("earlier_values.json").read_bytes())
