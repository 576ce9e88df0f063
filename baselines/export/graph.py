"""One agent's whole move as a function of tensors, which torch can write as ONNX.

It does what `rollout/actors.py` and `rollout/speaking.py` do in NumPy.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm.baselines.models.action_heads import FORBIDDEN, QValues, SquashedGaussian
from marl_comm.baselines.models.move import Move
from marl_comm.baselines.models.normalising import CLIP, view_columns
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.models.turn import Utterance
from marl_comm.baselines.models.word_values import WordValues
from marl_comm.baselines.rollout.batch import Inputs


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
        self._ids = torch.from_numpy(team.ids)
        self._epsilon = net.config.play_epsilon
        self._norm = None
        if view_columns(spec):
            for norm, _ in net.view_norms():
                self._norm = [torch.from_numpy(part) for part in norm.mean_and_std()]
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
        ports |= {"agent": Port((), torch.int64)} if team.ids.size else {}
        self.ports = {n: p for n, p in (ports | self._noises()).items() if math.prod(p.shape)}
        self.outputs = ["move", *["messages"] * spec.channel.on]
        self.outputs += ["priority"] * bool(spec.channel.capacity)
        self.outputs += ["next_memory"] * ("memory" in self.ports)
        if spec.channel.symbols and not net.speaks:
            self._words = torch.from_numpy(_words_by_number(spec.channel))
        self._by_values = isinstance(head, QValues)

    def _noises(self) -> dict[str, Port]:
        net, spec, head = self.net, self.spec, self.head
        own = net.networks[0]
        ports = {}
        if not isinstance(head, QValues):
            kind = "standard_normal" if spec.controls else "gumbel"
            ports["move_noise"] = Port((spec.controls or spec.num_moves,), distribution=kind)
            ports["speech_noise"] = Port((net.exchanges, head.speeches), distribution="gumbel")
        elif self._epsilon:  # the first number says whether to explore, and the rest how
            ports["move_noise"] = Port((1 + spec.num_moves,), distribution="random")
            size = head.speeches and 2 + spec.channel.num_messages
            ports["speech_noise"] = Port((net.exchanges, size), distribution="random")
        if own.message_head is not None:
            size = own.message_head.sample_noise(np.random.default_rng(0), (1, 1)).shape[-1]
            shape = (net.exchanges, net.addresses * size)
            ports["message_noise"] = Port(shape, distribution=own.message_head.noise_distribution)
        size = net.exchanges * net.own_noise_size
        return ports | {"network_noise": Port((size,), distribution=own.noise_distribution)}

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        # The networks take [batch, agent, ...], here with one agent.
        given = {name: t.unsqueeze(1) for name, t in zip(self.ports, tensors, strict=True)}
        net, spec, batch = self.net, self.spec, tensors[0].shape[0]
        nothing = torch.zeros(batch, 1, 0)
        older, previous, hidden = self._memory(given, nothing)
        obs = self._observation(given, older)
        shown = previous
        if "agent" in given:
            shown = torch.cat([previous, self._ids[given["agent"]]], -1)
        empty = torch.zeros(batch, 1, 1, 0, 1)
        inbox = given.get("inbox", empty).flatten(2, 3)
        mask = given.get("mask", torch.ones(batch, 1, spec.num_moves, dtype=torch.bool))
        seen = obs if spec.image_numbers or not spec.image_shape else obs.to(torch.uint8)
        inputs = Inputs(seen, inbox, shown, hidden, mask)
        move = Move(net, inputs, given.get("network_noise"), training=False)
        output = move.play(inbox)

        of_move, _ = self.head.parts(output.logits, mask)
        results = {"move": self._move(of_move, given.get("move_noise"))}
        recalled = [self._shown(results["move"])]
        if spec.channel.on:
            speeches = output.logits[..., self.head.moves :]
            slots = [self._said(n, said, speeches, given) for n, said in enumerate(move.said)]
            results["messages"] = torch.stack(slots, 2)
            recalled += [slots[-1][..., -1, 1:]] * net.recalls_message
            level = torch.zeros(batch, 1, 1)
            each = [level if said.priority is None else said.priority for said in move.said]
            results["priority"] = torch.cat(each, -1).clamp(-1, 1)
        if "memory" in given:
            newest = obs[..., obs.shape[-1] // net.config.stack :].flatten(2)
            kept = zip(
                [newest, torch.cat(recalled, -1), output.hidden], self._memories, strict=True
            )
            results["next_memory"] = torch.cat([part for part, size in kept if size], -1)
        return tuple(results[name].squeeze(1) for name in self.outputs)

    def _memory(self, given: dict[str, Tensor], nothing: Tensor) -> list[Tensor]:
        if "memory" not in given:
            return [nothing] * len(self._memories)
        memory = given["memory"]
        if "entered" in self.spec.view and "observation" in given:
            entered = given["observation"][..., self.spec.layout["entered"]]
            memory = memory * (entered.amax(-1, keepdim=True) == 0)
        return list(memory.split(self._memories, -1))

    def _observation(self, given: dict[str, Tensor], older: Tensor) -> Tensor:
        """Normalised and stacked. An image's numbers follow its pixels, as whole reals."""
        spec, view = self.spec, given.get("observation")
        if view is not None and self._norm:
            mean, std = self._norm
            view = ((view.double() - mean) / std).clamp(-CLIP, CLIP).float()
        if self._frame:
            parts = [given["image"].float()]
            if view is not None:
                planes = (*self._frame[:2], spec.image_channels - spec.frame_channels)
                padded = F.pad(view, (0, math.prod(planes) - spec.image_numbers))
                parts.append(padded.unflatten(-1, planes))
            older = older.unflatten(-1, (*self._frame[:2], -1)) if older.shape[-1] else older
        else:
            assert view is not None
            parts = [view]
            if spec.round_size:  # a move begins in its first call
                parts.append(torch.eye(spec.round_size)[0].expand(*view.shape[:-1], -1))
        return torch.cat([older] * bool(older.shape[-1]) + parts, -1)

    def _move(self, logits: Tensor, noise: Tensor | None) -> Tensor:
        if noise is None or not self.spec.controls:
            return self._choice(logits, noise)
        mean, log_std = SquashedGaussian.mean_and_log_std(logits)
        return torch.tanh(mean + log_std.exp() * noise)

    def _shown(self, move: Tensor) -> Tensor:
        spec = self.spec
        return move if spec.controls else (move[..., None] == torch.arange(spec.num_moves)).float()

    def _choice(self, logits: Tensor, noise: Tensor | None) -> Tensor:
        if noise is None:
            return logits.argmax(-1)
        if not self._by_values:
            return (logits + noise).argmax(-1)
        explores = (noise[..., :1] > 1 - self._epsilon) & (logits > FORBIDDEN)
        return torch.where(explores, noise[..., 1:], logits).argmax(-1)

    def _said(
        self, exchange: int, said: Utterance, speeches: Tensor, given: dict[str, Tensor]
    ) -> Tensor:
        """One exchange as [batch, agent, address, flag + message], as an inbox's slot has it."""
        net, size = self.net, self.head.speeches
        noise = {n: t[:, :, exchange] for n, t in given.items() if n in _OF_EACH_EXCHANGE}
        speech = None
        if size:
            own = speeches[..., exchange * size : (exchange + 1) * size]
            own = self.head.message_values(own) if isinstance(self.head, WordValues) else own
            speech = self._choice(own, noise.get("speech_noise"))
        if not net.speaks:
            message = self._words[speech].unsqueeze(2).expand(-1, -1, net.addresses, -1)
        else:
            of_head = noise.get("message_noise", said.logits[..., :0])
            message = net.of_exchange("send", said.logits, of_head, training=False)
            if speech is not None:
                message = message * speech[..., None, None]
            if said.audience is not None:
                message = message * (said.audience != 0).unsqueeze(-1)
            if symbols := self.spec.channel.symbols:  # a word is its largest column
                words = message.unflatten(-1, (-1, symbols)).argmax(-1, keepdim=True)
                message = (words == torch.arange(symbols)).flatten(-2) * _any(message)
        return torch.cat([_any(message), message], -1)


_OF_EACH_EXCHANGE = ("speech_noise", "message_noise")


def _any(message: Tensor) -> Tensor:
    return (message.abs().amax(-1, keepdim=True) > 0).float()


def _words_by_number(channel: Any) -> np.ndarray:
    """[1 + message, width]: silence, and then each run of words as one-hots."""
    digits = np.indices((channel.symbols,) * channel.length).reshape(channel.length, -1).T
    words = np.eye(channel.symbols, dtype=np.float32)[digits].reshape(len(digits), -1)
    return np.concatenate([0 * words[:1], words])
