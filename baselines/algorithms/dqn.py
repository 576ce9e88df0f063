"""DQN (Mnih et al., 2015), with double Q and n-step targets. With symbols it is RIAL."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.q_learning import QConfig, QLearning
from marl_comm.baselines.algorithms.replay import (
    Arrays,
    Replay,
    Sequences,
    Transitions,
    redistributed,
)
from marl_comm.baselines.algorithms.returns import masked_mean
from marl_comm.baselines.config.validate import frame_bytes
from marl_comm.baselines.distributed.group import current_group
from marl_comm.baselines.kernels.scalars import mean_of
from marl_comm.baselines.models.action_heads import QValues
from marl_comm.baselines.models.word_values import WordValues
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.support.errors import require_memory
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec

_FIELDS = ("inbox", "mask", "active", "entered", "move", "speech", "reward", "finished", "ended")
_FOR_LOSSES = ("state", "present", "origin")
_OFFSET_RATE = 0.2  # for each update


@dataclass(frozen=True, kw_only=True)
class DQNConfig(QConfig):
    """The settings of Q-learning from a replay."""

    replay_size: int = setting(100_000, "Steps that the replay holds, over all worlds", ge=1)
    warmup: int = setting(2_000, "Steps before the first update", ge=0)
    batch_size: int = setting(128, "Steps in an update", ge=1, le=2**20, search=[64, 128, 256, 512])
    updates_per_step: float = setting(1 / 32, "Updates for each step of one world", gt=0)
    n_step: int = setting(
        3, "Rewards in a target before it bootstraps", ge=1, le=1024, search=(1, 12)
    )
    sequence_length: int = setting(8, "With a memory, the steps replayed in a row", ge=1, le=1024)
    word_values: bool = setting(
        False,
        "Value each word of a message, and not each whole message",
        shapes_actors=True,
    )

    def check(self) -> None:
        super().check()
        run = 1 if self.memory == "none" else self.sequence_length
        if self.replay_size < (least := self.num_envs * (self.stack + self.n_step + run - 1)):
            raise ValueError(f"replay_size must be at least {least} for {self.num_envs} worlds")


class DQN(QLearning):
    """Updates are owed for each step played, so their rate is the same for any number of worlds."""

    Config = DQNConfig
    config: DQNConfig
    words_are_actions = True

    def __init__(self, spec: Spec, config: DQNConfig, seed: int, device: torch.device) -> None:
        super().__init__(spec, config, seed, device)
        length = config.replay_size // config.num_envs
        self.replay = Replay(
            length, config.stack, config.n_step, config.gamma, self.reward_rule.after_leaving
        )

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        each = len(spec.agents) * (frame_bytes(spec) + 4 * spec.inbox_size + spec.num_moves + 24)
        recurrent = 0 if config.memory == "none" else 3 * config.memory_size
        each += len(spec.agents) * 4 * (spec.num_moves * config.recalls + recurrent)
        # Saving a checkpoint takes two more copies.
        require_memory(3 * config.replay_size * each, "the replay", "lower replay_size")
        batch = config.batch_size * (2 * config.stack * each + 16 * sum(config.hidden))
        require_memory(batch * len(spec.agents), "an update", "lower batch_size")

    @classmethod
    def action_head(cls, spec: Spec, config: Any) -> QValues:
        if config.word_values and spec.channel.symbols and spec.channel.length > 1:
            return WordValues(spec, spec.num_moves)
        return super().action_head(spec, config)

    @classmethod
    def worker_settings(cls, config: Any, worlds: int) -> dict[str, Any]:
        held = config.replay_size // config.num_envs * worlds
        return super().worker_settings(config, worlds) | {"replay_size": held}

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        config, each = self.config, []
        self._store(rollout)
        group, envs = current_group(), rollout.frames.ended.shape[1]
        envs = sum(group.counts(envs)) if group else envs
        share = (group.rank, group.size) if group else (0, 1)
        steps = self.replay.added * envs - config.warmup
        replay, length = self.replay, config.sequence_length if self.net.hidden_size else 1
        owed = int(steps * config.updates_per_step) - int(self.optimiser.steps)
        for _ in range(owed if len(replay.usable) >= length else 0):
            if self.net.hidden_size:
                count = max(1, config.batch_size // length)
                runs = replay.sample_sequences(self.rng, count, length, envs, *share)
                each.append(self._update_on_sequences(runs, progress))
            else:
                sample = replay.sample(self.rng, config.batch_size, envs, *share)
                each.append(self._update(sample, progress))
        return mean_of(each)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"replay": self.replay.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.replay.load_state_dict(state["replay"])

    def redistribute(self, states: list[dict[str, Any]], workers: int) -> list[dict[str, Any]]:
        replays = redistributed([state["replay"] for state in states], workers)
        return [states[0] | {"replay": replay} for replay in replays]

    def _update(self, sample: Transitions, progress: float) -> Stats:
        now = self._batch(sample.now)[None]
        with torch.no_grad():
            targets = self._targets(sample, self._best_values(sample.later), now)
            if self.config.action_gap:
                targets = targets - self.action_gap(self.target(now).logits, now)
        return self.regress(self.net(now), now, targets, progress)

    def _update_on_sequences(self, sample: Sequences, progress: float) -> Stats:
        """Each begins from the recurrent state that was stored (Kapturowski et al., 2019)."""
        steps, length = self._batch(sample.steps), len(sample.later)
        rollout = Rollout(steps, 0, steps[0, :0], torch.zeros(0, 2).long(), self.reward_rule)
        output, now = self.net.unroll(rollout, with_next=True), steps[:length]
        with torch.no_grad():
            target = self.target.unroll(rollout, with_next=True) if self.lags else output
            best = self.best_value(output.logits, target.logits, steps.mask)
            best = best[sample.later, range(best.shape[1])]
            if sample.truncated.any():
                best[sample.truncated] = self._best_values(sample.finals)[0]
            targets = self._targets(sample, best, now)
            if self.config.action_gap:
                targets = targets - self.action_gap(target.logits[:length], now)
        return self.regress(output[:length], now, targets, progress)

    def _best_values(self, seen: Arrays) -> Tensor:
        later = self._batch(seen)[None]
        return self.best_value(self.net(later).logits, self.target(later).logits, later.mask)

    def _targets(self, sample: Transitions | Sequences, best: Tensor, now: Batch) -> Tensor:
        """The n-step targets less the offset, which then moves toward their mean."""
        reward, discount = (best.new_tensor(a)[..., None] for a in (sample.reward, sample.discount))
        later = best + self.offset
        if self.reward_rule.after_leaving:  # who has left goes on with its team-mates' values
            left = discount == 0
            stay = (now.active & ~left[..., 0]).unsqueeze(-2)
            later = torch.where(left, self.reward_rule.team_mean(later.mT, stay).mT, later)
            discount = discount.amax(-2, keepdim=True)
        targets = reward + discount * later - self.offset
        if self.config.centre_values:
            self.offset += _OFFSET_RATE * masked_mean(targets[..., 0], now.active)
        return targets

    def _store(self, rollout: Rollout) -> None:
        played = rollout.played
        steps = self._arrays(played.replace(reward=self.rewards(played)))
        finals, cuts = self._arrays(rollout.finals), rollout.truncations.tolist()
        for t in range(len(played.ended)):
            here = {env: _row(finals, i) for i, (when, env) in enumerate(cuts) if when == t}
            self.replay.add(_row(steps, t), here)

    def _arrays(self, batch: Batch) -> Arrays:
        """The replay's fields. Of a stack, it keeps the newest frame only."""
        names = _FIELDS + _FOR_LOSSES * bool(self.losses)
        names += tuple(name for name in ("previous", "hidden") if getattr(batch, name).shape[-1])
        newest = batch.obs.chunk(self.config.stack, -1)[-1]
        tensors = {"frame": newest} | {name: getattr(batch, name) for name in names}
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    def _batch(self, arrays: Arrays) -> Batch:
        """Sampled steps as tensors. What the replay lacks has no columns."""
        tensors = {name: torch.from_numpy(a).to(self.device) for name, a in arrays.items()}
        nothing = tensors["inbox"].new_zeros(*tensors["mask"].shape[:-1], 0)
        tensors["obs"] = tensors["frame"]
        return Batch(*(tensors.get(field.name, nothing) for field in dataclasses.fields(Batch)))


def _row(arrays: Arrays, index: int) -> Arrays:
    return {name: array[index] for name, array in arrays.items()}
