"""Positive listening: a bias toward moves that depend on what is heard (Eccles et al., 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor

from marl_comm.baselines.losses.base import AuxiliaryLoss
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.rollout.batch import Batch


class PositiveListening(AuxiliaryLoss):
    """Rewards the L1 distance from an agent's policy to its policy on another world's inbox.

    The paper compares with a second policy that hears nothing. Another world's inbox needs no
    second network, and is as usual an input as the agent's own.
    """

    weight = 0.01

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if spec.controls and spec.channel.on:
            raise ValueError("the listening loss needs discrete moves; leave it out of losses")

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        if not self.spec.channel.on:
            return output.logits.new_zeros(())
        misled = self.network(batch.replace(inbox=batch.inbox.roll(1, 1)))
        usual, other = (
            self.network.action_head.parts(heard.logits, batch.mask)[0].softmax(-1)
            for heard in (output, misled)
        )
        return -(usual - other).abs().sum(-1)
