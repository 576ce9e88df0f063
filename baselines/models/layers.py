"""Plain layers, and what every network part has."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm.baselines.config.registry import Part
from marl_comm.core.worlds import Spec

_ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_, "elu": F.elu_}


class Module(nn.Module, Part):
    """A part that is a torch module. Its weights and buffers are trained, saved and resumed."""

    progress = 1.0
    """How far training has come, from 0 to 1, for schedules. It is 1 in a loaded team."""
    lr_scale = 1.0
    """Its weights learn at this multiple of the rate. Any torch module may have the attribute."""

    def __init__(self, spec: Spec, config: Any) -> None:
        super().__init__()
        self.spec, self.config = spec, config


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    """A layer with orthogonal weights of this gain, and no bias to begin with."""
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def side_by_side(*parts: Tensor) -> Tensor:
    """Joins along the last axis, without a copy if only one part has any columns."""
    full = [part for part in parts if part.shape[-1]]
    return full[0] if len(full) == 1 else torch.cat(parts, -1)


class MLP(nn.Module):
    """Hidden layers, each with its activation. With none, it passes its input on."""

    def __init__(self, inputs: int, hidden: Sequence[int], activation: str = "relu") -> None:
        super().__init__()
        sizes = (inputs, *hidden)
        self.layers = nn.ModuleList(linear(a, b, math.sqrt(2)) for a, b in pairwise(sizes))
        self.activation = activation
        self.size = sizes[-1]

    def forward(self, inputs: Tensor) -> Tensor:
        """[..., inputs] to [..., size]."""
        rows = inputs.flatten(0, -2)  # one matrix product for all worlds, steps and agents
        for layer in self.layers:
            rows = _ACTIVATIONS[self.activation](layer(rows))
        return rows.unflatten(0, inputs.shape[:-1])

    def then(self, last: nn.Linear, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Its features, and what a last layer makes of them."""
        features = self(inputs)
        return features, last(features)


class Tower(nn.Sequential):
    """Any modules, then an `MLP` and its last layer."""

    def forward(self, inputs: Tensor) -> Tensor:
        *first, hidden, last = self
        for module in first:
            inputs = module(inputs)
        return hidden.then(last, inputs)[1]  # type: ignore[operator]


class Memory(nn.Module):
    """A GRU or an LSTM whose state is one tensor. Its first `size` columns are the output."""

    def __init__(self, kind: str, inputs: int, size: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(inputs, size) if kind == "lstm" else nn.GRUCell(inputs, size)
        # With torch's own faint weights, the biases drown the input and all messages start alike.
        for gate in self.cell.weight_ih.data.split(size):
            nn.init.orthogonal_(gate, 2.0)
        nn.init.zeros_(self.cell.bias_ih)
        nn.init.zeros_(self.cell.bias_hh)
        self.size = size
        self.state_size = 2 * size if kind == "lstm" else size

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        rows, before = inputs.flatten(0, -2), state.flatten(0, -2)
        if isinstance(self.cell, nn.LSTMCell):
            return torch.cat(self.cell(rows, before.chunk(2, -1)), -1).view(state.shape)
        return self.cell(rows, before).view(state.shape)
