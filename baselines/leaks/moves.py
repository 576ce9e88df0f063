"""Moves of a team's networks on made-up inputs, through the hooks that a user's parts fill in."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.registry import is_built_in
from marl_comm.baselines.models.roster import Roster
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.models.turn import Turn, Utterance

STEPS, WORLDS = 3, 2
_MOST_NETWORKS = 3  # they are all of one class

Tensors = dict[str, Tensor]
Views = Callable[[int], Tensor]  # gives that many rows of `Turn.obs`


class Mode(NamedTuple):
    """One way in which the trainer calls the parts."""

    name: str
    training: bool  # `Turn.training`
    updating: bool = False  # torch's training mode, with an axis of steps
    flat: bool = False  # one row for each agent in play
    unrolled: bool = False  # the steps follow each other


MODES = (
    Mode("in play", False),
    Mode("in training", True),
    Mode("in an update", True, updating=True),
    Mode("in an update", True, updating=True, flat=True),
    Mode("in an update", True, updating=True, unrolled=True),
)


@dataclass
class Cast:
    """Some of a team's networks, with the agents that share each."""

    net: TeamNetwork
    networks: Sequence[Any]
    members: Sequence[Sequence[int]]

    @classmethod
    def of(cls, net: TeamNetwork) -> "Cast":
        pairs = sorted(zip(net.networks, net.groups, strict=True), key=lambda p: -len(p[1]))
        return cls(net, *zip(*pairs[:_MOST_NETWORKS], strict=True))

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.members))

    def shape(self, mode: Mode) -> tuple[int, ...]:
        """The leading axes of its inputs and outputs."""
        return (*[STEPS] * mode.updating, WORLDS, sum(self.sizes))

    def inputs(self, mode: Mode, views: Views, rng: np.random.Generator) -> Tensors:
        """All that each agent is given in a move. Some slots and some whole inboxes are empty."""
        net, first, shape = self.net, self.networks[0], self.shape(mode)
        spec, each = net.spec, (*shape, net.exchanges)
        head, channel = first.message_head, spec.channel
        heard = 2 * torch.rand(*each, spec.slots, channel.width) - 1
        if channel.symbols:
            words = torch.randint(channel.symbols, (*each, spec.slots, channel.length))
            heard = torch.nn.functional.one_hot(words, channel.symbols).flatten(-2).float()
        arrived = (torch.rand(*each, spec.slots, 1) < 0.7) & (torch.rand(*each, 1, 1) < 0.8)
        roster = Roster(spec, [agent for group in self.members for agent in group])
        return {name: roster.rows(name, shape, net.device) for name in ("agent", "senders")} | {
            "obs": views(math.prod(shape)).unflatten(0, shape),
            "previous": torch.rand(*shape, first.previous_size).round(),
            "hidden": 2 * torch.rand(*shape, first.hidden_size) - 1,
            "inbox": arrived * torch.cat([arrived, heard], -1),
            "noise": first.sample_noise(rng, shape),
            "head_noise": head.sample_noise(rng, shape) if head else torch.zeros(*shape, 0),
            "logits": torch.randn(*shape, net.action_head.size),
        }

    def move(self, mode: Mode, inputs: Tensors, for_losses: bool) -> Tensors:
        """What each hook gives, in the order of the calls, with the leading axes of the inputs.

        `for_losses` adds what only an update reads, and no agent acts on.
        """
        axis = len(self.shape(mode)) - 1
        split = {name: tensor.split(self.sizes, axis) for name, tensor in inputs.items()}
        moves = [
            self._hooks(network, mode, {n: parts[i] for n, parts in split.items()}, for_losses)
            for i, network in enumerate(self.networks)
        ]
        outputs: Tensors = {}
        for index, given in enumerate(zip(*moves, strict=True)):  # all speak before any listens
            for name in given[0]:
                outputs[f"{index} {name}"] = torch.cat([own[name] for own in given], axis)
        if not mode.updating and not is_built_in(type(head := self.net.action_head)):
            allowed = torch.ones(*self.shape(mode), self.net.spec.num_moves, dtype=torch.bool)
            chosen = head.sample(inputs["logits"], allowed, np.random.default_rng(0), False, 0.0)
            outputs |= {f"{i} the action head's sample": part for i, part in enumerate(chosen)}
        return outputs

    def _hooks(
        self, network: Any, mode: Mode, inputs: Tensors, for_losses: bool
    ) -> Iterator[Tensors]:
        """One network's move, which pauses after each hook."""
        net, shape = self.net, inputs["hidden"].shape[:-1]
        inputs = {n: (t.flatten(0, 2) if mode.flat else t).clone() for n, t in inputs.items()}
        hidden = inputs["hidden"]
        rows = hidden.shape[:-1]

        def by_row(tensors: dict[str, Any]) -> Tensors:
            return {
                name: tensor.reshape(*shape, *tensor.shape[len(rows) :]).clone()
                for name, tensor in tensors.items()
                if isinstance(tensor, Tensor) and tensor.shape[: len(rows)] == rows
            }

        turn = Turn(inputs["obs"], inputs["previous"], hidden, inputs["noise"], hidden[..., :0])
        turn.training, turn.lookup = mode.training, inputs.__getitem__
        turn.entered = torch.zeros(rows, dtype=torch.bool) if mode.unrolled else None
        state = network.begin(turn)
        yield by_row({"begin": state})
        hooks = ["listen", "speak"] if net.speaks_last else ["speak", "listen"]
        for turn.round, inbox in enumerate(inputs["inbox"].unbind(-3)):
            for hook in hooks if net.spec.channel.on else ["listen"]:
                if hook == "listen":
                    embedded = network.embedded(inbox)
                    state = network.listen(state, embedded, turn)
                    yield by_row({"the message head's embed": embedded, "listen": state})
                    continue
                said = network.speak(state, turn)
                said = said if isinstance(said, Utterance) else Utterance(said)
                given = {f"speak ({name})": part for name, part in said._asdict().items()}
                if head := network.message_head:
                    logits = said.logits[..., : head.size]
                    given |= _of_head(head, logits, inputs["head_noise"], mode, for_losses)
                yield by_row(given)
        logits, features = network.finish(state, turn)
        given = {"finish": logits, "the memory": turn.hidden}
        yield by_row(given | ({"the features": features, **turn.extras} if for_losses else {}))


