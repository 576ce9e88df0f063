"""NDQ (Wang et al., 2020): a noisy message for each listener, which says no more than it must."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm import parts
from marl_comm.parts import Batch, NetworkOutput, Spec, Turn, project, setting


@dataclass(frozen=True, kw_only=True)
class GaussianConfig(parts.Config):
    prior_sigma: float = setting(
        0.3, "Sigma of a Gaussian message, and of its prior about 0", gt=0, search=(0.1, 1.0)
    )
    cut_below: float = setting(
        0.3, "In play, a number whose mean is within so many sigmas of 0 is not sent", ge=0
    )


class GaussianHead(parts.MessageHead):
    """The logits are a Gaussian's means. A draw is sent in training, and the means in play."""

    Config = GaussianConfig
    noise_distribution = "standard_normal"

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if not spec.channel.vector:
            raise ValueError("the gaussian head sends no words; set the channel's vector")

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(rng.standard_normal((*shape, self.size), np.float32))

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        return torch.tanh(logits + self.config.prior_sigma * noise)

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        if training:
            return self(logits, noise)
        # A message with all its numbers cut is silence, which a channel neither carries nor bills.
        kept = logits.abs() >= self.config.cut_below * self.config.prior_sigma
        return torch.tanh(logits) * kept


class NDQ(parts.Communicator):
    """A listener's means are the sum of a part for all and a part for that listener."""

    unused = ("message_from", "message_hidden")

    def __init__(self, spec: Spec, config: Any, sizes: parts.Sizes) -> None:
        super().__init__(spec, config, sizes)
        self.to_all = self.message_layer(sizes.state)
        self.to_each = None
        if spec.addresses > 1:
            self.to_each = self.message_layer(sizes.state, spec.addresses)
            self.to_each.weight.data.zero_()  # one language is learned sooner than several
        self.reader = config.parts["reader"](spec, config, sizes.heard, sizes.state)
        self.mixer = parts.linear(self.reader.size, sizes.state)

    def speak(self, state: Tensor, turn: Turn) -> Tensor:
        means = project(self.to_all, state)
        if self.to_each is None:
            return means
        return means.tile(self.spec.addresses) + project(self.to_each, state)

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        # Every slot counts as filled, so that a cut message reads as the prior's mean.
        inbox = F.pad(inbox[..., 1:], (1, 0), value=1.0)
        state = state + project(self.mixer, self.reader(inbox, state))
        turn.extras["informed"] = state
        return state


class Expressiveness(parts.AuxiliaryLoss):
    """The cross-entropy with which a listener's best move is guessed from what it knows and heard.

    Lowering it raises a bound on the information that the messages hold about that move.
    """

    weight, reads = 0.01, NDQ
    needs_messages, per_message = True, False

    def __init__(self, spec: Spec, config: Any, network: parts.TeamNetwork) -> None:
        super().__init__(spec, config, network)
        self.posterior = parts.PerNetwork(
            network,
            lambda agent: parts.tower(
                agent.communicator.sizes.state, [32], spec.num_moves, config, 0.1
            ),
        )

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if spec.controls and spec.channel.on:
            raise ValueError("expressiveness needs discrete moves; leave it out of losses")

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        best = self.network.action_head.parts(output.logits, batch.mask)[0].argmax(-1, True)
        guess = self.posterior(output.extras["informed"]).log_softmax(-1)
        return -guess.gather(-1, best)[..., 0]


class Succinctness(parts.AuxiliaryLoss):
    """The KL divergence of a message from the prior, in nats for each number."""

    Config = GaussianConfig
    weight = 1e-3
    needs_messages, per_message = True, False

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        return output.message_logits.square().mean(-1) / (2 * self.config.prior_sigma**2)


parts.register_message_head("gaussian", GaussianHead)
parts.register_communicator("ndq", NDQ)
parts.register_loss("expressiveness", Expressiveness)
parts.register_loss("succinctness", Succinctness)
