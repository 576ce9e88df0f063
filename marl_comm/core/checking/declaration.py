"""Checking what a user's task states about itself, before anything is compiled."""

import inspect
import numbers
import re
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np

from marl_comm.core.channel import Channel
from marl_comm.core.jit.compile_errors import no_return
from marl_comm.core.jit.driver import CORE_FIELDS
from marl_comm.core.jit.fingerprint import overloads_of
from marl_comm.core.support.errors import unknown
from marl_comm.core.support.task_errors import Place, TaskError, is_users, place_of, returns
from marl_comm.core.task import Rules, Task

_EXAMPLES = {
    "roles": '("scout", "runner")',
    "moves": '("stay", "left", "right")',
    "view": '{"position": 2}',
    "state_size": "4",
    "world": '{"x": np.int64, "grid": (np.int8, (5, 5))}',
    "rules": "Rules(reset, step, observe)",
    "max_cycles": "50",
}
_ARGUMENTS = {
    "reset": "world, params",
    "step": "world, params, moves, reward",
    "observe": "world, params, sight",
    "act": "view, heard, memory, params",
}


def check_declaration(task: Task, name: str) -> None:
    """Raise `TaskError` at the first attribute with which the task could not run."""
    for attribute, example in _EXAMPLES.items():
        fix = f"Set it on the class or in setup, as in {attribute} = {example}."
        if not hasattr(task, attribute):
            cause = f"{name} does not set {attribute}, which every task needs"
            raise stated_at(task, attribute).error(cause, fix)
        if not _well_formed(attribute, value := getattr(task, attribute)):
            raise stated_at(task, attribute).error(f"{attribute} cannot be {value!r:.60}", fix)
    if not isinstance(task.channel, Channel):
        fix = "Write it as in Channel(symbols=4)."
        raise stated_at(task, "channel").error(f"channel cannot be {task.channel!r}", fix)
    _check_options(task)
    _check_fields(task)
    _check_metrics(task)
    _check_level_pool(task)
    for part in ("reset", "step", "observe"):
        if not callable(function := getattr(task.rules, part)):
            raise stated_at(task, "rules").error(f"{part} is not a function", "Pass the rule.")
        check_rule(function, part)


def check_rule(function: Any, part: str) -> None:
    """Refuse a function that cannot play its part: "reset", "step", "observe" or "act"."""
    python = getattr(function, "py_func", getattr(function, "__func__", function))
    if not is_users(python):
        return
    name, wanted = python.__name__, _ARGUMENTS[part]
    if inspect.ismethod(function):
        fix = f"Move it out of the class, as `def {name}({wanted})` under @rule."
        raise place_of(python).error(f"{name} is a method, and rules have no self", fix)
    if python is function and not (overloads_of(function) or numba.config.DISABLE_JIT):
        raise place_of(python).error(f"{name} is not a rule", f"Put @rule above `def {name}`.")
    try:
        inspect.signature(python).bind(*wanted.split(","))
    except TypeError:
        fix = f"Write `def {name}({wanted})`, and keep the order Rules(reset, step, observe)."
        raise place_of(python).error(f"as {part}, {name} has the wrong arguments", fix) from None
    if part in ("step", "act") and returns(python) == {False}:
        raise no_return(python)


def stated_at(task: Task, attribute: str) -> Place:
    """The line of the user's class that sets an attribute; or else the class's first line."""
    places = []
    for kind in filter(is_users, type(task).__mro__[:-1]):
        try:
            (lines, first), file = inspect.getsourcelines(kind), inspect.getfile(kind)
        except (OSError, TypeError):  # typed at a prompt
            continue
        for number, line in enumerate(lines, first):
            if re.match(rf"\s*([\w.]+, )*(self\.)?{attribute}\b[^=(]*=", line):
                return Place(file, number)
        places.append(Place(file, first))
    return places[0] if places else Place(f"<class {type(task).__name__}>", 1)


