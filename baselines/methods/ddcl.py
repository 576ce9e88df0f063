"""DDCL (Kapoor et al., 2025): dithered rounding with an unbiased gradient, and a price on bits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm import parts
from marl_comm.parts import Batch, NetworkOutput, Spec, setting


@dataclass(frozen=True, kw_only=True)
class DDCLConfig(parts.Config):
    ddcl_step: float = setting(
        0.25, "On a channel of vectors, the width of a bin that numbers are rounded to", gt=0, le=1
    )


class DDCLHead(parts.MessageHead):
    """Each number of a signal gets uniform noise of one bin's width, and is rounded to its bin.

    In a vector, the noise is then taken off again, as by a listener that drew the same. The error
    is uniform and independent of the signal. A word is the bin alone, whose mean is the signal.
    Either way, the gradient of the signal is that of the message's mean.
    """

    Config = DDCLConfig
    losses = ("ddcl_bits",)
    noise_distribution = "random"
    levels: Tensor  # [symbol]: what each word stands for

    def __init__(self, spec: Spec, config: Any) -> None:
        super().__init__(spec, config)
        self.step, self.reach = config.ddcl_step, 1 - config.ddcl_step / 2
        if symbols := self.channel.symbols:
            self.step, self.reach = 2 / (symbols - 1), 1.0
            self.size = self.embedding_size = self.channel.length
            self.register_buffer("levels", torch.linspace(-1, 1, symbols), persistent=False)

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if spec.channel.symbols == 1:
            raise ValueError("the ddcl head needs two bins; raise the channel's symbols")

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(rng.random((*shape, self.size), np.float32))

    def signal(self, logits: Tensor) -> Tensor:
        """Bounded, so that with its error it stays within what a channel carries."""
        return self.reach * torch.tanh(logits)

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        signal = self.signal(logits)
        carrier = signal - signal.detach()
        if self.channel.symbols:  # so that `embed` gives each word's level this very gradient
            carrier = (carrier.unsqueeze(-1) * self.levels / self.levels.square().sum()).flatten(-2)
        return self._rounded(signal.detach(), noise) + carrier

    def _rounded(self, signal: Tensor, noise: Tensor) -> Tensor:
        dither = noise - noise.round()  # within half a bin, and none for greedy play's zeros
        if not (symbols := self.channel.symbols):
            bins = (signal / self.step + dither).floor()
            return (self.step * (bins + 0.5 - dither)).clamp(-1, 1)
        words = ((signal + 1) / self.step + dither).round().clamp(0, symbols - 1).unsqueeze(-1)
        return (words == torch.arange(symbols, device=words.device)).flatten(-2).to(signal.dtype)

    def embed(self, messages: Tensor) -> Tensor:
        if not self.channel.symbols:
            return messages
        return (messages.unflatten(-1, (self.size, -1)) * self.levels).sum(-1)

    def extras(self, logits: Tensor) -> dict[str, Tensor]:
        return {"bits": torch.log2(2 * self.signal(logits).abs() / self.step + 1)}


class DDCLBits(parts.AuxiliaryLoss):
    """A bound on the bits of a message, in a code that is shorter for bins nearer to 0."""

    weight = 1e-3
    needs_messages = True

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if spec.channel.on and not issubclass(config.parts.get("message_head", object), DDCLHead):
            raise ValueError(
                "the ddcl_bits loss prices the bins of the ddcl head; choose that message_head, "
                "or leave it out of losses"
            )

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        return output.extras["bits"].sum(-1) * batch.message.ne(0).any(-1)


parts.register_message_head("ddcl", DDCLHead)
parts.register_loss("ddcl_bits", DDCLBits)
