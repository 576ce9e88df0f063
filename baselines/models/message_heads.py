"""Message heads: from a speaker's logits to a message, in a way that gradients can pass."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.config.registry import register_message_head
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.models.layers import Module
from marl_comm.baselines.models.sampling import gumbel
from marl_comm.core.channel import Channel
from marl_comm.core.settings import setting
from marl_comm.core.worlds import Spec


class MessageHead(Module):
    """One for each agent network. It speaks for that agent, and embeds what that agent hears.

    A message is [..., width], as in an inbox slot: real numbers in [-1, 1], or one-hot words.
    """

    kind = "message head"
    gives_word_logits: ClassVar[bool] = False
    """Whether its logits are those of a softmax over the symbols of each word."""

    def __init__(self, spec: Spec, config: Any) -> None:
        super().__init__(spec, config)
        self.channel = spec.channel
        self.size = spec.channel.width
        """The logits that it takes from the speaker."""
        self.embedding_size = spec.channel.width
        """The features that `embed` gives."""

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        """[*shape, any size]. It is recorded, so that an update can make the message again."""
        return torch.zeros(*shape, 0)

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        """The message that carries the listeners' gradient back to the logits."""
        raise NotImplementedError

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        """What goes into the channel. Of each word's columns, the largest names the word."""
        return self(logits, noise)

    def embed(self, messages: Tensor) -> Tensor:
        """What a listener makes of messages, as [..., embedding_size]."""
        return messages

    def extras(self, logits: Tensor) -> dict[str, Tensor]:
        """Anything more for a loss, as [..., agent, column]. It becomes `NetworkOutput.extras`."""
        return {}

    def log_prob(self, logits: Tensor, message: Tensor) -> Tensor:
        """Of a message that was sent, as [...]. Only `message_policy` needs it."""
        raise NotImplementedError

    @classmethod
    def has_log_prob(cls) -> bool:
        """Whether its messages can be learned as actions."""
        return cls.log_prob is not MessageHead.log_prob


@dataclass(frozen=True, kw_only=True)
class VectorConfig(Config):
    message_noise: float = setting(
        0.3, "With message_policy, the Gaussian sigma by which vectors explore", gt=0
    )


class VectorHead(MessageHead):
    """Real numbers, through tanh (Simões, Lau and Reis, 2020)."""

    Config = VectorConfig

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if not spec.channel.vector:
            raise ValueError("the vector head sends no words; set the channel's vector")

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        size = self.size if self.config.message_policy else 0
        return torch.from_numpy(rng.standard_normal((*shape, size), np.float32))

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        return torch.tanh(logits + self.config.message_noise * noise if noise.numel() else logits)

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        return self.forward(logits, noise if training else noise[..., :0])

    def log_prob(self, logits: Tensor, message: Tensor) -> Tensor:
        """Of the Gaussian before the tanh, less a constant. Past the clamp, all look alike."""
        edge = 1 - 1e-6
        drawn = message.clamp(-edge, edge).atanh()
        mean = logits.clamp(-math.atanh(edge), math.atanh(edge))
        return -0.5 * ((drawn - mean) / self.config.message_noise).square().sum(-1)


@dataclass(frozen=True, kw_only=True)
class BitConfig(Config):
    dru_sigma: float | None = setting(
        None, "Make each number of a vector a bit, with this much noise in training", ge=0
    )


class BitHead(MessageHead):
    """The DRU of Foerster et al. (2016): a noisy sigmoid in training, a hard bit in play.

    Bits are -1 and 1, since a vector of zeros is silence.
    """

    Config = BitConfig

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if not spec.channel.vector:
            raise ValueError("soft bits cannot cross a symbol channel; set the channel's vector")

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(rng.standard_normal((*shape, self.size), np.float32))

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        return 2 * torch.sigmoid(logits + (self.config.dru_sigma or 0) * noise) - 1

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        return self(logits, noise) if training else torch.where(logits > 0, 1.0, -1.0)


@dataclass(frozen=True, kw_only=True)
class GumbelConfig(Config):
    temperature: float = setting(1.0, "Of the Gumbel softmax that trains symbols", gt=0)


class GumbelHead(MessageHead):
    """Words, by the straight-through Gumbel softmax (Jang, Gu and Poole, 2017)."""

    Config = GumbelConfig
    gives_word_logits = True

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if not spec.channel.symbols:
            raise ValueError("the gumbel head sends words; set the channel's symbols")

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return gumbel(rng, (*shape, self.size))

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        words = by_word(logits + noise, self.channel)
        return (words / self.config.temperature).softmax(-1).flatten(-2)

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        words = by_word(logits + noise, self.channel).argmax(-1)
        return F.one_hot(words, self.channel.symbols).flatten(-2).float()

    def log_prob(self, logits: Tensor, message: Tensor) -> Tensor:
        return (by_word(logits, self.channel).log_softmax(-1).flatten(-2) * message).sum(-1)


def by_word(columns: Tensor, channel: Channel) -> Tensor:
    """[..., length * symbols] as [..., length, symbols]."""
    return columns.unflatten(-1, (channel.length, channel.symbols))


register_message_head("vector", VectorHead)
register_message_head("bits", BitHead)
register_message_head("gumbel", GumbelHead)
