"""The actors of a whole team, and how a listener's loss reaches a speaker."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.models import dialogue
from marl_comm.baselines.models.action_heads import ActionHead
from marl_comm.baselines.models.agent import AgentNetwork
from marl_comm.baselines.models.groups import Groups
from marl_comm.baselines.models.move import Move
from marl_comm.baselines.models.networks import network_class
from marl_comm.baselines.models.normalising import RunningNorm, view_columns
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.routing import Route
from marl_comm.core.play.partners import seats_of
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.rollout.batch import Batch, Inputs, Rollout


class TeamNetwork(nn.Module):
    """One `AgentNetwork` for each group of agents that share.

    With rounds, the agents speak in each exchange and are silent in the call that moves, whose
    messages would come too late. Without, a move has one exchange, which arrives a move later.
    """

    def __init__(self, spec: Spec, config: Config) -> None:
        super().__init__()
        self.spec, self.config, channel = spec, config, spec.channel
        frozen = {seat for who in config.freeze for seat in seats_of(spec, who)}
        self.groups = Groups.of(spec, config.sharing, apart=frozen)
        algorithm = config.parts["update"]
        self.action_head: ActionHead = algorithm.action_head(spec, config)
        self.speaks = channel.on and not algorithm.words_are_actions
        self.exchanges, self.addresses = channel.rounds or 1, spec.addresses or 1
        # The moves from a sender to its receivers
        self.lag = channel.delay + (not channel.rounds) if self.speaks else 0
        kind = network_class(spec, config)
        networks = [kind(spec, config, self.action_head, self.speaks) for _ in self.groups]
        self.networks = cast(Sequence[AgentNetwork], nn.ModuleList(networks))
        for network, members in zip(networks, self.groups, strict=True):
            if config.normalise:
                network.view_norm = RunningNorm(view_columns(spec))
            if members[0] in frozen:
                network.requires_grad_(False)
        first, rng = networks[0], np.random.default_rng(0)
        # Heads without weights are all alike, so one can serve every agent at once.
        head = first.message_head
        self._one_head = None if head is None or head.state_dict() or frozen else (head,)
        self.previous_size, self.hidden_size = first.previous_size, first.hidden_size
        self.recalls_message = first.recalls_message
        ids = Groups.of(spec, config.sharing).ids()  # freezing some must not rename the rest
        self.ids = ids if config.agent_ids else ids[:, :0]
        """[agent, column]: the last columns of `Inputs.previous`."""
        self.speaks_last = first.speaks_last and not channel.rounds
        self.message_logits_size = head.size if head else 0
        self.logits_size = self.action_head.moves + self.exchanges * self.action_head.speeches
        # `Batch.noise` holds the head's for each message, and then the network's for each exchange.
        self.own_noise_size = first.sample_noise(rng, (1, 1)).shape[-1]

    def view_norms(self) -> list[tuple[RunningNorm, Sequence[int]]]:
        """With `normalise`, each network's norm of views, and the agents that it is for."""
        pairs = zip(self.networks, self.groups, strict=True) if self.config.normalise else ()
        return [(cast(RunningNorm, network.view_norm), members) for network, members in pairs]

    def alone(self, agent: int) -> TeamNetwork:
        """A team of just that agent, with these very weights."""
        alone = copy.copy(self)
        alone._modules = {"networks": nn.ModuleList([self.networks[self.groups.holding(agent)]])}
        alone.groups, alone.ids = Groups([[0]]), self.ids[[agent]]
        return alone

    def forward(self, inputs: Inputs) -> NetworkOutput:
        """One move of [env, agent] or [time, env, agent], each from its given recurrent state."""
        noise = self.noises(inputs.noise)[1] if hasattr(inputs, "noise") else None
        return Move(self, inputs, noise, training=True).play(inputs.inbox)

    def unroll(self, rollout: Rollout, with_next: bool = False) -> NetworkOutput:
        """The outputs for `rollout.played`, or `rollout.with_next`, as [time, env, agent, ...].

        Gradients pass back through the memory, and through the channel to the speakers. All steps
        go at once, unless one needs the result of another.
        """
        routed = self.speaks and self.config.message_gradient and torch.is_grad_enabled()
        early = self.lag if routed else 0  # steps that are wanted only for their messages
        frames = rollout.frames[self.lag - early : None if with_next else -1]
        recurs = self.hidden_size and not self.networks[0].unrolls
        if not (recurs or (self.speaks_last and routed)):
            move = self._move(frames, frames.entered if self.hidden_size else None)
            routes = self._routes(frames, move.messages, early) if routed else None
            output = move.play(frames.inbox, routes, skip=early)
        elif routed and dialogue.takes(self, frames):
            output = dialogue.unroll(self, frames)
        else:
            steps: list[NetworkOutput] = []
            sent: list[list[Tensor]] = []
            for t in range(len(frames.ended)):
                frame = frames[t : t + 1]
                if t > early and self.hidden_size:
                    frame.hidden = steps[-1].hidden * ~frame.entered.unsqueeze(-1)
                move = self._move(frame, None)
                sent.append(move.messages)
                routes = self._routes(frame, sent[t - early], 0) if routed and t >= early else None
                steps.append(move.play(frame.inbox, routes))
            output = NetworkOutput.cat(steps[early:])
        of_head = self._head_extras(output.message_logits)
        output.extras, output.of_head = output.extras | of_head, tuple(of_head)
        return output

    def evaluate_actions(self, output: NetworkOutput, batch: Batch) -> tuple[Tensor, Tensor]:
        """The log-probability of what each agent did, and its policy's entropy: [..., agent]."""
        log_prob, entropy = self.action_head.evaluate_actions(
            output.logits, batch.mask, batch.move, batch.speech
        )
        if self.speaks and self.config.message_policy:
            for said, own in self.each_message(output, batch):
                axis = log_prob.dim() - 1
                of_message = self.by_head("log_prob", axis, said.message_logits, own.message)
                if "audience" in said.extras:
                    of_message = of_message * own.message.any(-1)
                log_prob = log_prob + of_message * own.speech
        return log_prob, entropy

    def each_message(
        self, output: NetworkOutput, batch: Batch
    ) -> Iterator[tuple[NetworkOutput, Batch]]:
        """For each exchange and address, the two as if that were a move's only message."""
        count = self.exchanges * self.addresses
        if count == 1:
            yield output, batch
            return
        of_heads, _ = self.noises(batch.noise)
        wholes = [output.message_logits, output.messages, batch.message, of_heads]
        wholes += [output.extras[name] for name in output.of_head]
        each = zip(*[whole.tensor_split(count, -1) for whole in wholes], strict=True)
        for index, (logits, messages, sent, noise, *of_head) in enumerate(each):
            extras = output.extras | dict(zip(output.of_head, of_head, strict=True))
            speech = batch.speech
            if self.exchanges > 1:
                speech = speech[..., index // self.addresses]
            said: Any = {"message_logits": logits, "messages": messages, "extras": extras}
            own = batch.replace(message=sent, noise=noise, speech=speech)
            yield dataclasses.replace(output, **said), own

    def by_head(self, method: str, axis: int, *tensors: Tensor, **keywords: Any) -> Tensor:
        """Call a method of each agent's own message head, on tensors with agents along `axis`."""
        if self._one_head is not None:
            return getattr(self._one_head[0], method)(*tensors, **keywords)
        parts = zip(self.networks, self.groups.each(axis, *tensors), strict=True)
        results = [getattr(net.message_head, method)(*part, **keywords) for net, part in parts]
        return self.groups.join(results, axis)

    def of_exchange(self, method: str, logits: Tensor, other: Tensor, **keywords: Any) -> Tensor:
        """`by_head` on one exchange's [..., agent, address * column], as [..., address, ...]."""
        axis = logits.dim() - 2
        if self.addresses == 1:  # a head need not know of addresses
            return self.by_head(method, axis, logits, other, **keywords).unsqueeze(axis + 1)
        each = (_split_columns(whole, self.addresses) for whole in (logits, other))
        return self.by_head(method, axis, *each, **keywords)

    def noises(self, noise: Tensor) -> tuple[Tensor, Tensor | None]:
        """The head's part of a recorded noise, and the network's own."""
        own = self.exchanges * self.own_noise_size
        if not own or noise.shape[-1] < own:
            return noise, None
        return noise[..., :-own], noise[..., -own:]

    def _move(self, frames: Batch, entered: Tensor | None) -> Move:
        of_head, own = self.noises(frames.noise)
        known = {"present": frames.present, "entered": entered, "head_noise": of_head}
        return Move(self, frames, own, training=True, **known)

    def _routes(self, frames: Batch, sent: Sequence[Tensor], lag: int) -> Callable[[int], Route]:
        """For each exchange of these frames, the way back to what was `sent` `lag` steps before."""

        def route(exchange: int) -> Route:
            slots = np.s_[..., exchange * self.spec.slots : (exchange + 1) * self.spec.slots]
            origin, summed = frames.origin[slots], frames.summed[slots]
            return Route.of(self.spec, sent[exchange], origin, summed, lag)

        return route

    def _head_extras(self, logits: Tensor) -> dict[str, Tensor]:
        if not self.speaks:
            return {}
        count = self.exchanges * self.addresses
        logits = _split_columns(logits, count) if count > 1 else logits
        parts = zip(self.networks, self.groups.split(logits, 2), strict=True)
        extras = [cast(Any, network.message_head).extras(part) for network, part in parts]
        joined = {n: self.groups.join([own[n] for own in extras], 2) for n in extras[0]}
        return {n: extra.flatten(3) for n, extra in joined.items()} if count > 1 else joined


def _split_columns(columns: Tensor, count: int) -> Tensor:
    return columns.unflatten(-1, (count, columns.shape[-1] // count))
