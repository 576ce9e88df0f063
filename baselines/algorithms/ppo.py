"""Proximal policy optimisation (Schulman et al., 2017)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.algorithms.actor_critic import ActorCritic
from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.returns import gae, masked_mean
from marl_comm.baselines.config.settings import PPOConfig
from marl_comm.baselines.rollout.batch import Batch, Rollout, Tensors
from marl_comm.baselines.rollout.metrics import MetricAccumulator

_MOMENT_DECAY = 0.9


@dataclass
class Targets(Tensors):
    """What the played frames are pulled toward. Values are in the critic's own units."""

    advantages: Tensor
    returns: Tensor
    old_values: Tensor


class PPO(ActorCritic):
    """The critic learns returns standardised by their running moments (Yu et al., 2022)."""

    config: PPOConfig
    moments: tuple[float, float] | None = None  # of the returns: mean, mean square

    def value(self, frames: Batch) -> Tensor:
        mean, spread = self._scale()
        return self.critic(frames) * spread + mean

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        rollout = rollout.to(self.device)
        targets, frames = self._targets(rollout), rollout.frames[:-1]
        # Worlds are independent, so runs of them are as good as a shuffle, and keep a team's
        # agents and steps together. They are copied once for all epochs.
        envs = frames.ended.shape[1]
        edges = np.linspace(0, envs, 1 + min(envs, self.config.minibatches)).astype(int).tolist()
        minibatches = [
            (frames[:, part].map(Tensor.contiguous), targets[:, part].map(Tensor.contiguous))
            for part in map(slice, edges, edges[1:])
        ]
        metrics = MetricAccumulator()
        for _ in range(self.config.epochs):
            for index in self.rng.permutation(len(minibatches)):
                part, wanted = minibatches[int(index)]
                loss, stats = self._loss(part, wanted, progress)
                self.apply(self.optimiser.gradient(loss), progress)
                metrics.add_each(stats)
        return metrics.means()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"moments": self.moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.moments = state["moments"]

    @torch.no_grad()
    def _targets(self, rollout: Rollout) -> Targets:
        active = rollout.played.active
        td_inputs = self.td_inputs(rollout, self.value(rollout.frames[rollout.lag :]))
        advantages = gae(*td_inputs, self.config.gamma, self.config.gae_lambda)
        returns = td_inputs.values + advantages
        now = masked_mean(returns, active).item(), masked_mean(returns.square(), active).item()
        mean, square = (
            _MOMENT_DECAY * old + (1 - _MOMENT_DECAY) * new
            for old, new in zip(self.moments or now, now, strict=True)
        )
        self.moments = mean, square
        mean, spread = self._scale()
        scaled = self.scaled(advantages, active)
        return Targets(scaled, (returns - mean) / spread, (td_inputs.values - mean) / spread)

    def _loss(self, frames: Batch, targets: Targets, progress: float) -> tuple[Tensor, Stats]:
        config, played = self.config, frames[self.net.lag :]
        log_prob, entropy = self.evaluate_actions(frames)
        ratio = (log_prob - played.log_prob).exp()
        clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
        gain = torch.minimum(ratio * targets.advantages, clipped * targets.advantages)
        values = self.critic(played)
        error = (values - targets.returns).square()
        if config.value_clip is not None:
            moved = (values - targets.old_values).clamp(-config.value_clip, config.value_clip)
            error = torch.maximum(error, (targets.old_values + moved - targets.returns).square())
        return self.loss(gain, error, entropy, played.active, progress)

    def _scale(self) -> tuple[float, float]:
        mean, square = self.moments or (0.0, 1.0)
        return mean, max(square - mean**2, 1e-4) ** 0.5
