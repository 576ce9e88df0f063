"""The actors of a whole team."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.models.action_heads import ActionHead
from marl_comm.baselines.models.agent import AgentNetwork, Planner
from marl_comm.baselines.models.forward import ForwardPass
from marl_comm.baselines.models.inputs import Inputs
from marl_comm.baselines.models.message_heads import MessageHead
from marl_comm.baselines.models.networks import network_class
from marl_comm.baselines.models.normalising import RunningNorm, view_columns
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.roster import Roster
from marl_comm.baselines.models.sharing import Sharing
from marl_comm.baselines.models.unroll import unroll
from marl_comm.core.play.partners import seats_of
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.rollout.batch import Batch, Rollout


class TeamNetwork(nn.Module):
    """One `AgentNetwork` for each group of agents that share.

    With rounds, the agents speak in each exchange and are silent in the call that moves, whose
    messages would come too late. Without, a move has one exchange, which arrives a move later.
    """

    ids: Tensor  # [agent, column]: the last columns of `Inputs.previous`

    def __init__(self, spec: Spec, config: Config) -> None:
        super().__init__()
        self.spec, self.config, channel = spec, config, spec.channel
        frozen = {seat for who in config.freeze for seat in seats_of(spec, who)}
        self.groups = Sharing.of(spec, config.sharing, apart=frozen)
        self.roster = Roster(spec, range(len(spec.agents)))
        algorithm = config.parts["update"]
        self.action_head: ActionHead = algorithm.action_head(spec, config)
        self.talks, self.speaks = channel.on, channel.on and not algorithm.words_are_actions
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
        ids = Sharing.of(spec, config.sharing).ids()  # freezing some must not rename the rest
        shown = torch.from_numpy(ids if config.agent_ids else ids[:, :0].copy())
        self.register_buffer("ids", shown, persistent=False)
        self.remembers = config.stack > 1 or config.recalls or self.hidden_size > 0
        self.speaks_last = first.speaks_last and channel.on and not channel.rounds
        self.has_head_extras = head is not None and type(head).extras is not MessageHead.extras
        self.message_logits_size = head.size if head else 0
        self.logits_size = self.action_head.moves + self.exchanges * self.action_head.speeches
        # `Batch.noise` holds the head's for each message, and then the network's for each exchange.
        self.head_noise_size = head.sample_noise(rng, (1, 1)).shape[-1] if head else 0
        self.own_noise_size = first.sample_noise(rng, (1, 1)).shape[-1]

    @property
    def device(self) -> torch.device:
        return self.ids.device

    def view_norms(self) -> list[tuple[RunningNorm, Sequence[int]]]:
        """With `normalise`, each network's norm of views, and the agents that it is for."""
        pairs = zip(self.networks, self.groups, strict=True) if self.config.normalise else ()
        return [(cast(RunningNorm, network.view_norm), members) for network, members in pairs]

    def planner(self) -> Planner | None:
        """A new one, if its networks plan in play."""
        networks: list[Any] = [self.networks[self.groups.holding(n)] for n in range(len(self.ids))]
        return networks[0].planner(networks, self.spec)

    def alone(self, agent: int) -> TeamNetwork:
        """A team of just that agent, with these very weights."""
        alone = copy.copy(self)
        alone._modules = {"networks": nn.ModuleList([self.networks[self.groups.holding(agent)]])}
        alone.groups, alone._buffers = Sharing([[0]]), {"ids": self.ids[agent : agent + 1]}
        alone.roster = Roster(self.spec, [agent])
        return alone

    def forward(self, inputs: Inputs) -> NetworkOutput:
        """One move of [env, agent] or [time, env, agent], each from its given recurrent state."""
        noise = self.noises(inputs.noise)[1] if hasattr(inputs, "noise") else None
        return ForwardPass(self, inputs, noise, training=True).run(inputs.inbox)

    def unroll(self, rollout: Rollout, with_next: bool = False) -> NetworkOutput:
        """The outputs for `rollout.played`, or `rollout.with_next`, as [time, env, agent, ...].

        Gradients pass back through the memory, and through the channel to the speakers.
        """
        return unroll(self, rollout, with_next)

    def evaluate_actions(self, output: NetworkOutput, batch: Batch) -> tuple[Tensor, Tensor]:
        """The log-probability of what each agent did, and its policy's entropy: [..., agent]."""
        log_prob, entropy = self.action_head.evaluate_actions(
            output.logits, batch.mask, batch.move, batch.speech
        )
        if self.speaks and self.config.message_policy:
            for said, single in self.each_message(output, batch):
                axis = log_prob.dim() - 1
                of_message = self.by_head("log_prob", axis, said.message_logits, single.message)
                if "audience" in said.extras:
                    of_message = of_message * single.message.any(-1)
                log_prob = log_prob + of_message * single.speech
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
            single = batch.replace(message=sent, noise=noise, speech=speech)
            yield dataclasses.replace(output, **said), single

    def by_head(self, method: str, axis: int, *tensors: Tensor, **keywords: Any) -> Tensor:
        """Call a method of each agent's own message head, on tensors with agents along `axis`."""
        if self._one_head is not None:
            return getattr(self._one_head[0], method)(*tensors, **keywords)
        parts = zip(self.networks, self.groups.each(axis, *tensors), strict=True)
        results = [getattr(net.message_head, method)(*part, **keywords) for net, part in parts]
        return self.groups.join(results, axis)

    def of_exchange(self, method: str, logits: Tensor, other: Tensor, **keywords: Any) -> Tensor:
        """`by_head` for each address of an exchange; the addresses lie side by side, in and out."""
        axis = logits.dim() - 2
        if self.addresses == 1:  # a head need not know of addresses
            return self.by_head(method, axis, logits, other, **keywords)
        each = (_split_columns(whole, self.addresses) for whole in (logits, other))
        return self.by_head(method, axis, *each, **keywords).flatten(axis + 1)

    def noises(self, noise: Tensor) -> tuple[Tensor, Tensor | None]:
        """The head's part of a recorded noise, and the network's own."""
        columns = self.exchanges * self.own_noise_size
        if not columns or noise.shape[-1] < columns:
            return noise, None
        return noise[..., :-columns], noise[..., -columns:]


def _split_columns(columns: Tensor, count: int) -> Tensor:
    return columns.unflatten(-1, (count, columns.shape[-1] // count))
