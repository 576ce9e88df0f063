"""Telling the author of a task where a mistake is: the file, the line and the fix."""

import dis
import linecache
import sysconfig
import traceback
import types
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

_STANDARD = sysconfig.get_path("stdlib")
_LIBRARIES = tuple(
    str(Path(spec.origin).with_name("x"))[:-1]  # the folder, with its last separator
    for spec in map(find_spec, ("numba", "numpy"))
    if spec and spec.origin
)


class TaskError(ValueError, TypeError):
    """A mistake in a task of the user's. Its message is a few lines, and begins with the place."""


class TaskWarning(UserWarning):
    """A task runs, but probably not as its author means it to."""


class Place(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def report(self, cause: str, fix: str) -> str:
        """The place and the cause, the line itself, and the fix."""
        source = linecache.getline(self.file, self.line).strip()
        lines = [f"{self.file}:{self.line}: {cause}", source and f"    {source}", fix]
        return "\n".join(filter(None, lines))

    def error(self, cause: str, fix: str) -> TaskError:
        """The report, to raise."""
        return TaskError(self.report(cause, fix))


def in_library(file: str) -> bool:
    """Whether this file is Python's, NumPy's or Numba's."""
    standard = file.startswith(_STANDARD) and "-packages" not in file
    return standard or file.startswith(("<frozen", *_LIBRARIES))


def is_users(thing: Any) -> bool:
    """Whether this is a Python function or a class from outside this package and its libraries."""
    if isinstance(thing, type):
        return not _is_ours(thing.__module__)
    return isinstance(thing, types.FunctionType) and _is_users(thing.__globals__, thing.__code__)


def innermost(frames: Iterable[tuple[types.FrameType, int]]) -> Place | None:
    """The first of these frames, each with its line, that is in the user's code."""
    for frame, line in frames:
        if _is_users(frame.f_globals, frame.f_code):
            return Place(frame.f_code.co_filename, line)
    return None


def explain_users_error(error: Exception) -> str | None:
    """The report of an error that plain Python met in the user's own file, such as in `setup`.

    None if the user's code raised it on purpose, or only called code of ours that did.
    """
    cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
    fix = "Correct this line; --debug shows the traceback."
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return Place(error.filename, error.lineno).report(cause, fix)
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    if not (place := innermost(frames)) or "-packages" in place.file:
        return None
    frames = [(frame, line) for frame, line in frames if not in_library(frame.f_code.co_filename)]
    raised = linecache.getline(*place).lstrip().startswith("raise ")
    if innermost(frames[:1]) != place or (raised and isinstance(error, ValueError | TypeError)):
        return None
    return place.report(cause, fix)


def place_of(function: Any, name: str | None = None) -> Place:
    """Where a function first uses a name or an attribute; or else its `def`."""
    code = getattr(function, "py_func", function).__code__
    for instruction in dis.get_instructions(code) if name else ():
        if instruction.argval == name and instruction.positions and instruction.positions.lineno:
            return Place(code.co_filename, instruction.positions.lineno)
    line = code.co_firstlineno
    while linecache.getline(code.co_filename, line).lstrip().startswith("@"):
        line += 1
    return Place(code.co_filename, line)


def returns(function: Any) -> set[bool]:
    """For each way out of a function, whether it gives a value."""
    steps = list(dis.get_instructions(getattr(function, "py_func", function)))
    found = set()
    for before, step in pairwise(steps):
        if step.opname == "RETURN_CONST":
            found.add(step.argval is not None)
        elif step.opname == "RETURN_VALUE":
            none = before.opname == "LOAD_CONST" and before.argval is None
            found.add(not none or step.is_jump_target)
    return found


def _is_ours(module: object) -> bool:
    return str(module).partition(".")[0] == "marl_comm"


def _is_users(namespace: dict[str, Any], code: types.CodeType) -> bool:
    return not (_is_ours(namespace.get("__name__")) or in_library(code.co_filename))
