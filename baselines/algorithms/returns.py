"""Returns and advantages, as pure functions of tensors [time, ...].

`next_values` is the value after each step: 0 where the rules ended the episode, and the final
state's where `max_cycles` did. `not_done` is false where the next step is another episode's.
"""

import torch
from torch import Tensor, nn

from marl_comm.baselines.distributed.group import current_group
from marl_comm.baselines.kernels.scalars import (
    Scalar,
    as_vector,
    count_of,
    maximum,
    scalar,
    scalars,
    where,
)
from marl_comm.baselines.kernels.scan import discounted_sums

_MOMENT_DECAY = 0.9

Moments = tuple[Scalar, Scalar]  # of returns: the mean, and the mean square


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


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean over the agents in play; 0 if there are none. Axes before the mask's are kept.

    Within an update that has workers, it is the mean over the agents of them all.
    """
    total, count = (values * mask).flatten(-mask.dim()).sum(-1), count_of(mask)
    if group := current_group():
        total, count = group.total(total, int(count))
    return total / maximum(count, 1)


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
        square = scalar(masked_mean(values.double().square(), mask))
        new = as_vector([square, 1.0], self._sums)
        self._sums.copy_(where(square > 0, self.decay * self._sums + new, self._sums))

    @property
    def size(self) -> Scalar:
        square, weight = scalars(self._sums)
        return where(square > 0, (square / maximum(weight, 1.0)) ** 0.5, 1.0)


class ReturnScale:
    """The running moments of returns, by which a critic's values are standardised."""

    def __init__(self, held: Tensor) -> None:
        self.held = held
        """float64: whether there are any yet, and the two moments."""

    def mean_and_spread(self, moments: Moments | None = None) -> tuple[Scalar, Scalar]:
        """Of the returns so far, or of these `moments`."""
        known, mean, square = scalars(self.held) if moments is None else (1.0, *moments)
        return mean, where(known > 0, maximum(square - mean**2, 1e-4) ** 0.5, 1.0)

    @torch.no_grad()
    def moved_toward(self, returns: Tensor, active: Tensor) -> Moments:
        """What the moments would be after these returns."""
        known, *before = scalars(self.held)
        now = scalars(masked_mean(torch.stack([returns, returns.square()]), active))
        kept = _MOMENT_DECAY * known
        mean, square = (kept * old + (1 - kept) * new for old, new in zip(before, now, strict=True))
        return mean, square

    def keep(self, moments: Moments | None, known: Scalar = 1.0) -> None:
        numbers = [0.0] * 3 if moments is None else [known, *moments]
        self.held.copy_(as_vector(numbers, self.held))
