"""IMPALA's update (Espeholt et al., 2018)."""

from dataclasses import dataclass

from marl_comm.baselines.algorithms.actor_critic import (
    ActorCritic,
    ActorCriticConfig,
    approx_kl,
    explained_variance,
)
from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.returns import masked_mean, vtrace
from marl_comm.baselines.kernels.scalars import Scalar, scalar
from marl_comm.baselines.rollout.batch import Rollout
from marl_comm.core.support.settings import setting


@dataclass(frozen=True, kw_only=True)
class VTraceConfig(ActorCriticConfig):
    """The settings of V-trace."""

    rho_max: float = setting(1.0, "Cap on the ratio that weighs a step's own error", gt=0)
    trace_max: float = setting(1.0, "Cap on the ratio that passes later errors back", gt=0)


class VTrace(ActorCritic):
    """Workers send whole unrolls, played by older weights, and V-trace corrects for the lag."""

    Config = VTraceConfig
    config: VTraceConfig
    asynchronous = True

    def learn(self, rollout: Rollout, progress: Scalar) -> Stats:
        config, batch = self.config, rollout.played
        output, values = self.outputs_and_values(rollout)
        log_prob, entropy = self.net.evaluate_actions(output, batch)
        log_ratio = (log_prob.detach() - batch.log_prob) * batch.active
        td = self.td_inputs(rollout, values)
        caps = config.gae_lambda, config.rho_max, config.trace_max
        returns, advantages = vtrace(*td, log_ratio.exp(), config.gamma, *caps)
        advantages = self.scaled(advantages, batch.active)
        value_loss, of_returns = self.value_loss(values[:-1], returns, batch.active)
        policy_loss = -log_prob * advantages
        loss, stats = self.loss(policy_loss, value_loss, entropy, advantages, batch, progress)
        stats |= of_returns | {"approx_kl": scalar(masked_mean(approx_kl(log_ratio), batch.active))}
        stats |= explained_variance(td.values, returns, batch.active)
        return self.adapt(stats | self.update(loss, output, batch, progress))
