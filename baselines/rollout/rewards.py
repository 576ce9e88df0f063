"""The rewards that agents learn from, and what an agent that leaves still has coming."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from marl_comm.baselines.kernels.scan import discounted_sums
from marl_comm.baselines.models.layers import one_hot
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.rollout.batch import Batch


class Rewards(NamedTuple):
    """A run's settings for rewards."""

    teams: Tensor | None  # [agent, team], one-hot; only with `team_reward`
    scale: float
    clip: str
    gamma: float
    after_leaving: bool  # an agent that leaves shares in its team's later reward

    @classmethod
    def of(cls, spec: Spec, config: Any, device: torch.device) -> Rewards:
        teams = one_hot(torch.tensor(spec.teams, device=device), 1 + max(spec.teams))
        shared = teams if config.team_reward else None
        later = config.team_reward and not spec.trips
        return cls(shared, config.reward_scale, config.reward_clip, config.gamma, later)

    def __call__(self, batch: Batch) -> Tensor:
        """Shared, scaled and clipped. One who has left and is still paid counts in a mean."""
        rewards = batch.reward
        if self.teams is not None:
            paid = batch.present | (rewards != 0) if self.after_leaving else batch.present
            rewards = self._per_head(rewards, paid)
        return clip_rewards(rewards * self.scale, self.clip)

    def team_mean(self, values: Tensor, counted: Tensor) -> Tensor:
        """For each agent, the mean over the counted agents of its team, or 0; [..., agent]."""
        return self._per_head(values * counted, counted)

    def _per_head(self, values: Tensor, counted: Tensor) -> Tensor:
        assert self.teams is not None
        teams = self.teams.to(values.device)
        return (values @ teams / (counted.to(values.dtype) @ teams).clamp(min=1)) @ teams.T

    def later_return(self, rewards: Tensor, values: Tensor, ended: Tensor) -> Tensor:
        """The team's return after each step: its `rewards` to the end of the episode or of the
        rollout, and from there its `values` after that step. All are [time, env, agent]."""
        stops = torch.cat([ended[:-1], torch.ones_like(ended[:1])])
        return discounted_sums(torch.where(stops, values, rewards.roll(-1, 0)), self.gamma * ~stops)


def clip_rewards(rewards: Tensor, kind: str) -> Tensor:
    """The two clippings of Espeholt et al. (2018), or none."""
    if kind == "unit":
        return rewards.clamp(-1, 1)
    if kind == "soft":
        return 5 * torch.tanh(rewards / 5) * torch.where(rewards < 0, 0.3, 1.0)
    return rewards
