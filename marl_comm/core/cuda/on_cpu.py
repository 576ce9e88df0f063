"""The kernel's body in a loop on the CPU, over NumPy's arrays, for tests without a card."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from marl_comm.core.batch import BatchEnv
from marl_comm.core.cuda.body import (
    TROUBLE_KINDS,
    RunArrays,
    WorldArrays,
    body_of,
    map_arrays,
    run_arrays,
    world_arrays,
)
from marl_comm.core.jit.compiler import borrowed, compile_entry
from marl_comm.core.jit.numba_private import cgutils, value_of


class CpuStepper:
    """Holds the arrays of `JoinedWorlds`, and steps them. `CardStepper` has the same methods."""

    def __init__(self, env: BatchEnv) -> None:
        example = (*world_arrays(env), *run_arrays(env), np.zeros(1, np.int64), 0, 0)
        label = f"{env.spec.name}, as a kernel would run it"
        self._entry = compile_entry(_build_loop(body_of(env)), example, label)

    def zeros(self, shape: tuple[int, ...], dtype: Any, *, of_worlds: bool) -> np.ndarray:
        """A new array where the worlds are."""
        return np.zeros(shape, dtype)

    def bind(self, worlds: WorldArrays, runs: Sequence[RunArrays], trouble: np.ndarray) -> None:
        """Take the arrays that `step` works on. Each run has an equal share of the worlds."""
        self._worlds, self._runs, self._trouble = worlds, runs, trouble

    def step(self, stream: int) -> None:
        """One call in every world."""
        each = len(self._worlds.io.ended) // len(self._runs)
        for index, run in enumerate(self._runs):
            self._entry(*self._worlds, *run, self._trouble[index:], index * each, each)


def _build_loop(body: Callable[..., int]) -> Callable[..., None]:
    def play_run(
        io: Any,
        wires: Any,
        said: Any,
        books: Any,
        constants: Any,
        roster: Any,
        trouble: np.ndarray,
        first: int,
        count: int,
    ) -> None:
        worlds, run = borrowed((io, wires, said, books)), borrowed((constants, roster))
        for env in range(count):
            one = _one_world(worlds, first + env)
            kind = body(one[0], one[1], one[2], one[3], run[0], run[1])
            if kind:
                trouble[0] = kind + TROUBLE_KINDS * env

    return play_run


def _one_world(arrays: Any, env: int) -> Any:
    """`array[env : env + 1]` for each array of nested tuples."""
    return map_arrays(lambda array: array[env : env + 1], arrays)


def _compiled_one_world(_: Any, arrays: Any, env: Any) -> Any:
    def cut(context: Any, builder: Any, kind: Any, value: Any, index: Any) -> Any:
        if not isinstance(kind, numba.types.Array):
            for place, member in enumerate(kind):
                part = cut(context, builder, member, builder.extract_value(value, place), index)
                value = builder.insert_value(value, part, place)
            return value
        array, size = context.make_array(kind)(context, builder, value), index.type(1)
        for length in cgutils.unpack_tuple(builder, array.shape)[1:]:
            size = builder.mul(size, length)
        array.data, array.nitems = builder.gep(array.data, [builder.mul(index, size)]), size
        array.shape = builder.insert_value(array.shape, index.type(1), 0)
        return value_of(array)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return cut(context, builder, arrays, *values)

    return arrays(arrays, numba.int64), emit


if not numba.config.DISABLE_JIT:
    _one_world = intrinsic(_compiled_one_world)
