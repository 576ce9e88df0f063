"""Critics: from frames [time, env] to each agent's value [time, env, agent].

Only training uses them, so they may read anything.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm.baselines.config.settings import ActorCriticConfig
from marl_comm.baselines.models.groups import Groups
from marl_comm.baselines.models.layers import MLP, linear, make_encoder, side_by_side
from marl_comm.baselines.rollout.batch import Batch
from marl_comm.core.worlds import Spec


def _value_net(inputs: int, outputs: int, config: ActorCriticConfig) -> nn.Module:
    hidden = MLP(inputs, config.critic_hidden, config.activation)
    return nn.Sequential(hidden, linear(hidden.size, outputs))


class StateCritic(nn.Module):
    """The global state in and all agents' values out, in one pass for each world."""

    def __init__(self, spec: Spec, config: ActorCriticConfig) -> None:
        super().__init__()
        self.net = _value_net(spec.state_size, len(spec.agents), config)

    def forward(self, frames: Batch) -> Tensor:
        return self.net(frames.state)


class AgentCritic(nn.Module):
    """One pass for each agent, over whichever inputs the config names."""

    def __init__(self, spec: Spec, config: ActorCriticConfig) -> None:
        super().__init__()
        self.spec, self.config = spec, config
        self.groups = Groups.of(spec, config.sharing)
        agents = len(spec.agents)
        self.encoder = make_encoder(spec, config) if config.critic != "state" else None
        size = self.encoder.size if self.encoder else agents  # without a view, which agent it is
        size += spec.state_size * (config.critic != "view")
        size += spec.inbox_size * config.critic_messages
        size += agents * (spec.controls or spec.num_moves) * config.critic_moves
        self.nets = nn.ModuleList(_value_net(size, 1, config) for _ in self.groups.members)

    def forward(self, frames: Batch) -> Tensor:
        team = frames.active.shape
        own = torch.eye(team[-1], device=frames.state.device)
        parts = [self.encoder(frames.obs) if self.encoder else own.expand(*team, -1)]
        if self.config.critic != "view":
            parts.append(frames.state.unsqueeze(-2).expand(*team, -1))
        if self.config.critic_messages:
            parts.append(frames.inbox.flatten(-2))
        if self.config.critic_moves:
            # An agent's own move stays out: a baseline that knew it would bias the gradient.
            others = self._moves(frames).unsqueeze(-3) * (1 - own).unsqueeze(-1)
            parts.append(others.flatten(-2))
        inputs = zip(self.nets, self.groups.split(side_by_side(*parts), 2), strict=True)
        return self.groups.join([net(part) for net, part in inputs], 2).squeeze(-1)

    def _moves(self, frames: Batch) -> Tensor:
        move = frames.move
        moves = move.tanh() if self.spec.controls else F.one_hot(move, self.spec.num_moves)
        return moves * frames.active.unsqueeze(-1)


class PooledCritic(nn.Module):
    """Each agent's own view beside a pool of all active agents' views, for any team size."""

    def __init__(self, spec: Spec, config: ActorCriticConfig) -> None:
        super().__init__()
        self.config = config
        self.groups = Groups.of(spec, config.sharing)
        self.encoder = make_encoder(spec, config)
        self.heard = 1 + spec.channel.width if config.critic_messages and spec.channel.on else 0
        self.embed = MLP(
            self.encoder.size + self.heard, config.critic_hidden[:1], config.activation
        )
        self.weigh = linear(self.embed.size, 1) if config.pool == "attention" else None
        rest = config.replace(critic_hidden=config.critic_hidden[1:])
        size = 2 * self.embed.size
        self.nets = nn.ModuleList(_value_net(size, 1, rest) for _ in self.groups.members)

    def forward(self, frames: Batch) -> Tensor:
        seen = self.encoder(frames.obs)
        own = self.embed(side_by_side(seen, frames.inbox.mean(-2)) if self.heard else seen)
        pool = self._pool(own, frames.active.unsqueeze(-1))
        inputs = self.groups.split(torch.cat([own, pool.expand_as(own)], -1), 2)
        values = [net(part) for net, part in zip(self.nets, inputs, strict=True)]
        return self.groups.join(values, 2).squeeze(-1)

    def _pool(self, own: Tensor, active: Tensor) -> Tensor:
        if self.config.pool == "max":
            return own.masked_fill(~active, -1e9).amax(-2, keepdim=True) * active.any(-2, True)
        if self.weigh is not None:
            weights = self.weigh(own).masked_fill(~active, -1e9).softmax(-2) * active
        else:
            weights = active / active.sum(-2, keepdim=True).clamp(min=1)
        return (own * weights).sum(-2, keepdim=True)


def make_critic(spec: Spec, config: ActorCriticConfig) -> nn.Module:
    """The critic that the config describes."""
    if config.critic == "pooled":
        return PooledCritic(spec, config)
    if config.critic == "state" and not (config.critic_moves or config.critic_messages):
        return StateCritic(spec, config)
    return AgentCritic(spec, config)
