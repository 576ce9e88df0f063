"""What the three actor-critic updates share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from marl_comm.baselines.algorithms.base import Algorithm, Stats, decay
from marl_comm.baselines.algorithms.entropy import EntropySteering
from marl_comm.baselines.algorithms.returns import masked_mean, standardised
from marl_comm.baselines.config.settings import Config, CriticConfig
from marl_comm.baselines.models.critics import ActorValueHead
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec

_MOMENT_DECAY = 0.9

Moments = tuple[float, float]  # of the returns: the mean, and the mean square


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(CriticConfig):
    """The settings of advantage actor-critic, which PPO and V-trace share."""

    gae_lambda: float = setting(
        1.0, "Decay of the trace; 1 gives n-step returns", ge=0, le=1, search=(0.5, 1.0)
    )
    normalise_advantages: bool = setting(False, "Scale each rollout's advantages to unit variance")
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
        mean, spread = mean_and_spread(self.critic.moments)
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
        return TDInputs(rewards, values[:-1].detach(), *rollout.bootstrap(values, finals))

    def scaled(self, advantages: Tensor, active: Tensor) -> Tensor:
        """The advantages as the policy's loss weighs them."""
        return standardised(advantages, active) if self.config.normalise_advantages else advantages

    def value_loss(self, values: Tensor, returns: Tensor, active: Tensor) -> tuple[Tensor, Stats]:
        """The squared error of values in units of reward, and figures for `adapt`.

        On the actors' trunk, it is brought to the scale of the policy's loss. Otherwise the size of
        a task's rewards would decide which of the two shapes the features.
        """
        errors = (returns - values).square()
        if not self.shares_trunk:
            return errors, {}
        moments = running_moments(self.critic.moments, returns, active)
        spread = mean_and_spread(moments)[1]
        stats = dict(zip(("return_mean", "return_square"), moments, strict=True))
        return errors / (spread**2 if self.config.normalise_advantages else spread), stats

    def loss(
        self,
        policy_loss: Tensor,
        value_loss: Tensor,
        entropy: Tensor,
        advantages: Tensor,
        batch: Batch,
        progress: float,
    ) -> tuple[Tensor, Stats]:
        """The whole loss, and figures for `adapt`, from these terms of each agent."""
        config = self.config
        means = masked_mean(torch.stack([policy_loss, value_loss, entropy]), batch.active)
        stats = dict(zip(("policy_loss", "value_loss", "entropy"), means.tolist(), strict=True))
        bonus = decay(config.entropy, config.entropy_end, progress)
        if self.steering:
            stats |= self.steering.figures(entropy, advantages, batch, progress)
            bonus = stats["entropy_bonus"]
        return means @ means.new_tensor([1, config.value_weight, -bonus]), stats

    def adapt(self, stats: Stats) -> Stats:
        """After a step, move what follows the figures of its loss. Returns those for the log."""
        stats = dict(stats)
        if self.steering:
            self.steering.follow(stats["entropy_gap"], stats.pop("advantage_size"))
        if "return_mean" in stats:
            self.critic.moments = stats.pop("return_mean"), stats.pop("return_square")
        return stats

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        if self.steering:
            self.steering.restart()


@torch.no_grad()
def running_moments(before: Moments | None, returns: Tensor, active: Tensor) -> Moments:
    """The moments so far, moved toward those of these returns."""
    now = masked_mean(torch.stack([returns, returns.square()]), active).tolist()
    mean, square = (
        _MOMENT_DECAY * old + (1 - _MOMENT_DECAY) * new
        for old, new in zip(before or now, now, strict=True)
    )
    return mean, square


def mean_and_spread(moments: Moments | None) -> tuple[float, float]:
    """What standardises returns with these moments."""
    mean, square = moments or (0.0, 1.0)
    return mean, max(square - mean**2, 1e-4) ** 0.5


@torch.no_grad()
def explained_variance(values: Tensor, returns: Tensor, active: Tensor) -> Stats:
    """The share of the returns' variance that the values account for, if they vary."""
    both = torch.stack([returns, returns - values])
    centred = both - masked_mean(both, active)[:, None, None, None]
    total, left = masked_mean(centred.square(), active).tolist()
    return {"explained_variance": 1 - left / total} if total > 1e-12 else {}


@torch.no_grad()
def policy_change(log_ratio: Tensor, active: Tensor, **others: Tensor) -> Stats:
    """The KL divergence from the policy that played, by Schulman's (2020) estimator of low
    variance, and the means of other terms of each agent."""
    terms = {"approx_kl": log_ratio.expm1() - log_ratio} | others
    means = masked_mean(torch.stack(list(terms.values())), active)
    return dict(zip(terms, means.tolist(), strict=True))
