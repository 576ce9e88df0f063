"""From rules to machine code for a card, which need not be here. All uses of numba-cuda's
private parts are in this module.

Numba's GPU compiler gets a copy of each rule, whose globals name the copies of the others.
"""

import inspect
import math
import types
import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import numba
import numpy as np
from cuda.bindings import nvjitlink

from marl_comm.core.jit.compile_errors import Failure, first_line, place_of_failure
from marl_comm.core.jit.fingerprint import Fingerprint, global_names
from marl_comm.core.jit.numba_private import is_jitted
from marl_comm.core.support.task_errors import TaskError, in_library

with mock.patch.dict(vars(np), row_stack=np.vstack):  # which numba-cuda needs, and NumPy 2.5 lacks
    from numba import cuda as cuda
    from numba.cuda import compiler, dispatcher, libdevice, ufuncs
    from numba.cuda.cudadrv import nvrtc, nvvm
    from numba.cuda.extending import intrinsic as intrinsic
    from numba.cuda.np import arrayobj, ufunc_db  # noqa: F401 (arrayobj reads row_stack)

FIX = (
    "On a GPU, rules may use numbers, tuples, loops, math and the world's arrays, but cannot make "
    "an array or a list: keep one as a field of the world."
)
_ported: dict[tuple[Any, str], Any] = {}
_failures: list[tuple[Any, Failure]] = []


class _DeviceRule(dispatcher.CUDADispatcher):
    """Notes its failures, and may return a view of an array, as a rule may on a CPU."""

    def compile_device(self, args: Any, return_type: Any = None) -> Any:
        try:
            with mock.patch.dict(self.targetoptions, inline="always"):  # which allows the view
                return super().compile_device(args, return_type)
        except Exception as error:
            _failures.append((self, Failure(self.py_func, args, error)))
            raise


def ported(value: Any) -> Any:
    """What a GPU's code gets in place of a value that a rule names."""
    if isinstance(value, types.ModuleType):
        own = value is math or not in_library(getattr(value, "__file__", None) or "<frozen")
        return _PortedModule(value) if own else value
    if isinstance(value, types.BuiltinFunctionType) and value in _WHOLE:
        return _WHOLE[value]
    function = value.py_func if is_jitted(value) else value
    if not inspect.isfunction(function) or in_library(function.__code__.co_filename):
        return value
    if (key := (function, Fingerprint(function).digest)) not in _ported:
        scope = dict(function.__globals__)
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        _ported[key] = _device_rule(copy)  # before its names, for a rule that calls itself
        for name in scope.keys() & global_names(function.__code__):
            scope[name] = ported(scope[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = ported(original.cell_contents)
    return _ported[key]


class _PortedModule(types.ModuleType):
    def __init__(self, module: types.ModuleType) -> None:
        super().__init__(module.__name__)
        vars(self)["__getattr__"] = lambda name: ported(getattr(module, name))


def _device_rule(function: Any) -> Any:
    options = {"device": True, "forceinline": True, "opt": True, "debug": False}
    return _DeviceRule(function, targetoptions=options)


def _whole(rounding: Callable[[float], int]) -> Any:
    """On a GPU these give a real number, where Python and Numba on a CPU give a whole one."""
    return _device_rule(lambda x: np.int64(rounding(x)))


_WHOLE = {rounding: _whole(rounding) for rounding in (math.floor, math.ceil, math.trunc)}


def _add_missing_ufuncs() -> None:
    """numba-cuda lowers few of NumPy's functions. Each other one gets the loops of the CPU, and
    for real numbers the card's own function of that name, where there is one.
    """

    def calling(function: Any) -> Callable[..., Any]:
        return lambda context, builder, sig, args: context.get_function(function, sig)(
            builder, args
        )

    known = ufuncs.ufunc_db()
    for ufunc in ufunc_db.get_ufuncs() - known.keys():
        name = {"power": "pow", "float_power": "pow"}.get(ufunc.__name__, ufunc.__name__)
        known[ufunc] = loops = dict(ufunc_db.get_ufunc_info(ufunc))
        for code, suffix in (("f", "f"), ("d", "")):
            loop = f"{code * ufunc.nin}->{code}"
            if loop in loops and name != "remainder" and hasattr(libdevice, name + suffix):
                loops[loop] = calling(getattr(libdevice, name + suffix))


_add_missing_ufuncs()


def call_catching(function: Any, kinds: tuple[Any, ...], otherwise: int) -> Callable[..., Any]:
    """For an intrinsic: emits a call of a ported rule, which gives `otherwise` if that raises."""
    compiled = function.compile_device(kinds, numba.int64)

    def emit(context: Any, builder: Any, arguments: list[Any]) -> Any:
        context.add_linking_libs([compiled.library])
        call = context.call_internal_no_propagate
        status, result = call(builder, compiled.fndesc, compiled.signature, arguments)
        return builder.select(status.is_error, result.type(otherwise), result)

    return emit


def compile_kernel(build: Callable[[], Any], capability: tuple[int, ...]) -> tuple[str, bytes]:
    """The name and the machine code of the `Kernel` that `build` gives."""
    card = types.SimpleNamespace(compute_capability=capability)
    _failures.clear()
    with (
        warnings.catch_warnings(),
        mock.patch.object(dispatcher, "get_current_device", lambda: card),
    ):
        warnings.simplefilter("ignore")
        try:
            function, kinds = build()
            library, _ = compiler._compile_pyfunc_with_fixup(
                function, numba.void(*kinds), device=False, cc=capability, abi="numba"
            )
        except Exception as error:
            for rule, failure in _failures:  # a callee fails before its caller
                if not rule.overloads:  # or it failed only for a constant's own type
                    raise _explain(failure) from error
            raise
    modules = [str(module) for module in _modules(library)]
    # A fused multiply and add rounds otherwise than the CPU's two steps.
    options = {"arch": nvrtc.get_arch_option(*capability), "opt": 3, "fma": False}
    try:
        ptx = nvvm.compile_ir(modules, **options)
    except Exception as error:
        raise BackEndError(first_line(error)) from error
    return library._entry_name, _link(bytes(ptx).rstrip(b"\0"), capability)


def _modules(library: Any) -> list[Any]:
    libraries = [library]
    for each in libraries:
        libraries += [linked for linked in each._linking_libraries if linked not in libraries]
    return [each._module for each in libraries]


def _link(ptx: bytes, capability: tuple[int, ...]) -> bytes:
    """Not left to the driver, which refuses the PTX of a compiler that is newer than itself."""
    linker = nvjitlink.create(1, [f"-arch=sm_{capability[0]}{capability[1]}"])
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx, len(ptx), "kernel.ptx")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        raise BackEndError(log.decode().strip("\0\n ").partition("\n")[0]) from error
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin)


class BackEndError(Exception):
    """The rules compiled, but call something that a card lacks, or are too large for it."""


def _explain(failure: Failure) -> TaskError:
    cause = f"{failure.function.__name__} cannot be compiled for a GPU: {first_line(failure.error)}"
    return place_of_failure(failure).error(cause, FIX)
