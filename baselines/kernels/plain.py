"""When a kernel may stand in for torch, and the way back to torch when it may not.

A kernel reads memory and skips a module's call, so all that torch does around an operation would
pass it by: hooks, subclasses, tracing, transforms, autocast. Every use of torch's private parts
to find that out is in this module. If a torch lacks one of them, the kernels are off.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as torch_module
from torch.utils._python_dispatch import TorchDispatchMode

_C: Any = torch._C
_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")
PRIVATE_NAMES: tuple[tuple[Any, str], ...] = (
    (_C, "_is_tracing"),
    (_C, "_are_functorch_transforms_active"),
    (_C, "_len_torch_dispatch_stack"),
    (_C, "_is_torch_function_mode_enabled"),
    (_C, "_is_any_autocast_enabled"),
    (_C, "_has_storage"),
    (_C, "_current_graph_task_id"),
    (_C, "_DisableTorchDispatch"),
    (torch.ops.aten.add.Tensor, "_schema"),
    (Tensor, "_backward_hooks"),
    (torch.compiler, "is_compiling"),
    (forward_ad, "_current_level"),
    *((torch_module, f"_global_{name}") for name in _HOOKS),
    *((nn.Module(), f"_{name}") for name in (*_HOOKS, "parameters", "modules")),
)

_GLOBAL_HOOKS = [getattr(torch_module, f"_global_{name}", None) for name in _HOOKS]
_KNOWN = all(hasattr(owner, name) for owner, name in PRIVATE_NAMES)
enabled = _KNOWN and os.environ.get("MARL_COMM_KERNELS") != "0" and not numba.config.DISABLE_JIT

_MARKS_MANY = torch.__version__ >= (2, 5)  # type: ignore[operator]
NORM_EPSILON = 1e-5  # torch's default, and the only one that the kernels have

_TENSORS, _FLOAT = {Tensor, nn.Parameter}, torch.float32
_CELL = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_WEIGHTS: dict[type, tuple[str, ...]] = {
    nn.Linear: ("weight", "bias"),
    nn.LayerNorm: ("weight", "bias"),
    nn.GRUCell: _CELL,
    nn.LSTMCell: _CELL,
}
_FORWARDS = {kind: vars(kind)["forward"] for kind in _WEIGHTS}


class DispatchMode(TorchDispatchMode):
    """Within one, `__torch_dispatch__` gets each of torch's operations."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds


def is_eager() -> bool:
    """Whether torch would do nothing here but compute. If not, tensors may hold no values."""
    # Dynamo folds the first question to a constant, and so never meets the others.
    return _KNOWN and not (
        torch.compiler.is_compiling()
        or _C._len_torch_dispatch_stack()
        or _C._is_tracing()
        or _C._are_functorch_transforms_active()
        or _C._is_torch_function_mode_enabled()
        or _C._is_any_autocast_enabled()
        or forward_ad._current_level >= 0
    )


def is_supported(*tensors: Tensor) -> bool:
    """Whether the kernels take these tensors, and torch would do nothing here but compute."""
    if not (enabled and is_eager()):
        return False
    for own in tensors:
        if not (type(own) in _TENSORS and own.dtype is _FLOAT and own.is_cpu):
            return False
        if own.is_nested or not _C._has_storage(own):  # which a sparse one lacks
            return False
    return True


@contextmanager
def kernels_off() -> Iterator[None]:
    """Within this, torch does all the work, and nothing waits for a kernel to be compiled."""
    global enabled
    before, enabled = enabled, False
    try:
        yield
    finally:
        enabled = before


@contextmanager
def unwatched() -> Iterator[None]:
    """Within this, no mode of torch's sees what is computed."""
    with _C._DisableTorchDispatch(), _C.DisableTorchFunction():
        yield


def schema_of(operation: Any) -> Any:
    """The arguments of one of `torch.ops`, and which of them it writes to."""
    return operation._schema


