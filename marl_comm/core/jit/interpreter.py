"""Running rules as plain Python, for a debugger or a trial, with the arithmetic of compiled code.

NumPy's scalars would not do: an int8 overflows where Numba widens it, and booleans cannot be
subtracted. So what is read from an array or a record is handed over as a Python number.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

OnWrite = Callable[[str, Any], None]
"""Told the name of an array or a record, and the value that is being written to it."""


class OutOfRangeError(IndexError):
    """An index that compiled code would have followed into other memory."""

    def __init__(self, name: str, index: Any, shape: tuple[int, ...]) -> None:
        super().__init__(f"index {index} is outside {name}, whose shape is {shape}")
        self.name = name


class Array(np.ndarray):
    """A view of an array whose elements are Python numbers."""

    label = "an array"
    on_write: OnWrite | None = None

    def __getitem__(self, index: Any) -> Any:
        try:
            return plain(np.asarray(self)[_whole(index)], self.label, self.on_write)
        except IndexError as error:
            raise self._outside(index, error) from None

    def __setitem__(self, index: Any, value: Any) -> None:
        try:
            np.asarray(self)[_whole(index)] = _storable(value, self.dtype)
        except IndexError as error:
            raise self._outside(index, error) from None
        if self.on_write:
            self.on_write(self.label, value)

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def _outside(self, index: Any, error: IndexError) -> IndexError:
        outside = "out of bounds" in str(error)
        return OutOfRangeError(self.label, index, self.shape) if outside else error


class Record:
    """One element of a structured array, whose fields are attributes."""

    def __init__(self, record: np.void, label: str, on_write: OnWrite | None) -> None:
        vars(self).update(_record=record, _label=label, _on_write=on_write)

    def __getattr__(self, name: str) -> Any:
        return plain(self._record[self._known(name)], f"{self._label}.{name}", self._on_write)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._record.dtype[self._known(name)].base
        self._record[name] = _storable(value, kind)
        if self._on_write:
            self._on_write(f"{self._label}.{name}", value)

    __getitem__, __setitem__ = __getattr__, __setattr__

    def __repr__(self) -> str:
        return repr({name: self._record[name].tolist() for name in self._record.dtype.names})

    def _known(self, name: str) -> str:
        if name not in self._record.dtype.names:
            raise AttributeError(f"{self._label} has no field {name!r}")
        return name


def plain(value: Any, label: str, on_write: OnWrite | None = None) -> Any:
    """An array, a record, a named tuple of them or a number, as plain rules should meet it."""
    if isinstance(value, np.ndarray):
        array = value.view(Array)
        array.label, array.on_write = label, on_write
        return array
    if isinstance(value, np.void):
        return Record(value, label, on_write)
    if isinstance(value, np.generic):  # random streams count on a uint64 wrapping around
        return value if isinstance(value, np.uint64) else value.item()
    if hasattr(value, "_fields"):
        return type(value)(*(plain(v, name, on_write) for name, v in value._asdict().items()))
    return value


def interpreted(function: Any) -> Callable[..., Any]:
    """What `compile_entry` gives under NUMBA_DISABLE_JIT."""

    def call(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*map(plain, arguments, function.__code__.co_varnames))

    return call


def _whole(index: Any) -> Any:
    """To NumPy a boolean index is a mask, and to Numba 0 or 1."""
    if isinstance(index, tuple):
        return tuple(map(_whole, index))
    return int(index) if isinstance(index, bool | np.bool_) else index


def _storable(value: Any, kind: np.dtype) -> Any:
    if isinstance(value, Record):
        return value._record
    if type(value) is int and kind.kind in "iu":  # compiled code wraps where NumPy would refuse
        return np.uint64(value % 2**64).astype(kind)
    return value
