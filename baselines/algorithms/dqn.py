"""DQN (Mnih et al., 2015), with double Q and n-step targets. With symbols it is RIAL."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import torch

from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.q_learning import QConfig, QLearning
from marl_comm.baselines.algorithms.replay import Arrays, Replay, Transitions, redistributed
from marl_comm.baselines.config.validate import frame_bytes
from marl_comm.baselines.group import current_group
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.core.support.errors import require_memory
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec

_FIELDS = ("inbox", "mask", "active", "entered", "move", "speech", "reward", "finished", "ended")
_FOR_LOSSES = ("state", "present", "origin")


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

    def check(self) -> None:
        super().check()
        if self.recalls:
            raise ValueError(
                "dqn replays single steps, so it has no memory or previous_action; "
                "use stack, or --algo dial"
            )
        if self.replay_size < (least := self.num_envs * (self.stack + self.n_step)):
            raise ValueError(f"replay_size must be at least {least} for {self.num_envs} worlds")


class DQN(QLearning):
    """Updates are owed for each step played, so their rate is the same for any number of worlds."""

    Config = DQNConfig
    config: DQNConfig
    words_are_actions = True

    def __init__(self, spec: Spec, config: DQNConfig, seed: int, device: torch.device) -> None:
        super().__init__(spec, config, seed, device)
        length = config.replay_size // config.num_envs
        self.replay = Replay(length, config.stack, config.n_step, config.gamma)

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        each = len(spec.agents) * (frame_bytes(spec) + 4 * spec.inbox_size + spec.num_moves + 24)
        # Saving a checkpoint takes two more copies.
        require_memory(3 * config.replay_size * each, "the replay", "lower replay_size")
        batch = config.batch_size * (2 * config.stack * each + 16 * sum(config.hidden))
        require_memory(batch * len(spec.agents), "an update", "lower batch_size")

    @classmethod
    def worker_settings(cls, config: Any, worlds: int) -> dict[str, Any]:
        held = config.replay_size // config.num_envs * worlds
        return super().worker_settings(config, worlds) | {"replay_size": held}

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        config, metrics = self.config, MetricAccumulator()
        self._store(rollout)
        group, envs = current_group(), rollout.frames.ended.shape[1]
        envs = sum(group.counts(envs)) if group else envs
        share = (group.rank, group.size) if group else (0, 1)
        steps = self.replay.added * envs - config.warmup
        while self.replay.usable and self.updates < int(steps * config.updates_per_step):
            sample = self.replay.sample(self.rng, config.batch_size, envs, *share)
            metrics.add_each(self._update(sample, progress))
        return metrics.means()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"replay": self.replay.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.replay.load_state_dict(state["replay"])

    def redistribute(self, states: list[dict[str, Any]], workers: int) -> list[dict[str, Any]]:
        replays = redistributed([state["replay"] for state in states], workers)
        return [states[0] | {"replay": replay} for replay in replays]

    def _update(self, sample: Transitions, progress: float) -> Stats:
        now, later = self._batch(sample.now), self._batch(sample.later)
        with torch.no_grad():
            best = self.best_value(self.net(later).logits, self.target(later).logits, later.mask)
            reward, discount = (best.new_tensor(array).unsqueeze(-1) for array in sample[2:])
            if self.config.action_gap:
                reward = reward - self.shortfall(self.target(now).logits, now)
        return self.regress(self.net(now), now, reward + discount * best, progress)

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
        newest = batch.obs.chunk(self.config.stack, -1)[-1]
        tensors = {"frame": newest} | {name: getattr(batch, name) for name in names}
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    def _batch(self, arrays: Arrays) -> Batch:
        """Sampled steps as one moment of as many worlds. What the replay lacks has no columns."""
        tensors = {name: torch.from_numpy(a[None]).to(self.device) for name, a in arrays.items()}
        nothing = tensors["inbox"].new_zeros(*tensors["mask"].shape[:-1], 0)
        tensors["obs"] = tensors["frame"]
        return Batch(*(tensors.get(field.name, nothing) for field in dataclasses.fields(Batch)))


def _row(arrays: Arrays, index: int) -> Arrays:
    return {name: array[index] for name, array in arrays.items()}
