"""The networks' pass over a whole rollout, by which a listener's loss reaches a speaker."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from marl_comm.baselines.models import dialogue
from marl_comm.baselines.models.forward import ForwardPass, Routes
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.routing import Route

if TYPE_CHECKING:
    from marl_comm.baselines.models.team import TeamNetwork
    from marl_comm.baselines.rollout.batch import Batch, Rollout


def unroll(net: TeamNetwork, rollout: Rollout, with_next: bool) -> NetworkOutput:
    """All steps go at once, unless one needs the result of another."""
    routed = net.speaks and net.config.message_gradient and torch.is_grad_enabled()
    early = net.lag if routed else 0  # steps that are wanted only for their messages
    frames = rollout.span(early > 0, with_next)
    recurs = net.hidden_size and not net.networks[0].unrolls
    if not (recurs or (net.speaks_last and routed)):
        forward = _begin(net, frames, frames.entered if net.hidden_size else None)
        routes = _routes(net, frames, forward.messages, early) if routed else None
        output = forward.run(frames.inbox, routes, skip=early)
    elif routed and dialogue.takes(net, frames):
        output = dialogue.unroll(net, frames)
    else:
        output = _scan(net, frames, early, routed)
    of_head = _head_extras(net, output.message_logits) if net.has_head_extras else {}
    output.extras, output.of_head = output.extras | of_head, tuple(of_head)
    return output


def _scan(net: TeamNetwork, frames: Batch, early: int, routed: bool) -> NetworkOutput:
    steps: list[NetworkOutput] = []
    sent: list[list[Tensor]] = []
    for t, frame in enumerate(frames.steps()):
        if t > early and net.hidden_size:
            frame.hidden = steps[-1].hidden * ~frame.entered.unsqueeze(-1)
        forward = _begin(net, frame, None)
        sent.append(forward.messages)
        routes = _routes(net, frame, sent[t - early], 0) if routed and t >= early else None
        steps.append(forward.run(frame.inbox, routes))
    return NetworkOutput.cat(steps[early:])


def _begin(net: TeamNetwork, frames: Batch, entered: Tensor | None) -> ForwardPass:
    of_head, of_network = net.noises(frames.noise)
    known = {"present": frames.present, "entered": entered, "head_noise": of_head}
    return ForwardPass(net, frames, of_network, training=True, **known)


def _routes(net: TeamNetwork, frames: Batch, sent: Sequence[Tensor], lag: int) -> Routes:
    """For each exchange of these frames, the way back to what was `sent` `lag` steps before."""

    def route(exchange: int) -> Route:
        origin, summed, slots = frames.origin, frames.summed, net.spec.slots
        if net.exchanges > 1:
            origin, summed = (
                links.narrow(-1, exchange * slots, slots) for links in (origin, summed)
            )
        return Route.of(net.spec, sent[exchange], origin, summed, lag)

    return route


def _head_extras(net: TeamNetwork, logits: Tensor) -> dict[str, Tensor]:
    count = net.exchanges * net.addresses
    logits = logits.unflatten(-1, (count, -1)) if count > 1 else logits
    heads: list[Any] = [network.message_head for network in net.networks]
    extras = [h.extras(part) for h, part in zip(heads, net.groups.split(logits, 2), strict=True)]
    joined = {name: net.groups.join([named[name] for named in extras], 2) for name in extras[0]}
    return {name: extra.flatten(3) for name, extra in joined.items()} if count > 1 else joined
