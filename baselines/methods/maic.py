"""MAIC (Yuan et al., 2022): agents model their team-mates, and add to their action values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm import parts
from marl_comm.parts import Batch, NetworkOutput, Spec, Turn, project, setting

_HIDDEN, _LEAST_SIGMA = 32, 0.05


@dataclass(frozen=True, kw_only=True)
class MAICConfig(parts.Config):
    mate_size: int = setting(8, "Numbers in an agent's model of one team-mate", ge=1, le=1024)
    prune_below: float = setting(
        0.25, "In play, no incentive goes with under this share of an even weight", ge=0, le=1
    )


class MAIC(parts.Communicator):
    """The last exchange carries incentives. In any before it, agents announce themselves.

    An announcement feeds only the listener's model of its sender, so that nothing but incentives
    changes an agent's values.
    """

    Config = MAICConfig
    noise_distribution = "standard_normal"

    def __init__(self, spec: Spec, config: Any, sizes: parts.Sizes) -> None:
        super().__init__(spec, config, sizes)
        size, self.last = config.mate_size, sizes.exchanges - 1
        self.announcer = self.message_layer(sizes.state) if self.last else None
        self.summary = parts.linear(sizes.state, _HIDDEN // 2 + size)  # of itself, and its query
        self.names = nn.Parameter(0.1 * torch.randn(spec.addresses, size))
        known = _HIDDEN // 2 + size + (1 + sizes.heard if self.last else 0)
        self.model = parts.tower(known, [_HIDDEN], 2 * size, config)
        self.composer = parts.MLP(_HIDDEN // 2 + size, [_HIDDEN], config.activation)
        self.incentive = self.message_layer(_HIDDEN)
        self.to_values = nn.Linear(sizes.heard, sizes.moves, bias=False)
        nn.init.orthogonal_(self.to_values.weight, 0.1)

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if not spec.addresses:
            raise ValueError("maic sends each team-mate its own incentive; set channel.addressed")

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(rng.standard_normal((*shape, self.names.numel()), np.float32))

    def speak(self, state: Tensor, turn: Turn) -> Tensor | parts.Utterance:
        mates, size = self.names.shape
        if self.announcer is not None and turn.round < self.last:
            return project(self.announcer, state)
        summary, query = project(self.summary, state).unsqueeze(-2).split([_HIDDEN // 2, size], -1)
        each = (*state.shape[:-1], mates, -1)
        known = [summary, self.names, *([turn.notes["announced"]] if self.last else [])]
        mean, spread = self.model(*[part.expand(each) for part in known]).chunk(2, -1)
        sigma = _LEAST_SIGMA + F.softplus(spread - 2)
        model = mean + sigma * turn.noise.unflatten(-1, (mates, size)) if turn.training else mean
        weights = ((query * model).sum(-1) / size**0.5).softmax(-1)
        incentives = self.composer.then(self.incentive, summary.expand(each), model)[1]
        turn.extras |= {"mates": model.flatten(-2), "weights": weights}
        audience = None if turn.training else (weights * mates >= self.config.prune_below).float()
        return parts.Utterance((weights.unsqueeze(-1) * incentives).flatten(-2), audience)

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        if turn.round == self.last:
            turn.notes["incentives"] = inbox[..., 1:].sum(-2)
        else:
            earlier = turn.notes.get("announced")
            turn.notes["announced"] = parts.by_address(self.spec, inbox, earlier)
        return state

    def adjust(self, logits: Tensor, turn: Turn) -> Tensor:
        return logits + self.to_values(turn.notes["incentives"])


class MateModel(parts.AuxiliaryLoss):
    """The cross-entropy with which each team-mate's best move is guessed from the model of it.

    Lowering it raises a bound on the information that the model holds about that move.
    """

    weight, reads = 0.01, MAIC
    needs_messages, per_message = True, False
    mates: Tensor  # [agent, address]: who is there, or -1

    def __init__(self, spec: Spec, config: Any, network: parts.TeamNetwork) -> None:
        super().__init__(spec, config, network)
        self.register_buffer("mates", torch.tensor(spec.addressees), persistent=False)
        self.guess = parts.PerNetwork(
            network, lambda _: parts.linear(config.mate_size, spec.num_moves, 0.1)
        )

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if spec.controls and spec.channel.on:
            raise ValueError("mate_model needs discrete moves; leave it out of losses")

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        best = self.network.action_head.parts(output.logits, batch.mask)[0].argmax(-1)
        guess = self.guess(output.extras["mates"].unflatten(-1, (self.spec.addresses, -1)))
        surprise = F.cross_entropy(guess.movedim(-1, 1), best[..., self.mates], reduction="none")
        both = batch.active.unsqueeze(-1) & batch.active[..., self.mates] & (self.mates >= 0)
        return parts.masked_mean(surprise, both)


class Sparsity(parts.AuxiliaryLoss):
    """The entropy of an agent's weights over its team-mates."""

    weight, reads = 0.01, MAIC
    needs_messages, per_message = True, False

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        weights = output.extras["weights"]
        return -(weights * weights.clamp(min=1e-6).log()).sum(-1)


parts.register_communicator("maic", MAIC)
parts.register_loss("mate_model", MateModel)
parts.register_loss("sparsity", Sparsity)
