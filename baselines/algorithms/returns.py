"""Returns and advantages, as pure functions of tensors [time, ...].

`next_values` is the value after each step: 0 where the rules ended the episode, and the final
state's where `max_cycles` did. `not_done` is false where the next step is another episode's.
"""

import torch
from torch import Tensor, nn

from marl_comm.baselines.group import current_group


def discounted_sums(terms: Tensor, decay: Tensor) -> Tensor:
    """sums[t] = terms[t] + decay[t] * sums[t + 1]."""
    sums = terms.clone()
    for t in reversed(range(len(terms) - 1)):
        sums[t].addcmul_(decay[t], sums[t + 1])
    return sums


def gae(
    rewards: Tensor, values: Tensor, next_values: Tensor, not_done: Tensor, gamma: float, lam: float
) -> Tensor:
    """Generalised advantage estimates (Schulman et al., 2016). `lam` = 1 gives n-step returns."""
    return discounted_sums(rewards + gamma * next_values - values, gamma * lam * not_done)


def vtrace(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    not_done: Tensor,
    ratios: Tensor,
    gamma: float,
    lam: float = 1.0,
    rho_max: float = 1.0,
    trace_max: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """Value targets and policy advantages (Espeholt et al., 2018).

    `ratios` are the learner's probabilities of the actions over the behaviour's.
    """
    rho, errors = ratios.clamp(max=rho_max), rewards + gamma * next_values - values
    gaps = discounted_sums(rho * errors, gamma * lam * ratios.clamp(max=trace_max) * not_done)
    later_gaps = torch.cat([gaps[1:], torch.zeros_like(gaps[:1])])
    return values + gaps, rho * (errors + gamma * not_done * later_gaps)


def clip_rewards(rewards: Tensor, kind: str) -> Tensor:
    """The two clippings of Espeholt et al. (2018), or none."""
    if kind == "unit":
        return rewards.clamp(-1, 1)
    if kind == "soft":
        return 5 * torch.tanh(rewards / 5) * torch.where(rewards < 0, 0.3, 1.0)
    return rewards


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean over the agents in play; 0 if there are none. Axes before the mask's are kept.

    Within an update that has workers, it is the mean over the agents of them all.
    """
    total, count = (values * mask).flatten(-mask.dim()).sum(-1), int(mask.count_nonzero())
    if group := current_group():
        total, count = group.total(total, count)
    return total / max(1, count)


def standardised(values: Tensor, mask: Tensor) -> Tensor:
    """Zero mean and unit variance over the agents in play."""
    centred = values - masked_mean(values, mask)
    return centred / (masked_mean(centred.square(), mask).sqrt() + 1e-6)


class RunningSize(nn.Module):
    """The root mean square of the latest values that it was shown; 1 while they are all 0."""

    _sums: Tensor  # of the mean squares, and of their weights

    def __init__(self, decay: float = 0.95) -> None:
        super().__init__()
        self.decay = decay
        self.register_buffer("_sums", torch.zeros(2, dtype=torch.float64))

    def add(self, values: Tensor, mask: Tensor) -> None:
        """Take in a batch. Each earlier one then counts `decay` times as much as it did.

        One of zeros is passed over, or after a long wait a reward would be of no bounded size.
        """
        if square := masked_mean(values.double().square(), mask).item():
            self._sums.mul_(self.decay).add_(self._sums.new_tensor([square, 1]))

    @property
    def size(self) -> float:
        square, weight = self._sums.tolist()
        return (square / weight) ** 0.5 if square > 0 else 1.0
