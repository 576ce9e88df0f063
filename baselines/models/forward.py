"""One forward pass of a team's networks: begin, speak and listen in each exchange, finish.

`step` and `unroll` both go through it. In a step, the channel fills each inbox between `speak` and
`listen`. In an unroll, the inbox is the recorded one, with a route for its gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import members
from marl_comm.baselines.models.layers import side_by_side
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.routing import Route, through_channel
from marl_comm.baselines.models.rows import Rows
from marl_comm.baselines.models.turn import Turn, Utterance

if TYPE_CHECKING:
    from marl_comm.baselines.models.inputs import Inputs
    from marl_comm.baselines.models.team import TeamNetwork

Routes = Callable[[int], Route]  # of an exchange, once it has been spoken


class ForwardPass:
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
        """`noise` is the networks' own for all exchanges, or None for zeros. With `present`, agents
        out of play may be skipped. With `entered`, the first axis is steps that follow each other.
        An update gives the `head_noise`, and gets differentiable messages and the extras."""
        self.net = net
        self.said: list[Utterance] = []
        self.messages: list[Tensor] = []
        self._head_noise = None if head_noise is None else _parts(head_noise, net.exchanges, -1)
        size, shape = net.own_noise_size, inputs.mask.shape[:-1]
        self._rows = Rows(net.groups, shape, None if net.hidden_size else present)
        split = self._rows.split
        hidden = nothing = split(inputs.hidden)
        if net.hidden_size:
            nothing = [part[..., :0] for part in hidden]
        self._noise = first = nothing
        if size:
            zeros = inputs.previous.new_zeros(*shape, net.exchanges * size)
            self._noise = split(zeros if noise is None else noise)
            first = [part[..., :size] for part in self._noise]
        obs, previous = split(inputs.obs), split(inputs.previous) if net.previous_size else nothing
        began = None if entered is None else split(entered)
        self._agents: list[list[Any]] = []  # for each network: itself, its state and its turn
        for n, network in enumerate(members(net, "networks")):
            steps = began[n] if began else None
            turn = Turn(obs[n], previous[n], hidden[n], first[n], nothing[n], steps, training)
            turn.lookup = partial(_who, net, self._rows, n)
            self._agents.append([network, network.begin(turn), turn])

    def run(self, inbox: Tensor, routes: Routes | None = None, skip: int = 0) -> NetworkOutput:
        """The whole pass, on inboxes that are known. Gradients take each exchange's route.

        The first `skip` steps are wanted only for their messages, and are left out of the result.
        """
        last = self.net.exchanges - 1
        for index, heard in enumerate(_parts(inbox, last + 1, -2)):
            self.exchange(heard, routes, skip * (index == last))
        return self._output(self.finish())

    def exchange(self, inbox: Tensor, routes: Routes | None = None, skip: int = 0) -> None:
        """Speak and listen, in the network's order, on an inbox that is already known."""
        net = self.net
        if net.talks and not net.speaks_last:
            self.speak()
        route = routes(self._agents[0][2].round) if routes else None
        if route and skip:
            self._skip(skip)
            inbox, route = inbox[skip:], route.after(skip)
        self.listen(inbox, route)
        if net.speaks_last:
            self.speak()

    def speak(self) -> Utterance:
        """What all say in this exchange, with logits for each address."""
        spoken = [network.speak(state, turn) for network, state, turn in self._agents]
        if isinstance(spoken[0], Utterance):
            fields = zip(*spoken, strict=True)
            said = Utterance(*[None if f[0] is None else self._rows.join(f) for f in fields])  # type: ignore[arg-type]
        else:
            said = Utterance(self._rows.join(spoken))
        said = self._to_each_address(said)
        if self._head_noise and self.net.speaks:
            noise = self._head_noise[len(self.said)]
            self.messages.append(self.net.of_exchange("__call__", said.logits, noise))
        self.said.append(said)
        return said

    def listen(self, inbox: Tensor, route: Route | None = None) -> None:
        """Take in this exchange's inbox, whose gradient goes along `route`."""
        inboxes = (
            self._rows.split(inbox) if route is None else through_channel(route, inbox, self._rows)
        )
        size = self.net.own_noise_size
        for agents, heard, noise in zip(self._agents, inboxes, self._noise, strict=True):
            network, state, turn = agents
            agents[1] = network.listen(state, network.embedded(heard), turn)
            if turn.round + 1 < self.net.exchanges:
                turn.round += 1
                turn.noise = noise.narrow(-1, turn.round * size, size) if size else noise

    def finish(self) -> Tensor:
        """The logits of the move and of each exchange's speech, once all has been heard."""
        self._results = [network.finish(state, turn) for network, state, turn in self._agents]
        logits = self._rows.join([result[0] for result in self._results])
        if self.said and self.said[0].speech is not None:
            logits = torch.cat([logits, *[said.speech for said in self.said]], -1)  # type: ignore[list-item]
        if logits.shape[-1] != (size := self.net.logits_size):
            raise ValueError(
                f"the network gave {logits.shape[-1]} logits for move and speech, not {size}; "
                "give action_head.moves from finish, and action_head.speeches in each Utterance"
            )
        return logits

    def hidden(self) -> Tensor:
        """The recurrent state after `finish`."""
        return self._rows.join([turn.hidden for _, _, turn in self._agents])

    def _output(self, logits: Tensor) -> NetworkOutput:
        rows, said, features = self._rows, self.said, [result[1] for result in self._results]
        message_logits, messages = (
            side_by_side(*parts) if parts else logits[..., :0]
            for parts in ([utterance.logits for utterance in said], self.messages)
        )
        output = NetworkOutput(
            logits, message_logits, messages, lambda: rows.join(features), self.hidden
        )
        if self._head_noise:
            extras = [turn.extras for _, _, turn in self._agents]
            output.extras = {
                name: rows.join([named[name] for named in extras]) for name in extras[0]
            }
            for name in ("audience", "priority"):
                if said and getattr(said[0], name) is not None:
                    output.extras[name] = side_by_side(
                        *[getattr(utterance, name) for utterance in said]
                    )
        return output

    def _skip(self, steps: int) -> None:
        self._rows, cuts = self._rows.after(steps)
        for agents, cut in zip(self._agents, cuts, strict=True):
            agents[1:] = cut(agents[1]), agents[2].map(cut)
        self.messages = [message[steps:] for message in self.messages]
        self.said = [
            Utterance(*[None if part is None else part[steps:] for part in said])  # type: ignore[arg-type]
            for said in self.said
        ]

    def _to_each_address(self, said: Utterance) -> Utterance:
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


def _who(net: TeamNetwork, rows: Rows, network: int, name: str) -> Tensor:
    return rows.split(net.roster.rows(name, rows.shape, net.device))[network]


def _parts(tensor: Tensor, count: int, axis: int) -> Sequence[Tensor]:
    return (tensor,) if count == 1 else tensor.tensor_split(count, axis)
