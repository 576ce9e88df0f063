"""Mixers: a team's value from its agents' values, never falling when one of them rises."""

from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm.baselines.models.layers import MLP, Tower, linear


class SumMixer(nn.Module):
    """VDN (Sunehag et al., 2018)."""

    def forward(self, values: Tensor, state: Tensor) -> Tensor:
        """[..., agent] and [..., column] to [...]."""
        return values.sum(-1)


class MonotonicMixer(nn.Module):
    """QMIX (Rashid et al., 2018): two layers, whose positive weights are made from the state."""

    def __init__(self, agents: int, state_size: int, size: int) -> None:
        super().__init__()
        self._sizes = [agents * size, size, size, 1]
        hidden = MLP(state_size, [2 * size])
        last = linear(hidden.size, sum(self._sizes), gain=0.1)
        # It starts as about a sum, away from the kink of the absolute value.
        first, _, second, _ = last.bias.data.split(self._sizes)
        first.fill_(1)
        second.fill_(1)
        self.hypernetwork = Tower(hidden, last)

    def forward(self, values: Tensor, state: Tensor) -> Tensor:
        """[..., agent] and [..., column] to [...]."""
        first, bias, second, offset = self.hypernetwork(state).split(self._sizes, -1)
        weights = first.abs().unflatten(-1, (values.shape[-1], -1))
        hidden = F.elu((values.unsqueeze(-1) * weights).sum(-2) + bias)
        return (hidden * second.abs()).mean(-1) + offset.squeeze(-1)
