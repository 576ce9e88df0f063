"""TarMAC's rounds: attend, update the state, and speak again (Das et al., 2019)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm import parts


class TarMAC(parts.Communicator):
    """A message is a signature and a value, which the listener's query weighs.

    Every round has the same weights, so a later message differs only by what has been heard.
    """

    Config = parts.AttentionReader.Config
    speaks_last = True

    def __init__(self, spec: parts.Spec, config: Any, sizes: parts.Sizes) -> None:
        super().__init__(spec, config, sizes)
        self.speaker = self.message_layer(sizes.state)
        self.own = parts.linear(sizes.state, sizes.heard)
        self.attention = parts.AttentionReader(spec, config, sizes.heard, sizes.state)
        self.update = parts.linear(self.attention.size + sizes.state, sizes.state)

    @classmethod
    def check(cls, spec: parts.Spec, config: Any) -> None:
        super().check(spec, config)
        parts.AttentionReader.check(spec, config)

    def speak(self, state: Tensor, turn: parts.Turn) -> Tensor:
        return self.speaker(state)

    def listen(self, state: Tensor, inbox: Tensor, turn: parts.Turn) -> Tensor:
        # An agent attends to itself too, and so can pass over all that it hears.
        to_self = F.pad(torch.tanh(self.own(state)), (1, 0), value=1.0).unsqueeze(-2)
        heard = self.attention(torch.cat([to_self, inbox], -2), state)
        return torch.tanh(self.update(torch.cat([heard, state], -1)))


parts.register_communicator("tarmac", TarMAC)
