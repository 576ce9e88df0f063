"""A compiled unroll for recurrent agents whose messages come from their states.

Each hears the recorded inbox, so the way forward takes all steps at once. Only the way back has to
go step by step, from a listener's state through its inbox to the speakers' earlier states.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.kernels.attention import Attention, attend
from marl_comm.baselines.kernels.dense import StackCall, dense_stack
from marl_comm.baselines.kernels.inbox import add_to_senders
from marl_comm.baselines.kernels.plain import (
    is_backward_supported,
    is_plain,
    is_supported,
    torch_gradients,
)
from marl_comm.baselines.kernels.recurrence import Recurrence, recur
from marl_comm.baselines.kernels.scalars import maybe_any
from marl_comm.baselines.models.layers import affine, project
from marl_comm.baselines.models.message_heads import BitHead, VectorHead
from marl_comm.baselines.models.networks import InboxNetwork
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.readers import AttentionReader, ConcatReader, MeanReader
from marl_comm.baselines.models.routing import Route, routed

if TYPE_CHECKING:
    from marl_comm.baselines.models.team import TeamNetwork
    from marl_comm.baselines.rollout.batch import Batch


def takes(net: TeamNetwork, frames: Batch) -> bool:
    """Whether `unroll` gives what the networks would, step by step."""
    first, given = net.networks[0], (frames.inbox, frames.previous, frames.hidden, frames.noise)
    return (
        type(first) is InboxNetwork
        and net.addresses == 1
        and type(first.message_head) in (VectorHead, BitHead)  # each number is of one logit alone
        and type(first.reader) in (ConcatReader, MeanReader, AttentionReader)
        and bool(first.memory and first.memory.compiled and first.trunk.compiled)
        and len(first.trunk.layers) > 0
        and first.trunk.activation == "relu"
        and is_supported(*given)
        and not any(tensor.requires_grad for tensor in given)
        and is_plain(net)
        and not maybe_any(frames.summed)
    )


def unroll(net: TeamNetwork, frames: Batch) -> NetworkOutput:
    """The outputs for all but the first `net.lag` of these frames."""
    tensors = []
    for network, obs in zip(net.networks, net.groups.split(frames.obs, 2), strict=True):
        agent: Any = network
        encoded = agent.encoder(obs)
        attends = isinstance(agent.reader, AttentionReader)
        tensors += [
            encoded,
            project(agent.reader.query, encoded) if attends else encoded.detach()[..., :0],
        ]
        tensors += [
            *agent.speaker.parameters(),
            *agent.memory.parameters(),
            *agent.trunk.parameters(),
        ]
    outputs = _Unroll.apply(net, frames, *tensors)
    later, networks = [output[net.lag :] for output in outputs], cast(Any, net.networks)
    hidden, join = later[::2], functools.partial(net.groups.join, axis=2)
    features = [agent.memory.output(state) for agent, state in zip(networks, hidden, strict=True)]
    logits = [project(agent.logits, part) for agent, part in zip(networks, features, strict=True)]
    said = join(later[1::2])
    messages = net.by_head("__call__", 2, said, frames.noise[net.lag :])
    return NetworkOutput(join(logits), said, messages, lambda: join(features), lambda: join(hidden))


def _step_by_step(net: TeamNetwork, frames: Batch, *tensors: Tensor) -> list[Tensor]:
    """What `_Unroll` gives, from pieces whose gradients can be differentiated again."""
    groups, lag, each = net.groups, net.lag, len(tensors) // len(net.networks)
    concat = isinstance(net.networks[0].reader, ConcatReader)
    steps: list[list[Tensor]] = []  # for each group, its state and then its message logits
    sent: list[Tensor] = []
    for t in range(len(frames.ended)):
        frame, step = frames[t : t + 1], []
        inbox, hidden, stays = frame.inbox, frame.hidden, (~frame.entered).float()
        if t >= lag:
            route = Route.of(net.spec, sent[t - lag], frame.origin, frame.summed, 0)
            inbox = routed(route.said, inbox, route.source, route.summed)
        if t > lag:
            hidden = groups.join(steps[-1][::2], 2) * stays.unsqueeze(-1)
        parts = groups.each(2, inbox, frame.previous, hidden, stays)
        for index, (heard, previous, before, stay) in enumerate(parts):
            encoded, query, weight, bias, *rest = tensors[index * each : (index + 1) * each]
            heard = heard.flatten(-2) if concat else attend(heard, query[t : t + 1])
            layers, norms = _of_trunk(net, rest[4:])
            inputs = dense_stack([encoded[t : t + 1], heard, previous], layers, False, norms)[0]
            state = recur(inputs, before, stay, rest[:4])
            step += [state, F.linear(state[..., : weight.shape[1]], weight, bias)]
        steps.append(step)
        sent.append(net.by_head("__call__", 2, groups.join(step[1::2], 2), frame.noise))
    return [torch.cat(column) for column in zip(*steps, strict=True)]


def _of_trunk(net: TeamNetwork, weights: Sequence[Tensor]) -> tuple[Sequence[Tensor], ...]:
    """Those of its layers, and those of its norms."""
    layers = 2 * len(net.config.hidden)
    return weights[:layers], weights[layers:]


class _NetworkPass:
    """The passes of one network."""

    def __init__(self, net: TeamNetwork, seen: Sequence[Tensor], tensors: Sequence[Tensor]) -> None:
        self._inbox, self._previous, self._hidden, self._stays, self._origin = seen
        self._encoded, query, *self._speaker = tensors[:4]
        self._cell_weights, self._trunk_weights = tensors[4:8], _of_trunk(net, tensors[8:])
        concat = isinstance(net.networks[0].reader, ConcatReader)
        self._attention = None if concat else Attention(self._inbox, query)
        self._lag, self._rows = net.lag, self._stays[0].numel()

    def forward(self) -> tuple[Tensor, Tensor]:
        heard = self._attention.forward() if self._attention else self._inbox.flatten(-2)
        layers, norms = self._trunk_weights
        self._trunk = StackCall([self._encoded, heard, self._previous], layers, False, norms)
        inputs, starts = self._trunk.forward()[-1], self._hidden[: self._lag + 1]
        self._cell = Recurrence(inputs, starts, self._stays, *self._cell_weights)
        states = self._cell.forward()
        self._features = states.flatten(1, -2)[..., : self._speaker[0].shape[1]]
        said = affine(self._features, *self._speaker)
        return states, said.view(*self._stays.shape, -1)

    def begin_backward(self, of_states: Tensor, grad_logits: Tensor, of_encoded: bool) -> None:
        self._of_states = of_states.clone(memory_format=torch.contiguous_format)
        self._grad_logits = grad_logits.clone(memory_format=torch.contiguous_format)
        of_features = self._of_states.flatten(1, -2)[..., : self._features.shape[-1]]
        self._steps = list(zip(of_features, self._grad_logits.flatten(1, -2), strict=True))
        of_inputs, _, _, *self._of_cell = self._cell.begin_backward(self._of_states)
        self._of_trunk = self._trunk.begin_backward([of_inputs], [of_encoded, True, False])
        self._of_inbox, self._of_query = self._of_trunk[1], None
        if self._attention:
            self._of_inbox, self._of_query = self._attention.begin_backward(self._of_inbox)
        self._links = self._origin.flatten(2).int().contiguous().numpy()
        self._of_links = self._of_inbox.view(*self._links.shape, self._inbox.shape[-1]).numpy()

    def backward(self, t: int, from_listeners: Tensor, to_speakers: Any) -> None:
        """Through one step. `to_speakers` gathers the gradient of the messages that it heard."""
        of_features, grad_logits = self._steps[t]
        of_features.addmm_(grad_logits.add_(from_listeners.flatten(0, 1)), self._speaker[0])
        self._cell.backward(t, t + 1)
        self._trunk.backward(t * self._rows, (t + 1) * self._rows)
        if self._attention:
            self._attention.backward(t * self._rows, (t + 1) * self._rows)
        if to_speakers is not None:
            add_to_senders(self._of_links[t], self._links[t], to_speakers)

    def gradients(self) -> list[Tensor | None]:
        grad_logits = self._grad_logits.flatten(0, -2)
        of_speaker = [grad_logits.T @ self._features.flatten(0, 1), grad_logits.sum(0)]
        of_weights = *of_speaker, *self._of_cell, *self._trunk.weight_gradients()
        return [self._of_trunk[0], self._of_query, *of_weights]


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, net: TeamNetwork, frames: Batch, *tensors: Tensor) -> tuple[Tensor, ...]:
        stays, each = (~frames.entered).float(), len(tensors) // len(net.networks)
        seen = net.groups.each(
            2, frames.inbox, frames.previous, frames.hidden, stays, frames.origin
        )
        ctx.passes = [
            _NetworkPass(net, part, [t.detach() for t in tensors[i * each : (i + 1) * each]])
            for i, part in enumerate(seen)
        ]
        outputs = [tensor for group in ctx.passes for tensor in group.forward()]
        with torch.enable_grad():
            said = net.groups.join(outputs[1::2], 2).detach().requires_grad_()
            messages = net.by_head("__call__", 2, said, frames.noise)
            [ctx.slopes] = torch.autograd.grad(messages.sum(), said)
        ctx.net, ctx.frames, ctx.each = net, frames, each
        ctx.save_for_backward(*tensors)
        return tuple([output.detach() for output in outputs])  # or the groups would hold the graph

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        if not is_backward_supported(given):
            compute = functools.partial(_step_by_step, ctx.net, ctx.frames)
            return None, None, *torch_gradients(compute, tensors, ctx.needs_input_grad[2:], given)
        for i, group in enumerate(ctx.passes):
            group.begin_backward(*given[2 * i : 2 * i + 2], ctx.needs_input_grad[2 + i * ctx.each])
        of_messages, lag = torch.zeros(ctx.slopes.shape), ctx.net.lag
        totals = of_messages.numpy()
        for t in reversed(range(len(totals))):
            grad_logits = ctx.net.groups.split(of_messages[t] * ctx.slopes[t], 1)
            for group, part in zip(ctx.passes, grad_logits, strict=True):
                group.backward(t, part, totals[t - lag] if t >= lag else None)
        return None, None, *(gradient for group in ctx.passes for gradient in group.gradients())
