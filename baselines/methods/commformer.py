"""CommFormer (Hu et al., 2024): a sparse graph, learned and then fixed, and attention along it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marl_comm import parts
from marl_comm.parts import Spec, Turn, project, setting

_NOBODY = -1e9  # the score of a slot that belongs to no agent


@dataclass(frozen=True, kw_only=True)
class CommFormerConfig(parts.Config):
    graph_density: float = setting(
        0.4, "The share of its team that an agent listens to, and at least one", gt=0, le=1
    )


class LearnedGraph(nn.Module):
    """A score for each listener and sender. A listener's edges are its `degree` highest."""

    def __init__(self, agents: int, degree: int) -> None:
        super().__init__()
        self.agents, self.degree = agents, degree
        # Flat, since Muon would treat a matrix as a linear map. No two begin tied.
        self.scores = nn.Parameter(0.01 * torch.randn(agents * agents))

    def forward(self, turn: Turn) -> Tensor:
        """[..., slot]: exactly 0 or 1, with a softmax's gradient. In training, they are drawn."""
        pairs = turn.agent.unsqueeze(-1) * self.agents + turn.senders.clamp(min=0)
        scores = self.scores[pairs] + turn.noise if turn.training else self.scores[pairs]
        scores = scores.masked_fill(turn.senders < 0, _NOBODY)
        soft = scores.softmax(-1)
        return (scores >= scores.topk(self.degree).values[..., -1:]) + (soft - soft.detach())


class EncoderBlock(nn.Module):
    """A transformer's block, for one listener. A message is its sender's key and value."""

    def __init__(self, sizes: parts.Sizes, config: Any) -> None:
        super().__init__()
        self.own = parts.linear(sizes.state, 2 * sizes.heard)  # its query, and its own node
        self.out = parts.linear(sizes.heard, sizes.state, gain=4.0)
        self.feed_forward = parts.tower(sizes.state, [sizes.state], sizes.state, config, gain=0.5)
        self.norms = nn.ModuleList(nn.LayerNorm(sizes.state) for _ in range(2))

    def forward(self, state: Tensor, messages: Tensor, edges: Tensor) -> Tensor:
        """From messages [..., slot, heard] and edges [..., slot] to the next state."""
        query, own = project(self.own, state).unsqueeze(-2).chunk(2, -1)
        nodes = torch.cat([torch.tanh(own), messages], -2)
        scores = (query * nodes).sum(-1, keepdim=True) / nodes.shape[-1] ** 0.5
        state = self.norms[0](state + project(self.out, parts.attend_along(edges, scores, nodes)))
        return self.norms[1](state + self.feed_forward(state))


class CommFormer(parts.Communicator):
    """Each exchange is one block of the encoder, and all of a move's have the same graph."""

    Config = CommFormerConfig
    noise_distribution = "gumbel"

    def __init__(self, spec: Spec, config: Any, sizes: parts.Sizes) -> None:
        super().__init__(spec, config, sizes)
        each = range(sizes.exchanges)
        self.speakers: Any = nn.ModuleList(self.message_layer(sizes.state) for _ in each)
        self.blocks = nn.ModuleList(EncoderBlock(sizes, config) for _ in each)
        degree = max(1, int(config.graph_density * spec.largest_team))
        chooses = degree < (spec.senders >= 0).sum(1).max()
        self.graph = LearnedGraph(len(spec.agents), degree) if chooses else None

    def sample_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        size = self.spec.slots if self.graph else 0
        return torch.from_numpy(rng.gumbel(size=(*shape, size)).astype(np.float32))

    def speak(self, state: Tensor, turn: Turn) -> Tensor:
        return project(self.speakers[turn.round], state)

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        edges = inbox[..., 0]
        if self.graph:
            if not turn.round:
                turn.notes["edges"] = turn.extras["edges"] = self.graph(turn)
            edges = edges * turn.notes["edges"]
        return self.blocks[turn.round](state, inbox[..., 1:], edges)


parts.register_communicator("commformer", CommFormer)
