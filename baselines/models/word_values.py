"""Values for messages of several words, which are far too many to try one by one."""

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
        self.speech_choices = len(self._shares)

    def speech_logits(self, columns: Tensor) -> Tensor:
        """The values of silence and of each whole message."""
        return columns @ self._shares.to(columns.device).T

    def values(self, logits: Tensor, move: Tensor, speech: Tensor) -> Tensor:
        of_words = logits[..., self.moves :].unflatten(-1, (-1, self.speeches))
        shares = self._shares.to(logits.device)[speech.reshape(*move.shape, -1)]
        return torch.cat([logits.gather(-1, move.unsqueeze(-1)), (of_words * shares).sum(-1)], -1)
