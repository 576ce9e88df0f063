"""DIAL (Foerster et al., 2016): recurrent Q-learning with gradients through the channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.q_learning import QConfig, QLearning
from marl_comm.baselines.algorithms.returns import gae
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.rollout.batch import Rollout
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.core.settings import setting


@dataclass(frozen=True, kw_only=True)
class DIALConfig(QConfig):
    """The settings of Q-learning on whole rollouts."""

    td_lambda: float = setting(
        0.0, "Decay of Peng's Q(lambda); 0 gives one-step targets", ge=0, le=1
    )
    epochs: int = setting(1, "Passes over each rollout", ge=1)
    minibatches: int = setting(1, "Parts of a pass; each holds whole worlds", ge=1)


class DIAL(QLearning):
    """Learns from fresh rollouts only, since old messages no longer mean what they did."""

    Config: ClassVar[type[Config]] = DIALConfig
    config: DIALConfig

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        fresh, metrics = rollout.minibatches(self.config.minibatches), MetricAccumulator()
        held = self.remember(fresh)
        for _ in range(self.config.epochs):
            for index in self.rng.permutation(len(held))[: len(fresh)]:
                metrics.add_each(self.learn_from(held[int(index)], progress))
        return metrics.means()

    def remember(self, fresh: list[Rollout]) -> Sequence[Rollout]:
        """The minibatches to draw from, now that these have been played."""
        return fresh

    def learn_from(self, rollout: Rollout, progress: float) -> Stats:
        """One update."""
        batch, output = rollout.played, self.net.unroll(rollout, with_next=True)
        best, at_cuts, shortfall = self.target_values(rollout, output.logits)
        rewards = self.rewards(batch) - shortfall
        targets = self.returns(rewards, best[:-1], *rollout.bootstrap(best, at_cuts))
        return self.regress(output[:-1], batch, targets.unsqueeze(-1), progress)

    @torch.no_grad()
    def target_values(self, rollout: Rollout, online: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The best values of `with_next` and of `finals`, and the `shortfall` of `played`."""
        finals, later = rollout.finals, self.target.unroll(rollout, with_next=True).logits
        best = self.best_value(online, later, rollout.with_next.mask)
        at_cuts = best[0, :0]
        if len(rollout.truncations):
            of_finals = self.net(finals).logits, self.target(finals).logits
            at_cuts = self.best_value(*of_finals, finals.mask)
        return best[..., 0], at_cuts[..., 0], self.shortfall(later[:-1], rollout.played)[..., 0]

    def returns(self, rewards: Tensor, best: Tensor, later: Tensor, not_done: Tensor) -> Tensor:
        """The targets of Q(lambda) (Peng and Williams, 1996), from each step's best value."""
        return best + gae(rewards, best, later, not_done, self.config.gamma, self.config.td_lambda)
