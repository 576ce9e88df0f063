"""The actors of a whole team, and how a receiver's loss reaches a sender."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.models.action_heads import make_action_head
from marl_comm.baselines.models.agent import AgentNetwork
from marl_comm.baselines.models.groups import Groups
from marl_comm.baselines.models.message_heads import make_message_head
from marl_comm.baselines.models.routing import through_channel
from marl_comm.baselines.rollout.batch import Batch, Inputs
from marl_comm.core.worlds import Spec


class NetworkOutput(NamedTuple):
    """The networks' outputs for one step, as [env, agent, column]."""

    logits: Tensor
    message_logits: Tensor  # for the voice to make a message of; no columns without a voice
    hidden: Tensor


class TeamNetwork(nn.Module):
    """One `AgentNetwork` for each group of agents that share."""

    def __init__(self, spec: Spec, config: Config) -> None:
        super().__init__()
        self.spec, self.config = spec, config
        self.groups = Groups.of(spec, config.sharing)
        self.head = make_action_head(spec, config)
        self.message_head = make_message_head(spec.channel, config)
        said = spec.channel.width if self.message_head else 0
        self.lag = (
            1 + spec.channel.delay if self.message_head else 0
        )  # steps from sender to receiver
        self.previous_size = (spec.controls or spec.num_moves) + said if config.recalls else 0
        networks = [
            AgentNetwork(spec, config, self.head, said, self.previous_size)
            for _ in self.groups.members
        ]
        self.networks = cast(Sequence[AgentNetwork], nn.ModuleList(networks))
        self.hidden_size = networks[0].memory.state_size if networks[0].memory else 0

    def forward(self, inputs: Inputs, only: int | None = None) -> NetworkOutput:
        """One step of [env, agent], or of [env, 1] for the agent `only`."""
        tensors = (inputs.obs, inputs.inbox, inputs.previous, inputs.hidden)
        if only is not None:
            return self._step(self.networks[self.groups.holding(only)], *tensors)
        parts = zip(self.networks, self.groups.each(1, *tensors), strict=True)
        outputs = [self._step(network, *part) for network, part in parts]
        return NetworkOutput(*(self.groups.join(part, 1) for part in zip(*outputs, strict=True)))

    def unroll(self, frames: Batch) -> Tensor:
        """The scores of all frames after the first `lag`, differentiable in the messages too."""
        # The messages are made again only for the sake of their gradient.
        message_head = self.message_head if torch.is_grad_enabled() else None
        if message_head and self.config.message_from == "actor":
            return self._unroll_in_turn(frames)
        later = frames[self.lag :]
        inbox = later.inbox
        if message_head:
            observations = self.groups.split(frames.obs[: -self.lag], 2)
            outputs = [
                network.say(obs) for network, obs in zip(self.networks, observations, strict=True)
            ]
            said = message_head.soft(self.groups.join(outputs, 2), frames.noise[: -self.lag])
            inbox = through_channel(said, inbox, later.origin, later.summed)
        parts = self.groups.each(2, later.obs, inbox, later.previous, later.hidden, later.entered)
        logits = [network.unroll(*part) for network, part in zip(self.networks, parts, strict=True)]
        return self.groups.join(logits, 2)

    def _step(
        self, network: AgentNetwork, obs: Tensor, inbox: Tensor, previous: Tensor, hidden: Tensor
    ) -> NetworkOutput:
        features, hidden = network.step(network.encoder(obs), inbox, previous, hidden)
        said = features[..., :0]
        if self.message_head:
            said = network.say(features if self.config.message_from == "actor" else obs)
        return NetworkOutput(network.logits(features), said, hidden)

    def _unroll_in_turn(self, frames: Batch) -> Tensor:
        """Messages that come from the actor depend on earlier ones, so steps go one by one."""
        assert self.message_head is not None
        groups, lag = self.groups, self.lag
        observations = zip(self.networks, groups.split(frames.obs, 2), strict=True)
        seen = [network.encoder(obs).unbind() for network, obs in observations]
        stays = (~frames.entered).unsqueeze(-1).float()
        said: list[Tensor] = []
        features: list[list[Tensor]] = [[] for _ in self.networks]
        hidden = frames.hidden[0]
        for t, inbox in enumerate(frames.inbox):
            if t >= lag:
                inbox = through_channel(said[t - lag], inbox, frames.origin[t], frames.summed[t])
            hidden = frames.hidden[t] if t <= lag else hidden * stays[t]
            outputs, states = [], []
            for g, part in enumerate(groups.each(1, inbox, frames.previous[t], hidden)):
                now, state = self.networks[g].step(seen[g][t], *part)
                features[g].append(now)
                outputs.append(self.networks[g].say(now))
                states.append(state)
            hidden = groups.join(states, 1)
            said.append(self.message_head.soft(groups.join(outputs, 1), frames.noise[t]))
        steps = zip(self.networks, features, strict=True)
        return groups.join([network.logits(torch.stack(own[lag:])) for network, own in steps], 2)
