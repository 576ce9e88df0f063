"""A method of your own: messages snap to a learned codebook (van den Oord et al., 2017).

marl-comm train signal --algo vq --import examples/own_method.py --codes 256
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm import Channel, parts


@dataclass(frozen=True, kw_only=True)
class VQConfig(parts.Config):
    codes: int = parts.setting(512, "Vectors in the codebook", ge=2)


class VQHead(parts.MessageHead):
    """Sends the code that is nearest to what the speaker would say."""

    Config = VQConfig

    def __init__(self, spec: parts.Spec, config: VQConfig) -> None:
        super().__init__(spec, config)
        self.codebook = nn.Parameter(torch.randn(config.codes, self.size))

    @classmethod
    def check(cls, spec: parts.Spec, config: VQConfig) -> None:
        if not spec.channel.vector:
            raise ValueError("the vq head sends vectors; set the channel's vector")

    def nearest(self, logits: Tensor) -> Tensor:
        codes = F.normalize(self.codebook, dim=-1)  # on a sphere, no code is out of reach
        return codes[(logits @ codes.T).max(-1).indices]

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        return self.nearest(logits)

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        return F.normalize(logits, dim=-1)  # the code's gradient goes straight through to this

    def extras(self, logits: Tensor) -> dict[str, Tensor]:
        return {"wanted": F.normalize(logits, dim=-1), "code": self.nearest(logits)}


class Commitment(parts.AuxiliaryLoss):
    """Draws each code to the messages that it stands for, and these to their code."""

    weight = 0.01
    needs_messages = True

    def forward(self, output: parts.NetworkOutput, batch: parts.Batch) -> Tensor:
        return (output.extras["wanted"] - output.extras["code"]).square().mean(-1)


parts.register_message_head("vq", VQHead)
parts.register_loss("commitment", Commitment)
parts.register_baseline(
    "vq",
    "MAPPO with a vector-quantised message head",
    base="mappo",
    channel=Channel(vector=8),
    settings={
        "message_head": "vq",
        "losses": ["commitment"],
        "message_gain": 3.0,
        "muon_scale": 2.0,
    },
)
