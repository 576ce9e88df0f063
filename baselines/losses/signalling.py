"""Positive signalling: a bias toward words that mean something (Eccles et al., 2019)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import Tensor

from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.distributed.group import sum_over_workers
from marl_comm.baselines.kernels.categorical import softmax
from marl_comm.baselines.losses.base import AuxiliaryLoss
from marl_comm.baselines.models.message_heads import by_word
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.rollout.batch import Batch

_MOST_JOINT = 1024  # runs of words whose frequencies are counted


@dataclass(frozen=True, kw_only=True)
class SignallingConfig(Config):
    signalling_certainty: float = setting(
        0.3,
        "How much a speaker's doubt counts, beside the variety of its messages",
        ge=0,
        search=(0.0, 0.8),
    )
    signalling_certainty_rise: float = setting(
        0.0, "What is added to signalling_certainty by the end of the run, evenly", ge=0
    )


class PositiveSignalling(AuxiliaryLoss):
    """Each speaker should use many messages, yet be sure of its message for each observation."""

    Config = SignallingConfig
    weight = 0.05
    needs_messages = True

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        head = config.parts.get("message_head")
        if spec.channel.on and head and not head.has_word_logits():
            raise ValueError(
                "the signalling loss needs a head with a logit for each word, such as gumbel; "
                "leave it out of losses, and positive_signalling off"
            )

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        channel = self.spec.channel
        logits = self.network.by_head("word_logits", 2, output.message_logits)
        probs, doubt = softmax(by_word(logits.flatten(0, 1), channel))  # [sample, agent, word, ...]
        # Nobody hears an episode's last message, so variety there would hide the lack of it before.
        active = (batch.active & ~batch.ended.unsqueeze(-1)).flatten(0, 1).unsqueeze(-1).float()
        counts = sum_over_workers(active.sum(0))  # [agent, 1]
        shares = (active / counts.clamp(min=1)).transpose(0, 1)
        # Words that are varied one by one may still all say the same, so they are taken jointly.
        together = max(1, int(math.log(_MOST_JOINT + 0.5, max(2, channel.symbols))))
        probs, total = probs.transpose(0, 1), sum_over_workers((doubt * active).sum())
        rise = self.config.signalling_certainty_rise * self.progress
        total = (self.config.signalling_certainty + rise) * total
        for words in probs.split(together, 2) if channel.length > together else [probs]:
            usage = _usage(words, shares)
            total = total + (counts * usage * (usage + 1e-8).log()).sum()
        return total / (channel.length * counts.sum().clamp(min=1))


def _usage(words: Tensor, shares: Tensor) -> Tensor:
    """How often each agent says each run of words, from [agent, sample, word, symbol]."""
    *first, last = words.unbind(2)
    joint = shares
    for word in first:
        joint = (joint.unsqueeze(-1) * word.unsqueeze(-2)).flatten(2)
    return sum_over_workers((joint.transpose(1, 2) @ last).flatten(1))
