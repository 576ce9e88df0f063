"""QMIX (Rashid et al., 2018) and VDN: recurrent agents whose values mix into the team's."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.dial import DIAL, DIALConfig
from marl_comm.baselines.algorithms.returns import masked_mean
from marl_comm.baselines.config.settings import MAX_LAYER
from marl_comm.baselines.config.validate import frame_bytes
from marl_comm.baselines.models.layers import linear
from marl_comm.baselines.models.mixers import MonotonicMixer, SumMixer
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.errors import require_memory
from marl_comm.core.settings import setting
from marl_comm.core.worlds import Spec


@dataclass(frozen=True, kw_only=True)
class QMIXConfig(DIALConfig):
    """The settings of value decomposition."""

    mixer: Literal["monotonic", "sum"] = setting("monotonic", "monotonic (QMIX) or sum (VDN)")
    mixer_size: int = setting(32, "Size of the monotonic mixer's layer", ge=1, le=MAX_LAYER)
    replay_rollouts: int = setting(8, "The latest rollouts that updates are drawn from", ge=1)
    forecast_weight: float = setting(
        1.0, "With a channel, the weight of each agent's own forecast of the team's value", ge=0
    )


class QMIX(DIAL):
    """The replay holds minibatches as they were played, with their recurrent states and inboxes."""

    Config = QMIXConfig
    config: QMIXConfig

    def __init__(self, spec: Spec, config: QMIXConfig, seed: int, device: torch.device) -> None:
        super().__init__(spec, config, seed, device)
        self.target_mixer = copy.deepcopy(self.mixer).requires_grad_(False)
        self.replay: list[Rollout] = []

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if len(set(spec.teams)) > 1:
            raise ValueError(
                f"qmix learns one team's value, and {spec.name} has several; choose dial or mappo"
            )
        agents, steps = len(spec.agents), config.rollout + 2 + spec.channel.delay
        numbers = spec.inbox_size + 2 * config.memory_size + 3 * spec.channel.width
        each = agents * (frame_bytes(spec) * config.stack + 4 * numbers) + 4 * spec.state_size
        # Saving a checkpoint takes two more copies.
        size = 3 * config.replay_rollouts * config.num_envs * steps * each
        require_memory(size, "the replay", "lower replay_rollouts")
        weights = 2 * config.mixer_size * (spec.state_size + (agents + 2) * config.mixer_size)
        require_memory(48 * weights, "the mixer", "lower mixer_size")

    def extra_modules(self) -> list[nn.Module]:
        sizes = len(self.spec.agents), self.spec.state_size, self.config.mixer_size
        self.mixer = MonotonicMixer(*sizes) if self.config.mixer == "monotonic" else SumMixer()
        # Through a mixer, whoever knows most can account for the team's value, and no listener
        # gains much by a message. So each agent must also foretell that value by itself.
        self.forecast = linear(self.net.networks[0].size, self.spec.num_moves, gain=0.01)
        return [self.mixer, self.forecast]

    def remember(self, fresh: list[Rollout]) -> Sequence[Rollout]:
        self.replay = (self.replay + fresh)[-self.config.replay_rollouts * len(fresh) :]
        return self.replay

    def learn_from(self, rollout: Rollout, progress: float) -> Stats:
        batch, output = rollout.played, self.net.unroll(rollout, with_next=True)
        targets = self._targets(rollout, output.logits)
        own = self.head.values(output.logits[:-1], batch.move, batch.speech)[..., 0]
        loss = self.errors(self.mixer(own * batch.active, batch.state), targets).mean()
        if self.net.speaks:
            told = self.forecast(output.features[:-1]).gather(-1, batch.move.unsqueeze(-1))[..., 0]
            errors = self.errors(told, targets.unsqueeze(-1).expand_as(told))
            loss = loss + self.config.forecast_weight * masked_mean(errors, batch.active)
        return self.descend(loss, output[:-1], batch, progress)

    def copy_to_target(self) -> None:
        super().copy_to_target()
        self.target_mixer.load_state_dict(self.mixer.state_dict())

    def state_dict(self) -> dict[str, Any]:
        replay = [
            {"frames": vars(r.frames), "finals": vars(r.finals), "truncations": r.truncations}
            for r in self.replay
        ]
        return super().state_dict() | {"mixer": self.target_mixer.state_dict(), "replay": replay}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.target_mixer.load_state_dict(state["mixer"])
        self.replay = [self._rollout(saved) for saved in state["replay"]]

    @torch.no_grad()
    def _targets(self, rollout: Rollout, online: Tensor) -> Tensor:
        """The team's, as [time, env]. Its reward is the mean over the roster, as a return is."""
        batch, frames, finals = rollout.played, rollout.with_next, rollout.finals
        best, at_cuts, shortfall = self.target_values(rollout, online)
        team = self.target_mixer(best * frames.active, frames.state)
        later = team[1:] * ~batch.ended
        if len(at_cuts):
            left = at_cuts * (finals.active & ~finals.finished)
            later[tuple(rollout.truncations.T)] = self.target_mixer(left, finals.state)
        rewards = (self.rewards(batch) * batch.present).mean(-1)
        rewards -= (shortfall * batch.active).sum(-1)
        return self.returns(rewards, team[:-1], later, ~batch.ended)

    def _rollout(self, saved: Mapping[str, Any]) -> Rollout:
        frames, finals = Batch(**saved["frames"]), Batch(**saved["finals"])
        return Rollout(frames, self.net.lag, finals, saved["truncations"]).to(self.device)
