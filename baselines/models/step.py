"""How a team acts. Collecting, playing and exporting all `step` once for each call of the worlds.

It takes and gives tensors [env, agent, ...], draws nothing, and reads no value on the host.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from marl_comm.baselines.models.forward import ForwardPass
from marl_comm.baselines.models.inputs import (
    Inputs,
    Observation,
    Recollection,
    network_inputs,
    remembered,
)
from marl_comm.baselines.models.noise import Mode, Noise
from marl_comm.baselines.models.turn import Utterance

if TYPE_CHECKING:
    from marl_comm.baselines.models.team import TeamNetwork


class Spoken(NamedTuple):
    """What agents sent in one exchange, as in `Batch`. What the run does not have is None."""

    speech: Tensor | None = None
    log_prob: Tensor | None = None  # of the speech, and of messages that learn as actions
    noise: Tensor | None = None
    message: Tensor | None = None
    priority: Tensor | None = None


class Talk(NamedTuple):
    """A move whose exchanges are under way."""

    inputs: Inputs  # as the move began, with the inboxes that it has heard since
    noise: Tensor | None  # the networks' own
    present: Tensor | None
    spoken: tuple[Spoken, ...]
    forward: ForwardPass | None = None  # so far. Without it, the next step begins the pass again


class State(NamedTuple):
    """All that a team carries from one call to the next."""

    kept: Recollection
    talk: Talk | None = None

    @property
    def call(self) -> int:
        """Of its move: 0 at the start, and `rounds` when the agents move."""
        return len(self.talk.spoken) if self.talk else 0

    def at_rest(self) -> State:
        """Without a pass under way, so that it can be stepped from twice, or under new weights."""
        return self._replace(talk=self.talk._replace(forward=None)) if self.talk else self


class Decision(NamedTuple):
    """What agents do in one call, and what they did it from."""

    inputs: Inputs
    spoken: tuple[Spoken, ...]  # in this move so far
    sends: Spoken | None  # in this call
    logits: Tensor  # of the move or, in an exchange, of the messages
    action: Tensor | None = None  # the move as the worlds take it; None in an exchange
    move: Tensor | None = None  # as in `Batch`
    log_prob: Tensor | None = None  # of the move alone
    noise: Tensor | None = None  # the networks' own


def step(
    net: TeamNetwork, state: State, seen: Observation, noise: Noise, mode: Mode
) -> tuple[Decision, State]:
    """One call. With rounds, agents speak in each exchange and then move in silence. Without, they
    read the messages of the move before, and move and speak at once."""
    head, rounds, talk = net.action_head, net.spec.channel.rounds, state.talk
    spoken: tuple[Spoken, ...]
    if talk is None:
        inputs = network_inputs(net, state.kept, seen)
        if rounds:  # an exchange overwrites what is seen, and this inbox is of a silent call
            obs, mask, inbox = inputs.obs.clone(), inputs.mask.clone(), inputs.inbox[..., :0, :]
            inputs = Inputs(obs, inbox, inputs.previous, inputs.hidden, mask)
        drawn, present, spoken = noise.network, seen.present, ()
        forward = ForwardPass(net, inputs, drawn, training=mode.training, present=present)
    else:
        inputs, drawn, present, spoken, _ = talk
        forward = talk.forward or _resumed(net, talk, mode)
        forward.listen(heard := seen.inbox.clone())  # which a network may keep among its notes
        inputs = inputs.replace(inbox=torch.cat([inputs.inbox, heard], -2))

    if len(spoken) < rounds:
        said = forward.speak()
        speech = log_prob = None
        if said.speech is not None:
            speech, log_prob = head.choose(head.speech_logits(said.speech), noise.speech, mode)
        spoken = (*spoken, _send(net, said, speech, log_prob, noise.message, mode))
        talk = Talk(inputs, drawn, present, spoken, forward)
        return Decision(inputs, spoken, spoken[-1], said.logits), State(state.kept, talk)

    if not rounds:
        forward.exchange(inputs.inbox)
    logits, sends = forward.finish(), None
    move, log_prob, speech, of_speech = head.act(logits, inputs.mask, noise, mode)
    if net.talks and not rounds:
        sends = _send(net, forward.said[0], speech, of_speech, noise.message, mode)
        spoken = (sends,)
    action = move.tanh() if net.spec.controls else move
    decision = Decision(inputs, spoken, sends, logits, action, move, log_prob, drawn)
    if not net.remembers:
        return decision, State(state.kept)
    # A copy, since a network may remember the very view that the next call overwrites.
    hidden = forward.hidden().clone() if net.hidden_size else state.kept.hidden
    said_last = sends.message if sends else None
    return decision, State(remembered(net, state.kept, inputs.obs, action, said_last, hidden))


def _send(
    net: TeamNetwork,
    said: Utterance,
    speech: Tensor | None,
    log_prob: Tensor | None,
    noise: Tensor | None,
    mode: Mode,
) -> Spoken:
    """From logits to messages. One that a gate or an audience holds back is all zeros."""
    priority = None if said.priority is None else said.priority.clamp(-1, 1)
    if not net.speaks:  # words are actions
        return Spoken(speech, log_prob, priority=priority)
    drawn = said.logits[..., :0] if noise is None else noise
    message = net.of_exchange("send", said.logits, drawn, training=mode.training)
    heard = None if speech is None else speech.unsqueeze(-1)  # [env, agent, 1 or address]
    if said.audience is not None:
        heard = (said.audience != 0) if heard is None else heard * (said.audience != 0)
    if mode.training and net.config.message_policy:
        each = net.of_exchange("log_prob", said.logits, message).reshape(*message.shape[:2], -1)
        total = (each if heard is None else each * heard).sum(-1)
        log_prob = total if log_prob is None else log_prob + total
    if heard is not None:
        message = (message.unflatten(-1, (net.addresses, -1)) * heard.unsqueeze(-1)).flatten(-2)
    return Spoken(speech, log_prob, noise, message, priority)


def _resumed(net: TeamNetwork, talk: Talk, mode: Mode) -> ForwardPass:
    """The pass up to the move's latest message. What was sent stays as it was."""
    inputs, slots = talk.inputs, net.spec.slots
    forward = ForwardPass(net, inputs, talk.noise, training=mode.training, present=talk.present)
    forward.speak()
    for exchange in range(len(talk.spoken) - 1):
        forward.listen(inputs.inbox.narrow(-2, exchange * slots, slots))
        forward.speak()
    return forward
