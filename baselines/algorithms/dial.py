"""DIAL (Foerster et al., 2016): recurrent Q-learning with gradients through the channel."""

import torch

from marl_comm.baselines.algorithms.base import Stats, bootstrap
from marl_comm.baselines.algorithms.q_learning import QLearning
from marl_comm.baselines.rollout.batch import Rollout


class DIAL(QLearning):
    """Learns from fresh rollouts only, since old messages no longer mean what they did."""

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        rollout = rollout.to(self.device)
        played, finals = rollout.played, rollout.finals
        logits = self.net.unroll(rollout.frames)
        with torch.no_grad():
            masks = rollout.frames.mask[rollout.lag :]
            best = self.best_value(logits, self.target.unroll(rollout.frames), masks)
            at_truncations = best[0, :0]
            if len(rollout.truncations):
                of_finals = self.net(finals).logits, self.target(finals).logits
                at_truncations = self.best_value(*of_finals, finals.mask)
            next_values, _ = bootstrap(rollout, best[..., 0], at_truncations[..., 0])
            targets = self.rewards(played) + self.config.gamma * next_values
        values = self.head.values(logits[:-1], played.move, played.speech)
        return self.regress(values, targets.unsqueeze(-1), played.active, progress)
