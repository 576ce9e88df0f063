"""What the three actor-critic updates share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from marl_comm.baselines.algorithms.base import Algorithm, Stats, decay
from marl_comm.baselines.algorithms.entropy import EntropySteering
from marl_comm.baselines.algorithms.returns import ReturnScale, masked_mean, standardised
from marl_comm.baselines.config.settings import Config, CriticConfig
from marl_comm.baselines.kernels.scalars import Scalar, as_vector, maximum, scalars, where
from marl_comm.baselines.models.critics import ActorValueHead
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec

TERMS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(CriticConfig):
    """The settings of advantage actor-critic, which PPO and V-trace share."""

    gae_lambda: float = setting(
        1.0, "Decay of the trace; 1 gives n-step returns", ge=0, le=1, search=(0.5, 1.0)
    )
    normalise_advantages: bool = setting(
        False, "Scale each rollout's advantages to unit variance", search=[False, True]
    )
    entropy: float = setting(
        0.01, "Weight of the entropy bonus at the start", ge=0, search=(1e-3, 0.3)
    )
    entropy_end: float = setting(1.0, "The share of entropy that is left at the end", ge=0, le=1)
    entropy_target: float | None = setting(
        None,
        "Steer the bonus so that entropy follows a line from this share of its most down to 0; "
        "entropy_end then does nothing",
        gt=0,
        le=1,
        search=(0.2, 0.9),
    )
    value_weight: float = setting(0.5, "Weight of the critic's loss", ge=0)

    def idle(self, spec: Spec) -> set[str]:
        return super().idle(spec) | ({"entropy"} if self.entropy_target else set())


class TDInputs(NamedTuple):
    """The first four arguments of `gae` and `vtrace`, each [time, env, agent]."""

    rewards: Tensor
    values: Tensor
    next_values: Tensor
    not_done: Tensor


class ActorCritic(Algorithm):
    """Actors with the config's critic beside them, or on top of them."""

    Config: ClassVar[type[Config]] = ActorCriticConfig
    config: ActorCriticConfig

    def __init__(self, spec: Spec, config: Any, seed: int, device: torch.device) -> None:
        super().__init__(spec, config, seed, device)
        moments = torch.zeros(3, dtype=torch.float64, device=device)
        self.scale = ReturnScale(self.critic._moments if self.shares_trunk else moments)
        self.steering = None
        if config.entropy_target is not None:
            self.steering = EntropySteering(spec, config, self.net.action_head, device)
            # As a buffer, it is saved with the checkpoint and sent to workers.
            self.modules.register_buffer("entropy_steering", self.steering.state)

    def extra_modules(self) -> list[nn.Module]:
        kind = self.config.parts["critic"]
        actors = (self.net,) if issubclass(kind, ActorValueHead) else ()
        self.critic = kind(self.spec, self.config, *actors)
        self.critic.lr_scale *= self.config.critic_lr_scale
        self.shares_trunk = bool(actors)
        return [self.critic]

    def critic_output(self, batch: Batch, output: NetworkOutput | None = None) -> Tensor:
        """What the critic gives. The actors' `output` for the batch may save a pass of theirs."""
        if not self.shares_trunk:
            return self.critic(batch)
        return self.critic(batch, (self.net(batch) if output is None else output).features)

    def value(self, batch: Batch, output: NetworkOutput | None = None) -> Tensor:
        """The critic's values, in units of reward."""
        outputs = self.critic_output(batch, output)
        if not self.shares_trunk:
            return outputs
        mean, spread = self.scale.mean_and_spread()
        return outputs * spread + mean

    def outputs_and_values(self, rollout: Rollout) -> tuple[NetworkOutput, Tensor]:
        """The actors' output for `rollout.played`, and the values of `rollout.with_next`."""
        if not self.shares_trunk:
            values = self.value(rollout.with_next)
            return self.net.unroll(rollout), values
        output = self.net.unroll(rollout, with_next=True)
        return output[:-1], self.value(rollout.with_next, output)

    @torch.no_grad()
    def td_inputs(self, rollout: Rollout, values: Tensor) -> TDInputs:
        """`values` are of `rollout.with_next`."""
        finals = self.value(rollout.finals[None])[0] if len(rollout.truncations) else values[0, :0]
        rewards = self.rewards(rollout.played)
        return TDInputs(rewards, values[:-1].detach(), *rollout.bootstrap(values, finals, rewards))

    def scaled(self, advantages: Tensor, active: Tensor) -> Tensor:
        """The advantages as the policy's loss weighs them."""
        return standardised(advantages, active) if self.config.normalise_advantages else advantages

    def value_loss(self, values: Tensor, returns: Tensor, active: Tensor) -> tuple[Tensor, Stats]:
        """The squared error of values in units of reward, and metrics for `adapt`.

        On the actors' trunk, it is brought to the scale of the policy's loss. Otherwise the size of
        a task's rewards would decide which of the two shapes the features.
        """
        errors = (returns - values).square()
        if not self.shares_trunk:
            return errors, {}
        moments = self.scale.moved_toward(returns, active)
        spread = self.scale.mean_and_spread(moments)[1]
        stats = dict(zip(("return_mean", "return_square"), moments, strict=True))
        return errors / (spread**2 if self.config.normalise_advantages else spread), stats

    def loss(
        self,
        policy_loss: Tensor,
        value_loss: Tensor,
        entropy: Tensor,
        advantages: Tensor,
        batch: Batch,
        progress: Scalar,
    ) -> tuple[Tensor, Stats]:
        """The whole loss, and metrics for `adapt`, from these terms of each agent."""
        means = masked_mean(torch.stack([policy_loss, value_loss, entropy]), batch.active)
        return self.weighed(means, 1, advantages, entropy, batch, progress)

    def weighed(
        self,
        sums: Tensor,
        count: Scalar,
        advantages: Tensor,
        entropy: Tensor,
        batch: Batch,
        progress: Scalar,
    ) -> tuple[Tensor, Stats]:
        """The same from the terms' sums over `count` agents, in the order of `TERMS`."""
        config = self.config
        stats = {name: total / count for name, total in zip(TERMS, scalars(sums), strict=False)}
        bonus = decay(config.entropy, config.entropy_end, progress)
        if self.steering:
            stats |= self.steering.metrics(entropy, advantages, batch, progress)
            bonus = stats["entropy_bonus"]
        weights = [1, config.value_weight, -bonus, 0, 0][: len(stats.keys() & TERMS)]
        return sums @ as_vector([weight / count for weight in weights], sums), stats

    def adapt(self, stats: Stats) -> Stats:
        """After a step, move what follows the metrics of its loss. Returns those for the log."""
        stats = dict(stats)
        if self.steering:
            self.steering.follow(stats["entropy_gap"], stats.pop("advantage_size"))
        if "return_mean" in stats:
            self.scale.keep((stats.pop("return_mean"), stats.pop("return_square")))
        return stats

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        if self.steering:
            self.steering.restart()


@torch.no_grad()
def explained_variance(values: Tensor, returns: Tensor, active: Tensor) -> Stats:
    """The share of the returns' variance that the values account for; NaN if they do not vary."""
    both = torch.stack([returns, returns - values])
    centred = both - masked_mean(both, active)[:, None, None, None]
    total, left = scalars(masked_mean(centred.square(), active))
    return {"explained_variance": where(total > 1e-12, 1 - left / maximum(total, 1e-12), math.nan)}


def approx_kl(log_ratio: Tensor) -> Tensor:
    """Each sample's share of the KL divergence from the policy that played (Schulman, 2020)."""
    return log_ratio.expm1() - log_ratio
