"""From Numba's pages of failed overloads to the line of the user's that caused them."""

import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numba import types
from numba.core import event

from marl_comm.core.jit.numba_private import line_in
from marl_comm.core.support.errors import unknown
from marl_comm.core.support.task_errors import Place, TaskError, is_users, place_of, returns

_SUBSET = "Rules may use numbers, tuples, loops, math and the world's arrays."
_HEADINGS = ("Failed in", "- Resolution failure")
_RETURN = "End every path through it with a return; in step, return False to go on."


class Failure(NamedTuple):
    """A function that did not compile, with the types of its arguments."""

    function: Any
    arguments: Sequence[Any]
    error: BaseException


class Failures(event.Listener):
    """A context that turns a failure to compile any of `functions` into a `TaskError`."""

    def __init__(self, functions: Sequence[Any]) -> None:
        self._functions = functions
        self._first: Failure | None = None  # a callee fails before its caller
        self._handled: list[BaseException | None] = []  # what was in hand as each compile began

    def on_start(self, _: event.Event) -> None:
        self._handled.append(sys.exception())

    def on_end(self, ended: event.Event) -> None:
        handled = self._handled.pop() if self._handled else None  # or begun by another thread
        function, error = ended.data["dispatcher"].py_func, sys.exception()
        if error and error is not handled and function in self._functions:
            self._first = self._first or Failure(function, ended.data["args"], error)

    def __enter__(self) -> None:
        event.register("numba:compile", self)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        event.unregister("numba:compile", self)
        if isinstance(error, Exception) and self._functions:
            raise (
                _explain(self._first) if self._first else _misfit(self._functions, error)
            ) from error


def explaining_returns(entry: Callable[..., Any], functions: Sequence[Any]) -> Callable[..., Any]:
    """A function that returns a value on only some paths compiles, and fails on the others."""
    doubtful = [function for function in functions if returns(function) == {True, False}]
    if not doubtful:
        return entry

    def call(*arguments: Any) -> Any:
        try:
            return entry(*arguments)
        except TypeError as error:
            if "None" not in str(error):
                raise
            raise no_return(doubtful[0]) from error

    return call


def no_return(function: Any) -> TaskError:
    """The error for a function that must return a value, and can end without one."""
    return place_of(function).error(f"{function.__name__} can end without a return", _RETURN)


def _explain(failure: Failure) -> TaskError:
    function, error = failure.function, failure.error
    text, first, place = _plain(error), _first(error), place_of_failure(failure)
    field = re.match(r"Unknown attribute '(\w+)' of type (Record|Sight)|.*Field '(\w+)' was", first)
    if field or isinstance(error, KeyError):
        return _no_field(failure, field[1] or field[3] if field else str(error.args[0]), place)
    if found := re.match(r"NameError: name '(\w+)'", first):
        names = [*function.__code__.co_varnames, *function.__globals__]
        cause = unknown("name", found[1], [n for n in names if not n.startswith("__")])
        return place_of(function, found[1]).error(cause, "Correct the name, or define it.")
    if found := re.match(
        r"Untyped global name '(\w+)'|Unknown attribute '(\w+)' of type Mod", first
    ):
        return _untyped(function, found[1] or found[2], place)
    for name in function.__code__.co_names:
        if isinstance(function.__globals__.get(name), list | dict | set):
            return _untyped(function, name, place_of(function, name))
    if found := re.search(r">>> (\w+)\((.*)\)", text):
        return place.error(*_bad_call(function, found[1], _short(found[2])))
    if target := _replaced_array(failure, place):
        fix = f"Write into it, as in {target}[:] = ... or {target}[0] = ..."
        return place.error(f"{target} is an array of fixed place, and cannot be replaced", fix)
    if first.startswith(("Can't unify return", "Cannot unify")):
        return place.error(_short(first), "Give it one type of value on every path.")
    if re.search(r"\bnone\b", first):
        return place.error(_short(first), "A value here is None: does a helper lack its return?")
    return place.error(f"{function.__name__} cannot be compiled: {_short(first)}", _SUBSET)


def _replaced_array(failure: Failure, place: Place) -> str | None:
    """The array that this line assigns to as a whole, such as "world.goal"."""
    arguments = dict(zip(failure.function.__code__.co_varnames, failure.arguments, strict=False))
    for owner, name in re.findall(
        r"\b(\w+)\.(\w+)(?=\s*(?:,[\w.,\s]*)?=[^=])", linecache.getline(*place)
    ):
        kind = arguments.get(owner)
        if name in getattr(kind, "fields", ()) and (
            not isinstance(kind, types.Record) or isinstance(kind.typeof(name), types.Array)
        ):
            return f"{owner}.{name}"
    return None


