"""IMPALA's update (Espeholt et al., 2018)."""

from marl_comm.baselines.algorithms.actor_critic import ActorCritic
from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.returns import vtrace
from marl_comm.baselines.config.settings import VTraceConfig
from marl_comm.baselines.rollout.batch import Rollout


class VTrace(ActorCritic):
    """Workers send whole unrolls, played by older weights, and V-trace corrects for the lag."""

    asynchronous = True
    config: VTraceConfig

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        rollout = rollout.to(self.device)
        config, played = self.config, rollout.played
        values = self.value(rollout.frames[rollout.lag :])
        log_prob, entropy = self.evaluate_actions(rollout.frames[:-1])
        ratios = (log_prob.detach() - played.log_prob).exp()
        caps = config.gae_lambda, config.rho_max, config.trace_max
        targets, advantages = vtrace(*self.td_inputs(rollout, values), ratios, config.gamma, *caps)
        gain = log_prob * self.scaled(advantages, played.active)
        error = (targets - values[:-1]).square()
        loss, stats = self.loss(gain, error, entropy, played.active, progress)
        self.apply(self.optimiser.gradient(loss), progress)
        return stats
