"""DIAL (Foerster et al., 2016): recurrent Q-learning with gradients through the channel."""

import torch

from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.q_learning import QLearning
from marl_comm.baselines.rollout.batch import Rollout


class DIAL(QLearning):
    """Learns from fresh rollouts only, since old messages no longer mean what they did."""

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        batch, finals = rollout.played, rollout.finals
        output = self.net.unroll(rollout, with_next=True)
        with torch.no_grad():
            later = self.target.unroll(rollout, with_next=True).logits
            best = self.best_value(output.logits, later, rollout.with_next.mask)
            at_cuts = best[0, :0]
            if len(rollout.truncations):
                of_finals = self.net(finals).logits, self.target(finals).logits
                at_cuts = self.best_value(*of_finals, finals.mask)
            next_values, _ = rollout.bootstrap(best[..., 0], at_cuts[..., 0])
            targets = self.rewards(batch) + self.config.gamma * next_values
        return self.regress(output[:-1], batch, targets.unsqueeze(-1), progress)
