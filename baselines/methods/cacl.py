"""CACL: messages as views of one state, aligned by a contrastive loss (Lo et al., 2024)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm import parts


@dataclass(frozen=True, kw_only=True)
class CACLConfig(parts.Config):
    cacl_window: int = parts.setting(
        2, "Messages at most this many moves apart are drawn together", ge=0, le=1024
    )
    cacl_temperature: float = parts.setting(0.1, "Divides the cosine of two messages", gt=0)
    cacl_samples: int = parts.setting(
        64, "Messages of the batch that each is pushed away from", ge=2, le=4096
    )


class CACL(parts.AuxiliaryLoss):
    """The supervised contrastive loss (Khosla et al., 2020) on the directions of messages.

    A message's positives are all that its team sent within a window of the same episode.
    """

    Config = CACLConfig
    weight = 0.01
    needs_messages = True
    teams: Tensor  # [agent, team], one-hot

    def __init__(self, spec: parts.Spec, config: Any, network: parts.TeamNetwork) -> None:
        super().__init__(spec, config, network)
        self.register_buffer("teams", F.one_hot(torch.tensor(spec.teams)).float(), persistent=False)

    @classmethod
    def check(cls, spec: parts.Spec, config: Any) -> None:
        super().check(spec, config)
        if spec.channel.width == 1:
            raise ValueError(
                "cacl compares the directions of messages, and one number or symbol has none to "
                "learn; widen the channel's vector or symbols"
            )

    def forward(self, output: parts.NetworkOutput, batch: parts.Batch) -> Tensor:
        sent = batch.active & batch.message.ne(0).any(-1)
        # A last column of ones makes each sum count its messages too.
        units = F.pad(F.normalize(output.messages, dim=-1, eps=1e-4), (0, 1), value=1.0)
        units = units * sent.unsqueeze(-1)
        near = (self._window_sums(units, batch.ended) - units).flatten(0, 2)
        sent, messages = sent.flatten(), units.flatten(0, 2)[:, :-1]
        positives, counts = near[:, :-1], near[:, -1].detach() * sent
        scaled = messages / self.config.cacl_temperature
        pull = (scaled * positives).sum(-1) / counts.clamp(min=1)
        # Against a sample, the cost is in step with the batch and not with its square.
        lots = torch.rand(len(sent), device=sent.device) + sent
        drawn = lots.topk(min(self.config.cacl_samples, len(sent))).indices
        itself = drawn[:, None] == torch.arange(len(sent), device=drawn.device)
        push = (messages[drawn] @ scaled.T).masked_fill(itself | ~sent[drawn, None], -1e9)
        push = push.logsumexp(0)
        return parts.masked_mean(push - pull, counts > 0)

    def _window_sums(self, units: Tensor, ended: Tensor) -> Tensor:
        """Each agent's sum over its team and window; [time, env, agent, column] in and out."""
        sums = of_step = torch.einsum("teac,ak->tekc", units, self.teams)
        episode = (ended.cumsum(0) - ended.long())[..., None, None]
        for gap in range(1, min(self.config.cacl_window + 1, len(units))):
            same, edge = episode[gap:] == episode[:-gap], torch.zeros_like(of_step[:gap])
            sums = sums + torch.cat([of_step[gap:] * same, edge])
            sums = sums + torch.cat([edge, of_step[:-gap] * same])
        return torch.einsum("tekc,ak->teac", sums, self.teams)


parts.register_loss("cacl", CACL)
