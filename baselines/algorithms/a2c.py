"""Advantage actor-critic (Mnih et al., 2016): one gradient for each rollout."""

from torch import Tensor

from marl_comm.baselines.algorithms.actor_critic import ActorCritic, explained_variance
from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.returns import gae
from marl_comm.baselines.kernels.scalars import Scalar
from marl_comm.baselines.rollout.batch import Rollout


class A2C(ActorCritic):
    """Workers compute the gradients on their copies; the centre applies them as they come."""

    asynchronous = True

    def prepare(self, rollout: Rollout, progress: Scalar) -> tuple[Tensor, Stats]:
        config, batch = self.config, rollout.played
        output, values = self.outputs_and_values(rollout)
        td = self.td_inputs(rollout, values)
        advantages = gae(*td, config.gamma, config.gae_lambda)
        returns, advantages = td.values + advantages, self.scaled(advantages, batch.active)
        log_prob, entropy = self.net.evaluate_actions(output, batch)
        value_loss, of_returns = self.value_loss(values[:-1], returns, batch.active)
        policy_loss = -log_prob * advantages
        loss, stats = self.loss(policy_loss, value_loss, entropy, advantages, batch, progress)
        stats |= of_returns
        gradient, auxiliary = self.gradient(loss, output, batch)
        return gradient, stats | explained_variance(td.values, returns, batch.active) | auxiliary

    def learn(self, prepared: tuple[Tensor, Stats], progress: Scalar) -> Stats:
        gradient, stats = prepared
        return self.adapt(stats | self.apply(gradient, progress))
