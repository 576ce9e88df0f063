"""CACOM (Li and Zhang, 2024): agents broadcast a context, and get replies that are made for it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm import parts
from marl_comm.parts import Batch, NetworkOutput, Spec, Turn, project, setting

_TOKENS, _KEY, _VALUE = 4, 8, 32  # what a helper knows, as entries that a context can ask for
_GATE_BIAS = 2.0  # a gate that no loss trains stays open
_LABEL_EVERY = 8  # steps; a label takes two more passes of the networks


class CACOM(parts.Communicator):
    """The last exchange carries the replies. In any before it, agents broadcast their contexts.

    A context only shapes the reply to its sender, so nothing but replies changes an agent's state.
    """

    unused = ("message_from", "message_hidden")

    def __init__(self, spec: Spec, config: Any, sizes: parts.Sizes) -> None:
        super().__init__(spec, config, sizes)
        self.last = sizes.exchanges - 1
        self.context = self.message_layer(sizes.state) if self.last else None
        self.tokens = parts.linear(sizes.state, _TOKENS * (_KEY + _VALUE), gain=2.0)
        self.query = parts.linear(1 + sizes.heard, _KEY)
        self.reply = self.message_layer(_VALUE)
        self.gate = parts.tower(sizes.state + 1 + sizes.heard, [16], 1, config, gain=0.0)
        nn.init.constant_(self.gate[-1].bias, _GATE_BIAS)  # type: ignore[arg-type]
        self.reader = config.parts["reader"](spec, config, sizes.heard, sizes.state)
        self.mixer = parts.linear(self.reader.size, sizes.state, gain=2.0)

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if not spec.addresses:
            raise ValueError("cacom sends each team-mate its own reply; set channel.addressed")

    def speak(self, state: Tensor, turn: Turn) -> parts.Utterance:
        if self.context is not None and turn.round < self.last:
            return parts.Utterance(project(self.context, state), torch.ones_like(state[..., :1]))
        each = (*state.shape[:-1], self.spec.addresses, -1)
        contexts = turn.notes["contexts"] if self.last else state.new_zeros(1 + self.sizes.heard)
        contexts = contexts.expand(each)
        tokens = project(self.tokens, state).unflatten(-1, (_TOKENS, -1))
        keys, values = tokens.split([_KEY, _VALUE], -1)
        weights = (self.query(contexts) @ keys.transpose(-1, -2) / _KEY**0.5).softmax(-1)
        replies = project(self.reply, weights @ values)
        # The gate's loss trains no other layer.
        gates = self.gate(state.detach().unsqueeze(-2).expand(each), contexts.detach())[..., 0]
        turn.extras["reply_gates"] = gates
        return parts.Utterance(replies.flatten(-2), (gates > 0).to(state.dtype))

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        if turn.round < self.last:
            turn.notes["contexts"] = parts.by_address(self.spec, inbox, turn.notes.get("contexts"))
            return state
        turn.extras["replies"] = inbox[..., 1:].flatten(-2)
        return state + project(self.mixer, self.reader(inbox, state))


def _move_values(network: parts.TeamNetwork, logits: Tensor, mask: Tensor) -> Tensor:
    """The values of the moves, or under a policy their probabilities: [..., move]."""
    head = network.action_head
    masked = head.parts(logits.detach(), mask)[0]
    return masked if isinstance(head, parts.QValues) else masked.softmax(-1)


class _OfReplies(parts.AuxiliaryLoss):
    reads = CACOM
    needs_messages, per_message = True, False

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if spec.controls and spec.channel.on:
            raise ValueError(
                "helper_values and reply_gate need discrete moves; leave them out of losses"
            )


class HelperValues(_OfReplies):
    """The squared error with which a helper's values of its moves are found from its reply."""

    weight = 0.1

    def __init__(self, spec: Spec, config: Any, network: parts.TeamNetwork) -> None:
        super().__init__(spec, config, network)
        self.guess = parts.PerNetwork(
            network, lambda agent: parts.tower(agent.heard_size, [32], spec.num_moves, config, 0.1)
        )

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        slots = self.spec.slots
        guess = self.guess(output.extras["replies"].unflatten(-1, (slots, -1)))
        helpers = batch.origin[..., -slots:].long()  # [time, env, listener, slot]
        index = helpers.clamp(min=0).flatten(2).unsqueeze(-1)
        values, allowed = (
            of_agents.take_along_dim(index, 2).view_as(guess)
            for of_agents in (
                _move_values(self.network, output.logits, batch.mask),
                batch.mask & batch.active.unsqueeze(-1),
            )
        )
        errors = ((guess - values) * allowed).square().mean(-1)
        return parts.masked_mean(errors, (helpers >= 0) & batch.active.unsqueeze(-1))


