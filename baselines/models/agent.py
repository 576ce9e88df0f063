"""One agent's network: encoder, inbox reader, memory, action scores and message outputs."""

import torch
from torch import Tensor, nn

from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.models.action_heads import ActionHead
from marl_comm.baselines.models.layers import MLP, Memory, linear, make_encoder, side_by_side
from marl_comm.baselines.models.readers import make_reader
from marl_comm.core.worlds import Spec

_GATE_BIAS = 2.0  # a gate starts mostly open, or there would be no messages to learn from


class AgentNetwork(nn.Module):
    """Works on any leading axes, so all agents that share it go through at once."""

    def __init__(
        self, spec: Spec, config: Config, head: ActionHead, said: int, previous: int
    ) -> None:
        """`said` and `previous` are the widths of a message and of the previous action."""
        super().__init__()
        self.encoder = make_encoder(spec, config)
        self.reader = make_reader(spec, config, self.encoder.size)
        inputs = self.encoder.size + self.reader.size + previous
        self.trunk = MLP(inputs, config.hidden, config.activation)
        self.memory = None
        if config.memory != "none":
            self.memory = Memory(config.memory, self.trunk.size, config.memory_size)
        self.size = (self.memory or self.trunk).size
        self.logits = linear(self.size, head.size, gain=0.01)
        if config.gate and head.speeches:
            self.logits.bias.data[-1] = _GATE_BIAS

        self.speaker: nn.Module | None = None
        if said and config.message_from == "actor":
            self.speaker = linear(self.size, said, config.message_gain)
        elif said:
            encoder = make_encoder(spec, config)
            hidden = MLP(encoder.size, config.message_hidden, config.activation)
            last = linear(hidden.size, said, config.message_gain)
            self.speaker = nn.Sequential(encoder, hidden, last)

    def step(
        self, seen: Tensor, inbox: Tensor, previous: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One step, from the encoder's output: the features, and the next recurrent state."""
        features = self._digest(seen, inbox, previous)
        if self.memory is None:
            return features, hidden
        hidden = self.memory(features, hidden)
        return hidden[..., : self.size], hidden

    def unroll(
        self, obs: Tensor, inbox: Tensor, previous: Tensor, hidden: Tensor, entered: Tensor
    ) -> Tensor:
        """The scores of steps [time, ...], from the state `hidden[0]`."""
        features = self._digest(self.encoder(obs), inbox, previous)
        if self.memory is not None:
            states = [hidden[0]]
            for now, stays in zip(features.unbind(), (~entered).unsqueeze(-1).float(), strict=True):
                states.append(self.memory(now, states[-1] * stays))
            features = torch.stack(states[1:])[..., : self.size]
        return self.logits(features)

    def say(self, source: Tensor) -> Tensor:
        """The outputs for a message, from the sight or the features as the config says."""
        assert self.speaker is not None
        return self.speaker(source)

    def _digest(self, seen: Tensor, inbox: Tensor, previous: Tensor) -> Tensor:
        return self.trunk(side_by_side(seen, self.reader(inbox, seen), previous))