def _well_formed(attribute: str, value: Any) -> bool:
    if attribute in ("roles", "moves"):
        return hasattr(value, "__len__") and not isinstance(value, str) and len(value) > 0
    if attribute == "view":
        return isinstance(value, Mapping) and all(map(_is_count, value.values()))
    if attribute in ("state_size", "max_cycles"):
        return _is_count(value)
    return isinstance(value, Mapping if attribute == "world" else Rules)


def _is_count(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= 0


def _check_options(task: Task) -> None:
    """The optional attributes that have a shape to keep to."""
    teams, controls = task.teams, task.controls
    if teams is not None and not (
        _well_formed("roles", teams)
        and len(teams) == len(task.roles)
        and all(isinstance(team, numbers.Integral | str) for team in teams)
    ):
        fix = f"Give a number or a name for each of the {len(task.roles)} agents, as in (0, 0, 1)."
        raise stated_at(task, "teams").error(f"teams cannot be {teams!r:.60}", fix)
    if controls is not None and not (
        isinstance(controls, np.ndarray)
        and controls.ndim == 2
        and len(controls) == len(task.moves)
        and controls.size
    ):
        fix = f"Give an array [move, axis]: a point for each of the {len(task.moves)} moves."
        shown = getattr(controls, "tolist", lambda: controls)()
        raise stated_at(task, "controls").error(f"controls cannot be {shown!r:.60}", fix)
    for field in task.refuses:
        if field not in Channel.docs():
            cause = unknown("channel field", field, Channel.docs())
            raise stated_at(task, "refuses").error(cause, "Correct it.")


def _check_fields(task: Task) -> None:
    def refusal(attribute: str, field: str, cause: str, fix: str) -> TaskError:
        return stated_at(task, attribute).error(f"the {attribute} field {field!r} {cause}", fix)

    for field, kind in task.world.items():
        if field in CORE_FIELDS:
            raise refusal("world", field, "belongs to the core", "Rename yours.")
        try:
            storable = not np.dtype(kind).hasobject
        except (TypeError, ValueError):
            storable = False
        if not storable:
            fix = "Give a NumPy dtype, or (dtype, shape) for an array; reset sets the value."
            raise refusal("world", field, f"cannot be {kind!r:.60}", fix)
    for field, value in (task.params or {}).items():
        try:
            storable = not np.asarray(value).dtype.hasobject
        except ValueError:
            storable = False
        if not storable:
            fix = "Give a number, or an array whose rows are of one length."
            raise refusal("params", field, f"cannot be {value!r:.60}", fix)


def _check_metrics(task: Task) -> None:
    if isinstance(task.metrics, str):
        fix = f'Write ("{task.metrics}",), with the comma.'
        raise stated_at(task, "metrics").error("metrics is text, not a tuple", fix)
    for metric in task.metrics:
        if metric not in (*task.world, *CORE_FIELDS, "return", "length"):
            cause = unknown("field of world", metric, task.world)
            raise stated_at(task, "metrics").error(
                cause, "A metric is a field that `world` declares."
            )
        if np.dtype(task.world.get(metric, float)).shape:
            cause = f"the metric {metric!r} is an array"
            raise stated_at(task, "metrics").error(
                cause, "Report one number, in a field of its own."
            )


def _check_level_pool(task: Task) -> None:
    if (pool := task.level_pool) is None:
        return

    def refusal(cause: str, fix: str) -> TaskError:
        return stated_at(task, "level_pool").error(cause, fix)

    if not (isinstance(pool.levels, range) and pool.levels and pool.levels.step == 1):
        raise refusal(f"a pool's levels cannot be {pool.levels!r:.60}", "Give range(count).")
    if "success" not in task.metrics:
        raise refusal("levels adapt to success, which is not a metric", "Add it to `metrics`.")
    if pool.field not in task.world:
        raise refusal(unknown("field of world", pool.field, task.world), "Keep the level there.")
    if "deck" not in task.params:
        raise refusal("params has no deck to draw levels from", "Set it to level_pool.deck().")
    if pool.edit and not pool.tables:
        raise refusal("a checkpoint would lose what edit writes", "Name those params in tables.")
    for name in set(pool.tables) - set(task.params):
        raise refusal(unknown("field of params", name, task.params), "Correct it in tables.")
