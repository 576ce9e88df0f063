"""Finding and replacing what an algorithm holds, so that no part has to declare it."""

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from marl_comm.baselines.rollout.batch import Rollout
from marl_comm.core.worlds import Spec

Change = Callable[[str, Any], Any]  # from a leaf's path and the leaf, to what takes its place

_LEAVES = (Tensor, np.ndarray, np.generic, np.random.Generator, Rollout, int, float, str)
_PASSED = (type, types.ModuleType, types.MethodType)


def mapped(state: Any, change: Change, path: str = "") -> Any:
    """A copy of a `state_dict`'s dicts and lists, with their leaves changed."""
    if isinstance(state, dict):
        return {n: mapped(item, change, f"{path}/{n}" if path else n) for n, item in state.items()}
    if isinstance(state, list | tuple):
        return [mapped(item, change, f"{path}/{index}") for index, item in enumerate(state)]
    return change(path, state)


def tensors_in(state: Any) -> dict[str, Tensor]:
    """Those of a `state_dict`, by path."""
    found: dict[str, Any] = {}
    mapped(state, found.setdefault)
    return {path: leaf for path, leaf in found.items() if isinstance(leaf, Tensor)}


def attributes(root: object) -> dict[str, Any]:
    """The numbers, words, arrays and generators that an object holds at any depth, by path."""
    found: dict[str, Any] = {}
    change_attributes(root, found.setdefault)
    return found


def change_attributes(root: object, change: Change) -> None:
    """Replace each of `attributes(root)`, in place."""
    seen: dict[int, Any] = {}

    def visit(item: Any, path: str) -> Any:
        if isinstance(item, _LEAVES):
            return change(path, item)
        if isinstance(item, tuple):
            parts = [visit(part, f"{path}/{index}") for index, part in enumerate(item)]
            same = all(new is old for new, old in zip(parts, item, strict=True))
            return item if same else getattr(item, "_make", tuple)(parts)
        if isinstance(item, functools.partial):
            args, _ = visit((item.args, item.keywords), path)
            return item if args is item.args else type(item)(item.func, *args, **item.keywords)
        if isinstance(item, Spec):  # the rest is shapes, some of which it works out when asked
            visit(item.channel, f"{path}/channel")
            return item
        if item is None or id(item) in seen or isinstance(item, _PASSED):
            return item
        seen[id(item)] = item
        if isinstance(item, types.FunctionType):
            for index, cell in enumerate(item.__closure__ or ()):
                cell.cell_contents = visit(cell.cell_contents, f"{path}/{index}")
            return item
        held: Any = item if isinstance(item, dict | list) else getattr(item, "__dict__", {})
        for index, key in enumerate(held if isinstance(held, dict) else range(len(held))):
            if (part := held[key]) is not None and not (isinstance(part, dict | set) and not part):
                name = key if isinstance(key, str) else index
                if (new := visit(part, f"{path}/{name}")) is not part:
                    held[key] = new
        return item

    visit(root, "")
