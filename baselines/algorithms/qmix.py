"""QMIX (Rashid et al., 2018) and VDN: agents whose values mix into the team's."""

import copy
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.dial import DIAL, DIALConfig, Values
from marl_comm.baselines.algorithms.returns import masked_mean
from marl_comm.baselines.config.settings import MAX_LAYER
from marl_comm.baselines.config.validate import frame_bytes
from marl_comm.baselines.distributed.group import mean_over_workers
from marl_comm.baselines.kernels.scalars import Scalar, scalar
from marl_comm.baselines.models.layers import linear, project
from marl_comm.baselines.models.mixers import MonotonicMixer, SumMixer
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.support.errors import require_memory
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, kw_only=True)
class QMIXConfig(DIALConfig):
    """The settings of value decomposition."""

    mixer: Literal["monotonic", "sum"] = setting("monotonic", "monotonic (QMIX) or sum (VDN)")
    mixer_size: int = setting(32, "Size of the monotonic mixer's layer", ge=1, le=MAX_LAYER)
    replay_rollouts: int = setting(8, "The latest rollouts that updates are drawn from", ge=1)
    forecast: Literal["team", "own"] = setting(
        "team",
        "With a channel, each agent also forecasts a return: the team's, or its own",
        search=["team", "own"],
    )
    forecast_weight: float = setting(1.0, "Weight of the error of that forecast", ge=0)


class QMIX(DIAL):
    """The replay holds minibatches as they were played, with their recurrent states and inboxes."""

    Config = QMIXConfig
    config: QMIXConfig

    def __init__(self, spec: Spec, config: QMIXConfig, seed: int, device: torch.device) -> None:
        super().__init__(spec, config, seed, device)
        self.target_mixer = self.mixer
        if self.lags:
            self.target_mixer = copy.deepcopy(self.mixer).requires_grad_(False)
            self.lagging.append((self.target_mixer, self.mixer))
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
        # gains much by a message. So each agent must also foretell a return by itself.
        self.forecast = linear(self.net.networks[0].size, self.spec.num_moves, gain=0.01)
        return [self.mixer, self.forecast, *super().extra_modules()]

    def to_learn_from(self, fresh: list[Rollout]) -> Iterator[Rollout]:
        """Each update takes its worlds from another of the latest rollouts.

        Multiples of the golden ratio spread evenly over these, and need no draw on the host.
        """
        count, held = len(fresh), self.config.replay_rollouts
        self.replay = (fresh * held + self.replay + fresh)[-held * count :]
        for share in self.passes(range(count)):
            age = scalar(self.optimiser.steps) * _GOLDEN % 1 * held
            yield Rollout.pick(self.replay[share::count], age)

    def learn_from(self, rollout: Rollout, progress: Scalar) -> Stats:
        batch, output = rollout.played, self.net.unroll(rollout, with_next=True)
        at_truncation = self.at_truncation(rollout)
        online, target = self.values(rollout, output, at_truncation)
        targets = self.team_targets(rollout, online, target)
        chosen = self.head.values(output.logits[:-1], batch.move, batch.speech)[..., 0]
        loss = self.errors(self.mix(self.mixer, chosen, batch.active, batch.state), targets).mean()
        loss = mean_over_workers(loss, batch.active)
        if self.net.speaks:
            errors = self._forecast_errors(rollout, output, at_truncation, targets)
            loss = loss + self.config.forecast_weight * masked_mean(errors, batch.active)
        return self.descend(loss, output[:-1], batch, progress)

    def mix(self, mixer: nn.Module, values: Tensor, active: Tensor, state: Tensor) -> Tensor:
        """The team's value, from those of the agents in play [..., agent].

        Scaled values are averaged, so that an agent's are of the same size in any team.
        """
        share = 1 / values.shape[-1] if self.config.scale_values else 1
        return mixer(values * active * share, state)

    def state_dict(self) -> dict[str, Any]:
        replay = list(map(_stored, self.replay))
        mixer = {"mixer": self.target_mixer.state_dict()} if self.lags else {}
        return super().state_dict() | mixer | {"replay": replay}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.lags:
            self.target_mixer.load_state_dict(state["mixer"])
        self.replay = [self._rollout(saved) for saved in state["replay"]]

    def redistribute(self, states: list[dict[str, Any]], workers: int) -> list[dict[str, Any]]:
        replays: list[list[Any]] = [[] for _ in range(workers)]
        for saved in zip(*(state["replay"] for state in states), strict=True):
            parts = list(map(self._rollout, saved))
            whole = Rollout.join([part for part in parts if part.frames.active.any()] or parts)
            edges = np.linspace(0, whole.frames.ended.shape[1], workers + 1).astype(int).tolist()
            for replay, (first, stop) in zip(replays, pairwise(edges), strict=True):
                share = whole.worlds(slice(first, stop)) if stop > first else whole.idle()
                replay.append(_stored(share))
        return [states[0] | {"replay": replay} for replay in replays]

    @torch.no_grad()
    def team_targets(self, rollout: Rollout, online: Values, target: Values) -> Tensor:
        """As [time, env]. Without `team_reward`, the reward is the mean over the roster."""
        batch, frames, finals = rollout.played, rollout.with_next, rollout.finals
        best, at_truncation = self.best_values(rollout, online, target)
        mix = functools.partial(self.mix, self.target_mixer)
        offset = self.offset / self.unit.size
        team = mix(best, frames.active, frames.state) + offset
        later = team[1:] * ~batch.ended
        if len(at_truncation):  # as if those whom a time limit cut short had played on
            last = mix(at_truncation, finals.active & ~finals.finished, finals.state) + offset
            later = rollout.with_finals(later, last, finals.cut.any(-1))
        rewards = self.rewards(batch).mean(-1) / self.unit.size
        returns = self.returns(rewards, team[:-1], later, ~(batch.ended | batch.cut.any(-1)))
        returns = returns - offset
        if not self.config.action_gap:
            return returns
        # Only through the mixer are the agents' action gaps in the units of the team's value.
        both = self.best_and_chosen(target.steps[:-1], batch)
        most, chosen = (mix(values[..., 0], batch.active, batch.state) for values in both)
        return returns - self.config.action_gap * (most - chosen)

    def _forecast_errors(
        self,
        rollout: Rollout,
        output: NetworkOutput,
        at_truncation: NetworkOutput | None,
        team: Tensor,
    ) -> Tensor:
        """As [time, env, agent]. A forecast of an agent's own return bootstraps from itself."""
        forecasts = project(self.forecast, output.features)
        told = forecasts[:-1].gather(-1, rollout.played.move.unsqueeze(-1))[..., 0]
        if self.config.forecast == "team":
            return self.errors(told, team.unsqueeze(-1).expand_as(told))
        acting = Values.of(output.logits, at_truncation.logits if at_truncation else None)
        foretold = Values.of(
            forecasts, self.forecast(at_truncation.features) if at_truncation else None
        )
        return self.errors(told, self.own_targets(rollout, acting, foretold))

    def _rollout(self, saved: Mapping[str, Any]) -> Rollout:
        frames, finals = Batch(**saved["frames"]), Batch(**saved["finals"])
        rollout = Rollout(frames, self.net.lag, finals, saved["truncations"], self.reward_rule)
        return rollout.to(self.device)


def _stored(rollout: Rollout) -> dict[str, Any]:
    batches = {"frames": vars(rollout.frames), "finals": vars(rollout.finals)}
    return batches | {"truncations": rollout.truncations}
