"""Message heads: from a network's outputs to a message, in a way that gradients can pass.

`soft` is the differentiable message, as wide as an inbox slot. `hard` is what is sent. Both take
the same noise, which is recorded, so that an update can make the message again.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.config.settings import Config
from marl_comm.core.channel import Channel


def gumbel(rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
    """Standard Gumbel noise: the argmax of logits plus this is a sample of their softmax."""
    return (
        torch.from_numpy(rng.random(shape, np.float32))
        .clamp_(min=1e-12)
        .log_()
        .neg_()
        .log_()
        .neg_()
    )


class VectorHead:
    """Real numbers, through tanh (Simões, Lau and Reis, 2020)."""

    def __init__(self, channel: Channel, config: Config) -> None:
        self.channel, self.config = channel, config

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return torch.zeros(*shape, 0)

    def soft(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return torch.tanh(outputs)

    def hard(self, outputs: Tensor, noise: Tensor, training: bool) -> Tensor:
        return self.soft(outputs, noise)


class BitHead(VectorHead):
    """The DRU of Foerster et al. (2016): a noisy sigmoid in training, a hard bit in play.

    Bits are -1 and 1, since a vector of zeros is silence.
    """

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(rng.standard_normal((*shape, self.channel.width), np.float32))

    def soft(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return 2 * torch.sigmoid(outputs + (self.config.dru_sigma or 0) * noise) - 1

    def hard(self, outputs: Tensor, noise: Tensor, training: bool) -> Tensor:
        return self.soft(outputs, noise) if training else torch.where(outputs > 0, 1.0, -1.0)


class GumbelHead(VectorHead):
    """Words, by the straight-through Gumbel softmax (Jang, Gu and Poole, 2017)."""

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return gumbel(rng, (*shape, self.channel.width))

    def soft(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return (self._words(outputs + noise) / self.config.temperature).softmax(-1).flatten(-2)

    def hard(self, outputs: Tensor, noise: Tensor, training: bool) -> Tensor:
        words = self._words(outputs + noise).argmax(-1)
        return F.one_hot(words, self.channel.symbols).flatten(-2).float()

    def _words(self, logits: Tensor) -> Tensor:
        return logits.unflatten(-1, (self.channel.length, self.channel.symbols))


def make_message_head(channel: Channel, config: Config) -> VectorHead | None:
    """The head for this channel; none if it is off, or if words are actions."""
    if not channel.on or config.update == "dqn":
        return None
    if channel.symbols:
        return GumbelHead(channel, config)
    return (VectorHead if config.dru_sigma is None else BitHead)(channel, config)


def message_numbers(one_hot: Tensor, channel: Channel) -> Tensor:
    """From one-hot words [..., length * symbols] to the numbers, from 1, that a channel takes."""
    words = one_hot.unflatten(-1, (channel.length, channel.symbols)).argmax(-1)
    places = torch.arange(channel.length - 1, -1, -1, device=words.device)
    return 1 + (words * channel.symbols**places).sum(-1)