@dataclass(frozen=True, kw_only=True)
class ReplyGateConfig(parts.Config):
    reply_threshold: float = setting(
        0.001, "A reply is worth sending if its listener gains more than this: in value, or in nats"
    )
    reply_gate_start: float = setting(
        0.5, "The share of the run in which every reply counts as worth sending", ge=0, le=1
    )


class ReplyGate(_OfReplies):
    """The cross-entropy with which a helper's gate tells whether its reply is worth sending.

    The label comes from the listener's own network, with that reply and without it. Where a slot
    does not tell its sender, or a reply comes after the move, there is none and gates stay open.
    """

    Config = ReplyGateConfig
    links: Tensor  # [listener, slot]: its place among all helpers' addresses
    helpers: Tensor  # [listener, slot], or -1
    calls: Tensor

    def __init__(self, spec: Spec, config: Any, network: parts.TeamNetwork) -> None:
        super().__init__(spec, config, network)
        helpers = torch.tensor(spec.senders)
        addresses = torch.tensor(spec.address_of)[helpers, torch.arange(len(helpers))[:, None]]
        links = (helpers * spec.addresses + addresses).clamp(min=0)
        self.register_buffer("helpers", helpers, persistent=False)
        self.register_buffer("links", links, persistent=False)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        gates = output.extras["reply_gates"]
        if self.spec.listed or self.network.lag:
            return gates.new_zeros(())
        # Each call tries other steps, and at each of them one slot of every listener.
        self.calls += 1
        count, slots = -(-len(gates) // _LABEL_EVERY), self.spec.slots
        turns = self.calls.long() * count + torch.arange(count, device=gates.device)
        steps, slot = turns // slots % len(gates), turns % slots
        tried = (slot[:, None] == torch.arange(slots, device=gates.device))[:, None, None]
        batch = batch[steps]
        margin = self.gains(output.messages[steps], batch, tried) - self.config.reply_threshold
        early = torch.as_tensor(self.progress < self.config.reply_gate_start, device=gates.device)
        margin = margin.masked_fill(early, 1.0).unsqueeze(-1)
        logits = gates[steps].flatten(2)[..., self.links]
        both = batch.active.unsqueeze(-1) & batch.active[..., self.helpers] & (self.helpers >= 0)
        # By the stakes, so that a warning that is seldom needed is still sent.
        stakes = margin.abs().expand_as(logits)
        errors = stakes * F.softplus(-margin.sign() * logits)
        error, stake = parts.masked_mean(torch.stack([errors, stakes]), both & tried)
        return error / (stake + 1e-8)

    @torch.no_grad()
    def gains(self, messages: Tensor, batch: Batch, tried: Tensor) -> Tensor:
        """What each listener gains by the reply in the `tried` slot, whether or not it was sent.

        That is the rise in its best value. A policy has no values, so there it is the KL
        divergence from the policy with the reply to the one without.
        """
        slots, width = self.spec.slots, self.spec.channel.width
        replies = messages.unflatten(-1, (-1, width))[..., -slots:, :].flatten(2, 3)
        replies = F.pad(replies[:, :, self.links], (1, 0), value=1.0)
        contexts, heard = batch.inbox[..., :-slots, :], batch.inbox[..., -slots:, :]
        values = []
        for instead in (replies, torch.zeros_like(replies)):
            inbox = torch.cat([contexts, torch.where(tried.unsqueeze(-1), instead, heard)], -2)
            logits = self.network(batch.replace(inbox=inbox)).logits
            values.append(_move_values(self.network, logits, batch.mask))
        helped, alone = values
        if isinstance(self.network.action_head, parts.QValues):
            return helped.amax(-1) - alone.amax(-1)
        return (helped * ((helped + 1e-8) / (alone + 1e-8)).log()).sum(-1)


parts.register_communicator("cacom", CACOM)
parts.register_loss("helper_values", HelperValues)
parts.register_loss("reply_gate", ReplyGate)
