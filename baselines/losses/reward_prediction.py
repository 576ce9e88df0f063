"""Predicting the next reward, as an auxiliary task (after Jaderberg et al., 2017)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from marl_comm.baselines.losses.base import AuxiliaryLoss
from marl_comm.baselines.models.layers import linear
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.rollout.batch import Batch


class RewardPrediction(AuxiliaryLoss):
    """The squared error with which an actor's features foretell the reward for its move.

    The policy's gradient fades as the policy grows certain. This one goes on telling the speakers
    what their listeners need to know. What a communicator's `adjust` adds to the logits is in no
    feature, so it is added to the prediction too.
    """

    def __init__(self, spec: Spec, config: Any, network: TeamNetwork) -> None:
        super().__init__(spec, config, network)
        self.heads = nn.ModuleList(
            linear(agent.size, spec.num_moves, 0.1) for agent in network.networks
        )

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if spec.controls:
            raise ValueError(
                "reward_prediction needs discrete moves; "
                "leave it out of losses, and predict_reward off"
            )

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        groups = self.network.groups
        features = zip(self.heads, groups.split(output.features, 2), strict=True)
        of_moves = groups.join([head(part) for head, part in features], 2)
        if "adjustment" in output.extras:
            of_moves = of_moves + output.extras["adjustment"]
        told = of_moves.gather(-1, batch.move.unsqueeze(-1))[..., 0]
        return (told - batch.reward * self.config.reward_scale).square()
