"""DIAL (Foerster et al., 2016): Q-learning with gradients through the channel."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.q_learning import QConfig, QLearning
from marl_comm.baselines.algorithms.returns import RunningSize, gae, masked_mean
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.distributed.group import sum_over_workers
from marl_comm.baselines.kernels.scalars import Scalar, mean_of, scalar, where
from marl_comm.baselines.kernels.scan import discounted_sums
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.support.settings import setting

_OFFSET_RATE = 0.2  # for each rollout
_LONGEST = 100  # steps of reward in the offset, where neither a discount nor an end bounds them


@dataclass(frozen=True, kw_only=True)
class DIALConfig(QConfig):
    """The settings of Q-learning on whole rollouts."""

    td_lambda: float = setting(
        0.0, "Decay of Peng's Q(lambda); 0 gives one-step targets", ge=0, le=1, search=(0.0, 0.95)
    )
    scale_values: bool = setting(
        False, "Learn values in units of the returns' running size, whatever the rewards' scale"
    )
    message_centring: float = setting(
        0.0, "Weight of the square of each message logit's mean over a minibatch", ge=0
    )
    message_decay: float = setting(0.0, "Weight of the mean square of the message logits", ge=0)
    epochs: int = setting(1, "Passes over each rollout", ge=1)
    minibatches: int = setting(
        1, "Parts of a pass; each holds whole worlds", ge=1, search=[1, 2, 4, 8]
    )


class Values(NamedTuple):
    """The value of each action in a rollout."""

    steps: Tensor  # [time + 1, env, agent, action], of `with_next`
    finals: Tensor  # [cut, agent, action]

    @classmethod
    def of(cls, steps: Tensor, finals: Tensor | None) -> "Values":
        return cls(steps.detach(), steps.detach()[0, :0] if finals is None else finals.detach())


class DIAL(QLearning):
    """Learns from fresh rollouts only, since old messages no longer mean what they did."""

    Config: ClassVar[type[Config]] = DIALConfig
    config: DIALConfig

    def extra_modules(self) -> list[nn.Module]:
        self.unit = RunningSize()
        return super().extra_modules() + [self.unit] * self.config.scale_values

    def learn(self, rollout: Rollout, progress: Scalar) -> Stats:
        if self.config.centre_values:
            self.recentre(rollout.played)
        if self.config.scale_values:
            batch = rollout.played
            decay = self.config.gamma * ~(batch.finished | batch.cut | batch.ended.unsqueeze(-1))
            centred = self.rewards(batch) - self.offset * (1 - self.config.gamma * ~batch.finished)
            self.unit.add(discounted_sums(centred, decay), batch.active)
        fresh = rollout.minibatches(self.config.minibatches)
        return mean_of([self.learn_from(part, progress) for part in self.to_learn_from(fresh)])

    def recentre(self, batch: Batch) -> None:
        """Move the offset toward the one value that fits all these steps best.

        It follows the rewards alone. With no target network, an offset that followed the targets
        would swing against the networks, ever wider.
        """
        stops = 1 - self.config.gamma * ~batch.finished
        reward, stop = masked_mean(torch.stack([self.rewards(batch), stops]), batch.active)
        rate = where(scalar(self.optimiser.steps) == 0, 1.0, _OFFSET_RATE)
        self.offset.lerp_(reward / stop.clamp(min=1 / _LONGEST), rate)

    def to_learn_from(self, fresh: list[Rollout]) -> Iterable[Rollout]:
        """A minibatch for each update, now that these have been played."""
        return self.passes(fresh)

    def learn_from(self, rollout: Rollout, progress: Scalar) -> Stats:
        """One update."""
        output = self.net.unroll(rollout, with_next=True)
        online, target = self.values(rollout, output, self.at_truncation(rollout))
        targets = self.own_targets(rollout, online, target)
        return self.regress(output[:-1], rollout.played, targets.unsqueeze(-1), progress)

    def descend(self, loss: Tensor, output: NetworkOutput, batch: Batch, progress: Scalar) -> Stats:
        """Listeners pull every message one way, as a bias of their values, until it saturates and
        tells nothing. Two penalties on the logits hold against that."""
        config = self.config
        if self.net.speaks and (config.message_centring or config.message_decay):
            active = batch.active.unsqueeze(-1)
            logits, counts = output.message_logits * active, sum_over_workers(active.sum((0, 1)))
            means = sum_over_workers(logits.sum((0, 1))) / counts.clamp(min=1)  # [agent, column]
            total = config.message_centring * (counts * means.square()).sum()
            total = total + config.message_decay * sum_over_workers(logits.square().sum())
            loss = loss + total / (logits.shape[-1] * counts.sum()).clamp(min=1)
        return super().descend(loss, output, batch, progress)

    @torch.no_grad()
    def at_truncation(self, rollout: Rollout) -> NetworkOutput | None:
        """The online network's output for `finals`, if there are any."""
        return self.net(rollout.finals) if len(rollout.truncations) else None

    @torch.no_grad()
    def values(
        self, rollout: Rollout, output: NetworkOutput, at_truncation: NetworkOutput | None
    ) -> tuple[Values, Values]:
        """The online network's, from its outputs, and the target network's."""
        online = Values.of(output.logits, at_truncation.logits if at_truncation else None)
        if not self.lags:
            return online, online
        steps = self.target.unroll(rollout, with_next=True).logits
        return online, Values.of(
            steps, self.target(rollout.finals).logits if at_truncation else None
        )

    def best_values(
        self, rollout: Rollout, online: Values, target: Values
    ) -> tuple[Tensor, Tensor]:
        """Each agent's `best_value` in `with_next`, and in `finals`."""
        best = self.best_value(online.steps, target.steps, rollout.with_next.mask)[..., 0]
        if not len(rollout.truncations):
            return best, best[0, :0]
        return best, self.best_value(online.finals, target.finals, rollout.finals.mask)[..., 0]

    def own_targets(self, rollout: Rollout, online: Values, target: Values) -> Tensor:
        """Each agent's, from its own rewards, as [time, env, agent]."""
        batch, (best, at_truncation) = rollout.played, self.best_values(rollout, online, target)
        rewards, offset = self.rewards(batch) / self.unit.size, self.offset / self.unit.size
        best, at_truncation = best + offset, at_truncation + offset
        returns = self.returns(rewards, best[:-1], *rollout.bootstrap(best, at_truncation, rewards))
        # Not off the rewards, since the trace would then charge each move for those that follow.
        return returns - offset - self.action_gap(target.steps[:-1], batch)[..., 0]

    def returns(self, rewards: Tensor, best: Tensor, later: Tensor, not_done: Tensor) -> Tensor:
        """The targets of Q(lambda) (Peng and Williams, 1996), from each step's best value."""
        return best + gae(rewards, best, later, not_done, self.config.gamma, self.config.td_lambda)
