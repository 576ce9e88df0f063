"""Where a kernel finds each array of a world. Its shapes are constants, so its loops unroll."""

import math
from typing import Any, NamedTuple

import numpy as np

from marl_comm.core.cuda.body import RunArrays, WorldArrays, leaves, map_arrays

THREADS = 32  # of a block: one warp
WORD = 8  # bytes that a thread copies at once
BLOCK_WORLDS, SHARED_BYTES = 32, 48 * 1024


class Column(NamedTuple):
    """One array, less its first axis."""

    dtype: np.dtype
    shape: tuple[int, ...]
    staged: bool = False  # a block works on a copy in its shared memory

    @property
    def size(self) -> int:
        """The bytes of a row."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def stride(self) -> int:
        """From row to row in shared memory. A gap keeps the threads out of each other's banks."""
        return self.size + (WORD if self.size % (2 * WORD) == 0 else 0)


class Layout(NamedTuple):
    """All that a kernel is compiled for, beside its body."""

    worlds: int  # of a block
    columns: tuple[Column, ...]  # whose addresses are the kernel's first argument
    places: Any  # `WorldArrays` of indices into `columns`
    constants: tuple[Column, ...]  # a run's arrays, whose addresses and lengths are in a table
    constant_places: Any  # `RunArrays` of indices into `constants`


def distinct(arrays: Any) -> list[Any]:
    """The arrays of nested tuples, each once, in the order of a layout's columns."""
    return list({id(array): array for array in leaves(arrays)}.values())


def lay_out(world: WorldArrays, run: RunArrays, talks: bool) -> Layout:
    """Stage as many arrays as fit, the most used first.

    Each thread writes its world's rows number by number, and so a warp would touch 32 lines of
    the card's memory at every write. Staged rows are read and written once, and side by side.
    """
    io, wires, said, books = world
    seldom = [io.final_vector, io.final_state, io.final_mask, io.episodes, books.outcomes]
    seldom += [*books.metrics, books.logged]
    wanted = [io.worlds, io.vector, io.state, io.mask]
    used = leaves((io, (wires, said) if talks else (), books))
    wanted += sorted((a for a in used if not any(a is b for b in seldom)), key=lambda a: a.nbytes)
    columns = {id(array): Column(array.dtype, array.shape[1:]) for array in distinct(world)}
    room = SHARED_BYTES // BLOCK_WORLDS
    for key in dict.fromkeys(map(id, wanted)):
        if columns[key].size and columns[key].stride <= room:
            columns[key] = columns[key]._replace(staged=True)
            room -= columns[key].stride
    index, of_run = list(columns), [id(array) for array in leaves(run)]
    return Layout(
        BLOCK_WORLDS,
        tuple(columns.values()),
        map_arrays(lambda array: index.index(id(array)), world),
        tuple(Column(array.dtype, array.shape[1:]) for array in leaves(run)),
        map_arrays(lambda array: of_run.index(id(array)), run),
    )
