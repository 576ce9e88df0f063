"""Products with a matrix that is mostly zeros, as one-hot observations are.

They add the same terms in the same order as `matmul`, less the zeros, and so give the same bits.
Matrices are given as there.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from marl_comm.baselines.kernels.matmul import VectorBuilder
from marl_comm.baselines.kernels.support import floats_at, helper

_LEAST_COLUMNS, _MOST_SHARE, _SAMPLED_ROWS = 24, 0.1, 16
_RUN = 32  # numbers that are searched at once


@helper
def is_sparse(matrix: Any, rows: int, columns: int) -> bool:
    """Whether these products would be the faster, by some of its rows."""
    if columns < _LEAST_COLUMNS:
        return False
    found = seen = 0
    for row in range(0, rows, max(1, rows // _SAMPLED_ROWS)):
        own = floats_at(matrix[0] + 4 * row * matrix[1], columns)
        for column in range(columns):
            found += own[column] != 0
        seen += columns
    return found < _MOST_SHARE * seen


@helper
def sparse_matmul(out: Any, start: Any, left: Any, right: Any, sizes: Any, floor: float) -> None:
    """out = max(floor, start + left @ right), where `left` is sparse."""
    rows, columns, depth = sizes
    least = np.float32(floor)
    for row in range(rows):
        here, factors = out[0] + 4 * row * out[1], left[0] + 4 * row * left[1]
        sums, first = floats_at(here, columns), floats_at(start[0] + 4 * row * start[1], columns)
        for column in range(columns):
            sums[column] = first[column]
        for run in range(0, depth, _RUN):
            bits = _nonzero_bits(factors + 4 * run, depth - run)
            while bits:
                at, bits = run + _lowest_bit(bits), bits & (bits - 1)
                _add_multiple(here, factors + 4 * at, right[0] + 4 * at * right[1], columns)
        for column in range(columns):
            sums[column] = least if least > sums[column] else sums[column]


@helper
def add_sparse_product(out: Any, left: Any, right: Any, sizes: Any) -> None:
    """out += left.T @ right, for `sizes` (rows of both, columns of `left`, columns of `right`)."""
    rows, depth, columns = sizes
    for row in range(rows):
        factors, terms = left[0] + 4 * row * left[1], right[0] + 4 * row * right[1]
        for run in range(0, depth, _RUN):
            bits = _nonzero_bits(factors + 4 * run, depth - run)
            while bits:
                at, bits = run + _lowest_bit(bits), bits & (bits - 1)
                _add_multiple(out[0] + 4 * at * out[1], factors + 4 * at, terms, columns)


@helper
def _add_multiple(total: int, factor: int, terms: int, count: int) -> None:
    sums, own, scale = floats_at(total, count), floats_at(terms, count), floats_at(factor, 1)[0]
    for at in range(count):
        sums[at] = _multiply_add(scale, own[at], sums[at])


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real = ir.FloatType()
        kind = ir.FunctionType(real, [real] * 3)
        return builder.call(
            builder.module.declare_intrinsic("llvm.fmuladd", [real], kind), arguments
        )

    return types.float32(*[types.float32] * 3), generate


@intrinsic
def _nonzero_bits(_: Any, address: Any, count: Any) -> Any:
    """A bit for each of the first `count` numbers at an address, up to `_RUN`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = VectorBuilder(builder, _RUN, arguments[1])
        nonzero = builder.fcmp_unordered("!=", vectors.load(arguments[0]), vectors.kind(None))
        return builder.zext(builder.bitcast(nonzero, ir.IntType(_RUN)), ir.IntType(64))

    return types.int64(types.int64, types.int64), generate


@intrinsic
def _lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate
