"""What the three actor-critic updates share."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from marl_comm.baselines.algorithms.base import Algorithm, Stats, bootstrap, fade
from marl_comm.baselines.algorithms.returns import masked_mean, standardised
from marl_comm.baselines.config.settings import ActorCriticConfig
from marl_comm.baselines.models.action_heads import Categorical
from marl_comm.baselines.models.critics import make_critic
from marl_comm.baselines.rollout.batch import Batch, Rollout


class TDInputs(NamedTuple):
    """The first four arguments of `gae` and `vtrace`."""

    rewards: Tensor
    values: Tensor
    next_values: Tensor
    not_done: Tensor


class ActorCritic(Algorithm):
    """Actors with a critic beside them."""

    config: ActorCriticConfig

    def extra_modules(self) -> list[nn.Module]:
        self.critic = make_critic(self.spec, self.config)
        return [self.critic]

    def value(self, frames: Batch) -> Tensor:
        """The critic's values, in units of reward."""
        return self.critic(frames)

    @torch.no_grad()
    def td_inputs(self, rollout: Rollout, values: Tensor) -> TDInputs:
        """`values` are of the played frames and the last one."""
        finals = self.value(rollout.finals[None])[0] if len(rollout.truncations) else values[0, :0]
        played = rollout.played
        return TDInputs(
            self.rewards(played), values[:-1].detach(), *bootstrap(rollout, values, finals)
        )

    def evaluate_actions(self, frames: Batch) -> tuple[Tensor, Tensor]:
        """Today's log-probabilities and entropies, of all frames after the first `lag`."""
        played, head = frames[self.net.lag :], cast(Categorical, self.net.head)
        return head.evaluate_actions(
            self.net.unroll(frames), played.mask, played.move, played.speech
        )

    def scaled(self, advantages: Tensor, active: Tensor) -> Tensor:
        """The advantages as the policy's loss weighs them."""
        return standardised(advantages, active) if self.config.normalise_advantages else advantages

    def loss(
        self, gain: Tensor, error: Tensor, entropy: Tensor, active: Tensor, progress: float
    ) -> tuple[Tensor, Stats]:
        """The whole loss, from each agent's policy gain, squared value error and entropy."""
        config = self.config
        gain, error, entropy = (masked_mean(term, active) for term in (gain, error, entropy))
        bonus = fade(config.entropy, config.entropy_end, progress)
        stats = {"policy_loss": -gain.item(), "value_loss": error.item(), "entropy": entropy.item()}
        return config.value_weight * error - gain - bonus * entropy, stats
