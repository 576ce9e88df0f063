"""The code of functions and classes that have no file, as in a notebook."""

import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

import numpy as np

_MUTATORS = {"append", "add", "extend", "update", "setdefault", "pop", "clear", "insert"}

Meet = Callable[[Any], None]  # is told of each value that a function or class uses


def code_within(thing: Any) -> Iterator[CodeType]:
    """Of a function, or of a class's methods, with the functions inside those."""
    if isinstance(thing, type):
        for member in vars(thing).values():
            for function in _functions(member):
                yield from code_within(function)
    elif isinstance(code := getattr(thing, "__code__", thing), CodeType):
        yield code
        for inner in code.co_consts:
            yield from code_within(inner) if isinstance(inner, CodeType) else ()


def changed_by(code: CodeType) -> Iterator[str]:
    """The names that it assigns or adds to. Those hold state, such as a count or a cache."""
    steps = list(dis.get_instructions(code))
    for index, step in enumerate(steps):
        following = steps[index + 1 : index + 3]
        grows = any(op.argval in _MUTATORS for op in following[:1] if isinstance(op.argval, str))
        is_set = [op.opname for op in following[1:]] == ["STORE_SUBSCR"]
        is_read = step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
        counts = step.opname == "STORE_ATTR" and steps[index - 1].opname == "SWAP"  # as by +=
        if (
            step.opname in ("STORE_GLOBAL", "STORE_DEREF")
            or counts
            or (is_read and (grows or is_set))
        ):
            yield step.argval


def spelt(thing: Any, state: set[str], meet: Meet) -> str:
    """A function or a class, with the values that it reads, but for the names in `state`."""
    if isinstance(thing, type):
        members = {n: v for n, v in vars(thing).items() if _functions(v) or _is_value(n, state)}
        parts = [_value(thing.__bases__, meet)]
        for name, member in members.items():
            bodies = [spelt(function, state, meet) for function in _functions(member)]
            parts.append(f"{name}={bodies or _value(member, meet)}")
        return " ".join(parts)
    steps = [
        (step.opname, "" if isinstance(step.argval, CodeType) else step.argval)
        for code in code_within(thing)
        for step in dis.get_instructions(code)
        if step.opname not in ("NOP", "EXTENDED_ARG")
    ]
    read = {name: thing.__globals__.get(name) for kind, name in steps if kind == "LOAD_GLOBAL"}
    for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            read[name] = cell.cell_contents
    read = {name: value for name, value in read.items() if name not in state}
    return _value([steps, thing.__defaults__, thing.__kwdefaults__, read], meet)


def _is_value(name: str, state: set[str]) -> bool:
    return not name.startswith(("__", "_abc_")) and name not in state


def _functions(member: Any) -> list[FunctionType]:
    members: list[Any]
    if isinstance(member, property):
        members = [member.fget, member.fset]
    else:
        members = [member.func if isinstance(member, cached_property) else member]
    found = (inspect.unwrap(getattr(one, "__func__", one)) for one in members)
    written = [one for one in found if isinstance(one, FunctionType)]
    # What a dataclass generates follows from its fields.
    return [one for one in written if "__create_fn__" not in one.__code__.co_qualname]


def _value(value: Any, meet: Meet, depth: int = 8) -> str:
    meet(value)
    if isinstance(
        value, str | bytes | int | float | complex | range | PurePath | np.generic | None
    ):
        return repr(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"{value.shape} {value.tobytes().hex()}"
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name, None) for field in fields(value)}
    if depth and isinstance(value, list | tuple | set | frozenset | dict):
        items = value.items() if isinstance(value, dict) else value
        parts = [_value(item, meet, depth - 1) for item in items]
        return f"[{','.join(sorted(parts) if isinstance(value, set | frozenset) else parts)}]"
    return str(getattr(value, "__name__", type(value).__name__))
