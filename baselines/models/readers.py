"""Inbox readers: [..., slot, flag + message] to `size` features."""

import torch
from torch import Tensor, nn

from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.models.layers import linear
from marl_comm.core.worlds import Spec


class ConcatReader(nn.Module):
    """Every slot as it is. It tells senders apart, and fits one team size only."""

    def __init__(self, spec: Spec, config: Config, context: int) -> None:
        super().__init__()
        self.size = spec.inbox_size

    def forward(self, inbox: Tensor, context: Tensor) -> Tensor:
        return inbox.flatten(-2)


class MeanReader(nn.Module):
    """Whether anything arrived, and the mean of what did (Sukhbaatar et al., 2016)."""

    def __init__(self, spec: Spec, config: Config, context: int) -> None:
        super().__init__()
        self.size = 1 + spec.channel.width

    def forward(self, inbox: Tensor, context: Tensor) -> Tensor:
        total = inbox.sum(-2)  # an empty slot is all zeros
        return total / total[..., :1].detach().clamp(min=1)


class AttentionReader(nn.Module):
    """A message is a key and a value, and the receiver's query weighs them (Das et al., 2019)."""

    def __init__(self, spec: Spec, config: Config, context: int) -> None:
        super().__init__()
        self.query = linear(context, config.key_size)
        self.size = 1 + spec.channel.width - config.key_size

    def forward(self, inbox: Tensor, context: Tensor) -> Tensor:
        # With the many agents last, torch vectorises over them, nearly three times as fast.
        slots = inbox.flatten(0, -3).flatten(1).t().contiguous().unflatten(0, inbox.shape[-2:])
        query = self.query(context).flatten(0, -2).t().contiguous()
        flag, key, value = slots.split([1, len(query), self.size - 1], 1)
        match = (key * (query / len(query) ** 0.5)).sum(1, keepdim=True)
        weights = match.masked_fill(flag == 0, -1e9).softmax(0)
        heard = torch.cat([(weights * flag).sum(0), (weights * value).sum(0)])
        return heard.t().unflatten(0, inbox.shape[:-2])


Reader = ConcatReader | MeanReader | AttentionReader
READERS: dict[str, type[Reader]] = {
    "concat": ConcatReader,
    "mean": MeanReader,
    "attention": AttentionReader,
}


def make_reader(spec: Spec, config: Config, context: int) -> Reader:
    """The config's reader, for an agent with `context` features of its own."""
    return READERS[config.reader if spec.channel.on else "concat"](spec, config, context)
