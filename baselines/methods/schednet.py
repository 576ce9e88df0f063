"""SchedNet: agents learn who should have a medium that carries only a few (Kim et al., 2019)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm import parts

_TRACE = 0.7  # lambda of the critic's returns
_PULL = 0.002  # of a weight toward 0, so that a settled order can still be overturned
_SURE = 4.0  # a weight this far above the bar wins, to float32's precision
_FIRST_CLAIM = 4.0  # what having waited adds to a weight, before that is learned


@dataclass(frozen=True, kw_only=True)
class SchedNetConfig(parts.Config):
    schedule_history: bool = parts.setting(
        True, "An agent's weight knows how often it has been crowded out in this move"
    )


class SchedNet(parts.Communicator):
    """An agent gives a message and a weight, and reads the mean of what got through.

    In play the K highest weights win. In training each gets Gumbel noise, which draws the K by a
    softmax of the weights.
    """

    Config = SchedNetConfig
    noise_distribution = "gumbel"

    def __init__(self, spec: parts.Spec, config: Any, sizes: parts.Sizes) -> None:
        super().__init__(spec, config, sizes)
        self.speaker = self.message_layer(sizes.state)
        self.weigher = parts.tower(sizes.state, [32], 1, config, gain=0.1)
        self.reader = parts.linear(1 + sizes.heard, sizes.state)
        # Without it, whoever wins a move's first exchange tends to win them all.
        recalls = config.schedule_history and spec.channel.capacity and sizes.exchanges > 1
        self.claim = nn.Parameter(torch.full([1], _FIRST_CLAIM)) if recalls else None

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(rng.gumbel(size=(*shape, 1)).astype(np.float32))

    def speak(self, state: Tensor, turn: parts.Turn) -> parts.Utterance:
        weight = self.weigher(state.detach())  # its critic trains no other layer
        if self.claim is not None and turn.round:
            weight = weight + self.claim * turn.notes["waited"]
        turn.extras[f"weight_{turn.round}"] = weight
        bid = weight + turn.noise if turn.training else weight
        # Unlike tanh, softsign keeps large bids apart.
        return parts.Utterance(self.speaker(state), priority=F.softsign(bid))

    def listen(self, state: Tensor, inbox: Tensor, turn: parts.Turn) -> Tensor:
        total = inbox.sum(-2)  # the flags add up to a count
        if self.claim is not None:  # nobody is told, but one who hears a full medium was not on it
            was_full = total[..., :1].detach() >= (self.spec.channel.capacity or 0)
            turn.notes["waited"] = turn.notes.get("waited", 0) + was_full.to(state.dtype)
        return state + self.reader(total / total[..., :1].clamp(min=1))


class PriorityCritic(parts.AuxiliaryLoss):
    """Learns the team's value under the priorities that were played, and moves each weight uphill.

    For each agent, Q(state, priorities) = V(state) + worth(state) * (got through - its chance to).
    The bracket is luck alone, so `worth` is what being heard causes, not what goes with it.
    """

    needs_messages, per_message, reads = True, False, SchedNet
    teams: Tensor  # [agent, team], one-hot

    def __init__(self, spec: parts.Spec, config: Any, network: parts.TeamNetwork) -> None:
        super().__init__(spec, config, network)
        self.encoder = parts.make_encoder(spec, config)
        inputs = spec.state_size + self.encoder.size
        self.critic = parts.tower(inputs, [64], 1 + network.exchanges, config, gain=0.1)
        self.register_buffer("teams", F.one_hot(torch.tensor(spec.teams)).float(), persistent=False)

    def forward(self, output: parts.NetworkOutput, batch: parts.Batch) -> Tensor:
        state = batch.state.unsqueeze(-2).expand(*batch.active.shape, -1)
        both = self.critic(state, self.encoder(batch.obs))
        values, worth = both[..., 0], both[..., 1:]
        advantages, known = self._advantages(values.detach(), batch)
        size = parts.masked_mean(advantages.square(), known & batch.active).sqrt() + 1e-6

        rounds = range(self.network.exchanges)
        weights = torch.cat([output.extras[f"weight_{n}"] for n in rounds], -1)
        spoke = batch.message.unflatten(-1, (len(rounds), -1)).ne(0).any(-1)
        bar = self._bar(batch.priority.masked_fill(~(spoke & batch.present.unsqueeze(-1)), -1))
        lead = (weights - bar / (1 - bar.abs())).clamp(max=_SURE)  # softsign, undone
        chance = spoke * (1 - torch.exp(-lead.exp()))  # that Gumbel noise lifts it over the bar
        luck = (spoke & (batch.priority > bar)).float() - chance.detach()

        errors = F.huber_loss(values, values.detach() + advantages, reduction="none")
        errors = errors + ((worth * luck).sum(-1) - advantages / size).square() / 2
        return errors * known + (_PULL * weights.square() - worth.detach() * chance).sum(-1)

    def _advantages(self, values: Tensor, batch: parts.Batch) -> tuple[Tensor, Tensor]:
        """By the team's mean reward; and the steps whose outcome the batch holds."""
        present = batch.present.float()
        means = (batch.reward * present) @ self.teams / (present @ self.teams).clamp(min=1)
        stays = batch.present.roll(-1, 0) & ~(
            batch.ended.unsqueeze(-1) | batch.finished | batch.cut
        )
        stays[-1] = False
        known = stays | batch.finished & (batch.ended.unsqueeze(-1) | self.spec.trips)
        rewards = torch.where(known, self.config.reward_scale * means @ self.teams.T, values)
        later = values.roll(-1, 0) * stays
        return parts.gae(rewards, values, later, stays, self.config.gamma, _TRACE), known

    def _bar(self, priorities: Tensor) -> Tensor:
        """What each had to beat, or -1; [time, env, agent, exchange] in and out."""
        agents, bar = priorities.shape[2], torch.zeros_like(priorities)
        places = min(self.spec.channel.capacity or agents, agents)
        for members in self.teams.T.unsqueeze(-1).bool():
            rivals = F.pad(priorities.masked_fill(~members, -1), (0, 0, 0, 1), value=-1)
            last_in, first_out = rivals.topk(places + 1, 2).values[:, :, -2:].split(1, 2)
            bar += members * torch.where(priorities >= last_in, first_out, last_in)
        return bar


parts.register_communicator("schednet", SchedNet)
parts.register_loss("priority", PriorityCritic)
