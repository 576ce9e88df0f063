"""The temperature of Boltzmann exploration, steered so that entropy keeps to a schedule."""

import torch
from torch import Tensor, nn

from marl_comm.baselines.group import sum_over_workers
from marl_comm.baselines.models.action_heads import FORBIDDEN

_FIRST, _LEAST, _MOST = 0.1, 1e-4, 1e4


class Temperature(nn.Module):
    """One for each agent, since a move may matter far more to one than to another."""

    value: Tensor  # [agent]

    def __init__(self, agents: int) -> None:
        super().__init__()
        self.register_buffer("value", torch.full([agents], _FIRST))

    @torch.no_grad()
    def steer(self, values: Tensor, active: Tensor, share: float) -> None:
        """One step toward an entropy of `share` of its most, on the mean.

        `values` are masked, as [time, env, agent, move]. An agent with no choice stays as it is.
        """
        chances = (values / self.value.unsqueeze(-1)).softmax(-1)
        entropy = (torch.special.entr(chances).sum(-1) * active).sum((0, 1))
        most = ((values > FORBIDDEN).sum(-1).clamp(min=1).log() * active).sum((0, 1))
        entropy, most = sum_over_workers(torch.stack([entropy, most]))
        lacking = (share * most - entropy) / most.clamp(min=1e-6)
        self.value.mul_(lacking.exp()).clamp_(_LEAST, _MOST)
