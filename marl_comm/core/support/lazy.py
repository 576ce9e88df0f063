"""Packages whose names load on first use, so that importing one costs neither Numba nor torch."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from marl_comm.core.support.errors import require_extra


def lazy_names(
    package: str, homes: Mapping[str, str], extra: str | None = None
) -> Callable[[str], Any]:
    """A package's `__getattr__`. `homes` gives each name's module, which may need an `extra`."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if extra:
            require_extra(extra, name)
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
