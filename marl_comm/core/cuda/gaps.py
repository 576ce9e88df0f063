"""What rules can do on a CPU, and numba-cuda by itself cannot. This uses its private parts."""

import contextlib
import math
import re
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from cuda.bindings import nvrtc
from llvmlite import ir

from marl_comm.core.jit.numba_private import cgutils

with mock.patch.dict(vars(np), row_stack=np.vstack):  # which numba-cuda needs, and NumPy 2.5 lacks
    from numba.cuda import dispatcher, libdevice, ufuncs
    from numba.cuda.core import typed_passes
    from numba.cuda.np import arrayobj, ufunc_db


def _whole(rounding: Callable[[float], int]) -> Callable[[float], Any]:
    return lambda x: np.int64(rounding(x))


WHOLE_ROUNDINGS = {f: _whole(f) for f in (math.floor, math.ceil, math.trunc)}
"""Replacements for those that would give a real number on a GPU, and give a whole one elsewhere."""


@contextlib.contextmanager
def gaps_filled(capability: tuple[int, ...]) -> Iterator[None]:
    """While compiling for a card, which need not be here. Others' kernels are left as they were."""
    card, copying = types.SimpleNamespace(compute_capability=capability), arrayobj.maybe_copy_source
    with (
        mock.patch.object(dispatcher, "get_current_device", lambda: card),
        mock.patch.dict(ufuncs.ufunc_db(), _missing_ufuncs()),
        # Every function may return a view of an array, as only inlined ones otherwise may.
        mock.patch.object(typed_passes, "InlineOptions", lambda _: mock.ANY),
        mock.patch.object(
            arrayobj, "maybe_copy_source", lambda context, *rest: copying(_Heap(context), *rest)
        ),
    ):
        yield


def helpers_for(ptx: bytes) -> list[bytes]:
    """The PTX that a kernel must be linked with, if it reshapes or ravels an array."""
    if not any(name.encode() in ptx for name in dispatcher.reshape_funcs):
        return []
    source = Path(dispatcher.__file__).with_name("reshape_funcs.cu").read_bytes()
    _, program = nvrtc.nvrtcCreateProgram(source, b"reshape.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 1, [b"-rdc=true"])  # a failure shows when it is linked
    helper = b" " * nvrtc.nvrtcGetPTXSize(program)[1]
    nvrtc.nvrtcGetPTX(program, helper)
    nvrtc.nvrtcDestroyProgram(program)
    return [helper]


def with_cards_maths(module: str) -> str:
    """LLVM's text, with the card's own functions for LLVM's, most of which NVVM lacks."""
    for whole, name, bits in set(re.findall(r'(@"llvm\.(\w+)\.f(32|64)")', module)):
        name += "f" if bits == "32" else ""
        if hasattr(libdevice, name):
            if (own := f'@"__nv_{name}"') in module:
                module = re.sub(rf"declare \w+ {re.escape(whole)}.*", "", module)
            module = module.replace(whole, own)
    return module


def _missing_ufuncs() -> dict[np.ufunc, Any]:
    """numba-cuda lowers few of NumPy's functions. Each other one gets the CPU's loops and, for
    real numbers, the card's own function of that name where there is one.
    """
    missing = {}
    for ufunc in ufunc_db.get_ufuncs() - ufuncs.ufunc_db().keys():
        # C's `remainder` is another function than NumPy's.
        renamed = {"power": "pow", "float_power": "pow", "remainder": "mod"}
        name = renamed.get(ufunc.__name__, ufunc.__name__)
        missing[ufunc] = loops = dict(ufunc_db.get_ufunc_info(ufunc))
        for code, suffix in (("f", "f"), ("d", "")):
            loop = f"{code * ufunc.nin}->{code}"
            if loop in loops and hasattr(libdevice, name + suffix):
                loops[loop] = _calling(getattr(libdevice, name + suffix))
    return missing


def _calling(function: Any) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_function(function, signature)(builder, values)

    return emit


class _Heap:
    """A compiler's context for `a[:] = b`, which needs room for a copy if the two overlap."""

    def __init__(self, context: Any) -> None:
        self._context, self.nrt = context, self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def allocate(self, builder: Any, size: Any) -> Any:
        room = _call(builder, "malloc", cgutils.voidptr_t, size)
        with builder.if_then(builder.icmp_unsigned("==", room, room.type(None)), likely=False):
            self._context.fndesc.call_conv.return_user_exc(builder, MemoryError)
        return room

    def free(self, builder: Any, room: Any) -> None:
        _call(builder, "free", ir.VoidType(), room)


def _call(builder: Any, name: str, result: Any, argument: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [argument])
