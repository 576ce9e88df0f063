"""Playing a user's rules as plain Python, where every index is checked and has a line."""

import contextlib
import io
import re
import sys
import time
import traceback
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import numpy as np

from marl_comm.core.jit import rng
from marl_comm.core.jit.compile_errors import no_return
from marl_comm.core.jit.driver import CORE_FIELDS, SPILL
from marl_comm.core.jit.interpreter import OutOfRangeError, plain
from marl_comm.core.support.task_errors import Place, TaskError, innermost, place_of
from marl_comm.core.task import Sight, Task, pack, records
from marl_comm.core.worlds import Spec, Step

_STEPS, _SECONDS = 1000, 1.0  # whichever comes first
_MENDS = {
    "sight.views": "Make `view` declare all that observe writes, not {view_size} numbers.",
    "sight.state": "Make `state_size` count all that observe writes, not {spec.state_size}.",
}
_INDEX_MEND = "Keep the index in range, or declare a larger array. Compiled code would not notice."
_BAD_SLICE = re.compile(r"could not broadcast|cannot assign slice|slice step|unable to broadcast")
_SLICE_MEND = "Make both sides one shape: a slice ends before its stop, and at the array's end."


class DryRun:
    """Random play in one world. `play` raises `TaskError` at a certain mistake."""

    def __init__(self, task: Task, spec: Spec) -> None:
        self._task, self._spec = task, spec
        self._worlds = records({**CORE_FIELDS, **task.world}, 1)
        self._step = step = Step.blank(spec, 1)
        agents = len(spec.agents)
        arrays = Sight(
            step.vector[0, :, : spec.world_view_size],
            step.state[0],
            step.mask[0],
            step.active[0],
            step.entered[0],
            np.ones(agents, bool),
            np.full((agents, task.slots or spec.slots), -1, np.int32),
            np.zeros((agents, 2), np.float32),
            step.image[0],
        )
        self._sight = Sight(*(self._watch(a, f"sight.{n}") for n, a in arrays._asdict().items()))
        self._world = self._watch(self._worlds[0], "world")
        self._params = self._watch(pack(task.params)[0], "params")
        self._reward = self._watch(step.reward[0], "reward")
        self._draw, self._observing = np.random.default_rng(0), False
        self.extremes: dict[str, tuple[float, Place]] = {}  # by array: the largest value written
        self.suspicions: dict[str, str] = {}  # reports of what is probably a mistake, by kind
        self.division: Place | None = None  # by zero, which ends play here but not when compiled

    def play(self) -> None:
        """Play some episodes, or as much of them as plain Python can."""
        try:
            with np.errstate(all="ignore"), contextlib.redirect_stdout(io.StringIO()):
                self._play()
        except TaskError:
            raise
        except Exception as error:
            place = innermost(reversed(list(traceback.walk_tb(error.__traceback__))[1:]))
            if place and isinstance(error, IndexError) and " out" in str(error):
                fix = _MENDS.get(error.name) if isinstance(error, OutOfRangeError) else None
                fix = (fix or _INDEX_MEND).format(
                    spec=self._spec, view_size=self._spec.world_view_size
                )
                raise place.error(str(error), fix) from None
            if place and isinstance(error, ValueError) and _BAD_SLICE.search(str(error)):
                raise place.error(*_bad_slice(error)) from None
            if place and "setting an array element with a sequence" in str(error):
                fix = "Pick one element, or declare the field as (dtype, shape)."
                raise place.error("this stores an array where one number goes", fix) from None
            if place and isinstance(error, ZeroDivisionError):
                self.division = place
            # Any other error may be Python's alone, and compiled play is the judge.

    def _play(self) -> None:
        task, world = self._task, self._world
        seeds, over = iter(rng.streams(0, rng.TASK, _STEPS)), True
        deadline = time.process_time() + _SECONDS
        for _ in range(_STEPS):
            if over or world.t >= task.max_cycles:
                self._worlds[:] = np.zeros_like(self._worlds)
                self._worlds["rng"][0] = next(seeds)
                task.rules.reset(world, self._params)
                self._observe()
            moves = plain(self._random_moves(), "moves")
            self._step.reward[:] = 0
            for _ in range(task.ticks):
                if (over := task.rules.step(world, self._params, moves, self._reward)) is None:
                    raise no_return(task.rules.step)
                if isinstance(over, tuple) or np.ndim(over):
                    fix = "Add to reward[agent], and return only whether the episode ends."
                    raise place_of(task.rules.step).error("step returns several values", fix)
                world.tick += 1
                if over:
                    break
            world.t, world.tick, world.over = world.t + 1, 0, over
            self._observe()
            if time.process_time() > deadline:
                return

    def _random_moves(self) -> np.ndarray:
        mask, axes = self._step.mask[0], self._spec.controls
        if axes:
            return self._draw.uniform(-1, 1, (len(mask), axes)).astype(np.float32)
        return (self._draw.random(mask.shape) + mask).argmax(-1)

    def _observe(self) -> None:
        step, observe = self._step, self._task.rules.observe
        step.vector[:], step.state[:], step.entered[:] = 0, 0, False
        self._observing = True
        observe(self._world, self._params, self._sight)
        self._observing = False
        if (np.asarray(self._sight.hears) >= len(self._spec.agents)).any():
            fix = "A slot holds the sender's number, counting from 0, or -1 for nobody."
            place = self.extremes.get("sight.hears", (0, place_of(observe)))[1]
            raise place.error("sight.hears names an agent that does not exist", fix)
        hears, teams = np.asarray(self._sight.hears), np.array(self._spec.teams)
        if ((hears >= 0) & (teams[hears] != teams[:, None])).any():
            place = self.extremes.get("sight.hears", (0, place_of(observe)))[1]
            fix = "Only team-mates hear each other; write -1, or change `teams`."
            raise place.error("sight.hears names an agent of another team", fix)

    def _watch(self, value: Any, name: str) -> Any:
        return plain(value, name, self._note)

    def _note(self, name: str, value: Any) -> None:
        if name.startswith("params."):
            fix = "All worlds share `params`; keep what changes in `world`."
            self._doubt("params", f"this changes {name}", fix)
        elif name == "sight.mask" and not self._task.masked and not np.all(value):
            self._doubt("mask", "this mask is never shown", "Set masked = True on the class.")
        elif name == "world.rng" and self._observing:
            fix = "Draw in reset or step, and keep the number in a field of the world."
            self._doubt("observe", "observe draws a random number", fix)
        elif name in ("sight.views", "sight.state", "sight.hears", "reward"):
            size = float(np.nan_to_num(np.abs(value).max(initial=0), nan=np.inf))
            if size > self.extremes.get(name, (0,))[0] and (place := _here()):
                self.extremes[name] = size, place

    def _doubt(self, kind: str, cause: str, fix: str) -> None:
        if kind not in self.suspicions and (place := _here()):
            self.suspicions[kind] = place.report(cause, fix)


