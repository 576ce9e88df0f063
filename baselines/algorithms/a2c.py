"""Advantage actor-critic (Mnih et al., 2016): one gradient for each rollout."""

from torch import Tensor

from marl_comm.baselines.algorithms.actor_critic import ActorCritic
from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.returns import gae
from marl_comm.baselines.rollout.batch import Rollout


class A2C(ActorCritic):
    """Workers compute the gradients on their copies; the centre applies them as they come."""

    asynchronous = True

    def digest(self, rollout: Rollout, progress: float) -> tuple[Tensor, Stats]:
        config, active = self.config, rollout.played.active
        values = self.value(rollout.frames[rollout.lag :])
        td_inputs = self.td_inputs(rollout, values)
        advantages = gae(*td_inputs, config.gamma, config.gae_lambda)
        log_prob, entropy = self.evaluate_actions(rollout.frames[:-1])
        gain = log_prob * self.scaled(advantages, active)
        error = (td_inputs.values + advantages - values[:-1]).square()
        loss, stats = self.loss(gain, error, entropy, active, progress)
        return self.optimiser.gradient(loss), stats

    def learn(self, digest: tuple[Tensor, Stats], progress: float) -> Stats:
        gradient, stats = digest
        self.apply(gradient, progress)
        return stats
