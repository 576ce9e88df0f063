"""Asking the processor for memory ahead of its use."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload

from marl_comm.core.jit.numba_private import cgutils

_LINE = 64  # bytes


def prefetch(array: np.ndarray, lines: int) -> None:
    """In compiled code, begin to load this many cache lines from the start of an array."""


@overload(prefetch, inline="always")
def _compiled(array: Any, lines: Any) -> Callable[..., None]:
    def load(array: Any, lines: Any) -> None:
        for line in range(lines):
            _prefetch(array, line * _LINE)

    return load


@intrinsic
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [values[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return numba.void(array, numba.int64), emit
