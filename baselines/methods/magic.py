"""MAGIC: a learned graph of who is heard, and graph attention along it (Niu et al., 2021)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm import parts

_EDGE_BIAS = 2.0  # edges start mostly open, or there would be no messages to learn from
_SLOPE = 0.2  # of the leaky ReLU, as in Veličković et al. (2018)


@dataclass(frozen=True, kw_only=True)
class MAGICConfig(parts.Config):
    scheduler_size: int = parts.setting(16, "Size of the scheduler's hidden layer", ge=1, le=1024)
    graph_heads: int = parts.setting(2, "Heads of the graph attention", ge=1, le=64)


class Scheduler(nn.Module):
    """One listener's row of the graph: from each message that came, an edge or none."""

    def __init__(self, sizes: parts.Sizes, hidden: int) -> None:
        super().__init__()
        self.listener = parts.linear(sizes.state, hidden)
        self.sender = parts.linear(sizes.heard, hidden)
        self.edge = parts.linear(hidden, 1, gain=0.1)
        self.edge.bias.data.fill_(_EDGE_BIAS)

    def forward(self, state: Tensor, inbox: Tensor, noise: Tensor) -> Tensor:
        """[..., slot]: exactly 0 or 1, with the gradient of a Gumbel softmax over the two."""
        pairs = torch.relu(self.listener(state).unsqueeze(-2) + self.sender(inbox[..., 1:]))
        soft = torch.sigmoid(self.edge(pairs).squeeze(-1) + noise)
        return inbox[..., 0] * ((soft > 0.5) + (soft - soft.detach()))


class GraphAttention(nn.Module):
    """Additive attention over a listener's edges and its loop to itself."""

    def __init__(self, sizes: parts.Sizes, heads: int) -> None:
        super().__init__()
        self.own = parts.linear(sizes.state, sizes.heard)
        self.listener = parts.linear(sizes.state, heads)
        self.sender = parts.linear(sizes.heard, heads)
        self.out = parts.linear(heads * sizes.heard, sizes.state)

    def forward(self, state: Tensor, messages: Tensor, edges: Tensor) -> Tensor:
        """From messages [..., slot, heard] and edges [..., slot] to [..., state]."""
        nodes = torch.cat([torch.tanh(self.own(state)).unsqueeze(-2), messages], -2)
        scores = F.leaky_relu(self.listener(state).unsqueeze(-2) + self.sender(nodes), _SLOPE)
        return F.elu(self.out(parts.attend_along(edges, scores, nodes)))


class MAGIC(parts.Communicator):
    """Each round has a speaker, a scheduler and a layer of graph attention of its own.

    The scheduler runs at the listener, so it knows of a sender only what its message carried.
    """

    Config = MAGICConfig
    noise_distribution = "logistic"

    def __init__(self, spec: parts.Spec, config: Any, sizes: parts.Sizes) -> None:
        super().__init__(spec, config, sizes)
        each = range(sizes.exchanges)
        self.speakers = nn.ModuleList(self.message_layer(sizes.state) for _ in each)
        self.schedulers = nn.ModuleList(Scheduler(sizes, config.scheduler_size) for _ in each)
        self.processors = nn.ModuleList(GraphAttention(sizes, config.graph_heads) for _ in each)

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        """For each slot, the difference of two Gumbel draws."""
        return torch.from_numpy(rng.logistic(size=(*shape, self.spec.slots)).astype(np.float32))

    def speak(self, state: Tensor, turn: parts.Turn) -> Tensor:
        return self.speakers[turn.round](state)

    def listen(self, state: Tensor, inbox: Tensor, turn: parts.Turn) -> Tensor:
        edges = self.schedulers[turn.round](state, inbox, turn.noise)
        turn.extras[f"edges_{turn.round}"] = edges
        return state + self.processors[turn.round](state, inbox[..., 1:], edges)


parts.register_communicator("magic", MAGIC)
