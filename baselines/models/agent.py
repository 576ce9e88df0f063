"""What one agent's network must do, in the order in which it is asked."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.models.action_heads import ActionHead
from marl_comm.baselines.models.encoders import make_encoder
from marl_comm.baselines.models.inputs import Observation
from marl_comm.baselines.models.layers import Module
from marl_comm.baselines.models.message_heads import MessageHead
from marl_comm.baselines.models.sharing import ID_SIZE
from marl_comm.baselines.models.turn import Turn, Utterance
from marl_comm.core.worlds import Action, Spec


class Planner(Protocol):
    """Chooses the moves in play, in place of the networks. It keeps a memory of its own."""

    def __call__(
        self, seen: Observation, playing: np.ndarray, action: Action, rng: np.random.Generator
    ) -> None:
        """Overwrite the moves in the networks' action, of the agents that are `playing`."""


class AgentNetwork(Module):
    """A move is `begin`, then `speak` and `listen` for each exchange, and then `finish`.

    Each passes a state [..., column] to the next. All agents that share the network go through at
    once, when they act and when they learn.

    `self.encoder` and, if it `speaks`, `self.message_head` are built as the run's settings say.
    With a `gate`, or under `dqn`, `action_head.speeches` is above 0, and `speak` must return an
    `Utterance` whose `speech` has that many logits. Settings such as `hidden` and `memory` do only
    what your network makes of them, so name those that it ignores in `unused`.
    """

    kind = "network"
    size: int
    """The features that `finish` gives; set it in `__init__`."""
    hidden_size = 0
    """The columns of `turn.hidden`, which lasts from move to move. Assign it by `finish`."""
    speaks_last = False
    """Without rounds, whether it listens first, and so can pass on what it has just heard."""
    unrolls = False
    """Whether it takes many steps at once: from `turn.hidden[0]`, by `turn.entered`."""
    noise_distribution: str | None = None
    """For an export: the method of NumPy's `Generator` that `sample_noise` draws by."""

    def __init__(self, spec: Spec, config: Any, action_head: ActionHead, speaks: bool) -> None:
        """If it `speaks`, it has a message head. Otherwise words are actions, or there are none."""
        super().__init__(spec, config)
        self.encoder = make_encoder(spec, config)
        head: MessageHead | None = config.parts["message_head"](spec, config) if speaks else None
        self.message_head = head
        self.embeds = head is not None and type(head).embed is not MessageHead.embed
        self.heard_size = head.embedding_size if head else spec.channel.width
        """The numbers of a message in the inbox that `listen` gets, after the flag."""
        self.recalls_message = speaks and not spec.channel.rounds and config.memory != "after_talk"
        """With rounds, its last message would feed its next, by a loop that has no gradient."""
        action_size = (spec.controls or spec.num_moves) + self.recalls_message * spec.channel.width
        self.previous_size = action_size * config.recalls + ID_SIZE * config.agent_ids
        """The columns of `turn.previous`."""

    @classmethod
    def planner(cls, networks: Sequence[Any], spec: Spec) -> Planner | None:
        """For a team with these networks, one for each agent. Training and exports use none."""
        return None

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        """`turn.noise` for one exchange, as [*shape, any size]. It is recorded for the update."""
        return torch.zeros(*shape, 0)

    def begin(self, turn: Turn) -> Tensor:
        """The state before any talk."""
        raise NotImplementedError

    def speak(self, state: Tensor, turn: Turn) -> Tensor | Utterance:
        """The logits for the message head. Not called without a channel."""
        raise NotImplementedError

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        """The state after an inbox [..., slot, flag + heard_size], which may have no slots."""
        raise NotImplementedError

    def finish(self, state: Tensor, turn: Turn) -> tuple[Tensor, Tensor]:
        """The `action_head.moves` logits, and the `size` features that they were made from."""
        raise NotImplementedError

    def embedded(self, inbox: Tensor) -> Tensor:
        """The inbox as `listen` gets it."""
        if not self.embeds or self.message_head is None:
            return inbox
        return self.message_head.embed_inbox(inbox)
