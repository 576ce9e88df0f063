"""What the two Q-learning updates share: epsilon, the target network and the double-Q value."""

import copy
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.algorithms.base import Algorithm, Stats
from marl_comm.baselines.algorithms.returns import masked_mean
from marl_comm.baselines.config.settings import QConfig
from marl_comm.baselines.models.action_heads import QValues
from marl_comm.core.worlds import Spec


class QLearning(Algorithm):
    """Each agent learns the values of its own actions."""

    config: QConfig

    def __init__(self, spec: Spec, config: QConfig, seed: int, device: torch.device) -> None:
        super().__init__(spec, config, seed, device)
        self.head = cast(QValues, self.net.head)
        self.target = copy.deepcopy(self.net).requires_grad_(False)
        self.updates = 0

    def epsilon(self, progress: float) -> float:
        config = self.config
        share = min(1.0, progress / config.epsilon_decay)
        return config.epsilon_start + share * (config.epsilon_end - config.epsilon_start)

    def best_value(self, online: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        """The target's value of the greedy action (van Hasselt, Guez and Silver, 2016)."""
        best = self.head.best(online if self.config.double else target, mask)
        return self.head.values(target, *best)

    def regress(self, values: Tensor, targets: Tensor, active: Tensor, progress: float) -> Stats:
        """One update toward `targets` [..., agent, 1 or 2], on the Huber loss."""
        loss = masked_mean(F.huber_loss(values, targets, reduction="none").sum(-1), active)
        self.apply(self.optimiser.gradient(loss), progress)
        self.updates += 1
        if self.updates % self.config.target_every == 0:
            self.target.load_state_dict(self.net.state_dict())
        return {"value_loss": loss.item(), "epsilon": self.epsilon(progress)}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"target": self.target.state_dict(), "updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.target.load_state_dict(state["target"])
        self.updates = state["updates"]
