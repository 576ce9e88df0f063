"""Who is who in a pass, for `turn.agent` and `turn.senders`. Nothing is made until it is read."""

from collections.abc import Sequence

import torch
from torch import Tensor

from marl_comm.core.worlds import Spec


class Roster:
    """The agents along a pass's agent axis: their indices, or a tensor of them [..., agent]."""

    def __init__(self, spec: Spec, agents: Sequence[int] | Tensor) -> None:
        self._spec, self._agents = spec, agents
        self.was_read = False

    def rows(self, name: str, shape: Sequence[int], device: torch.device) -> Tensor:
        """Each row's "agent" as [*shape], or its "senders" as [*shape, slot]."""
        self.was_read = True
        agents = torch.as_tensor(self._agents, device=device)
        if name == "agent":
            return agents.expand(*shape)
        return torch.tensor(self._spec.senders, device=device)[agents].expand(*shape, -1)
