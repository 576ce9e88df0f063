"""Communicators: what an agent says, and how what it hears changes its state."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from marl_comm.baselines.config.registry import register_communicator
from marl_comm.baselines.models.encoders import make_encoder
from marl_comm.baselines.models.layers import MLP, Module, Tower, linear, project
from marl_comm.baselines.models.turn import Turn, Utterance
from marl_comm.core.worlds import Spec


class Sizes(NamedTuple):
    """The columns of what a communicator takes and gives."""

    state: int
    """The state that `speak` and `listen` get."""
    message_logits: int
    """The logits of one message, or 0 where words are actions."""
    heard: int
    """A message in the inbox, after its flag."""
    moves: int
    """The logits of a move."""
    exchanges: int
    """How many times it speaks and listens in a move."""


class Communicator(Module):
    """What an agent says, and how what it hears changes its state. Each agent network has one.

    It works on any leading axes, and no row may read another. Without rounds, a move has one
    exchange, whose inbox holds the messages of the previous move. A silent run builds no
    communicator, and `dqn` refuses one. By default, `unused` names `reader`, `message_from` and
    `message_hidden`.
    """

    kind = "communicator"
    unused: ClassVar[tuple[str, ...]] = ("reader", "message_from", "message_hidden")
    memory_size = 0
    """The columns of `turn.memory`, which lasts from move to move."""
    code_size = 0
    """The columns of `turn.extras["code"]`, if it leaves one for `state_prediction` to ground."""
    speaks_last = False
    """Without rounds, whether it listens first, and so can pass on what it has just heard.

    An update then goes step by step, which is slower.
    """
    noise_distribution: str | None = None
    """For an export: the method of NumPy's `Generator` that `sample_noise` draws by."""

    def __init__(self, spec: Spec, config: Any, sizes: Sizes) -> None:
        super().__init__(spec, config)
        self.sizes = sizes

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if config.parts["update"].words_are_actions:
            raise ValueError(
                f"{config.update} takes words as actions, so no gradient would reach the "
                f"{config.communicator} communicator; choose another update"
            )

    def message_layer(self, inputs: int, messages: int = 1) -> nn.Linear:
        """A last layer for `speak`, which follows `message_gain` and `message_lr_scale`."""
        layer = linear(inputs, messages * self.sizes.message_logits, self.config.message_gain)
        vars(layer)["lr_scale"] = self.config.message_lr_scale
        return layer

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        """`turn.noise` for one exchange, as [*shape, any size]. It is recorded for the update."""
        return torch.zeros(*shape, 0)

    def speak(self, state: Tensor, turn: Turn) -> Tensor | Utterance:
        """The logits for the message head: one message's, or each address's side by side."""
        raise NotImplementedError

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        """The next state, of the same size, after an inbox [..., slot, flag + heard]."""
        raise NotImplementedError

    def adjust(self, logits: Tensor, turn: Turn) -> Tensor:
        """A last change to the move's logits or values, which are [..., moves].

        The change becomes the extra `adjustment`, which `reward_prediction` adds to its prediction.
        """
        return logits


def make_speaker(spec: Spec, config: Any, state_size: int, logits: int) -> nn.Module:
    """A layer on the actor's state, or a network of its own on the view, as the config says."""
    size = logits * max(1, spec.addresses)
    speaker: nn.Module
    if config.message_from == "actor":
        speaker = linear(state_size, size, config.message_gain)
    else:
        encoder = make_encoder(spec, config)
        hidden = MLP(encoder.size, config.message_hidden, config.activation, config.layer_norm)
        speaker = Tower(encoder, hidden, linear(hidden.size, size, config.message_gain))
    vars(speaker)["lr_scale"] = config.message_lr_scale
    return speaker


def message_logits(speaker: nn.Module | None, state: Tensor, turn: Turn) -> Tensor:
    """What a speaker of `make_speaker` says. Without one there are no columns."""
    if speaker is None:
        return state[..., :0]
    return project(speaker, state) if isinstance(speaker, nn.Linear) else speaker(turn.obs)


class DefaultCommunicator(Communicator):
    """Each exchange has a speaker and a reader, and what is read is added to the state."""

    unused = ()

    def __init__(self, spec: Spec, config: Any, sizes: Sizes) -> None:
        super().__init__(spec, config, sizes)
        each = range(sizes.exchanges)
        self.speakers = nn.ModuleList(
            make_speaker(spec, config, sizes.state, sizes.message_logits)
            for _ in each
            if sizes.message_logits
        )
        readers = [config.parts["reader"](spec, config, sizes.heard, sizes.state) for _ in each]
        self.readers = nn.ModuleList(readers)
        self.mixers: Any = nn.ModuleList(self.mixer(reader.size) for reader in readers)
        self.speaks_last = config.message_from == "actor"

    def mixer(self, read: int) -> nn.Module:
        """What `listen` puts so many features of a reader through."""
        return linear(read, self.sizes.state)

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        """It works with every update."""

    def speak(self, state: Tensor, turn: Turn) -> Tensor:
        return message_logits(self.speakers[turn.round] if self.speakers else None, state, turn)

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        return state + project(self.mixers[turn.round], self.readers[turn.round](inbox, state))


class PlainCommunicator(DefaultCommunicator):
    """The same speakers and readers, and a layer that makes the next state from the state and what
    is read. It speaks before it listens, so an update can take all steps at once. It gives no
    priority, so under a capacity the winners are drawn."""

    def __init__(self, spec: Spec, config: Any, sizes: Sizes) -> None:
        super().__init__(spec, config, sizes)
        self.speaks_last = False

    def mixer(self, read: int) -> nn.Module:
        state, config = self.sizes.state, self.config
        return MLP(state + read, [state], config.activation, config.layer_norm)

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        return self.mixers[turn.round](state, self.readers[turn.round](inbox, state))


class NoCommunicator(Communicator):
    """For a run without a channel."""

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        return state


register_communicator("plain", PlainCommunicator)
register_communicator("default", DefaultCommunicator)
