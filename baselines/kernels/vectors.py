"""Eight float32 numbers as one value of compiled code, with `+`, `-` and `*`.

LLVM vectorises a loop only if it is long and holds no sum. The rows of a layer norm and the keys
of attention are short, and are summed. A fixed width also fixes the order of each sum.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from marl_comm.baselines.kernels.matmul import VectorBuilder
from marl_comm.baselines.kernels.support import floats_at, helper
from marl_comm.core.jit.compiler import rule

WIDTH = 8
_KIND = ir.VectorType(ir.FloatType(), WIDTH)


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType(f"marl_comm.float32x{WIDTH}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _KIND)


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """The number in every place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return VectorBuilder(builder, WIDTH).spread(arguments[0])

    return _VECTOR(types.float32), generate


@intrinsic
def load(_: Any, address: Any, count: Any) -> Any:
    """The numbers at an address. Past the first `count` it reads nothing, and gives zeros."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return VectorBuilder(builder, WIDTH, arguments[1]).load(arguments[0])

    return _VECTOR(types.int64, types.int64), generate


@intrinsic
def store(_: Any, address: Any, count: Any, vector: Any) -> Any:
    """Write at most the first `count` numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        VectorBuilder(builder, WIDTH, arguments[1]).store(arguments[2], arguments[0])

    return types.void(types.int64, types.int64, _VECTOR), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of its numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [sums], whole, half = arguments, ir.IntType(32), WIDTH
        while half := half // 2:
            partners = ir.VectorType(whole, WIDTH)([place ^ half for place in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, whole(0))

    return types.float32(_VECTOR), generate


@intrinsic
def relu(_: Any, vector: Any) -> Any:
    """NaN stays NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [value], zeros = arguments, _KIND(None)
        return builder.select(builder.fcmp_ordered(">", zeros, value), zeros, value)

    return _VECTOR(_VECTOR), generate


@rule
def dot(left: int, right: int, count: int) -> Any:
    """Of the numbers at two addresses."""
    sums = load(left, count) * load(right, count)
    for at in range(WIDTH, count, WIDTH):
        sums += load(left + 4 * at, count - at) * load(right + 4 * at, count - at)
    return total(sums)


@helper
def dot_products(out: Any, start: Any, left: Any, right: Any, sizes: Any, floor: float) -> None:
    """`matmul` with the transpose of `right`, one number at a time."""
    rows, columns, depth = sizes
    for row in range(rows):
        sums = floats_at(out[0] + 4 * row * out[1], columns)
        first = floats_at(start[0] + 4 * row * start[1], columns)
        for column in range(columns):
            total = first[column] + dot(
                left[0] + 4 * row * left[1], right[0] + 4 * column * right[1], depth
            )
            sums[column] = floor if floor > total else total


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    @intrinsic
    def compute(_: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda _, builder, __, both: getattr(builder, instruction)(*both)

    def implementation(left, right):  # type: ignore[no-untyped-def]  # Numba compares signatures
        return (lambda left, right: compute(left, right)) if left == right == _VECTOR else None

    for operation in operations:
        overload(operation, jit_options={"forceinline": True})(implementation)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
