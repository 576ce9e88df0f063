"""Message heads: from a speaker's logits to a message, in a way that gradients can pass."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.config.registry import register_message_head
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.kernels.categorical import argmax, softmax
from marl_comm.baselines.kernels.plain import direct_apply, is_supported
from marl_comm.baselines.kernels.tanh import tanh
from marl_comm.baselines.models.codebook import grid_codebook
from marl_comm.baselines.models.layers import Module, affine, one_hot
from marl_comm.baselines.models.noise import gumbel
from marl_comm.core.channel import Channel
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec

_NEIGHBOUR_LOGIT = 8.0  # how far a quantised word is ahead of the next, at its very point


class MessageHead(Module):
    """One for each agent network. It speaks for that agent, and embeds what that agent hears.

    A message is [..., width], as in an inbox slot: real numbers in [-1, 1], or one-hot words
    side by side.
    """

    kind = "message head"
    noise_distribution: str | None = None
    """For an export: the method of NumPy's `Generator` that `sample_noise` draws by."""
    losses: ClassVar[tuple[str, ...]] = ()
    """The names of losses that come with it, unless the user gives `losses`."""

    def __init__(self, spec: Spec, config: Any) -> None:
        super().__init__(spec, config)
        self.channel = spec.channel
        self.size = spec.channel.width
        """The logits that it takes from the speaker."""
        self.embedding_size = spec.channel.width
        """The features that `embed` gives."""

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        """The head's randomness, as a float32 tensor [*shape, any size] on the CPU.

        `shape` is the leading axes, such as (env, agent), and one head draws for the whole team.
        The noise is recorded, so that an update can make the same message again.
        """
        return torch.zeros(*shape, 0)

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        """The message that carries the listeners' gradient back to the logits.

        Listeners always hear what `send` gave. So a step that has no gradient, such as rounding,
        can be left to `send`, and the gradient then passes straight through it.
        """
        raise NotImplementedError

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        """What goes into the channel. Of each word's columns, the largest names the word."""
        return self(logits, noise)

    def embed(self, messages: Tensor) -> Tensor:
        """What a listener makes of messages, as [..., embedding_size]."""
        return messages

    def embed_inbox(self, inbox: Tensor) -> Tensor:
        """`embed` for each slot that holds a message, after its flag."""
        flag = inbox[..., :1]
        return torch.cat([flag, self.embed(inbox[..., 1:]) * flag], -1)

    def extras(self, logits: Tensor) -> dict[str, Tensor]:
        """Anything more for a loss, as [..., agent, column]. It becomes `NetworkOutput.extras`."""
        return {}

    def log_prob(self, logits: Tensor, message: Tensor) -> Tensor:
        """Of a message that was sent, as [...]. Only `message_policy` needs it."""
        raise NotImplementedError

    def word_logits(self, logits: Tensor) -> Tensor:
        """Of a softmax over each word's symbols, as [..., width]. Only `signalling` needs it."""
        raise NotImplementedError

    @classmethod
    def has_embedding(cls) -> bool:
        """Whether listeners read something other than the message as it arrived."""
        return cls.embed is not MessageHead.embed

    @classmethod
    def has_word_logits(cls) -> bool:
        """Whether it draws each word from a softmax."""
        return cls.word_logits is not MessageHead.word_logits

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
    noise_distribution = "standard_normal"

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if not spec.channel.vector:
            raise ValueError("the vector head sends no words; set the channel's vector")

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        size = self.size if self.config.message_policy else 0
        return torch.from_numpy(rng.standard_normal((*shape, size), np.float32))

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        return tanh(logits + self.config.message_noise * noise if noise.numel() else logits)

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
    dru_sigma: float = setting(
        0.0, "Gaussian sigma added to each bit's logit in training", ge=0, search=(0.0, 4.0)
    )
    dru_start: float = setting(
        1.0, "The share of dru_sigma at the start; it grows evenly to all of it", ge=0, le=1
    )


class BitHead(MessageHead):
    """The DRU of Foerster et al. (2016): a noisy sigmoid in training, a hard bit in play.

    Bits are -1 and 1, since a vector of zeros is silence.
    """

    Config = BitConfig
    noise_distribution = "standard_normal"

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if not spec.channel.vector:
            raise ValueError("soft bits cannot cross a symbol channel; set the channel's vector")

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        share = 1 - (1 - self.config.dru_start) * (1 - self.progress)
        return share * torch.from_numpy(rng.standard_normal((*shape, self.size), np.float32))

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        return 2 * torch.sigmoid(logits + self.config.dru_sigma * noise) - 1

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        return self(logits, noise) if training else torch.where(logits > 0, 1.0, -1.0)


