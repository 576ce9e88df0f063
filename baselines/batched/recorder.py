"""Recording what torch computes, gradients included, as operations that overwrite nothing.

`make_fx` and `functionalize` would give the same graph, at a millisecond for each operation in each
of two passes. An iteration has over ten thousand, so that would take longer than many runs train.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from marl_comm.baselines.batched import operations
from marl_comm.baselines.batched.objects import tensors_in
from marl_comm.baselines.batched.operations import TraceError, aten
from marl_comm.baselines.batched.program import Node, Pause, Program
from marl_comm.baselines.kernels.plain import DispatchMode, unwatched

_READS = {"item", "tolist", "numpy", "data_ptr", "__array__", "__bool__", "__float__"}
_READS |= {"__int__", "__index__", "__dlpack__"}
_GATHERS = {"tensor", "as_tensor", "asarray", "new_tensor"}  # which read the tensors in a list


@dataclass(eq=False)
class _Memory:
    """A tensor that is no view. It has a `node` once it may differ between runs."""

    shape: torch.Size
    constant: Tensor | None
    node: Node | None = None
    is_older: bool = False  # than the recording
    was_read: bool = False  # as a constant


@dataclass(eq=False)
class _View:
    """It is taken anew in each piece, and after each write to its memory."""

    memory: _Memory
    parent: _Memory | _View
    operation: Any
    args: Any
    kwargs: Any
    taken: tuple[Node | None, Node] | None = None  # from which contents, and as what


class Recorder(DispatchMode):
    """Follows what is computed from the inputs. The rest is computed once, and is a constant."""

    def __init__(self, weights: Tensor) -> None:
        """A piece ends where a pass with gradients begins, and where `weights` are stepped."""
        super().__init__()
        self.draws: list[Callable[[], Tensor]] = []
        """From torch's generator. Each gives the input "draw/N"."""
        self._nodes: list[Node] = []
        self._pauses: dict[int, Pause] = {}
        self._values: Any = WeakIdKeyDictionary()
        self._older: dict[int, _Memory] = {}
        self._settings: set[Node] = set()
        self._piece, self._learning, self._weights = 0, False, _memory(self._value(weights))

    @contextmanager
    def recording(self) -> Iterator[None]:
        with operations.portable(), _NoReads(self), self:
            yield

    def take(self, name: str, tensor: Tensor, is_setting: bool = False) -> Tensor:
        """A copy that stands for an input. A setting is 0 in all runs or in none."""
        with unwatched():
            copy, node = tensor.detach().clone(), Node(name)
        self._values[copy] = _Memory(copy.shape, copy, node if copy.numel() else None)
        self._settings.update([node] if is_setting else [])
        return copy

    def pause(self, reason: str, results: Mapping[str, Tensor]) -> None:
        """End a piece, whose results these are. The inputs may then have changed."""
        copies = {n: self._add(aten.clone.default, self._read(one)) for n, one in results.items()}
        self._pauses[self._piece] = Pause(reason, copies)
        self._piece += 1

    def program(self) -> Program:
        return Program(self._nodes, self._pauses)

    def was_constant(self, tensor: Tensor) -> bool:
        """Whether what was recorded, or the host, has read it as a constant."""
        return _memory(self._value(tensor)).was_read

    def is_setting(self, tensor: Tensor) -> bool:
        """Whether it is an input, as it was taken, that is 0 in all runs or in none."""
        return _memory(self._value(tensor)).node in self._settings

    def check_read(self, tensor: Tensor) -> None:
        """Refuse the host a look at anything that may differ between runs or iterations."""
        if (memory := _memory(self._value(tensor))).node:
            raise TraceError("it reads a tensor on the host")
        memory.was_read = True

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, kind = kwargs or {}, operations.kind_of(op)
        if kind == "view":
            return self._view(op, args, kwargs)
        given = operations.tensors_read(op, args, kwargs)
        memories = [_memory(self._value(tensor)) for tensor in given]
        varies = any(memory.node for memory in memories)
        for memory in memories:
            memory.was_read |= memory.node is None
        if not self._learning and torch.is_grad_enabled() and any(t.requires_grad for t in given):
            self._piece, self._learning = self._piece + 1, True
        node = None
        if torch.Tag.nondeterministic_seeded in op.tags:
            node = Node(f"draw/{len(self.draws)}")
            self.draws.append(operations.draw(op, args, kwargs, varies))
        elif varies:
            node = operations.recorded(self._add, self._read, op, args, kwargs)
        results = op(*args, **kwargs)
        if kind == "write":
            self._write(args[0], node)
            return results
        for index, result in _each(results):
            if result.numel() and node:
                own = node if index is None else self._add(operator.getitem, node, index)
                self._values[result] = _Memory(result.shape, None, own)
            else:
                self._values[result] = _Memory(result.shape, result)
        return results

    def _view(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op is aten.lift_fresh.default:
            self._values[args[0]] = _Memory(args[0].shape, args[0])
            return args[0]
        parent, results = self._value(args[0]), op(*args, **kwargs)
        for index, result in _each(results):
            if not result.numel():
                self._values[result] = _Memory(result.shape, result)
            elif form := operations.view_form(op, args, kwargs, result, index):
                self._values[result] = _View(_memory(parent), parent, *form)
            else:
                self._values[result] = parent
        return results

    def _write(self, tensor: Tensor, node: Node | None) -> None:
        """`tensor` has been overwritten with `node`, or with a constant."""
        memory = _memory(value := self._value(tensor))
        if not tensor.numel():
            return
        if memory.is_older and memory.was_read:
            raise TraceError("it changes a tensor that its state_dict leaves out")
        if node is None and memory.node is None:
            return
        node = node or Node(tensor.clone())
        if isinstance(value, _View):
            places = self._places(value).flatten()
            node = self._add(aten.reshape.default, node, [-1])
            if not torch.equal(places, torch.arange(memory.shape.numel())):
                flat = self._add(aten.reshape.default, self._contents(memory), [-1])
                node = self._add(aten.scatter.src, flat, 0, Node(places), node)
            node = self._add(aten.reshape.default, node, list(memory.shape))
        if memory is self._weights and self._learning:
            self._piece, self._learning = self._piece + 1, False
        memory.node = node

    def _places(self, value: _Memory | _View) -> Tensor:
        """Where each of its numbers lies in its memory."""
        if isinstance(value, _Memory):
            return torch.arange(value.shape.numel()).view(value.shape)
        return value.operation(self._places(value.parent), *value.args, **value.kwargs)

    def _value(self, tensor: Tensor) -> _Memory | _View:
        """One that is older than the recording may share its memory with others, as weights do."""
        if (value := self._values.get(tensor)) is not None:
            return value
        with unwatched():
            if tensor.layout is not torch.strided:
                raise TraceError("it uses a sparse tensor")
            storage = tensor.untyped_storage()
            if (memory := self._older.get(storage.data_ptr())) is None:
                whole = tensor.new_empty(0).set_(storage)
                memory = self._older[storage.data_ptr()] = _Memory(whole.shape, whole, None, True)
            layout = list(tensor.shape), tensor.stride(), tensor.storage_offset()
            value = _View(memory, memory, operations.laid_out, layout, {})
            self._values[tensor] = value if tensor.numel() else _Memory(tensor.shape, tensor)
        return self._values[tensor]

    def _read(self, tensor: Tensor) -> Node:
        value = self._value(tensor)
        with unwatched():
            return self._contents(value) if _memory(value).node else Node(tensor.detach().clone())

    def _contents(self, value: _Memory | _View) -> Node:
        if isinstance(value, _Memory):
            return value.node or Node(value.constant.clone())  # type: ignore[union-attr]
        contents, taken = value.memory.node, value.taken
        if not (taken and taken[0] is contents and taken[1].piece == self._piece):
            parent = self._contents(value.parent)
            taken = contents, self._add(value.operation, parent, *value.args, **value.kwargs)
        value.taken = taken
        return taken[1]

    def _add(self, operation: Any, /, *args: Any, **kwargs: Any) -> Node:
        self._nodes.append(Node(operation, args, kwargs, self._piece))
        return self._nodes[-1]


class _NoReads(TorchFunctionMode):
    """These reads pass by torch's dispatcher."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(call, "__name__", "")
        if name == "__bool__" and self._recorder.is_setting(args[0]):
            with unwatched():
                return call(*args)
        lists = [one for one in args if isinstance(one, list | tuple)] if name in _GATHERS else []
        for tensor in args[:1] if name in _READS else tensors_in(lists).values():
            self._recorder.check_read(tensor)
        if call is F.one_hot and (size := [*args, *(kwargs or {}).values(), -1][1]) > 0:
            return (args[0].unsqueeze(-1) == torch.arange(size)).long()  # torch's own reads them
        return call(*args, **kwargs or {})


def _memory(value: _Memory | _View) -> _Memory:
    return value.memory if isinstance(value, _View) else value


def _each(results: Any) -> list[tuple[int | None, Tensor]]:
    listed: Any = enumerate(results) if isinstance(results, list | tuple) else [(None, results)]
    return [(index, result) for index, result in listed if isinstance(result, Tensor)]
