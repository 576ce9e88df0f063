"""One agent's whole move as a function of tensors, which torch can write as ONNX."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from marl_comm.baselines.export.noise import noise_distribution
from marl_comm.baselines.models.action_heads import QValues
from marl_comm.baselines.models.inputs import Observation, Recollection
from marl_comm.baselines.models.noise import Mode, Noise
from marl_comm.baselines.models.normalising import view_columns, with_numbers
from marl_comm.baselines.models.roster import Roster
from marl_comm.baselines.models.step import Spoken, State, step
from marl_comm.baselines.models.team import TeamNetwork


class Port(NamedTuple):
    """An input, less its first axis, which is the batch."""

    shape: tuple[int, ...]
    dtype: torch.dtype = torch.float32
    distribution: str | None = None  # of noise: a method of NumPy's `Generator`


class MoveGraph(nn.Module):
    """For the agents that share a network. It takes `ports`, and gives `outputs`, in order."""

    def __init__(self, team: TeamNetwork, agent: int) -> None:
        super().__init__()
        net = self.net = team.alone(agent)
        spec, head = self.spec, self.head = net.spec, net.action_head
        if not head.draws_ahead:
            raise ValueError(
                "this team's action head draws in a `sample` of its own, which ONNX cannot hold; "
                "write its move_noise and choose_move instead"
            )
        self._ids, self._mode = team.ids, Mode(training=False, epsilon=net.config.play_epsilon)
        self._frame = (*spec.image_shape, spec.image_channels) if spec.image_shape else None
        older = math.prod(self._frame or [spec.view_size]) * (net.config.stack - 1)
        self._memories = [older, net.previous_size - team.ids.shape[1], net.hidden_size]
        ports = {
            "observation": Port((view_columns(spec),)),
            "image": Port((*(spec.image_shape or (0, 0)), spec.frame_channels), torch.uint8),
            "inbox": Port((net.exchanges, spec.slots, 1 + spec.channel.width)),
            "mask": Port((spec.num_moves * (spec.masked and not spec.controls),), torch.bool),
            "memory": Port((sum(self._memories),)),
        }
        ports |= {"agent": Port((), torch.int64)} if team.ids.numel() else {}
        self.ports = {n: p for n, p in (ports | self._noises()).items() if math.prod(p.shape)}
        self.outputs = ["move", *["messages"] * spec.channel.on]
        self.outputs += ["priority"] * bool(spec.channel.capacity)
        self.outputs += ["next_memory"] * ("memory" in self.ports)
        if spec.channel.symbols and not net.speaks:
            self._words = torch.from_numpy(_words_by_number(spec.channel))
        if "agent" not in self.ports:  # only a move shows whether a part asks who it is
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                self(*self.example(1))
            self.ports |= {"agent": Port((), torch.int64)} if net.roster.was_read else {}

    def example(self, batch: int) -> tuple[Tensor, ...]:
        """Inputs of zeros."""
        return tuple(torch.zeros(batch, *p.shape, dtype=p.dtype) for p in self.ports.values())

    def _noises(self) -> dict[str, Port]:
        net, spec, head = self.net, self.spec, self.head
        network = net.networks[0]
        ports = {}
        if not isinstance(head, QValues):
            kind = "standard_normal" if spec.controls else "gumbel"
            ports["move_noise"] = Port((spec.controls or spec.num_moves,), distribution=kind)
            ports["speech_noise"] = Port((net.exchanges, head.speeches), distribution="gumbel")
        elif self._mode.epsilon:  # the first number says whether to explore, and the rest how
            ports["move_noise"] = Port((1 + spec.num_moves,), distribution="random")
            size = head.speeches and 1 + head.speech_choices
            ports["speech_noise"] = Port((net.exchanges, size), distribution="random")
        if network.message_head is not None:
            shape = (net.exchanges, net.addresses * net.head_noise_size)
            ports["message_noise"] = Port(
                shape, distribution=noise_distribution(network.message_head)
            )
        size = net.exchanges * net.own_noise_size
        return ports | {"network_noise": Port((size,), distribution=noise_distribution(network))}

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        # The networks take [batch, agent, ...], here with one agent.
        given = {name: t.unsqueeze(1) for name, t in zip(self.ports, tensors, strict=True)}
        spec, batch, rounds = self.spec, tensors[0].shape[0], self.spec.channel.rounds
        view, state = self._view(given), State(self._recollection(given, batch))
        inboxes = given.get("inbox", torch.zeros(batch, 1, self.net.exchanges, 0, 1)).unbind(2)
        mask = given.get("mask", torch.ones(batch, 1, spec.num_moves, dtype=torch.bool))
        entered = None
        if "entered" in spec.view and "observation" in given:
            entered = given["observation"][..., spec.layout["entered"]].amax(-1) != 0
        network, move, *of_exchanges = (given.get(f"{name}_noise") for name in Noise._fields[:4])
        net = self.net
        if "agent" in given:
            net = copy.copy(net)
            net.roster = Roster(spec, given["agent"])
        for call in range(1 + rounds):
            seen = Observation(view, inboxes[max(0, call - 1)], mask, entered)
            speech, message = [
                None if n is None or call == rounds > 0 else n[:, :, call] for n in of_exchanges
            ]
            noise = Noise(network, move, speech, message)
            decision, state = step(net, state, seen, noise, self._mode)
        results = {"move": decision.action}
        if spec.channel.on:
            results["messages"] = torch.stack(
                [self._slots(spoken) for spoken in decision.spoken], 2
            )
            level = torch.zeros(batch, 1, 1)
            each = [
                level if spoken.priority is None else spoken.priority for spoken in decision.spoken
            ]
            results["priority"] = torch.cat(each, -1)
        if "memory" in given:
            kept = zip(state.kept, self._memories, strict=False)
            results["next_memory"] = torch.cat([p.flatten(2).float() for p, n in kept if n], -1)
        return tuple(results[name].squeeze(1) for name in self.outputs)  # type: ignore[union-attr]

    def _recollection(self, given: dict[str, Tensor], batch: int) -> Recollection:
        nothing = torch.zeros(batch, 1, 0)
        parts = given["memory"].split(self._memories, -1) if "memory" in given else [nothing] * 3
        older, previous, hidden = parts
        if self._frame and self._memories[0]:
            older = older.unflatten(-1, (*self._frame[:2], -1))
            older = older if self.spec.image_numbers else older.to(torch.uint8)
        ids = self._ids[given["agent"]] if "agent" in given else nothing
        return Recollection(older, previous, hidden, ids)

    def _view(self, given: dict[str, Tensor]) -> Tensor:
        """ONNX cannot read bytes as reals, so an image with numbers beside it is all reals."""
        spec, view = self.spec, given.get("observation")
        if self._frame:
            return (
                given["image"] if view is None else with_numbers(spec, given["image"].float(), view)
            )
        assert view is not None
        if not spec.round_size:
            return view
        return torch.cat([view, torch.eye(spec.round_size)[0].expand(*view.shape[:-1], -1)], -1)

    def _slots(self, said: Spoken) -> Tensor:
        """One exchange as [batch, agent, address, flag + message], as an inbox's slot has it."""
        addresses = self.net.addresses
        if said.message is None:
            message = self._words[said.speech].unsqueeze(2).expand(-1, -1, addresses, -1)
        else:
            message = said.message.unflatten(-1, (addresses, -1))
            if symbols := self.spec.channel.symbols:  # a word is its largest column
                words = message.unflatten(-1, (-1, symbols)).argmax(-1, keepdim=True)
                message = (words == torch.arange(symbols)).flatten(-2) * _any(message)
        return torch.cat([_any(message), message], -1)


def _any(message: Tensor) -> Tensor:
    return (message.abs().amax(-1, keepdim=True) > 0).float()


def _words_by_number(channel: Any) -> np.ndarray:
    """[1 + message, width]: silence, and then each run of words as one-hots."""
    digits = np.indices((channel.symbols,) * channel.length).reshape(channel.length, -1).T
    words = np.eye(channel.symbols, dtype=np.float32)[digits].reshape(len(digits), -1)
    return np.concatenate([0 * words[:1], words])
