"""Gradients through the channel."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.kernels.inbox import to_senders
from marl_comm.baselines.kernels.plain import is_backward_supported, is_supported
from marl_comm.core.worlds import Spec


class Route(NamedTuple):
    """Where the messages in one exchange's inboxes came from."""

    said: Tensor  # [message, width]: all that was said, in a row
    source: Tensor  # [..., agent, slot]: the message that filled the slot, or below 0
    summed: Tensor  # [..., agent, slot]

    @classmethod
    def of(cls, spec: Spec, said: Tensor, origin: Tensor, summed: Tensor, lag: int) -> "Route":
        """From messages [time, env, agent, address * width] to the inboxes of `lag` steps later."""
        steps, envs, agents, _ = origin.shape
        worlds = torch.arange(-lag * envs, (steps - lag) * envs, device=origin.device).int()
        source = origin + (worlds * agents).view(steps, envs, 1, 1)
        if spec.addresses:
            address_of = torch.tensor(spec.address_of, dtype=torch.int32, device=origin.device)
            listener = torch.arange(agents, device=origin.device)[:, None]
            source = source * spec.addresses + address_of[origin.long(), listener]
        rows = said.reshape(-1, spec.channel.width)
        return cls(rows, source.masked_fill_(origin < 0, -1), summed)

    def after(self, steps: int) -> "Route":
        """Into the inboxes of the later steps alone."""
        return Route(self.said, self.source[steps:], self.summed[steps:])


def through_channel(said: Tensor, inbox: Tensor, source: Tensor, summed: Tensor) -> Tensor:
    """The recorded `inbox`, whose gradient flows back to the messages that filled it.

    Going forward it is exactly what the receivers saw, so PPO's ratio starts at 1 however the
    speakers have changed. Going backward, rounding, noise, flips and the clip pass the gradient
    unchanged, a lost message passes none, and a jumble passes it to whoever was really heard.

    inbox [..., slot, 1 + width]; the others as in `Route`.
    """
    if is_supported(said, inbox):
        return _Route.apply(said, inbox, source, summed)
    sent = said[source.clamp(min=0)] * (source >= 0).unsqueeze(-1)
    sent = torch.where(summed.unsqueeze(-1), sent.sum(-2, keepdim=True), sent)
    return inbox + F.pad(sent - sent.detach(), (1, 0))


class _Route(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, said: Tensor, inbox: Tensor, source: Tensor, summed: Tensor) -> Tensor:
        ctx.save_for_backward(source, summed)
        ctx.messages = len(said)
        return inbox.view_as(inbox)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        source, summed = ctx.saved_tensors
        of_slot = gradients[0]
        if summed.any():
            of_sums = of_slot * summed.unsqueeze(-1)
            of_slot = of_slot - of_sums + of_sums.sum(-2, keepdim=True)
        if is_backward_supported([of_slot]):
            return to_senders(of_slot, source, ctx.messages), None, None, None
        # Row 0 takes the empty slots, and column 0 the flags. Both are dropped.
        links, rows = of_slot.flatten(0, -2), source.flatten().clamp(min=-1) + 1
        total = links.new_zeros(1 + ctx.messages, links.shape[-1]).index_add(0, rows, links)
        return total[1:, 1:], None, None, None
