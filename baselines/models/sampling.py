"""Drawing from logits, with a run's own generator."""

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels import categorical
from marl_comm.baselines.kernels.plain import is_supported


def gumbel(rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
    """Standard Gumbel noise: the argmax of logits plus this is a sample of their softmax."""
    uniform = torch.from_numpy(rng.random(shape, np.float32))
    return uniform.clamp_(min=1e-12).log_().neg_().log_().neg_()


def sample_categorical(
    logits: Tensor, rng: np.random.Generator, greedy: bool
) -> tuple[Tensor, Tensor]:
    """A choice for each row of logits, the likeliest or a sample, and its log-probability."""
    if is_supported(logits) and not (greedy or (logits.requires_grad and torch.is_grad_enabled())):
        return categorical.sample(logits, rng.random(logits.shape, np.float32))
    chosen = (logits if greedy else logits + gumbel(rng, logits.shape).to(logits.device)).argmax(-1)
    return chosen, evaluate_categorical(logits, chosen)[0]


def evaluate_categorical(logits: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability of each row's choice, and the row's entropy."""
    if is_supported(logits) and chosen.dtype is torch.int64 and chosen.shape == logits.shape[:-1]:
        return categorical.Evaluate.apply(logits, chosen)
    return categorical.evaluate_by_torch(logits, chosen)
