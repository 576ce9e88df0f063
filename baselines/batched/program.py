"""A recorded iteration of one run, cut into pieces that run for a whole batch of runs at once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate

Tensors = Mapping[str, Tensor]
Batched = Callable[..., Sequence[Tensor]]


@dataclass(eq=False)
class Node:
    """An operation of torch's; or an input, by its name; or a tensor that is alike in all runs."""

    target: Callable[..., Any] | str | Tensor
    args: Any = ()
    kwargs: Any = field(default_factory=dict)
    piece: int = -1

    def sources(self) -> list[Node]:
        found: list[Any] = []
        map_aggregate((self.args, self.kwargs), found.append)
        return [one for one in found if isinstance(one, Node)]


class Pause(NamedTuple):
    """After a piece, these results go to whoever runs the program, which may change the inputs."""

    reason: str
    results: Mapping[str, Node]


class _Piece(NamedTuple):
    graph: fx.GraphModule
    inputs: list[Node]
    outputs: list[Node]


class Program:
    """Pieces that recur, as moves and updates do, share one function, which is compiled once."""

    def __init__(self, nodes: Sequence[Node], pauses: Mapping[int, Pause]) -> None:
        handed = {node for pause in pauses.values() for node in pause.results.values()}
        needed, crossing = set(handed), set(handed)
        for node in reversed(nodes):
            for source in node.sources() if node in needed else ():
                needed.add(source)
                crossing.update([source] if source.piece != node.piece else [])
        used = (node for node in nodes if node in needed)
        self._pauses = pauses
        self._pieces = {
            number: _piece(list(own), crossing)
            for number, own in itertools.groupby(used, lambda node: node.piece)
        }
        self._last_use = {node: n for n, piece in self._pieces.items() for node in piece.inputs}

    def batched(
        self, device: torch.device, prepare: Callable[[Batched, Sequence[Tensor]], Batched]
    ) -> Callable[[Tensors, Callable[[str, Tensors], None]], None]:
        """A function of inputs [run, ...] on that device, and of what to do at each pause.

        `prepare` gets each distinct piece with its first arguments, and may compile it.
        """
        constants = {n: n.target.to(device) for n in self._last_use if isinstance(n.target, Tensor)}
        functions: dict[Any, Batched] = {}

        def run(inputs: Tensors, on_pause: Callable[[str, Tensors], None]) -> None:
            held = dict(constants)
            for number, (graph, sources, outputs) in self._pieces.items():
                args = [inputs[n.target] if isinstance(n.target, str) else held[n] for n in sources]
                axes = tuple(None if node in constants else 0 for node in sources)
                key = graph.code, axes, *[(arg.shape, arg.stride(), arg.dtype) for arg in args]
                if key not in functions:
                    functions[key] = prepare(_over_runs(graph, axes), args)
                held.update(zip(outputs, functions[key](*args), strict=True))
                if pause := self._pauses.get(number):
                    on_pause(pause.reason, {n: held.pop(one) for n, one in pause.results.items()})
                for node in sources:
                    if self._last_use[node] == number:
                        held.pop(node, None)

        return run


def _piece(nodes: Sequence[Node], crossing: set[Node]) -> _Piece:
    graph, placed = fx.Graph(), dict[Node, fx.Node]()
    sources = (source for node in nodes for source in node.sources())
    inputs = list(dict.fromkeys(source for source in sources if source.piece != nodes[0].piece))
    for number, node in enumerate(inputs):
        placed[node] = graph.placeholder(f"input_{number}")
    for node in nodes:
        given: Any = map_aggregate(
            (node.args, node.kwargs), lambda one: placed[one] if isinstance(one, Node) else one
        )
        placed[node] = graph.call_function(node.target, *given)  # type: ignore[arg-type]
    outputs = [node for node in nodes if node in crossing]
    graph.output([placed[node] for node in outputs])
    return _Piece(fx.GraphModule(torch.nn.Module(), graph), inputs, outputs)


def _over_runs(graph: fx.GraphModule, axes: tuple[int | None, ...]) -> Batched:
    mapped = torch.func.vmap(graph.forward, axes)
    return lambda *args: [output.contiguous() for output in mapped(*args)]
