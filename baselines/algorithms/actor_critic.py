"""What the three actor-critic updates share."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from marl_comm.baselines.algorithms.base import Algorithm, Stats, fade
from marl_comm.baselines.algorithms.returns import masked_mean, standardised
from marl_comm.baselines.config.settings import Config, CriticConfig
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.settings import setting


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(CriticConfig):
    """The settings of advantage actor-critic, which PPO and V-trace share."""

    gae_lambda: float = setting(1.0, "Decay of the trace; 1 gives n-step returns", ge=0, le=1)
    normalise_advantages: bool = setting(False, "Scale each rollout's advantages to unit variance")
    entropy: float = setting(0.01, "Weight of the entropy bonus at the start", ge=0)
    entropy_end: float = setting(1.0, "The share of entropy that is left at the end", ge=0, le=1)
    value_weight: float = setting(0.5, "Weight of the critic's loss", ge=0)


class TDInputs(NamedTuple):
    """The first four arguments of `gae` and `vtrace`, each [time, env, agent]."""

    rewards: Tensor
    values: Tensor
    next_values: Tensor
    not_done: Tensor


class ActorCritic(Algorithm):
    """Actors with the config's critic beside them."""

    Config: ClassVar[type[Config]] = ActorCriticConfig
    config: ActorCriticConfig

    def extra_modules(self) -> list[nn.Module]:
        self.critic = self.config.parts["critic"](self.spec, self.config)
        self.critic.lr_scale *= self.config.critic_lr_scale
        return [self.critic]

    def value(self, batch: Batch) -> Tensor:
        """The critic's values, in units of reward."""
        return self.critic(batch)

    @torch.no_grad()
    def td_inputs(self, rollout: Rollout, values: Tensor) -> TDInputs:
        """`values` are of `rollout.with_next`."""
        finals = self.value(rollout.finals[None])[0] if len(rollout.truncations) else values[0, :0]
        rewards = self.rewards(rollout.played)
        return TDInputs(rewards, values[:-1].detach(), *rollout.bootstrap(values, finals))

    def scaled(self, advantages: Tensor, active: Tensor) -> Tensor:
        """The advantages as the policy's loss weighs them."""
        return standardised(advantages, active) if self.config.normalise_advantages else advantages

    def loss(
        self,
        policy_loss: Tensor,
        value_loss: Tensor,
        entropy: Tensor,
        active: Tensor,
        progress: float,
    ) -> tuple[Tensor, Stats]:
        """The whole loss, and figures for the log, from these terms of each agent."""
        config = self.config
        means = masked_mean(torch.stack([policy_loss, value_loss, entropy]), active)
        bonus = fade(config.entropy, config.entropy_end, progress)
        stats = dict(zip(("policy_loss", "value_loss", "entropy"), means.tolist(), strict=True))
        return means @ means.new_tensor([1, config.value_weight, -bonus]), stats


@torch.no_grad()
def explained_variance(values: Tensor, returns: Tensor, active: Tensor) -> Stats:
    """The share of the returns' variance that the values account for, if they vary."""
    both = torch.stack([returns, returns - values])
    centred = both - masked_mean(both, active)[:, None, None, None]
    total, left = masked_mean(centred.square(), active).tolist()
    return {"explained_variance": 1 - left / total} if total > 1e-12 else {}


@torch.no_grad()
def approximate_kl(log_ratio: Tensor, active: Tensor) -> Stats:
    """From the policy that played to today's, by Schulman's (2020) estimator of low variance."""
    return {"approx_kl": masked_mean(log_ratio.expm1() - log_ratio, active).item()}
