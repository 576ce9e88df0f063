"""From rules to machine code for a card. Only this and `gaps.py` use numba-cuda's private parts.

Numba's GPU compiler gets a copy of each rule, whose globals name the copies of the others.
"""

import inspect
import math
import types
import warnings
from collections.abc import Callable
from typing import Any

from marl_comm.core.cuda import gaps  # first, since it knows how to import numba-cuda

# isort: split
import numba
from cuda.bindings import nvjitlink
from numba import cuda as cuda
from numba.cuda import compiler, dispatcher
from numba.cuda.cudadrv import nvrtc, nvvm
from numba.cuda.extending import intrinsic as intrinsic

from marl_comm.core.jit.compile_errors import Failure, first_line, place_of_failure
from marl_comm.core.jit.fingerprint import Fingerprint, global_names
from marl_comm.core.jit.numba_private import is_jitted
from marl_comm.core.support.task_errors import TaskError, in_library

FIX = (
    "On a GPU, rules may use numbers, tuples, loops, math and the world's arrays, but cannot make "
    "an array or a list: keep one as a field of the world."
)
_ported: dict[tuple[Any, str], Any] = {}
_failures: list[tuple[Any, Failure]] = []


class BackEndError(Exception):
    """The rules have types, but call something that a card lacks, or are too large for it."""


class _DeviceRule(dispatcher.CUDADispatcher):
    """Notes its failures, which Numba buries in those of the callers."""

    def __init__(self, function: Any) -> None:
        options = {"device": True, "forceinline": True, "opt": True, "debug": False}
        super().__init__(function, targetoptions=options)

    def compile_device(self, args: Any, return_type: Any = None) -> Any:
        try:
            return super().compile_device(args, return_type)
        except Exception as error:
            _failures.append((self, Failure(self.py_func, args, error)))
            raise


class _PortedModule(types.ModuleType):
    def __init__(self, module: types.ModuleType) -> None:
        super().__init__(module.__name__)
        vars(self)["__getattr__"] = lambda name: ported(getattr(module, name))


_ROUNDINGS = {old: _DeviceRule(new) for old, new in gaps.WHOLE_ROUNDINGS.items()}


def ported(value: Any) -> Any:
    """What a GPU's code gets in place of a value that a rule names.

    A function with an overload for the CPU, such as a prefetch, is compiled from its Python body.
    """
    if isinstance(value, types.ModuleType):
        own = value is math or not in_library(getattr(value, "__file__", None) or "<frozen")
        return _PortedModule(value) if own else value
    if isinstance(value, types.BuiltinFunctionType):
        return _ROUNDINGS.get(value, value)
    function = value.py_func if is_jitted(value) else value
    if not inspect.isfunction(function) or in_library(function.__code__.co_filename):
        return value
    if (key := (function, Fingerprint(function).digest)) not in _ported:
        scope = dict(function.__globals__)
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        _ported[key] = _DeviceRule(copy)  # before its names, for a rule that calls itself
        for name in scope.keys() & global_names(function.__code__):
            scope[name] = ported(scope[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = ported(original.cell_contents)
    return _ported[key]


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
    _failures.clear()
    try:
        with warnings.catch_warnings(action="ignore"), gaps.gaps_filled(capability):
            function, kinds = build()
            library, _ = compiler._compile_pyfunc_with_fixup(
                function, numba.void(*kinds), device=False, cc=capability, abi="numba"
            )
    except Exception as error:
        for rule, failure in _failures:  # a callee fails before its caller
            if not rule.overloads:  # or it failed only for the type of a constant
                raise _explain(failure) from error
        raise
    ptx = _ptx(library, capability)
    return library._entry_name, _link([ptx, *gaps.helpers_for(ptx)], capability)


def _ptx(library: Any, capability: tuple[int, ...]) -> bytes:
    libraries = [library]
    for each in libraries:
        libraries += [linked for linked in each._linking_libraries if linked not in libraries]
    # A fused multiply and add would round otherwise than the CPU's two steps.
    options = {"arch": nvrtc.get_arch_option(*capability), "opt": 3, "fma": False}
    unit = nvvm.CompilationUnit(options)
    try:
        for each in libraries:
            unit.add_module(nvvm.llvm_replace(gaps.with_cards_maths(str(each._module))).encode())
        unit.verify()
        unit.lazy_add_module(nvvm.LibDevice().get())
        return unit.compile()
    except Exception as error:
        log = unit.get_log().strip() or first_line(error)
        raise BackEndError(log.rpartition("\n")[2].strip()[:160]) from error


def _link(parts: list[bytes], capability: tuple[int, ...]) -> bytes:
    """Not left to the driver, which refuses the PTX of a compiler that is newer than itself."""
    linker = nvjitlink.create(1, [f"-arch=sm_{capability[0]}{capability[1]}"])
    try:
        for ptx in (part.rstrip(b"\0") for part in parts):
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


def _explain(failure: Failure) -> TaskError:
    gist = first_line(failure.error)
    gist = "this makes a new array" if "NRT required" in gist else gist
    cause = f"{failure.function.__name__} cannot be compiled for a GPU: {gist}"
    return place_of_failure(failure).error(cause, FIX)
