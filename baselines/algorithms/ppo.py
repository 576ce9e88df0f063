"""Proximal policy optimisation (Schulman et al., 2017)."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from marl_comm.baselines.algorithms.actor_critic import (
    ActorCritic,
    ActorCriticConfig,
    approx_kl,
    explained_variance,
)
from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.returns import ReturnScale, gae
from marl_comm.baselines.distributed.group import current_group
from marl_comm.baselines.kernels.clipping import fused_sums
from marl_comm.baselines.kernels.plain import is_supported
from marl_comm.baselines.kernels.scalars import Scalar, count_of, maximum, mean_of
from marl_comm.baselines.models.inputs import Tensors
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec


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

    def __init__(self, spec: Spec, config: Any, seed: int, device: torch.device) -> None:
        super().__init__(spec, config, seed, device)
        self.scale = ReturnScale(torch.zeros(3, dtype=torch.float64, device=device))

    def value(self, batch: Batch, output: NetworkOutput | None = None) -> Tensor:
        mean, spread = self.scale.mean_and_spread()
        return self.critic_output(batch, output) * spread + mean

    def learn(self, rollout: Rollout, progress: Scalar) -> Stats:
        targets, stats = self._targets(rollout)
        rollout = dataclasses.replace(rollout, truncations=rollout.truncations[:0])  # spent
        minibatches = [  # copied once for all epochs
            (rollout.worlds(part), targets[:, _or_one(part)].map(Tensor.contiguous))
            for part in rollout.shares(self.config.minibatches)
        ]
        each = [self._update(*minibatch, progress) for minibatch in self.passes(minibatches)]
        return mean_of(each) | stats

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        super().warm_start(saved)
        self.scale.keep(saved.get("moments"), saved.get("has_moments", 1.0))

    def state_dict(self) -> dict[str, Any]:
        held = self.scale.held
        return super().state_dict() | {"has_moments": held[0], "moments": held[1:]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.scale.keep(state["moments"], state.get("has_moments", 1.0))

    @torch.no_grad()
    def _targets(self, rollout: Rollout) -> tuple[Targets, Stats]:
        active, (mean, spread) = rollout.played.active, self.scale.mean_and_spread()
        actors = self.net.unroll(rollout, with_next=True) if self.shares_trunk else None
        outputs = self.critic_output(rollout.with_next, actors)
        td = self.td_inputs(rollout, outputs * spread + mean)
        advantages = gae(*td, self.config.gamma, self.config.gae_lambda)
        returns = td.values + advantages
        self.scale.keep(self.scale.moved_toward(returns, active))
        mean, spread = self.scale.mean_and_spread()
        targets = Targets(self.scaled(advantages, active), (returns - mean) / spread, outputs[:-1])
        return targets, explained_variance(td.values, returns, active)

    def _update(self, rollout: Rollout, targets: Targets, progress: Scalar) -> Stats:
        config, batch, output = self.config, rollout.played, self.net.unroll(rollout)
        log_prob, entropy = self.net.evaluate_actions(output, batch)
        values, returns = self.critic_output(batch, output), targets.returns
        if config.value_clip is not None:  # whichever of the two is the farther from its target
            held = values.clamp(
                *(targets.old_values + sign * config.value_clip for sign in (-1, 1))
            )
            values = torch.where((held - returns).abs() > (values - returns).abs(), held, values)
        if self.shares_trunk and not config.normalise_advantages:  # to the policy loss's scale
            scale = self.scale.mean_and_spread()[1] ** 0.5
            values, returns = values * scale, returns * scale
        reals = log_prob, values, entropy, batch.log_prob, targets.advantages, returns
        by_torch = functools.partial(surrogate_sums, config.clip)
        if (
            is_supported(*reals)
            and values.shape == entropy.shape == log_prob.shape == returns.shape
        ):
            sums = fused_sums(by_torch, config.clip, *reals, batch.active)
        else:
            sums = by_torch(*reals, batch.active)
        count = count_of(batch.active)
        if group := current_group():
            sums, count = group.total(sums, int(count))
        loss, stats = self.weighed(sums, maximum(count, 1), reals[4], entropy, batch, progress)
        return self.adapt(stats | self.update(loss, output, batch, progress))


def surrogate_sums(
    clip: float,
    log_prob: Tensor,
    values: Tensor,
    entropy: Tensor,
    old_log_prob: Tensor,
    advantages: Tensor,
    returns: Tensor,
    active: Tensor,
) -> Tensor:
    """The sums of the `TERMS` over the active agents, from tensors [time, env, agent]."""
    log_ratio = (log_prob - old_log_prob) * active
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    policy_loss = -torch.minimum(ratio * advantages, clipped * advantages)
    terms = (
        policy_loss,
        (values - returns).square(),
        entropy,
        approx_kl(log_ratio),
        ratio != clipped,
    )
    return (torch.stack(terms) * active).flatten(1).sum(1)


def _or_one(worlds: slice) -> slice:
    """For none, the world of `Rollout.idle`."""
    return worlds if worlds.stop > worlds.start else slice(0, 1)