def direct_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply`, without the search for transforms that `is_supported` has ruled out."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]


def backward_pass() -> int:
    """The number of the pass backward that is under way in this thread."""
    return _C._current_graph_task_id()


def is_watched(weight: Tensor) -> bool:
    """Whether its gradient is not simply to be added up: it is frozen, derived or has a hook."""
    return not (type(weight) is nn.Parameter and weight.requires_grad) or bool(
        weight._backward_hooks
    )


def mark_changed(tensors: Sequence[Tensor]) -> None:
    """Tell autograd that their memory has been written to."""
    if _MARKS_MANY:
        torch.autograd.graph.increment_version(tensors)
        return
    for tensor in tensors:
        torch.autograd.graph.increment_version(tensor)


def members(module: nn.Module, name: str) -> Collection[Any]:
    """The modules in one of its `ModuleList`s, without torch's slow search for an attribute."""
    return module._modules[name]._modules.values()  # type: ignore[union-attr]


def only_calls(module: nn.Module, forward: Callable[..., Any]) -> bool:
    """Whether calling the module would run this `forward` and nothing else."""
    own = module.__dict__
    return type(module).forward is forward and not (
        own["_forward_hooks"]
        or own["_forward_pre_hooks"]
        or own["_backward_hooks"]
        or own["_backward_pre_hooks"]
        or "forward" in own
        or any(_GLOBAL_HOOKS)
    )


def plain_weights(layers: Iterable[Any], kind: Any) -> list[Tensor] | None:
    """The weights of these layers in a row, if each is just torch's own `kind`, with them all."""
    weights: list[Any] = []
    names, forward = _WEIGHTS[kind], _FORWARDS[kind]
    for layer in layers:
        if type(layer) is not kind or not only_calls(layer, forward):
            return None
        if kind is nn.LayerNorm and layer.eps != NORM_EPSILON:
            return None
        weights += map(layer._parameters.get, names)
    for own in weights:  # a sparse one is not contiguous
        if not (
            type(own) in _TENSORS and own.dtype is _FLOAT and own.is_cpu and own.is_contiguous()
        ):
            return None
    return weights


def is_plain(module: nn.Module) -> bool:
    """Whether compiled code may stand in for a call of this module and of all that it holds.

    That is so if each is of a class of this package, or is a plain layer, and nothing watches. It
    can change at any time, so ask at each call.
    """
    return is_supported() and _is_plain_tree(module)


def torch_gradients(
    compute: Callable[..., Any],
    inputs: Sequence[Tensor],
    needed: Sequence[bool],
    given: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """A pass backward through `compute(*inputs)` by torch, which can itself be differentiated."""
    again = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # One input may depend on another. A fresh view of each takes only its own share.
        views = [tensor.view_as(tensor) for tensor in inputs]
        outputs = compute(*views)
        outputs = [outputs] if isinstance(outputs, Tensor) else outputs
        pairs = zip(outputs, given, strict=True)
        used = [(output, own) for output, own in pairs if own is not None and output.requires_grad]
        wanted = [view for view, need in zip(views, needed, strict=True) if need]
        if not used:
            return [None] * len(inputs)
        ends, gradients = zip(*used, strict=True)
        found = iter(
            torch.autograd.grad(ends, wanted, gradients, create_graph=again, allow_unused=True)
        )
    return [next(found) if need else None for need in needed]


def is_backward_supported(given: Iterable[Tensor | None]) -> bool:
    """Whether a kernel may take this pass backward. Under `create_graph` it may not."""
    return not torch.is_grad_enabled() and is_supported(*[own for own in given if own is not None])


def _is_plain_tree(module: Any) -> bool:
    kind = type(module)
    if kind in _WEIGHTS:
        return plain_weights([module], kind) is not None
    if kind is not nn.ModuleList and not (
        kind.__module__.startswith("marl_comm.") and only_calls(module, kind.forward)
    ):
        return False
    return all(part is None or _is_plain_tree(part) for part in module._modules.values())
