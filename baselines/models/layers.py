"""Plain layers, and the encoders that read a view or an image."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm.baselines.config.settings import Config
from marl_comm.core.worlds import Spec

_ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_, "elu": F.elu_}
_IMAGE_FEATURES = 128
_BRIGHT = 64  # the pixel value that counts as 1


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

    def __init__(self, inputs: int, hidden: Sequence[int], activation: str) -> None:
        super().__init__()
        sizes = (inputs, *hidden)
        self.layers = nn.ModuleList(linear(a, b, math.sqrt(2)) for a, b in pairwise(sizes))
        self.activation = _ACTIVATIONS[activation]
        self.size = sizes[-1]

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)  # one matrix product for all worlds, steps and agents
        for layer in self.layers:
            rows = self.activation(layer(rows))
        return rows.unflatten(0, inputs.shape[:-1])


class ConvEncoder(nn.Module):
    """uint8 [..., height, width, channel] to features: 4 x 4 patches, then halving 3 x 3 layers."""

    def __init__(self, shape: tuple[int, int], config: Config) -> None:
        super().__init__()
        self.patch = min(4, *shape)
        self.grid = (shape[0] // self.patch, shape[1] // self.patch)
        self.first = linear(self.patch**2 * 3 * config.stack, config.conv[0], math.sqrt(2))
        self.later = nn.ModuleList(nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(config.conv))
        cells = math.prod(math.ceil(side / 2 ** len(self.later)) for side in self.grid)
        self.dense = MLP(config.conv[-1] * cells, [_IMAGE_FEATURES], config.activation)
        self.size = self.dense.size

    def forward(self, images: Tensor) -> Tensor:
        # Patches do not overlap, so the first convolution is one matrix product. Images are large
        # and memory is slow: they are converted in one pass, and the weights scaled in their place.
        (rows, columns), patch = self.grid, self.patch
        pixels = images.flatten(0, -4)[:, : rows * patch, : columns * patch]
        patches = pixels.reshape(len(pixels), rows, patch, columns, -1).transpose(2, 3)
        patches = patches.to(torch.float32, memory_format=torch.contiguous_format).flatten(-2)
        maps = F.linear(patches.flatten(0, 2), self.first.weight / _BRIGHT, self.first.bias)
        maps = maps.relu_().view(*patches.shape[:3], -1).permute(0, 3, 1, 2)
        for layer in self.later:
            maps = layer(maps).relu_()
        features = self.dense(maps.permute(0, 2, 3, 1).flatten(1))
        return features.unflatten(0, images.shape[:-3])


def make_encoder(spec: Spec, config: Config) -> ConvEncoder | MLP:
    """Turns an agent's sight into `size` features. A view already is such features."""
    if spec.image_shape:
        return ConvEncoder(spec.image_shape, config)
    return MLP(spec.view_size * config.stack, (), config.activation)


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
