"""Gradients through the channel."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.kernels.inbox import to_senders
from marl_comm.baselines.kernels.plain import direct_apply, is_backward_supported, is_supported
from marl_comm.baselines.models.rows import Rows
from marl_comm.core.worlds import Spec


class Route(NamedTuple):
    """Where the messages in one exchange's inboxes came from."""

    said: Tensor  # [message, width]: all that was said, in a row
    source: Tensor  # [..., agent, slot]: the message that filled the slot, or below 0
    summed: Tensor | None  # [..., agent, slot], on a channel that can put a sum in a slot

    @classmethod
    def of(cls, spec: Spec, said: Tensor, origin: Tensor, summed: Tensor, lag: int) -> "Route":
        """From messages [time, env, agent, address * width] to the inboxes of `lag` steps later."""
        steps, envs, agents, _ = origin.shape
        first, stop = -lag * envs * agents, (steps - lag) * envs * agents
        worlds = torch.arange(first, stop, agents, dtype=torch.int32, device=origin.device)
        source = origin + worlds.view(steps, envs, 1, 1)
        if spec.addresses:
            address_of = torch.tensor(spec.address_of, dtype=torch.int32, device=origin.device)
            listener = torch.arange(agents, device=origin.device)[:, None]
            source = source * spec.addresses + address_of[origin.long(), listener]
        rows, sums = (
            said.reshape(-1, spec.channel.width),
            spec.channel.jumble and spec.channel.vector,
        )
        return cls(rows, source.masked_fill_(origin < 0, -1), summed if sums else None)

    def after(self, steps: int) -> "Route":
        """Into the inboxes of the later steps alone."""
        summed = None if self.summed is None else self.summed[steps:]
        return Route(self.said, self.source[steps:], summed)


def through_channel(route: Route, inbox: Tensor, rows: Rows) -> list[Tensor]:
    """Each network's part of the recorded `inbox`, whose gradient flows back to the speakers.

    Going forward it is exactly what the receivers saw, so PPO's ratio starts at 1 however the
    speakers have changed. Going backward, rounding, noise, flips and the clip pass the gradient
    unchanged, a lost message passes none, and a jumble passes it to whoever was really heard.
    """
    inboxes, sources = rows.split(inbox), rows.split(route.source)
    sums = [None] * len(inboxes) if route.summed is None else rows.split(route.summed)
    return [routed(route.said, *part) for part in zip(inboxes, sources, sums, strict=True)]


def routed(said: Tensor, inbox: Tensor, source: Tensor, summed: Tensor | None) -> Tensor:
    """One such part: inbox [..., slot, 1 + width], and the others as in `Route`."""
    if is_supported(said, inbox):
        return _apply(said, inbox, source, summed)
    sent = said[source.clamp(min=0)] * (source >= 0).unsqueeze(-1)
    if summed is not None:
        sent = torch.where(summed.unsqueeze(-1), sent.sum(-2, keepdim=True), sent)
    return inbox + F.pad(sent - sent.detach(), (1, 0))


class _Route(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, said: Tensor, inbox: Tensor, source: Tensor, summed: Any) -> Tensor:
        ctx.route = source, summed, said.shape[0]
        return inbox.view_as(inbox)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        source, summed, messages = ctx.route
        of_slot = gradients[0]
        if summed is not None:
            of_sums = of_slot * summed.unsqueeze(-1)
            of_slot = of_slot - of_sums + of_sums.sum(-2, keepdim=True)
        if is_backward_supported([of_slot]):
            return to_senders(of_slot, source, messages), None, None, None
        # Row 0 takes the empty slots, and column 0 the flags. Both are dropped.
        links, rows = of_slot.flatten(0, -2), source.flatten().clamp(min=-1) + 1
        total = links.new_zeros(1 + messages, links.shape[-1]).index_add(0, rows, links)
        return total[1:, 1:], None, None, None


_apply = direct_apply(_Route)
