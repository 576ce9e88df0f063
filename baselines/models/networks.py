"""The two agent networks that runs have, unless they name their own."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from marl_comm.baselines.kernels.tanh import tanh
from marl_comm.baselines.models.action_heads import ActionHead
from marl_comm.baselines.models.agent import AgentNetwork
from marl_comm.baselines.models.communicators import (
    Communicator,
    DefaultCommunicator,
    NoCommunicator,
    Sizes,
    make_speaker,
    message_logits,
)
from marl_comm.baselines.models.layers import (
    MLP,
    GatedAverage,
    Memory,
    linear,
    project,
    side_by_side,
)
from marl_comm.baselines.models.readers import ConcatReader
from marl_comm.baselines.models.turn import Turn, Utterance
from marl_comm.core.worlds import Spec

_CELLS = ("gru", "lstm")
_GATE_BIAS = 2.0  # a gate starts mostly open, or there would be no messages to learn from


def network_class(spec: Spec, config: Any) -> type[AgentNetwork]:
    """The one that the config names, or else the one that its talk needs."""
    if config.network:
        return config.parts["network"]
    exchanges = spec.channel.on and (spec.channel.rounds or config.communicator)
    if exchanges or config.memory == "after_talk":
        return CommunicatorNetwork
    return InboxNetwork


class InboxNetwork(AgentNetwork):
    """(encoder, reader) -> hidden layers -> memory -> logits.

    Without rounds a move waits for no message, so the inbox is read beside the observation.
    """

    def __init__(self, spec: Spec, config: Any, action_head: ActionHead, speaks: bool) -> None:
        super().__init__(spec, config, action_head, speaks)
        self.speaks_last = speaks and config.message_from == "actor"
        reader = config.parts["reader"] if spec.channel.on else ConcatReader
        self.reader = reader(spec, config, self.heard_size, self.encoder.size)
        self._hears = self.reader.size > 0
        inputs = self.encoder.size + self.reader.size + self.previous_size
        self.trunk = MLP(inputs, config.hidden, config.activation, config.layer_norm)
        self.memory = _memory(config, self.trunk.size)
        if self.memory:
            self.hidden_size, self.unrolls = self.memory.state_size, True
        self.size = (self.memory or self.trunk).size
        gated = config.gate and action_head.speeches > 0
        self.logits = _logits(self.size, action_head.size, gated)
        head = self.message_head
        self.speaker = make_speaker(spec, config, self.size, head.size) if head else None

    def begin(self, turn: Turn) -> Tensor:
        return turn.previous

    def speak(self, state: Tensor, turn: Turn) -> Tensor:
        return message_logits(self.speaker, state, turn)

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        encoded, memory = self.encoder(turn.obs), self.memory
        heard = [self.reader(inbox, encoded)] if self._hears else []
        inputs = encoded, *heard, turn.previous
        if memory is None:  # one kernel takes the last layer too
            features, turn.notes["logits"] = self.trunk.then(self.logits, *inputs)
            return features
        if turn.entered is None:
            turn.hidden = memory(self.trunk(*inputs), turn.hidden)
        else:
            turn.hidden = memory.unroll(self.trunk(*inputs), turn.hidden[0], turn.entered)
        return memory.output(turn.hidden)

    def finish(self, state: Tensor, turn: Turn) -> tuple[Tensor, Tensor]:
        return project(self.logits, state) if self.memory else turn.notes["logits"], state


class CommunicatorNetwork(AgentNetwork):
    """encoder -> hidden layers -> [speak, listen] x rounds -> memory -> last layer -> logits.

    What an agent says does not depend on a memory after the talk, so only that memory's scan goes
    step by step in an update. A GRU or an LSTM comes before the talk. It is also shown the state in
    which the last move's talk ended, so that it can keep what was heard.
    """

    def __init__(self, spec: Spec, config: Any, action_head: ActionHead, speaks: bool) -> None:
        super().__init__(spec, config, action_head, speaks)
        before, after = config.hidden[:-1] or config.hidden, config.hidden[-1:]
        recalled = config.memory_size if config.memory in _CELLS else 0
        inputs = self.encoder.size + self.previous_size + recalled
        self.trunk = MLP(inputs, before, config.activation, config.layer_norm)
        self.memory = _memory(config, self.trunk.size)
        state, said = (self.memory or self.trunk).size, self.message_head.size if speaks else 0  # type: ignore[union-attr]
        sizes = Sizes(state, said, self.heard_size, action_head.moves, spec.channel.rounds or 1)
        kind = config.parts.get("communicator", DefaultCommunicator)
        self.communicator = (kind if spec.channel.on else NoCommunicator)(spec, config, sizes)
        self.speaks_last = self.communicator.speaks_last
        self.noise_distribution = self.communicator.noise_distribution
        speeches = action_head.speeches
        self.speech = _logits(state, speeches, config.gate) if speeches else None
        averaged = config.memory_size if config.memory == "after_talk" else 0
        self.average = GatedAverage(state, averaged) if averaged else None
        self.top = MLP(state + averaged, after, config.activation, config.layer_norm)
        self.size = self.top.size
        self.logits = _logits(self.size, action_head.moves, False)
        remembered = self.memory.state_size if self.memory else averaged
        self._hidden_sizes = [remembered, recalled, self.communicator.memory_size]
        self.hidden_size = sum(self._hidden_sizes)
        self.unrolls = 0 < averaged == self.hidden_size

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return self.communicator.sample_noise(rng, shape)

    def begin(self, turn: Turn) -> Tensor:
        if self.unrolls:
            return self.trunk(self.encoder(turn.obs), turn.previous)
        turn.hidden, recalled, turn.memory = turn.hidden.split(self._hidden_sizes, -1)
        state = self.trunk(self.encoder(turn.obs), turn.previous, recalled)
        if self.memory is None:
            return state
        turn.hidden = self.memory(state, turn.hidden)
        return self.memory.output(turn.hidden)

    def speak(self, state: Tensor, turn: Turn) -> Utterance:
        said = self.communicator.speak(state, turn)
        said = said if isinstance(said, Utterance) else Utterance(said)
        return said._replace(speech=self.speech(state)) if self.speech else said

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        return self.communicator.listen(state, inbox, turn)

    def finish(self, state: Tensor, turn: Turn) -> tuple[Tensor, Tensor]:
        if self.average is None:
            features, logits = self.top.then(self.logits, state)
        else:
            if turn.entered is None:
                turn.hidden = self.average(state, turn.hidden)
            else:
                turn.hidden = self.average.unroll(state, turn.hidden[0], turn.entered)
            features, logits = self.top.then(self.logits, state, turn.hidden)
        if not self.unrolls:
            recalled = tanh(state) if self.memory else state[..., :0]
            turn.hidden = side_by_side(turn.hidden, recalled, turn.memory)
        if type(self.communicator).adjust is Communicator.adjust:
            return logits, features
        adjusted = self.communicator.adjust(logits, turn)
        turn.extras["adjustment"] = adjusted - logits
        return adjusted, features


def _memory(config: Any, inputs: int) -> Memory | None:
    return Memory(config.memory, inputs, config.memory_size) if config.memory in _CELLS else None


def _logits(inputs: int, outputs: int, gated: bool) -> nn.Linear:
    layer = linear(inputs, outputs, gain=0.01)
    if gated:
        layer.bias.data[-1] = _GATE_BIAS
    return layer
