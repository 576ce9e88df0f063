"""What a recording must know of torch's operations: which it takes, and in what form."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate

from marl_comm.baselines.batched.program import Node
from marl_comm.baselines.kernels.plain import schema_of

aten = torch.ops.aten

_OVERWRITES = {"copy_", "fill_", "zero_", "bernoulli_", "normal_", "uniform_", "exponential_"}
_ALIASES = {"alias", "detach", "detach_"}
_RESHAPES = {"view", "squeeze", "squeeze_", "unsqueeze", "unsqueeze_", "_reshape_alias"}
_ARITHMETIC = {"add", "sub", "mul", "div"}
_SPLITS = {"split", "split_with_sizes"}


class TraceError(Exception):
    """An iteration does something that a trace would freeze, or cannot follow."""


@functools.cache
def kind_of(op: Any) -> str:
    """Whether it gives a "view" of its first argument, will "write" to it, or gives a "new" one."""
    name, arguments = _name(op), schema_of(op).arguments
    written = [n for n, own in enumerate(arguments) if own.alias_info and own.alias_info.is_write]
    if op.is_view or name in _ALIASES | _RESHAPES:
        return "view"
    known = name in _OVERWRITES or (name.endswith("_") and hasattr(aten, name[:-1]))
    if written and not (written == [0] and known and torch.Tag.inplace_view not in op.tags):
        raise TraceError(f"it calls {name} to write into a tensor, which cannot be followed")
    return "write" if written else "new"


def tensors_read(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """Those whose values matter. Some operations take only the shape of their first."""
    name, found = _name(op), list[Any]()
    by_shape = name in _OVERWRITES or name.endswith("_like") or name.startswith("new_")
    map_aggregate((args[by_shape:], kwargs), found.append)
    return [one for one in found if isinstance(one, Tensor)]


def view_form(op: Any, args: Any, kwargs: Any, result: Tensor, index: Any) -> Any:
    """The operation and arguments that give this view, whatever the layout. None for an alias."""
    name, shape = _name(op), list(result.shape)
    if name in _ALIASES:
        return None
    if name in _RESHAPES and not isinstance(args[-1], torch.dtype):
        return aten.reshape.default, [shape], {}
    if name == "unbind":
        return aten.select.int, [args[1] if args[1:] else 0, index], {}
    if name in _SPLITS:
        sizes, axis = args[1], args[2] if args[2:] else 0
        first = sizes * index if isinstance(sizes, int) else sum(sizes[:index])
        return aten.slice.Tensor, [axis, first, first + shape[axis]], {}
    return (_refused, [name], {}) if name == "as_strided" else (op, args[1:], kwargs)


def laid_out(flat: Tensor, shape: Sequence[int], strides: Sequence[int], first: int) -> Tensor:
    """`as_strided`, for a vector that need not be contiguous itself."""
    if all(n == 1 or strides[i] == math.prod(shape[i + 1 :]) for i, n in enumerate(shape)):
        return flat[first : first + math.prod(shape)].reshape(shape)
    return flat[torch.arange(len(flat), device=flat.device).as_strided(shape, strides, first)]


def recorded(
    add: Callable[..., Node], read: Callable[[Tensor], Node], op: Any, args: Any, kwargs: Any
) -> Node:
    """Add a call that overwrites nothing and names no device, and that `vmap` does at once."""
    name, first = _name(op), args[0]
    if _follows_data(op, args):
        raise TraceError("it makes a tensor whose shape follows the data")
    if torch.Tag.data_dependent_output in op.tags:
        raise TraceError("it reads a tensor on the host")
    if name == "native_batch_norm" and args[3] is not None and args[5]:
        raise TraceError("it has a batch norm, whose statistics cannot be followed")
    if name in ("copy_", "fill_"):
        return add(_copied, read(args[1]), list(first.shape), first.dtype)
    if name == "_unsafe_view":
        return add(aten.reshape.default, read(first), args[1])
    if name in ("index_put", "index_put_") and len(args[1]) == 1 and args[3:] == (True,):
        return add(_added_at, read(first), read(args[1][0]), read(args[2]))
    tensors = tensors_read(op, args, kwargs)
    # Alone, a float64 with no axes leaves a float32 so. With an axis of runs, it would not.
    narrow = torch.Tag.pointwise in op.tags and {
        one.dtype for one in tensors if one.dim() and one.is_floating_point()
    } == {torch.float32}

    def placed(one: Any) -> Any:
        if not isinstance(one, Tensor):
            return one
        wide = narrow and one.dtype is torch.float64
        return add(aten._to_copy.default, read(one), dtype=torch.float32) if wide else read(one)

    kwargs = {n: v for n, v in kwargs.items() if n not in ("device", "pin_memory")}
    given: Any = map_aggregate((args, kwargs), placed)
    writes = kind_of(op) == "write"
    pure = getattr(aten, name[:-1]) if writes else op
    if name.rstrip("_") in _ARITHMETIC and isinstance(args[1], int | float) and not kwargs:
        pure = getattr(aten, name.rstrip("_")).Scalar  # or `vmap` makes a CPU's tensor of it
    node = add(pure, *given[0], **given[1])
    return add(_typed, node, first.dtype) if writes else node


def draw(op: Any, args: Any, kwargs: Any, varies: bool) -> Callable[[], Tensor]:
    """A function that makes this draw again, from torch's generator as it then is."""
    if varies or kwargs.get("generator") is not None:
        raise TraceError(f"it draws with {_name(op)}, by chances or a generator of its own")
    held: Any = map_aggregate(args, lambda one: one.clone() if isinstance(one, Tensor) else one)
    return lambda: op(*held, **kwargs)


@contextmanager
def portable() -> Iterator[None]:
    """Within this, torch picks no operation that only a CPU has."""
    flags: Any = torch.backends.mkldnn, torch.backends.cuda
    before = flags[0].enabled, flags[1].flash_sdp_enabled()
    flags[0].enabled = False
    flags[1].enable_flash_sdp(False)
    try:
        yield
    finally:
        flags[0].enabled = before[0]
        flags[1].enable_flash_sdp(before[1])


def _follows_data(op: Any, args: Any) -> bool:
    if _name(op) in ("index", "index_put", "index_put_"):
        return any(index is not None and index.dtype is torch.bool for index in args[1])
    return torch.Tag.dynamic_output_shape in op.tags


def _name(op: Any) -> str:
    return op.overloadpacket.__name__


def _copied(source: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return source.to(dtype).expand(shape).clone(memory_format=torch.contiguous_format)


def _typed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.to(dtype)


def _added_at(rows: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """The gradient of `rows[index]`. On a GPU, `index_put` would sort the index first."""
    values = values.expand(*index.shape, *rows.shape[1:]).reshape(-1, *rows.shape[1:])
    places = (index.long() % len(rows)).reshape(-1, *[1] * (rows.dim() - 1))
    return rows.scatter_add(0, places.expand_as(values), values)


def _refused(_: Tensor, name: str) -> Tensor:
    raise TraceError(f"it calls {name}, which counts on a tensor's layout in memory")
