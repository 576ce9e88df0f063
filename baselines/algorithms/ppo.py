"""Proximal policy optimisation (Schulman et al., 2017)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from marl_comm.baselines.algorithms.actor_critic import (
    ActorCritic,
    ActorCriticConfig,
    Moments,
    explained_variance,
    mean_and_spread,
    policy_change,
    running_moments,
)
from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.returns import gae
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.rollout.batch import Batch, Rollout, Tensors
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.core.support.settings import setting


@dataclass(frozen=True, kw_only=True)
class PPOConfig(ActorCriticConfig):
    """The settings of PPO."""

    gae_lambda: float = 0.9
    normalise_advantages: bool = True
    epochs: int = setting(2, "Passes over each rollout", ge=1, search=(1, 3))
    minibatches: int = setting(
        8, "Parts of a pass; each holds whole worlds", ge=1, search=[2, 4, 8]
    )
    clip: float = setting(0.2, "How far the probability ratio may leave 1", gt=0)
    value_clip: float | None = setting(
        None, "How far a value may move, in standard deviations of the return", gt=0
    )


@dataclass
class Targets(Tensors):
    """What the played steps are pulled toward. Values are in the critic's own units."""

    advantages: Tensor
    returns: Tensor
    old_values: Tensor


class PPO(ActorCritic):
    """The critic learns returns standardised by their running moments (Yu et al., 2022)."""

    Config = PPOConfig
    config: PPOConfig
    moments: Moments | None = None

    def value(self, batch: Batch, output: NetworkOutput | None = None) -> Tensor:
        mean, spread = mean_and_spread(self.moments)
        return self.critic_output(batch, output) * spread + mean

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        (targets, stats), metrics = self._targets(rollout), MetricAccumulator()
        minibatches = [  # copied once for all epochs
            (rollout.worlds(part), targets[:, _or_one(part)].map(Tensor.contiguous))
            for part in rollout.shares(self.config.minibatches)
        ]
        for _ in range(self.config.epochs):
            for index in self.rng.permutation(len(minibatches)):
                metrics.add_each(self._update(*minibatches[int(index)], progress))
        return metrics.means() | stats

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        super().warm_start(saved)
        self.moments = saved.get("moments")

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"moments": self.moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.moments = state["moments"]

    @torch.no_grad()
    def _targets(self, rollout: Rollout) -> tuple[Targets, Stats]:
        active, (mean, spread) = rollout.played.active, mean_and_spread(self.moments)
        actors = self.net.unroll(rollout, with_next=True) if self.shares_trunk else None
        outputs = self.critic_output(rollout.with_next, actors)
        td = self.td_inputs(rollout, outputs * spread + mean)
        advantages = gae(*td, self.config.gamma, self.config.gae_lambda)
        returns = td.values + advantages
        self.moments = running_moments(self.moments, returns, active)
        mean, spread = mean_and_spread(self.moments)
        targets = Targets(self.scaled(advantages, active), (returns - mean) / spread, outputs[:-1])
        return targets, explained_variance(td.values, returns, active)

    def _update(self, rollout: Rollout, targets: Targets, progress: float) -> Stats:
        config, batch, output = self.config, rollout.played, self.net.unroll(rollout)
        log_prob, entropy = self.net.evaluate_actions(output, batch)
        log_ratio = (log_prob - batch.log_prob) * batch.active
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
        policy_loss = -torch.minimum(ratio * targets.advantages, clipped * targets.advantages)
        values = self.critic_output(batch, output)
        value_loss = (values - targets.returns).square()
        if config.value_clip is not None:
            moved = (values - targets.old_values).clamp(-config.value_clip, config.value_clip)
            value_loss = value_loss.maximum((targets.old_values + moved - targets.returns).square())
        if self.shares_trunk and not config.normalise_advantages:  # to the policy loss's scale
            value_loss = value_loss * mean_and_spread(self.moments)[1]
        loss, stats = self.loss(
            policy_loss, value_loss, entropy, targets.advantages, batch, progress
        )
        stats |= policy_change(log_ratio, batch.active, clip_fraction=ratio != clipped)
        return self.adapt(stats | self.update(loss, output, batch, progress))


def _or_one(worlds: slice) -> slice:
    """For none, the world of `Rollout.idle`."""
    return worlds if worlds.stop > worlds.start else slice(0, 1)
