"""Stepping joined worlds on a card."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.cuda.arrays import DeviceArray
from marl_comm.core.cuda.body import RunArrays, WorldArrays, leaves
from marl_comm.core.cuda.card import Launch, find_card
from marl_comm.core.cuda.compiling import compile_step, layout_of
from marl_comm.core.cuda.layout import THREADS, distinct


class CardStepper:
    """Holds the arrays of `JoinedWorlds`, and steps them. `CpuStepper` has the same methods."""

    def __init__(self, env: BatchEnv, index: int) -> None:
        self._card, self._width = find_card(index), layout_of(env).worlds
        name, cubin = compile_step(env, self._card.capability)
        self._kernel = self._card.load(cubin, name)
        self._table: DeviceArray | None = None

    def zeros(self, shape: tuple[int, ...], dtype: Any, *, of_worlds: bool) -> DeviceArray:
        """A new array. The last block copies whole rows too, though it lacks some worlds."""
        spare = -shape[0] % self._width if of_worlds else 0
        return DeviceArray.zeros(self._card, shape, dtype, spare)

    def bind(self, worlds: WorldArrays, runs: Sequence[RunArrays], trouble: DeviceArray) -> None:
        """Take the arrays that `step` works on. The runs' may be others at each call."""
        table = np.array([[(array.address, len(array)) for array in leaves(run)] for run in runs])
        if self._table is None:  # a captured graph keeps its address
            self._table = DeviceArray.zeros(self._card, table.shape, np.int64)
        self._table[...] = table
        count = len(worlds.io.ended)
        addresses = [array.address for array in (*distinct(worlds), self._table, trouble)]
        arguments = [*addresses, count, count // len(runs)]
        blocks = math.ceil(count / self._width)
        self.step = Launch(self._card, self._kernel, blocks, THREADS, arguments)
