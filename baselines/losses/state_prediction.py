"""Grounding what each agent knows in the global state (Guan et al., 2022; Li et al., 2025)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm.baselines.distributed.group import mean_over_workers
from marl_comm.baselines.losses.base import AuxiliaryLoss, PerNetwork
from marl_comm.baselines.models.layers import MLP, linear
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.rollout.batch import Batch

_HIDDEN = 32
_FAINT = 0.05  # of the mean variance; a column that varies less is not magnified further


class StatePrediction(AuxiliaryLoss):
    """The share of the state's variance that a decoder fails to find from an agent's code.

    The code is the communicator's, if it has a `code_size`, and otherwise the actor's features.
    With `predict_state`, columns are brought halfway to one scale, so that a few wide ones do not
    drown the rest.
    """

    needs_messages, per_message = True, False

    def __init__(self, spec: Spec, config: Any, network: TeamNetwork) -> None:
        super().__init__(spec, config, network)
        self.code_size = getattr(getattr(network.networks[0], "communicator", 0), "code_size", 0)
        self.decoders = PerNetwork(
            network,
            lambda agent: StateDecoder(self.code_size or agent.size, spec.state_size, config),
        )

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if spec.channel.on and not spec.state_size:
            raise ValueError(f"{spec.name} has no state; leave state_prediction out of losses")

    def forward(self, output: NetworkOutput, batch: Batch) -> Tensor:
        code = output.extras["code"] if self.code_size else output.features
        state = batch.state - mean_over_workers(batch.state.mean((0, 1)), batch.active)
        variances = mean_over_workers(state.square().mean((0, 1)), batch.active)
        power = -0.25 if self.config.predict_state else 0.0
        scales = (variances / (variances.mean() + 1e-6) + _FAINT) ** power
        state = state * (scales / ((variances * scales.square()).mean().sqrt() + 1e-3))
        parts = zip(self.decoders.each, self.network.groups.split(code, 2), strict=True)
        return self.network.groups.join([decoder(part, state) for decoder, part in parts], 2)


class StateDecoder(nn.Module):
    """A hidden layer, and a linear one to the state."""

    def __init__(self, inputs: int, state_size: int, config: Any) -> None:
        super().__init__()
        self.hidden = MLP(inputs, [_HIDDEN], config.activation)
        self.last = linear(_HIDDEN, state_size, gain=0.1)

    def forward(self, code: Tensor, state: Tensor) -> Tensor:
        """The mean squared error [..., agent], from [..., agent, column] and [..., column].

        A state grows with the team, so a guess for each agent would grow with its square. With
        |Wh - s|^2 = h'(W'W)h - 2 (W's)'h + s's, no guess is ever made.
        """
        hidden, weight, wanted = self.hidden(code), self.last.weight, state - self.last.bias
        pull = F.linear(hidden, weight.T @ weight) - 2 * (wanted @ weight).unsqueeze(-2)
        errors = torch.linalg.vecdot(pull, hidden) + wanted.square().sum(-1, keepdim=True)
        return errors / state.shape[-1]
