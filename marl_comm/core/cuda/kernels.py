"""The two kernels: one steps worlds, and one takes in another library's array of actions.

Their arguments are addresses and counts, so that a launch needs nothing of Numba's.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from marl_comm.core.cuda.body import TROUBLE_KINDS, Trouble, map_arrays
from marl_comm.core.cuda.layout import THREADS, WORD, Column, Layout
from marl_comm.core.cuda.porting import call_catching, cuda, intrinsic
from marl_comm.core.jit.numba_private import cgutils, value_of

Kernel = tuple[Callable[..., None], tuple[Any, ...]]
"""A function, and the types of its arguments."""

_GLOBAL, _SHARED = 1, 3  # address spaces
_BYTE, _LONG = ir.IntType(8), ir.IntType(64)
_RAISED = Trouble.RAISED.value


def step_kernel(body: Any, layout: Layout) -> Kernel:
    """`body` is ported. A run's row of `table` has the address and the length of each constant."""
    stage_in, stage_out = _build_copy(layout, inward=True), _build_copy(layout, inward=False)
    play, troubles = _build_play(body, layout), _build_pointer(np.dtype(np.int64))
    width, row = layout.worlds, 2 * WORD * len(layout.constants)

    def step_worlds(addresses: Any, table: int, trouble: int, count: int, each: int) -> None:
        lane, first = np.int64(cuda.threadIdx.x), np.int64(cuda.blockIdx.x) * width
        stage_in(addresses, first, lane)
        cuda.syncthreads()
        if lane < width and first + lane < count:
            run = np.int64(np.uint32(first + lane) // np.uint32(each))
            kind = play(addresses, first + lane, lane, table + run * row)
            if kind:
                troubles(trouble)[run] = kind + TROUBLE_KINDS * (first + lane - run * each)
        cuda.syncthreads()
        stage_out(addresses, first, lane)

    return step_worlds, (_numbers(len(layout.columns)), *[numba.int64] * 4)


def gather_kernel(given: np.dtype, wanted: np.dtype) -> Kernel:
    """Copies a strided array of four axes into a contiguous one. Strides count elements."""
    source, target = _build_pointer(given), _build_pointer(wanted)

    def gather(start: int, into: int, count: int, shape: Any, strides: Any) -> None:
        index = np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        if index < count:
            rest, offset = index, 0
            for axis in range(3, -1, -1):
                offset += rest % shape[axis] * strides[axis]
                rest //= shape[axis]
            target(into)[index] = source(start)[offset]

    return gather, (*[numba.int64] * 3, _numbers(4), _numbers(4))


def _numbers(count: int) -> Any:
    return numba.types.UniTuple(numba.int64, count)


def _build_pointer(dtype: np.dtype) -> Any:
    kind = numba.types.CPointer(numba.from_dtype(dtype))

    @intrinsic
    def pointer(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.bitcast(_at(builder, values[0]), context.get_value_type(kind))

        return kind(numba.int64), emit

    return pointer


def _build_copy(layout: Layout, inward: bool) -> Any:
    """The block's threads copy its worlds' rows of each staged array, word by word."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        addresses, first, lane = values
        moves = []
        for index, column in enumerate(layout.columns):
            if not column.staged:
                continue
            offset = builder.mul(first, _LONG(column.size))
            start = builder.add(builder.extract_value(addresses, index), offset)
            outer = builder.inttoptr(start, _LONG.as_pointer(_GLOBAL))
            inner = builder.bitcast(_staging(builder, layout, index), _LONG.as_pointer(_SHARED))
            words = layout.worlds * column.size // WORD
            for done in range(0, words, THREADS):
                word = builder.add(builder.trunc(lane, cgutils.int32_t), cgutils.int32_t(done))
                if done + THREADS > words:  # the spare threads copy a word again, with no branch
                    word = builder.urem(word, word.type(words))
                place = word
                if column.stride > column.size:
                    place = builder.add(word, builder.udiv(word, word.type(column.size // WORD)))
                pair = builder.gep(outer, [word]), builder.gep(inner, [place])
                moves.append(pair if inward else pair[::-1])
        for at in range(0, len(moves), 32):  # many loads at once, so that their waits overlap
            loaded = [(builder.load(of, align=WORD), to) for of, to in moves[at : at + 32]]
            for value, to in loaded:
                builder.store(value, to, align=WORD)

    @intrinsic
    def copy(_: Any, addresses: Any, first: Any, lane: Any) -> Any:
        return numba.void(addresses, numba.int64, numba.int64), emit

    return copy


def _build_play(body: Any, layout: Layout) -> Any:
    """Calls `body` with the arrays of one world and of its run, and gives its `Trouble`."""
    places = (*layout.places, *layout.constant_places)
    tables = [layout.columns] * len(layout.places) + [layout.constants] * 2

    def blank(column: Column) -> np.ndarray:
        return np.zeros((0, *column.shape), column.dtype)

    kinds = tuple(
        numba.typeof(map_arrays(lambda index, of=columns: blank(of[index]), part))
        for part, columns in zip(places, tables, strict=True)
    )
    call = call_catching(body, kinds, _RAISED)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        addresses, world, lane, row = values

        def of_world(index: int) -> tuple[Column, Any, Any]:
            column = layout.columns[index]
            if column.staged:
                start = builder.addrspacecast(_staging(builder, layout, index), _BYTE.as_pointer())
                offset = builder.mul(lane, _LONG(column.stride))
            else:
                start = _at(builder, builder.extract_value(addresses, index))
                offset = builder.mul(world, _LONG(column.size))
            return column, builder.gep(start, [offset]), _LONG(1)

        def of_run(index: int) -> tuple[Column, Any, Any]:
            entries = builder.inttoptr(row, _LONG.as_pointer(_GLOBAL))
            address, length = (
                builder.load(builder.gep(entries, [_LONG(2 * index + part)])) for part in range(2)
            )
            return layout.constants[index], _at(builder, address), length

        def build(kind: Any, place: Any, find: Callable[[int], Any]) -> Any:
            if isinstance(place, int):
                return _array(context, builder, kind, *find(place))
            parts = [build(*member, find) for member in zip(kind, place, strict=True)]
            return context.make_tuple(builder, kind, parts)

        finders = [of_world] * len(layout.places) + [of_run] * 2
        return call(context, builder, [*map(build, kinds, places, finders)])

    @intrinsic
    def play(_: Any, addresses: Any, world: Any, lane: Any, row: Any) -> Any:
        return numba.int64(addresses, *[numba.int64] * 3), emit

    return play


def _array(context: Any, builder: Any, kind: Any, column: Column, data: Any, rows: Any) -> Any:
    array, itemsize = context.make_array(kind)(context, builder), column.dtype.itemsize
    strides = [itemsize * math.prod(column.shape[axis:]) for axis in range(kind.ndim)]
    context.populate_array(
        array,
        data=builder.bitcast(data, array.data.type),
        shape=[rows, *map(_LONG, column.shape)],
        strides=[*map(_LONG, strides)],
        itemsize=_LONG(itemsize),
        meminfo=None,
    )
    return value_of(array)


def _at(builder: Any, address: Any) -> Any:
    """A pointer that the compiler knows to be of global memory."""
    pointer = builder.inttoptr(address, _BYTE.as_pointer(_GLOBAL))
    return builder.addrspacecast(pointer, _BYTE.as_pointer())


def _staging(builder: Any, layout: Layout, index: int) -> Any:
    """A column's shared memory. Each has its own variable, so that none can alias another."""
    name = f"staged_{index}"
    if name not in builder.module.globals:
        kind = ir.ArrayType(_BYTE, layout.worlds * layout.columns[index].stride)
        variable = ir.GlobalVariable(builder.module, kind, name, _SHARED)
        variable.linkage, variable.align = "internal", WORD
        variable.initializer = ir.Constant(kind, ir.Undefined)
    return builder.bitcast(builder.module.globals[name], _BYTE.as_pointer(_SHARED))
