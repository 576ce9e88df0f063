"""When a kernel may stand in for torch, and the way back to torch when it may not.

A kernel reads memory and skips a module's call, so all that torch does around an operation would
pass it by: hooks, subclasses, tracing, transforms, autocast. Every use of torch's private parts
to find that out is in this module. If a torch lacks one of them, the kernels are off.
"""

import operator
import os
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from typing import Any

import numba
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as torch_module

_C: Any = torch._C
_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")
PRIVATE_NAMES: tuple[tuple[Any, str], ...] = (
    (_C, "_is_tracing"),
    (_C, "_are_functorch_transforms_active"),
    (_C, "_len_torch_dispatch_stack"),
    (_C, "_is_torch_function_mode_enabled"),
    (_C, "_is_any_autocast_enabled"),
    (_C, "_has_storage"),
    (torch.compiler, "is_compiling"),
    (forward_ad, "_current_level"),
    *((torch_module, f"_global_{name}") for name in _HOOKS),
    *((nn.Module(), f"_{name}") for name in (*_HOOKS, "parameters", "modules")),
)

enabled = (
    os.environ.get("MARL_COMM_KERNELS") != "0"
    and not numba.config.DISABLE_JIT
    and all(hasattr(owner, name) for owner, name in PRIVATE_NAMES)
)

NORM_EPSILON = 1e-5  # torch's default, and the only one that the kernels have

_CELL = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_WEIGHTS: dict[type, tuple[str, ...]] = {
    nn.Linear: ("weight", "bias"),
    nn.LayerNorm: ("weight", "bias"),
    nn.GRUCell: _CELL,
    nn.LSTMCell: _CELL,
}
_FORWARDS = {kind: vars(kind)["forward"] for kind in _WEIGHTS}


def is_supported(*tensors: Tensor) -> bool:
    """Whether the kernels take these tensors, and torch would do nothing here but compute."""
    # Dynamo folds the first question to a constant, and so never meets the others.
    if not enabled or (
        torch.compiler.is_compiling()
        or _C._is_tracing()
        or _C._are_functorch_transforms_active()
        or _C._len_torch_dispatch_stack()
        or _C._is_torch_function_mode_enabled()
        or _C._is_any_autocast_enabled()
        or forward_ad._current_level >= 0
    ):
        return False
    for tensor in tensors:
        if not (_is_floats(tensor) and not tensor.is_nested and _C._has_storage(tensor)):
            return False
    return True


def only_calls(module: nn.Module, forward: Callable[..., Any]) -> bool:
    """Whether calling the module would run this `forward` and nothing else."""
    own = module.__dict__
    return type(module).forward is forward and not (
        own["_forward_hooks"]
        or own["_forward_pre_hooks"]
        or own["_backward_hooks"]
        or own["_backward_pre_hooks"]
        or "forward" in own
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


def plain_weights(layers: Iterable[Any], kind: Any) -> list[Tensor] | None:
    """The weights of these layers in a row, if each is just torch's own `kind`, with them all."""
    weights, names, forward = [], _WEIGHTS[kind], _FORWARDS[kind]
    for layer in layers:
        if type(layer) is not kind or not only_calls(layer, forward):
            return None
        if kind is nn.LayerNorm and layer.eps != NORM_EPSILON:
            return None
        held = layer._parameters
        for name in names:
            weight = held.get(name)
            if not (_is_floats(weight) and weight.is_contiguous()):
                return None
            weights.append(weight)
    return weights


def is_plain(module: nn.Module) -> bool:
    """Whether compiled code may stand in for a call of this module and of all that it holds.

    That is so if each is of a class of this package, or is a plain layer, and nothing watches. It
    can change at any time, so ask at each call.
    """
    return is_supported() and _is_plain_tree(module)


class Watch:
    """Tells whether modules that were plain still are, several times as fast as `is_plain`."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self._modules = [part for module in modules for part in module.modules()]
        self._attributes = [vars(module) for module in self._modules]
        self._hooks = [own[f"_{name}"] for own in self._attributes for name in _HOOKS]
        self._hooks += [getattr(torch_module, f"_global_{name}") for name in _HOOKS]
        tables = [m._parameters if type(m) in _WEIGHTS else m._modules for m in self._modules]
        self._members = [table.values() for table in tables]
        self._held = list(chain.from_iterable(self._members))  # so that no id is used again
        self._before = self._make_up()

    def holds(self) -> bool:
        """Whether nothing has been hooked or replaced."""
        return (
            is_supported()
            and not any(self._hooks)
            and not any(map(operator.contains, self._attributes, repeat("forward")))
            and self._make_up() == self._before
        )

    def _make_up(self) -> list[Any]:
        return [*map(type, self._modules), *map(id, chain.from_iterable(self._members))]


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


def _is_floats(tensor: Any) -> bool:
    kind = type(tensor)
    return (
        (kind is Tensor or kind is nn.Parameter)
        and tensor.dtype is torch.float32
        and tensor.is_cpu
        and tensor.layout is torch.strided
    )


def _is_plain_tree(module: Any) -> bool:
    kind = type(module)
    if kind in _WEIGHTS:
        return plain_weights([module], kind) is not None
    if kind is not nn.ModuleList and not (
        kind.__module__.startswith("marl_comm.") and only_calls(module, kind.forward)
    ):
        return False
    return all(part is None or _is_plain_tree(part) for part in module._modules.values())
