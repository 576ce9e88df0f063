"""Values for messages of several words, which are far too many to try one by one."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.models.action_heads import QValues
from marl_comm.core.worlds import Spec


class WordValues(QValues):
    """The network values silence and each word in each place. A message has its words' mean.

    So what is learned of one message carries over to all that share a word with it.
    """

    def __init__(self, spec: Spec, moves: int) -> None:
        channel = spec.channel
        super().__init__(spec, moves, 1 + channel.width)
        places = channel.symbols ** torch.arange(channel.length - 1, -1, -1)
        words = torch.arange(channel.num_messages)[:, None] // places % channel.symbols
        shares = F.one_hot(words, channel.symbols).flatten(1) / channel.length
        self._shares = torch.block_diag(torch.ones(1, 1), shares)  # [1 + message, speech]

    def message_values(self, logits: Tensor) -> Tensor:
        """From [..., speech] to [..., 1 + message]."""
        return logits @ self._shares.to(logits.device).T

    def parts(self, logits: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        of_move, of_words = super().parts(logits, mask)
        return of_move, self.message_values(of_words) if self.speeches else of_words

    def sample_speech(self, logits: Tensor, *how: Any, **named: Any) -> tuple[Tensor, Tensor]:
        return super().sample_speech(self.message_values(logits), *how, **named)

    def values(self, logits: Tensor, move: Tensor, speech: Tensor) -> Tensor:
        of_words = logits[..., self.moves :].unflatten(-1, (-1, self.speeches))
        shares = self._shares.to(logits.device)[speech.reshape(*move.shape, -1)]
        return torch.cat([logits.gather(-1, move.unsqueeze(-1)), (of_words * shares).sum(-1)], -1)
