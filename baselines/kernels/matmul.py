"""Products of small float32 matrices, with the bias and the ReLU in the same pass.

A BLAS library first copies both factors into a layout of its own, which for layers of 64 costs
about as much as the product. This reads them where they lie, and keeps a block of the result in
vector registers. LLVM fits the vectors to the processor.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from marl_comm.baselines.kernels.support import floats_at, helper
from marl_comm.core.jit.numba_private import cgutils

# A block fills 12 registers of AVX2 or AVX-512. Its size does not change the order of any sum.
ROWS, LANES = 6, 32 if binding.get_host_cpu_features().get("avx512f") else 16
NO_FLOOR = -np.inf

_REAL, _INDEX, _SMALL = ir.FloatType(), ir.IntType(64), ir.IntType(32)


class VectorBuilder:
    """LLVM's operations on vectors of `lanes` numbers. With `count`, only so many of them exist."""

    def __init__(self, builder: Any, lanes: int, count: Any = None) -> None:
        self.builder, self.lanes, self.kind = builder, lanes, ir.VectorType(_REAL, lanes)
        self.mask = None
        if count is not None:
            places = ir.VectorType(_SMALL, lanes)(list(range(lanes)))
            self.mask = builder.icmp_signed("<", places, self.spread(builder.trunc(count, _SMALL)))

    def spread(self, scalar: Any) -> Any:
        blank = ir.VectorType(scalar.type, self.lanes)(ir.Undefined)
        first = self.builder.insert_element(blank, scalar, _SMALL(0))
        return self.builder.shuffle_vector(first, blank, ir.VectorType(_SMALL, self.lanes)(None))

    def load(self, address: Any, whole: bool = False) -> Any:
        pointer = self.builder.inttoptr(address, self.kind.as_pointer())
        if whole or self.mask is None:
            return self.builder.load(pointer, align=4)
        arguments = [pointer, _SMALL(4), self.mask, self.kind(None)]
        return self._call(f"llvm.masked.load.v{self.lanes}f32.p0", self.kind, arguments)

    def store(self, value: Any, address: Any) -> None:
        pointer = self.builder.inttoptr(address, self.kind.as_pointer())
        if self.mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            arguments = [value, pointer, _SMALL(4), self.mask]
            self._call(f"llvm.masked.store.v{self.lanes}f32.p0", ir.VoidType(), arguments)

    def multiply_add(self, *three: Any) -> Any:
        return self._call(f"llvm.fmuladd.v{self.lanes}f32", self.kind, list(three))

    def _call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)


def _emit_block(vectors: VectorBuilder, places: list[Any], sizes: list[Any], floor: Any) -> None:
    builder = vectors.builder
    out, out_row, left, left_row, left_step, right, right_row, start, start_row = places
    rows, _, depth, safe_depth = sizes

    def at(base: Any, index: Any, stride: Any) -> Any:
        return builder.add(base, builder.mul(index, stride))

    def accumulate(first: Any, stop: Any, whole: bool) -> None:
        with cgutils.for_range(builder, stop, first) as loop:
            factor = vectors.load(at(right, loop.index, right_row), whole)
            for row, total in zip(lefts, sums, strict=True):
                pointer = builder.inttoptr(at(row, loop.index, left_step), _REAL.as_pointer())
                scalars = vectors.spread(builder.load(pointer))
                builder.store(vectors.multiply_add(scalars, factor, builder.load(total)), total)

    # Past the last row, a block repeats it, so that it needs no other code.
    last = builder.sub(rows, _INDEX(1))
    indices = [_INDEX(row) for row in range(ROWS)]
    indices = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in indices]
    lefts = [at(left, index, left_row) for index in indices]
    sums = [cgutils.alloca_once_value(builder, vectors.kind(None)) for _ in indices]
    with builder.if_then(builder.icmp_signed("!=", start, _INDEX(0))):
        for index, total in zip(indices, sums, strict=True):
            builder.store(vectors.load(at(start, index, start_row)), total)
    if vectors.mask is None:
        accumulate(_INDEX(0), depth, whole=True)
    else:  # masked loads are slow, and needed only where a whole one would pass the matrix's end
        accumulate(_INDEX(0), safe_depth, whole=True)
        accumulate(safe_depth, depth, whole=False)
    floors = vectors.spread(floor)
    for index, total in zip(indices, sums, strict=True):
        value = builder.load(total)
        raised = builder.select(builder.fcmp_ordered(">", floors, value), floors, value)
        vectors.store(raised, at(out, index, out_row))


@intrinsic
def _block(_: Any, places: Any, sizes: Any, floor: Any) -> Any:
    """Up to `ROWS` by `LANES` of the result."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        places, sizes = (cgutils.unpack_tuple(builder, whole) for whole in arguments[:2])

        def emit(*cases: tuple[int, int, bool]) -> None:
            (least, lanes, masked), *others = cases
            with builder.if_else(builder.icmp_signed(">=", sizes[1], _INDEX(least))) as (yes, no):
                with yes:
                    vectors = VectorBuilder(builder, lanes, sizes[1] if masked else None)
                    _emit_block(vectors, places, sizes, arguments[2])
                with no:
                    if others:
                        emit(*others)

        widths = [lanes for lanes in (32, 16) if lanes <= LANES]
        cases = [case for n in widths for case in ((n, n, False), (n // 2 + 1, n, True))]
        emit(*cases, (8, 8, False), (1, 8, True))

    return types.void(places, sizes, types.float32), generate


@helper
def matmul(out: Any, start: Any, left: Any, right: Any, sizes: Any, floor: float) -> None:
    """out = max(floor, start + left @ right), for `sizes` (rows, columns, depth).

    A matrix is its address and the numbers from one row to the next; `left` also has those from one
    column to the next, so it can be a transpose. A bias starts with a stride of 0, and address 0 is
    zeros.
    """
    rows, columns, depth = sizes
    out_row, start_row, left_row, right_row = 4 * out[1], 4 * start[1], 4 * left[1], 4 * right[1]
    safe_depth = max(0, depth - 1 - LANES // max(1, right[1]))
    for row in range(0, rows, ROWS):
        for column in range(0, columns, LANES):
            shift = 4 * column
            here = out[0] + row * out_row + shift, out_row
            lefts = left[0] + row * left_row, left_row, 4 * left[2]
            begin = start[0] + row * start_row + shift if start[0] else 0
            places = (*here, *lefts, right[0] + shift, right_row, begin, start_row)
            _block(places, (rows - row, columns - column, depth, safe_depth), floor)


@helper
def add_product(out: Any, left: Any, right: Any, sizes: Any) -> None:
    """out += left @ right."""
    matmul(out, out, left, right, sizes, NO_FLOOR)


@helper
def transpose(out: int, matrix: int, rows: int, columns: int) -> None:
    """Between two addresses. The sizes are those of `out`."""
    to, of = floats_at(out, rows * columns), floats_at(matrix, rows * columns)
    for row in range(rows):
        for column in range(columns):
            to[np.uint64(row * columns + column)] = of[np.uint64(column * rows + row)]


@helper
def add_rows(total: int, matrix: int, rows: int, columns: int) -> None:
    """Add each row at one address to the row at another."""
    sums = floats_at(total, columns)
    for row in range(rows):
        own = floats_at(matrix + 4 * row * columns, columns)
        for column in range(columns):
            sums[column] += own[column]
