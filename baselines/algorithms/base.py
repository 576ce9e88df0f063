"""What the loop asks of an algorithm."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from marl_comm.baselines.algorithms.optimiser import Optimiser
from marl_comm.baselines.algorithms.returns import clip_rewards
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.worlds import Spec

Stats = dict[str, float]


class Algorithm:
    """Learns from rollouts, in two halves: `digest` where they are played, `learn` at the centre.

    `progress` always runs from 0 at the start of a run to 1 at its end.
    """

    asynchronous: ClassVar[bool] = False
    """Whether it takes each worker's digest as it comes. If not, digests must be rollouts."""

    def __init__(self, spec: Spec, config: Any, seed: int, device: torch.device) -> None:
        self.spec, self.config, self.device = spec, config, device
        self.rng = np.random.default_rng([seed, 1])
        self.net = TeamNetwork(spec, config)
        modules = nn.ModuleList([self.net, *self.extra_modules()]).to(device)
        self.optimiser = Optimiser(modules.parameters(), config.max_grad_norm)
        self._teams = torch.tensor(spec.teams, device=device)

    def extra_modules(self) -> list[nn.Module]:
        """Build the networks that are trained beside the actors."""
        return []

    def epsilon(self, progress: float) -> float:
        """The chance of a random move while collecting."""
        return 0.0

    def digest(self, rollout: Rollout, progress: float) -> Any:
        """What `learn` needs of a rollout. Must not change the algorithm."""
        return rollout

    def learn(self, digest: Any, progress: float) -> Stats:
        """Update the weights, and return figures for the log."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        return {"optimiser": self.optimiser.state_dict(), "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state["optimiser"])
        self.rng.bit_generator.state = state["rng"]

    def apply(self, gradient: Tensor, progress: float) -> None:
        """One step of the optimiser, at the schedule's learning rate."""
        config: Config = self.config
        self.optimiser.apply(gradient.to(self.device), fade(config.lr, config.lr_end, progress))

    def rewards(self, played: Batch) -> Tensor:
        """The rewards to learn from: shared, scaled and clipped as the config says."""
        rewards = played.reward
        if self.config.team_reward:
            member = nn.functional.one_hot(self._teams).float()  # [agent, team]
            totals, counts = rewards @ member, played.active.float() @ member
            rewards = (totals / counts.clamp(min=1)) @ member.T
        return clip_rewards(rewards * self.config.reward_scale, self.config.reward_clip)


def fade(start: float, share_left: float, progress: float) -> float:
    """A straight line from `start` to `share_left` of it."""
    return start * (1 - progress * (1 - share_left))


def bootstrap(rollout: Rollout, values: Tensor, finals: Tensor) -> tuple[Tensor, Tensor]:
    """`next_values` and `not_done`, as `returns.py` takes them.

    `values` are of the played frames and the last one, and `finals` of `rollout.finals`.
    """
    played = rollout.played
    next_values = values[1:].clone()
    next_values[rollout.truncations[:, 0], rollout.truncations[:, 1]] = finals
    stays = rollout.frames.active[rollout.lag + 1 :] & ~played.ended.unsqueeze(-1)
    return next_values.masked_fill_(played.finished, 0), stays & ~played.finished
