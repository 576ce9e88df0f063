"""Text that changes whenever the code or the constants that a compiled function reaches do."""

import enum
import hashlib
import types
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np

from marl_comm.core.jit.numba_private import overloads_of, wrapped_by
from marl_comm.core.support.task_errors import in_library

_PLAIN = (int, float, complex, str, bytes, slice, np.generic, np.dtype, numba.types.Type)


class Fingerprint:
    """Walks from some values to every function and constant that Numba would compile in.

    The functions of Python, NumPy and Numba count by name alone.
    """

    def __init__(self, *values: object) -> None:
        self.functions: dict[Any, int] = {}  # all that were reached, numbered
        self.digest = hashlib.sha256("\n".join(self._of(values)).encode()).hexdigest()[:20]

    def _of(self, value: Any) -> Iterator[str]:
        if isinstance(value, enum.Enum):
            yield from self._of((type(value), value.name))
        elif value is None or isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        elif isinstance(value, tuple | list):
            yield f"({len(value)}{getattr(value, '_fields', '')}"
            for item in value:
                yield from self._of(item)
        elif isinstance(value, dict):
            yield from self._of(sorted(value.items(), key=lambda item: str(item[0])))
        elif isinstance(value, set | frozenset):
            yield repr(sorted(map(repr, value)))
        elif isinstance(value, types.CodeType):
            yield f"{value.co_name}{value.co_code.hex()}{value.co_exceptiontable.hex()}"
            yield from self._of((value.co_names, value.co_varnames, value.co_consts))
        elif isinstance(value, type):
            yield from self._of_class(value)
        elif isinstance(value, types.ModuleType):
            yield value.__name__
        elif callable(value) or hasattr(value, "py_func"):
            yield from self._of_function(value)

    def _of_class(self, kind: Any) -> Iterator[str]:
        yield f"{kind.__name__}{getattr(kind, '_fields', '')}"
        members = getattr(kind, "__members__", {}).items()
        yield from self._of([(name, member.value) for name, member in members])
        yield from self._of(getattr(kind, "_field_defaults", None))
        if jitted := getattr(kind, "class_type", None):
            yield from self._of((dict(jitted.struct), jitted.jit_methods, jitted.jit_props))

    def _of_function(self, function: Any) -> Iterator[str]:
        wrapped = wrapped_by(function)
        plain = isinstance(function, types.FunctionType)
        if not wrapped and (not plain or in_library(function.__code__.co_filename)):
            yield f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}"
        elif function in self.functions:
            yield f"function {self.functions[function]}"
        else:
            self.functions[function] = len(self.functions)
            if wrapped:
                settings = [getattr(function, name, None) for name in ("targetoptions", "locals")]
                yield from self._of((wrapped[0], settings))
                return
            yield from self._of((function.__code__, function.__defaults__, function.__kwdefaults__))
            yield from self._of(list(_used_by(function)))
            for overload in overloads_of(function):
                yield from self._of(overload)


def _used_by(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    """The globals and closure cells that a function names, and what it takes from modules."""
    names = list(dict.fromkeys(global_names(function.__code__)))
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    waiting = [(name, cell.cell_contents) for name, cell in cells]
    waiting += [(n, function.__globals__[n]) for n in names if n in function.__globals__]
    opened = set()
    for name, value in waiting:
        yield name, value
        if isinstance(value, types.ModuleType) and value not in opened:
            opened.add(value)
            if not in_library(getattr(value, "__file__", None) or ""):
                waiting += [(f"{name}.{n}", vars(value)[n]) for n in names if n in vars(value)]


def global_names(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that some code names, in its inner functions too."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from global_names(inner)