@dataclass(frozen=True, kw_only=True)
class WordConfig(Config):
    temperature: float = setting(
        1.0, "Of the softmax that trains words, at the start", gt=0, search=(0.5, 2.0)
    )
    temperature_end: float = setting(
        1.0, "The share of temperature that is left at the end; it falls geometrically", gt=0
    )


class WordHead(MessageHead):
    """Draws each word from the softmax of `word_logits`."""

    Config: ClassVar[type[Config]] = WordConfig
    noise_distribution = "gumbel"

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if not spec.channel.symbols:
            raise ValueError(
                f"the {config.message_head} head sends words; set the channel's symbols"
            )

    @property
    def temperature(self) -> float:
        return self.config.temperature * self.config.temperature_end**self.progress

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return gumbel(rng, (*shape, self.channel.width))

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        words = argmax(by_word(self.word_logits(logits) + noise, self.channel))
        return one_hot(words, self.channel.symbols).flatten(-2)

    def log_prob(self, logits: Tensor, message: Tensor) -> Tensor:
        of_words = by_word(self.word_logits(logits), self.channel).log_softmax(-1)
        return (of_words.flatten(-2) * message).sum(-1)


class GumbelHead(WordHead):
    """Words, by the straight-through Gumbel softmax (Jang, Gu and Poole, 2017)."""

    def word_logits(self, logits: Tensor) -> Tensor:
        return logits

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        return softmax(by_word((logits + noise) / self.temperature, self.channel))[0].flatten(-2)


@dataclass(frozen=True, kw_only=True)
class QuantisedConfig(WordConfig):
    code_levels: int = setting(5, "The most levels of one number of a quantised code", ge=2)


class QuantisedHead(WordHead):
    """A word is the point of a grid nearest to a few numbers, which take the gradient as they are.

    That is finite scalar quantisation (Mentzer et al., 2024). A listener reads the word's point.
    In training, a neighbouring word is sometimes drawn in its place.
    """

    Config = QuantisedConfig
    codebook: Tensor  # [symbol, dimension]

    def __init__(self, spec: Spec, config: Any) -> None:
        super().__init__(spec, config)
        codebook = torch.from_numpy(grid_codebook(self.channel.symbols, config.code_levels))
        self.register_buffer("codebook", codebook, persistent=False)
        length = self.channel.length
        self.size = self.embedding_size = length * codebook.shape[1]
        gap = min(2 / max(1, len(axis.unique()) - 1) for axis in codebook.T)
        # Each way between words and points is one fixed linear map, of a whole message.
        to_points = torch.block_diag(*[codebook.T] * length)
        nearness = torch.cat([2 * to_points, -to_points.square().sum(0, keepdim=True)])
        self._maps = {
            "points": (to_points, torch.zeros(self.size)),
            "slot": (torch.block_diag(torch.ones(1, 1), to_points), torch.zeros(1 + self.size)),
            "words": (to_points.pinverse().contiguous(), torch.zeros(self.channel.width)),
            "nearness": (nearness[:-1].T.contiguous(), nearness[-1]),
        }
        self._sharpness = _NEIGHBOUR_LOGIT / gap**2

    def word_logits(self, logits: Tensor) -> Tensor:
        nearness = affine(_confined(logits), *self._maps["nearness"])
        return nearness * (self._sharpness / self.temperature)

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        return affine(_confined(logits), *self._maps["words"])

    def send(self, logits: Tensor, noise: Tensor, training: bool) -> Tensor:
        return super().send(logits, noise if training else noise * 0, training)

    def embed(self, messages: Tensor) -> Tensor:
        return affine(messages, *self._maps["points"])

    def embed_inbox(self, inbox: Tensor) -> Tensor:
        linear = type(self).embed is QuantisedHead.embed
        return affine(inbox, *self._maps["slot"]) if linear else super().embed_inbox(inbox)


def _confined(values: Tensor) -> Tensor:
    if not values.requires_grad:
        return values.clamp(-1, 1)
    return direct_apply(_Confine)(values) if is_supported(values) else _Confine.apply(values)


class _Confine(torch.autograd.Function):
    """Clamps to [-1, 1]. Past the edge, only a gradient that leads back passes.

    Behind a tanh, listeners push every code out to a corner, from which none returns.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(values: Tensor) -> Tensor:
        return values.clamp(-1, 1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        [values], [gradient] = ctx.saved_tensors, gradients
        return gradient * ((values.abs() < 1) | (gradient * values > 0))


def by_word(columns: Tensor, channel: Channel) -> Tensor:
    """[..., length * symbols] as [..., length, symbols]."""
    return columns.unflatten(-1, (channel.length, channel.symbols))


register_message_head("vector", VectorHead)
register_message_head("bits", BitHead)
register_message_head("gumbel", GumbelHead)
register_message_head("quantised", QuantisedHead)
