"""Proximal policy optimisation (Schulman et al., 2017)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from marl_comm.baselines.algorithms.actor_critic import (
    ActorCritic,
    ActorCriticConfig,
    approximate_kl,
    explained_variance,
)
from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.returns import gae, masked_mean
from marl_comm.baselines.rollout.batch import Batch, Rollout, Tensors
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.core.settings import setting

_MOMENT_DECAY = 0.9


@dataclass(frozen=True, kw_only=True)
class PPOConfig(ActorCriticConfig):
    """The settings of PPO."""

    gae_lambda: float = 0.9
    normalise_advantages: bool = True
    epochs: int = setting(2, "Passes over each rollout", ge=1)
    minibatches: int = setting(8, "Parts of a pass; each holds whole worlds", ge=1)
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
    moments: tuple[float, float] | None = None  # of the returns: mean, mean square

    def value(self, batch: Batch) -> Tensor:
        mean, spread = self._scale()
        return self.critic(batch) * spread + mean

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        (targets, stats), metrics = self._targets(rollout), MetricAccumulator()
        minibatches = [  # copied once for all epochs
            (rollout.worlds(part), targets[:, part].map(Tensor.contiguous))
            for part in rollout.shares(self.config.minibatches)
        ]
        for _ in range(self.config.epochs):
            for index in self.rng.permutation(len(minibatches)):
                metrics.add_each(self._update(*minibatches[int(index)], progress))
        return metrics.means() | stats

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        self.moments = saved.get("moments")

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"moments": self.moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.moments = state["moments"]

    @torch.no_grad()
    def _targets(self, rollout: Rollout) -> tuple[Targets, Stats]:
        active, (mean, spread) = rollout.played.active, self._scale()
        outputs = self.critic(rollout.with_next)
        td = self.td_inputs(rollout, outputs * spread + mean)
        advantages = gae(*td, self.config.gamma, self.config.gae_lambda)
        returns = td.values + advantages
        now = masked_mean(torch.stack([returns, returns.square()]), active).tolist()
        mean, square = (
            _MOMENT_DECAY * old + (1 - _MOMENT_DECAY) * new
            for old, new in zip(self.moments or now, now, strict=True)
        )
        self.moments = mean, square
        mean, spread = self._scale()
        targets = Targets(self.scaled(advantages, active), (returns - mean) / spread, outputs[:-1])
        return targets, explained_variance(td.values, returns, active)

    def _update(self, rollout: Rollout, targets: Targets, progress: float) -> Stats:
        config, batch, output = self.config, rollout.played, self.net.unroll(rollout)
        log_prob, entropy = self.net.evaluate_actions(output, batch)
        log_ratio = (log_prob - batch.log_prob) * batch.active
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
        policy_loss = -torch.minimum(ratio * targets.advantages, clipped * targets.advantages)
        values = self.critic(batch)
        value_loss = (values - targets.returns).square()
        if config.value_clip is not None:
            moved = (values - targets.old_values).clamp(-config.value_clip, config.value_clip)
            value_loss = value_loss.maximum((targets.old_values + moved - targets.returns).square())
        loss, stats = self.loss(policy_loss, value_loss, entropy, batch.active, progress)
        stats |= approximate_kl(log_ratio, batch.active)
        stats["clip_fraction"] = masked_mean(ratio != clipped, batch.active).item()
        return stats | self.update(loss, output, batch, progress)

    def _scale(self) -> tuple[float, float]:
        mean, square = self.moments or (0.0, 1.0)
        return mean, max(square - mean**2, 1e-4) ** 0.5
