"""Messages grounded by an autoencoder (Lin et al., 2021)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor, nn

from marl_comm.baselines.config.settings import Config, Layers
from marl_comm.baselines.losses.base import AuxiliaryLoss
from marl_comm.baselines.models.encoders import split_image
from marl_comm.baselines.models.layers import MLP, Tower, linear
from marl_comm.baselines.models.message_heads import MessageHead
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.rollout.batch import Batch


@dataclass(frozen=True, kw_only=True)
class ReconstructionConfig(Config):
    decoder_hidden: Layers = setting((64,), "Sizes of the hidden layers that decode a message")

    def check(self) -> None:
        super().check()
        self.check_layers("decoder_hidden")


class Reconstruction(AuxiliaryLoss):
    """The squared error with which a decoder finds a speaker's observation from its message."""

    Config = ReconstructionConfig
    needs_messages = True

    def __init__(self, spec: Spec, config: Any, network: TeamNetwork) -> None:
        super().__init__(spec, config, network)
        pixels = spec.frame_channels * math.prod(spec.image_shape or [0]) + spec.image_numbers
        heard = cast(MessageHead, network.networks[0].message_head).embedding_size
        layers = [MLP(heard, config.decoder_hidden, config.activation) for _ in network.groups]
        seen = (pixels or spec.view_size) * config.stack
        self.decoders = nn.ModuleList(Tower(mlp, linear(mlp.size, seen, 0.1)) for mlp in layers)

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        network, groups = self.network, self.network.groups
        # As for a listener: the message that was sent, with the gradient of today's.
        sent = batch.message + (output.messages - output.messages.detach())
        heard = groups.split(network.by_head("embed", 2, sent), 2)
        found = groups.join([net(part) for net, part in zip(self.decoders, heard, strict=True)], 2)
        seen = batch.obs
        if self.spec.image_shape:
            frames, numbers = split_image(seen, self.spec)
            seen = torch.cat([frames.flatten(3) / 255, numbers], -1)
        return (found - seen).square().mean(-1) * batch.speech
