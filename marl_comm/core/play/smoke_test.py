"""A short trial of a user's task, so that its mistakes show before any training."""

import dis
import random
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.channel import Channel
from marl_comm.core.checking.declaration import stated_at
from marl_comm.core.checking.dry_run import DryRun
from marl_comm.core.jit.fingerprint import Fingerprint
from marl_comm.core.link.faults import Fate
from marl_comm.core.spec import task_spec
from marl_comm.core.support.errors import unknown
from marl_comm.core.support.task_errors import Place, TaskWarning, is_users, place_of
from marl_comm.core.task import Task
from marl_comm.core.teams import RandomTeam

_WORLDS, _STEPS = 8, 500  # of compiled play
_SLACK = 1.001  # rounding may carry a value this far past its bound


def smoke_test_task(task: Task, name: str, channel: Channel | None = None) -> None:
    """Play a user's task for a moment. Built-in tasks pass at once.

    Raises `TaskError` if training on it would crash or mean nothing, and gives a `TaskWarning`
    for each probable mistake. Both name the file, the line and the fix.
    """
    if is_users(type(task)):
        for doubt in lint_task(task, name, channel):
            warnings.warn(doubt, TaskWarning, stacklevel=2)


def lint_task(task: Task, name: str, channel: Channel | None = None) -> list[str]:
    """The reports that `smoke_test_task` warns with. Certain mistakes are raised."""
    spec = task_spec(task, name, channel)
    if spec.headline not in spec.metrics:
        cause = unknown("metric", spec.headline, spec.metrics)
        raise stated_at(task, "headline").error(cause, "Correct it, or list it in `metrics`.")
    # Python goes first, since in compiled code a wrong index can end the process.
    dry_run = DryRun(task, spec)
    generators = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        dry_run.play()
    finally:
        random.setstate(generators[0])
        np.random.set_state(generators[1])  # noqa: NPY002
    env = BatchEnv(task, _WORLDS, name=name, channel=channel)
    return [
        *_hidden_fields(task),
        *_lost_rewards(task.rules.step),
        *_global_draws(task),
        *_out_of_bounds(env, dry_run),
        *_idle_exchanges(env),
        *dry_run.suspicions.values(),
    ]


def _hidden_fields(task: Task) -> Iterator[str]:
    for field in task.world:
        if hasattr(np.record, field):
            cause = f"outside the rules, world.{field} is NumPy's attribute and not your field"
            yield stated_at(task, "world").report(cause, "Rename the field.")


def _out_of_bounds(env: BatchEnv, dry_run: DryRun) -> Iterator[str]:
    task, spec, team = env.task, env.spec, RandomTeam(0)
    step = env.reset(seed=0)
    shown = {
        "sight.views": step.vector[..., : spec.world_view_size],
        "sight.state": step.state[:, None],
        "reward": step.reward[..., None],
    }
    peaks = {name: np.abs(array).max((0, 1)) for name, array in shown.items()}
    for _ in range(_STEPS):
        env.step(*team.act(step))
        peaks = {n: np.maximum(peaks[n], np.abs(array).max((0, 1))) for n, array in shown.items()}
    for name, peak in peaks.items():
        rule = task.rules.step if name == "reward" else task.rules.observe
        written, place = dry_run.extremes.get(name, (0, None))
        worst = float(np.nan_to_num(peak.max(initial=0), nan=np.inf, posinf=np.inf))
        if name == "sight.views" and peak.size:
            column = np.nan_to_num(peak, nan=np.inf).argmax()
            name = next(f"the view's {p!r}" for p in spec.view if column < spec.layout[p].stop)
        if not place or written <= spec.bound:
            place = place_of(rule) if is_users(rule) else stated_at(task, "bound")
        if worst == np.inf:
            fix = "Guard its divisions, roots and logarithms."
            raise (dry_run.division or place).error(f"{name} becomes NaN or infinite", fix)
        if name != "reward" and worst > spec.bound * _SLACK:
            cause = f"{name} is out of bounds: its size reaches {worst:.4g}, not {spec.bound:g}"
            fix = "Scale it, since networks learn badly from large numbers; or set `bound`."
            yield place.report(cause, fix)


def _idle_exchanges(env: BatchEnv) -> Iterator[str]:
    if env.channel.rounds and (carried := calls_that_carry(env))[-1] and not carried[:-1].any():
        yield stated_at(env.task, "slots").report(
            "no exchange carries anything: those who may speak are heard only after the move",
            'Let them be heard before it, or set refuses = {"rounds": "the reason"}.',
        )


def calls_that_carry(env: BatchEnv) -> np.ndarray:
    """Bool [call]: whether, in random play, one agent ever spoke to another in that call."""
    step, team = env.reset(seed=0), RandomTeam(0)
    carried, listeners = np.zeros(env.channel.calls, bool), np.arange(len(env.spec.agents))[:, None]
    for _ in range(_STEPS):
        call = step.round[0]
        spoken = env.step(*team.act(step)).routing.fate != Fate.SILENT
        carried[call] |= (spoken & (env.link.wires.sender != listeners)).any()
        if carried.all():
            break
    return carried


def _lost_rewards(step: Any) -> Iterator[str]:
    """`reward = 1` binds a local name. Only `reward += 1` and the like reach the array."""
    if not is_users(step) or step.__code__.co_argcount < 4:
        return
    name = step.__code__.co_varnames[3]
    for before, store in pairwise(dis.get_instructions(step)):
        stores = store.opname == "STORE_FAST" and store.argval == name
        if stores and not before.argrepr.endswith("=") and store.positions:
            place = Place(step.__code__.co_filename, store.positions.lineno or 0)
            yield place.report("no agent gets this reward", f"Write {name}[agent] += ... instead.")


def _global_draws(task: Task) -> Iterator[str]:
    rules = task.rules
    for function in Fingerprint(rules.reset, rules.step, rules.observe).functions:
        if is_users(function) and (line := _line_of_global_draw(function)):
            yield Place(function.__code__.co_filename, line).report(
                f"{function.__name__} draws from a global generator, which no seed reaches",
                "Draw from world.rng, as in marl_comm.tasks.randint(world.rng, 4).",
            )


def _line_of_global_draw(function: Any) -> int | None:
    value = None
    for step in dis.get_instructions(function):
        if step.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            value = getattr(value, step.argval, None)
        else:
            value = None
        owned = isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState)
        if owned or value is np.random or value is random:
            return step.positions.lineno if step.positions else None
    return None
