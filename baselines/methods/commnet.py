"""CommNet's rounds: hear the mean, update the state, and speak again (Sukhbaatar et al., 2016)."""

from typing import Any

import torch
from torch import Tensor

from marl_comm import parts
from marl_comm.parts import Spec, Turn, project


class CommNet(parts.Communicator):
    """Each round is a tanh layer on the state and the mean message, with a skip from the first."""

    speaks_last = True

    def __init__(self, spec: Spec, config: Any, sizes: parts.Sizes) -> None:
        super().__init__(spec, config, sizes)
        self.speaker = self.message_layer(sizes.state)
        self.update = parts.linear(sizes.state + 1 + sizes.heard, sizes.state)

    def speak(self, state: Tensor, turn: Turn) -> Tensor:
        return project(self.speaker, state)

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        first = turn.notes.setdefault("first_state", state)
        total = inbox.sum(-2)  # the flags add up to a count
        mean = total / total[..., :1].clamp(min=1)
        return torch.tanh(first + project(self.update, torch.cat([state, mean], -1)))


parts.register_communicator("commnet", CommNet)
