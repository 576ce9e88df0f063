"""MASIA (Guan et al., 2022): messages are pooled into a code of the state, which agents gate."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm import parts
from marl_comm.parts import Batch, NetworkOutput, Spec, Turn, project, setting


@dataclass(frozen=True, kw_only=True)
class MASIAConfig(parts.Config):
    pooled_size: int = setting(
        32, "Numbers in the code that messages are pooled into", ge=1, le=4096
    )


class MASIA(parts.Communicator):
    """The reader pools the inbox, and the agent's own state joins it in the code."""

    Config = MASIAConfig
    unused = ("message_from", "message_hidden")

    def __init__(self, spec: Spec, config: Any, sizes: parts.Sizes) -> None:
        super().__init__(spec, config, sizes)
        self.code_size = size = config.pooled_size
        self.speaker = self.message_layer(sizes.state)
        self.reader = config.parts["reader"](spec, config, sizes.heard, sizes.state)
        self.of_own = parts.linear(sizes.state, 2 * size, gain=0.5)  # its share, and the gate
        self.of_heard = parts.linear(self.reader.size, size, gain=2.0)
        self.mixer = parts.linear(size, sizes.state, gain=2.0)

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if config.reader == "concat":
            raise ValueError(
                "masia pools messages without regard to their order, which the concat reader "
                "keeps; choose mean, attention or sink_attention"
            )

    def speak(self, state: Tensor, turn: Turn) -> Tensor:
        return project(self.speaker, state)

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        share, gate = project(self.of_own, state).chunk(2, -1)
        code = torch.tanh(share + project(self.of_heard, self.reader(inbox, state)))
        turn.extras["code"] = code
        return state + project(self.mixer, torch.sigmoid(gate) * code)


class Foresight(parts.AuxiliaryLoss):
    """The squared error with which an agent's next code follows from its code and the moves.

    No gradient goes to the next code, and `state_prediction` keeps the codes from all being alike.
    """

    weight, reads = 1.0, MASIA
    needs_messages, per_message = True, False

    def __init__(self, spec: Spec, config: Any, network: parts.TeamNetwork) -> None:
        super().__init__(spec, config, network)
        size, moves = config.pooled_size, spec.controls or spec.num_moves
        self.change = parts.PerNetwork(
            network, lambda _: parts.tower(size + 2 * moves, [32], size, config, gain=0.1)
        )

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        code, present = output.extras["code"], batch.present[:-1].unsqueeze(-1)
        move = batch.move[:-1]
        moved = (
            move.tanh() if self.spec.controls else F.one_hot(move, self.spec.num_moves)
        ) * present
        of_all = moved.sum(2, keepdim=True) / present.sum(2, keepdim=True).clamp(min=1)
        foreseen = code[:-1] + self.change(code[:-1], moved.float(), of_all.expand_as(moved))
        stays = (
            batch.active[:-1] & batch.active[1:] & ~batch.entered[1:] & ~batch.ended[:-1, :, None]
        )
        return parts.masked_mean((foreseen - code[1:].detach()).square().mean(-1), stays)


parts.register_communicator("masia", MASIA)
parts.register_loss("foresight", Foresight)