def _no_field(failure: Failure, name: str, place: Place) -> TaskError:
    place = (
        place_of(failure.function, name) if name in failure.function.__code__.co_names else place
    )
    source = place.report("", "")
    parameters = zip(failure.function.__code__.co_varnames, failure.arguments, strict=False)
    for owner, kind in parameters:
        if hasattr(kind, "fields") and re.search(rf"\b{owner}(\.|\[.){name}\b", source):
            declarable = isinstance(kind, types.Record)
            fix = f", or declare it in the task's `{owner}`." if declarable else "."
            return place.error(unknown(f"field of {owner}", name, kind.fields), f"Correct it{fix}")
    return place.error(
        f"unknown field {name!r}", "Correct it, or declare it in `world` or `params`."
    )


def _untyped(function: Any, name: str, place: Place) -> TaskError:
    modules = [value for value in function.__globals__.values() if inspect.ismodule(value)]
    named = [m for m in modules if m.__name__.rpartition(".")[2] in function.__code__.co_names]
    homes = [function.__globals__, *map(vars, named), *map(vars, modules)]
    value = next((home[name] for home in homes if name in home), None)
    if is_users(value) and inspect.isfunction(value):
        file, line = place_of(value)
        cause = f"{function.__name__} calls {name}, which is not a rule"
        return place.error(cause, f"Put @rule above `def {name}`, at {file}:{line}.")
    if isinstance(value, list | dict | set):
        cause = f"{name} is a {type(value).__name__}, which compiled code cannot read"
        return place.error(cause, "Make it a tuple or a NumPy array, or put it in `params`.")
    return place.error(f"compiled code has no {name}", f"Check the name. {_SUBSET}")


def _bad_call(function: Any, name: str, given: str) -> tuple[str, str]:
    if re.search(r"\bnone\b", given):
        return f"{name} got None, in ({given})", "Does a helper lack its return?"
    if name.endswith(("getitem", "setitem")):
        if not re.match(r"(\w+ )*(nested)?array|\w*Tuple", given, re.IGNORECASE):
            return f"this indexes one {given.split(',')[0]}", "Declare an array as (dtype, shape)."
        fix = "Index with whole numbers, one for each axis; use // or int() on a real number."
        if "slice" in given:
            fix = "Give at most one index or slice for each axis, and store numbers or an array."
        return f"this indexing has the wrong types: ({given})", fix
    modules = filter(inspect.ismodule, function.__globals__.values())
    for home in (function.__globals__, *map(vars, modules)):
        if inspect.isfunction(callee := home.get(name)):
            wanted = ", ".join(inspect.signature(callee).parameters)
            return f"{name} cannot take ({given})", f"Call it as {name}({wanted})."
    return f"{name} cannot take ({given})", _SUBSET


def _misfit(functions: Sequence[Any], error: BaseException) -> TaskError:
    """Each of the user's functions compiled, so what one returns does not fit our loop."""
    lines = [line for line in str(error).splitlines() if line and not line.startswith("Failed in")]
    giving = [function for function in functions if True in returns(function)]
    named = [function for function in giving if function.__name__ == "step"]
    return place_of([*named, *giving, *functions][0]).error(
        f"the rules do not fit the loop that runs them: {_short(''.join(lines[:1]))}",
        "A step returns True or False, and a script returns (move, message) as whole numbers.",
    )


def place_of_failure(failure: Failure) -> Place:
    """Numba's errors carry their place. Others leave it in the locals of Numba's frames."""
    file = failure.function.__code__.co_filename
    if found := re.search(rf"Raised from {re.escape(file)} \((\d+)\)", str(failure.error)):
        return Place(file, int(found[1]))
    frames = [frame for frame, _ in traceback.walk_tb(failure.error.__traceback__)]
    held = [value for frame in reversed(frames) for value in frame.f_locals.values()]
    for holder in (failure.error, *held):
        if line := line_in(holder, file):
            return Place(file, line)
    return place_of(failure.function)


def first_line(error: BaseException) -> str:
    """The gist of one of Numba's errors."""
    return _short(_first(error))


def _plain(error: BaseException) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", str(error))


def _first(error: BaseException) -> str:
    lines = [line.strip() for line in _plain(error).splitlines() if line.strip()]
    return next((line for line in lines if not line.startswith(_HEADINGS)), repr(error))


def _short(text: str) -> str:
    text = re.sub(r"Record\(.*?;\d+;(True|False)\)", "record", text)
    text = re.sub(r"Literal\[(\w+)\]\(.*?\)", r"\1", text)
    text = re.sub(r"Sight\(.*\)\)", "sight", text)
    text = re.split(r" Raised from|: %", text)[0]
    return text if len(text) <= 160 else f"{text[:157]}..."
