"""Encoders: from an agent's observation to its features."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm.baselines.config.registry import register_encoder
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.models.layers import MLP, Module, linear
from marl_comm.core.worlds import Spec

_IMAGE_FEATURES = 128
_BRIGHT = 64  # the pixel value that counts as 1


class Encoder(Module):
    """Reads `Batch.obs`. Actors, message networks and critics each build one of their own."""

    kind = "encoder"
    size: int
    """The features that it gives; set it in `__init__`."""

    def forward(self, obs: Tensor) -> Tensor:
        """[..., stack * view], or uint8 [..., height, width, stack * channel], to [..., size]."""
        raise NotImplementedError

    def split(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """An image's pixels, and the numbers that an outside environment shows beside them."""
        return split_image(obs, self.spec)


def split_image(obs: Tensor, spec: Spec) -> tuple[Tensor, Tensor]:
    """Bytes [..., height, width, stack * frame_channels], and [..., stack * image_numbers]."""
    if not spec.image_numbers:
        return obs, obs.new_zeros((*obs.shape[:-3], 0), dtype=torch.float32)
    stacked, size = obs.unflatten(-1, (-1, spec.image_channels)), 4 * spec.image_numbers
    if obs.is_floating_point():  # ONNX cannot read bytes as reals, so an export keeps them whole
        numbers = stacked[..., spec.frame_channels :].movedim(-2, -4).flatten(-3)
        pixels = stacked[..., : spec.frame_channels].flatten(-2).to(torch.uint8)
        return pixels, numbers[..., : spec.image_numbers].flatten(-2)
    rows = math.ceil(size / (obs.shape[-2] * (spec.image_channels - spec.frame_channels)))
    raw = stacked[..., :rows, :, :, spec.frame_channels :].movedim(-2, -4).flatten(-3)[..., :size]
    numbers = raw.flatten().clone().view(torch.float32)
    shape = (*raw.shape[:-2], raw.shape[-2] * spec.image_numbers)
    return stacked[..., : spec.frame_channels].flatten(-2), numbers.view(shape)


class FlatEncoder(Encoder):
    """The view as it is."""

    def __init__(self, spec: Spec, config: Config) -> None:
        super().__init__(spec, config)
        self.size = spec.view_size * config.stack

    @classmethod
    def check(cls, spec: Spec, config: Config) -> None:
        if spec.image_shape:
            raise ValueError("the flat encoder reads no pixels; choose the conv encoder")

    def forward(self, obs: Tensor) -> Tensor:
        return obs


class ConvEncoder(Encoder):
    """4 x 4 patches, then halving 3 x 3 layers. Numbers beside the image pass them by."""

    def __init__(self, spec: Spec, config: Config) -> None:
        super().__init__(spec, config)
        assert spec.image_shape
        self.patch = min(4, *spec.image_shape)
        self.grid = tuple(side // self.patch for side in spec.image_shape)
        pixels = self.patch**2 * spec.frame_channels * config.stack
        self.first = linear(pixels, config.conv[0], math.sqrt(2))
        self.later = nn.ModuleList(nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(config.conv))
        cells = math.prod(math.ceil(side / 2 ** len(self.later)) for side in self.grid)
        self.dense = MLP(config.conv[-1] * cells, [_IMAGE_FEATURES], config.activation)
        self.size = self.dense.size + spec.image_numbers * config.stack

    @classmethod
    def check(cls, spec: Spec, config: Config) -> None:
        if not spec.image_shape:
            raise ValueError("the conv encoder needs pixels; choose the flat encoder")

    def forward(self, obs: Tensor) -> Tensor:
        # Patches do not overlap, so the first convolution is one matrix product. Images are large
        # and memory is slow: they are converted in one pass, and the weights scaled in their place.
        (rows, columns), patch = self.grid, self.patch
        frames, numbers = self.split(obs)
        pixels = frames.flatten(0, -4)[:, : rows * patch, : columns * patch]
        patches = pixels.reshape(pixels.shape[0], rows, patch, columns, -1).transpose(2, 3)
        patches = patches.to(torch.float32, memory_format=torch.contiguous_format).flatten(-2)
        maps = F.linear(patches.flatten(0, 2), self.first.weight / _BRIGHT, self.first.bias)
        maps = maps.relu_().view(*patches.shape[:3], -1).permute(0, 3, 1, 2)
        for layer in self.later:
            maps = layer(maps).relu_()
        features = self.dense(maps.permute(0, 2, 3, 1).flatten(1))
        features = features.unflatten(0, obs.shape[:-3])
        return torch.cat([features, numbers], -1) if self.spec.image_numbers else features


def make_encoder(spec: Spec, config: Config) -> Encoder:
    """The config's encoder, or the one that suits the observation."""
    usual = ConvEncoder if spec.image_shape else FlatEncoder
    return config.parts.get("encoder", usual)(spec, config)


register_encoder("flat", FlatEncoder)
register_encoder("conv", ConvEncoder)
