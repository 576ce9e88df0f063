"""One move of a team's networks: begin, speak and listen in each exchange, finish.

Acting and learning both go through it. In acting, the channel fills each inbox between `speak`
and `listen`. In learning, the inbox is the recorded one, with a route for its gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from marl_comm.baselines.models.layers import side_by_side
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.routing import Route, through_channel
from marl_comm.baselines.models.rows import Rows
from marl_comm.baselines.models.turn import Turn, Utterance

if TYPE_CHECKING:
    from marl_comm.baselines.models.team import TeamNetwork
    from marl_comm.baselines.rollout.batch import Inputs


class Move:
    """It takes and gives tensors of the whole team, as [..., agent, ...]."""

    def __init__(
        self,
        net: TeamNetwork,
        inputs: Inputs,
        noise: Tensor | None,
        *,
        training: bool,
        present: Tensor | None = None,
        entered: Tensor | None = None,
        head_noise: Tensor | None = None,
    ) -> None:
        """`noise` is the networks' own for all exchanges, or None for zeros. With `present`, empty
        seats may be skipped. With `entered`, the first axis is steps that follow each other. An
        update gives the `head_noise`, and gets differentiable messages and the extras."""
        self.net, self.said, self.messages = net, list[Utterance](), list[Tensor]()
        self._head_noise = None if head_noise is None else _parts(head_noise, net.exchanges, -1)
        shape = inputs.mask.shape[:-1]
        self._rows = Rows(net.groups, shape, None if net.hidden_size else present)
        if noise is None:
            noise = inputs.previous.new_zeros(*shape, net.exchanges * net.own_noise_size)
        given = inputs.obs, inputs.previous, inputs.hidden, noise
        self._turns, self._noise = [], []
        for obs, previous, hidden, own, *steps in self._rows.each(
            *given, *[] if entered is None else [entered]
        ):
            first = own if net.exchanges == 1 else own[..., : net.own_noise_size]
            turn = Turn(obs, previous, hidden, first, hidden[..., :0], training=training)
            turn.entered = steps[0] if steps else None
            self._turns.append(turn)
            self._noise.append(own)
        self._states = [
            own.begin(turn) for own, turn in zip(net.networks, self._turns, strict=True)
        ]

    def play(
        self, inbox: Tensor, routes: Callable[[int], Route] | None = None, skip: int = 0
    ) -> NetworkOutput:
        """The whole move, on inboxes that are known. Gradients take each exchange's route.

        The first `skip` steps are wanted only for their messages, and are left out of the result.
        """
        net, talks = self.net, self.net.spec.channel.on
        for exchange, heard in enumerate(_parts(inbox, net.exchanges, -2)):
            if talks and not net.speaks_last:
                self.speak()
            route = routes(exchange) if routes else None
            if route and skip and exchange == net.exchanges - 1:
                self._skip(skip)
                heard, route = heard[skip:], route.after(skip)
            self.listen(heard, route)
            if talks and net.speaks_last:
                self.speak()
        return self.finish()

    def speak(self) -> Utterance:
        """What all say in this exchange, with logits for each address."""
        spoken = [network.speak(state, turn) for network, state, turn in self._each()]
        spoken = [own if isinstance(own, Utterance) else Utterance(own) for own in spoken]
        fields: list[Any] = [
            None if parts[0] is None else self._rows.join(parts)
            for parts in zip(*spoken, strict=True)
        ]
        said = self._fitted(Utterance(*fields))
        if self._head_noise and self.net.speaks:
            noise = self._head_noise[len(self.said)]
            self.messages.append(self.net.of_exchange("__call__", said.logits, noise).flatten(-2))
        self.said.append(said)
        return said

    def listen(self, inbox: Tensor, route: Route | None = None) -> None:
        """Take in this exchange's inbox, whose gradient goes along `route`."""
        if route is None:
            inboxes = self._rows.split(inbox)
        else:
            parts = self._rows.each(inbox, route.source, route.summed)
            inboxes = [through_channel(route.said, *own) for own in parts]
        self._states = [
            network.listen(state, network.embedded(own), turn)
            for (network, state, turn), own in zip(self._each(), inboxes, strict=True)
        ]
        size, following = self.net.own_noise_size, self._turns[0].round + 1
        if following < self.net.exchanges:
            for turn, noise in zip(self._turns, self._noise, strict=True):
                turn.round, turn.noise = following, noise.narrow(-1, following * size, size)

    def finish(self) -> NetworkOutput:
        """The outputs, once every exchange has been heard."""
        rows, turns, said = self._rows, self._turns, self.said
        of_moves, features = zip(*(n.finish(s, turn) for n, s, turn in self._each()), strict=True)
        logits = rows.join(of_moves)
        if speeches := [own.speech for own in said if own.speech is not None]:
            logits = torch.cat([logits, *speeches], -1)
        if logits.shape[-1] != (size := self.net.logits_size):
            raise ValueError(
                f"the network gave {logits.shape[-1]} logits for move and speech, not {size}; "
                "give action_head.moves from finish, and action_head.speeches in each Utterance"
            )
        nothing = logits[..., :0]
        output = NetworkOutput(
            logits,
            _joined([own.logits for own in said], nothing),
            _joined(self.messages, nothing),
            lambda: rows.join(features),
            lambda: rows.join([turn.hidden for turn in turns]),
        )
        if self._head_noise:
            output.extras = {n: rows.join([t.extras[n] for t in turns]) for n in turns[0].extras}
            for name in ("audience", "priority"):
                if said and getattr(said[0], name) is not None:
                    output.extras[name] = side_by_side(*[getattr(own, name) for own in said])
        return output

    def _skip(self, steps: int) -> None:
        self._rows, cuts = self._rows.after(steps)
        self._turns = [turn.map(cut) for turn, cut in zip(self._turns, cuts, strict=True)]
        self._states = [cut(state) for state, cut in zip(self._states, cuts, strict=True)]
        self.messages = [own[steps:] for own in self.messages]
        self.said = [
            Utterance(*[None if part is None else part[steps:] for part in said])  # type: ignore[arg-type]
            for said in self.said
        ]

    def _each(self) -> Any:
        return zip(self.net.networks, self._states, self._turns, strict=True)

    def _fitted(self, said: Utterance) -> Utterance:
        """What was said to all is said to each address."""
        net, given = self.net, said.logits.shape[-1]
        if given not in (net.message_logits_size, net.addresses * net.message_logits_size):
            each = f", or {net.addresses} times that" if net.addresses > 1 else ""
            size = net.message_logits_size
            raise ValueError(f"speak gave {given} logits, and the message head takes {size}{each}")
        if net.addresses == 1:
            return said
        logits = (
            said.logits.tile(net.addresses) if given == net.message_logits_size else said.logits
        )
        audience = said.audience
        if audience is not None:
            audience = audience.expand(*audience.shape[:-1], net.addresses)
        return said._replace(logits=logits, audience=audience)


def _joined(parts: Sequence[Tensor], nothing: Tensor) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), -1) if parts else nothing


def _parts(tensor: Tensor, count: int, axis: int) -> Sequence[Tensor]:
    return (tensor,) if count == 1 else tensor.tensor_split(count, axis)
