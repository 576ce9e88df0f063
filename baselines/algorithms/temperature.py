"""The temperature of Boltzmann exploration, steered so that entropy keeps to a schedule."""

import torch
from torch import Tensor, nn

from marl_comm.baselines.distributed.group import sum_over_workers
from marl_comm.baselines.kernels.categorical import softmax
from marl_comm.baselines.kernels.scalars import Scalar
from marl_comm.baselines.models.action_heads import FORBIDDEN

_FIRST, _LEAST, _MOST = 0.1, 1e-4, 1e4


class Temperature(nn.Module):
    """One for each agent, since a move may matter far more to one than to another."""

    value: Tensor  # [agent]

    def __init__(self, agents: int) -> None:
        super().__init__()
        self.register_buffer("value", torch.full([agents], _FIRST))

    @torch.no_grad()
    def steer(self, values: Tensor, active: Tensor, share: Scalar) -> None:
        """One step toward an entropy of `share` of its most, on the mean.

        `values` are masked, as [time, env, agent, move]. An agent with no choice stays as it is.
        """
        entropy = softmax(values / self.value.unsqueeze(-1))[1]
        most = ((values > FORBIDDEN).to(values.dtype) @ values.new_ones(values.shape[-1])).log()
        entropy, most = sum_over_workers(
            (torch.stack([entropy, most.clamp(min=0)]) * active).sum((1, 2))
        )
        lacking = (share * most - entropy) / most.clamp(min=1e-6)
        self.value.mul_(lacking.exp()).clamp_(_LEAST, _MOST)
