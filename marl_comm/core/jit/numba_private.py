"""Every use of Numba's private parts.

Pinned versions are tested, but users may have any later one. A test names each part that is gone.
None has a public counterpart to fall back to.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import cgutils as cgutils  # for those who write intrinsics
from numba.core import dispatcher, ir
from numba.core.typing import templates

PRIVATE_NAMES: tuple[tuple[Any, str], ...] = (
    (templates, "builtin_registry"),
    (dispatcher, "Dispatcher"),
    (ir, "Loc"),
    (cgutils.Structure, "_getvalue"),
    *(
        (cgutils, name)
        for name in ("alloca_once_value", "for_range", "get_or_insert_function", "unpack_tuple")
    ),
    (cgutils, "int32_t"),
    (cgutils, "voidptr_t"),
)
WITH_RUNTIME, WITHOUT_RUNTIME = {"_nrt": True}, {"_nrt": False, "no_cfunc_wrapper": True}
"""Options of the compiler. Without its runtime, Numba allocates no owner for each argument."""
_WRAPPED = ("py_func", "_defn", "_dispatcher", "_pyfunc")  # by njit, intrinsic, vectorize, cfunc


def wrapped_by(decorated: Any) -> list[Any]:
    """The function within one of Numba's decorators; nothing for any other object."""
    return [getattr(decorated, name) for name in _WRAPPED if hasattr(decorated, name)][:1]


def overloads_of(function: Callable[..., Any]) -> list[tuple[Any, Any]]:
    """What `rule`, `register_jitable` or `overload` gave Numba for it: functions, with options."""
    return [(own._overload_func, own._jit_options) for own in _templates_of(function)]


def forget_overloads(function: Callable[..., Any]) -> None:
    """Drop what this process has compiled for a rule."""
    for template in _templates_of(function):
        template._impl_cache.clear()


def is_jitted(function: Any) -> bool:
    """Whether `njit` made it."""
    return isinstance(function, dispatcher.Dispatcher)


def line_in(holder: Any, file: str) -> int | None:
    """The line of this file that one of Numba's errors or instructions is about, if any."""
    where: Any = getattr(holder, "__dict__", {}).get("loc")
    return where.line if getattr(where, "filename", None) == file else None


def value_of(array: Any) -> Any:
    """In an intrinsic: the LLVM value of an array that `context.make_array` has built."""
    return array._getvalue()


def _templates_of(function: Callable[..., Any]) -> list[Any]:
    return _templates(len(templates.builtin_registry.globals)).get(id(function), [])


@functools.lru_cache(maxsize=1)
def _templates(count: int) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    for function, kind in templates.builtin_registry.globals[:count]:
        for template in getattr(kind, "templates", ()):
            if hasattr(template, "_overload_func"):
                found.setdefault(id(function), []).append(template)
    return found