def _of_head(head: Any, logits: Tensor, noise: Tensor, mode: Mode, for_losses: bool) -> Tensors:
    if mode.updating:
        given = {"forward": (message := head(logits, noise))}
    else:
        given = {"send": (message := head.send(logits, noise, training=mode.training))}
    if for_losses and mode.updating:
        given |= head.extras(logits)
        given |= {"log_prob": head.log_prob(logits, message)} if head.has_log_prob() else {}
    return {f"the message head's {name}": tensor for name, tensor in given.items()}


def random_views(net: TeamNetwork) -> Views:
    """Flags and real numbers, mixed; or pixels."""
    spec, stack = net.spec, net.config.stack

    def views(count: int) -> Tensor:
        if spec.image_shape:
            shape = count, *spec.image_shape, stack * spec.image_channels
            # Bytes under 64 spell small floats, where an image holds numbers.
            return torch.randint(64 if spec.image_numbers else 256, shape, dtype=torch.uint8)
        reals, flags, kinds = torch.rand(3, count, stack * spec.view_size)
        return torch.where(kinds < 0.5, 2 * reals - 1, flags.round())

    return views


def real_views(net: TeamNetwork, env: EnvConfig) -> Views:
    """The first views of some episodes, for parts that cannot take any others."""
    step = env.worlds(max(4, len(env.tasks))).reset(0)
    seen = step.image if net.spec.image_shape else step.vector[..., : net.spec.view_size]
    pool = torch.from_numpy(np.tile(seen, net.config.stack)).flatten(0, 1)
    return lambda count: pool[torch.randint(len(pool), (count,))]