def locating(entry: Callable[..., int], task: Task, spec: Spec) -> Callable[..., int]:
    """Compiled code has no line numbers, so a rehearsal looks for the index that was wrong."""

    def call(*arguments: Any) -> int:
        try:
            return entry(*arguments)
        except IndexError as error:
            if isinstance(error, OutOfRangeError):  # plain Python, with a traceback of its own
                raise
            DryRun(task, spec).play()
            if str(error) == SPILL:
                fix = _MENDS["sight.views"].format(view_size=spec.world_view_size)
                fix += " Slices and negative indices reach the inbox too."
                raise place_of(task.rules.observe).error(SPILL, fix) from None
            fix = "Run with NUMBA_DISABLE_JIT=1 to find the line."
            raise place_of(task.rules.step).error(f"in some rule, {error}", fix) from error
        except ValueError as error:
            if isinstance(error, TaskError) or not _BAD_SLICE.search(str(error)):
                raise
            DryRun(task, spec).play()
            cause, fix = _bad_slice(error)
            fix += " NUMBA_DISABLE_JIT=1 finds the line."
            raise place_of(task.rules.step).error(f"in some rule, {cause}", fix) from error

    return call


def _bad_slice(error: ValueError) -> tuple[str, str]:
    if "slice step" in str(error):
        return "a slice has a step of 0", "Write it as start:stop, or give another step."
    return f"the shapes differ: {error}", _SLICE_MEND


def _here() -> Place | None:
    """The user's line that is being rehearsed; none, if the rules are built-in ones."""
    frames = traceback.walk_stack(sys._getframe())
    return innermost(takewhile(lambda at: at[0].f_code is not DryRun.play.__code__, frames))
