"""DQN (Mnih et al., 2015), with double Q and n-step targets. With symbols it is RIAL."""

from typing import Any

import torch
from torch import Tensor

from marl_comm.baselines.algorithms.base import Stats
from marl_comm.baselines.algorithms.q_learning import QLearning
from marl_comm.baselines.algorithms.replay import Arrays, Replay, Transitions
from marl_comm.baselines.config.settings import DQNConfig
from marl_comm.baselines.rollout.batch import Batch, Inputs, Rollout
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.core.worlds import Spec

_FIELDS = ("inbox", "mask", "active", "entered", "move", "speech", "reward", "finished", "ended")


class DQN(QLearning):
    """Updates are owed for each step played, so their rate is the same for any number of worlds."""

    config: DQNConfig

    def __init__(self, spec: Spec, config: DQNConfig, seed: int, device: torch.device) -> None:
        super().__init__(spec, config, seed, device)
        length = config.replay_size // config.num_envs
        self.replay = Replay(length, config.stack, config.n_step, config.gamma)

    def learn(self, rollout: Rollout, progress: float) -> Stats:
        config, metrics = self.config, MetricAccumulator()
        self._store(rollout.to(self.device))
        steps = self.replay.added * rollout.frames.ended.shape[1] - config.warmup
        while self.replay.usable and self.updates < int(steps * config.updates_per_step):
            metrics.add_each(
                self._update(self.replay.sample(self.rng, config.batch_size), progress)
            )
        return metrics.means()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"replay": self.replay.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.replay.load_state_dict(state["replay"])

    def _update(self, batch: Transitions, progress: float) -> Stats:
        now, later = self._tensors(batch.now), self._inputs(self._tensors(batch.later))
        with torch.no_grad():
            best = self.best_value(self.net(later).logits, self.target(later).logits, later.mask)
            reward, discount = (best.new_tensor(array).unsqueeze(-1) for array in batch[2:])
        values = self.head.values(self.net(self._inputs(now)).logits, now["move"], now["speech"])
        return self.regress(values, reward + discount * best, now["active"], progress)

    def _store(self, rollout: Rollout) -> None:
        played = rollout.played
        steps = self._arrays(played.replace(reward=self.rewards(played)))
        finals, truncations = self._arrays(rollout.finals), rollout.truncations.tolist()
        for t in range(len(played.ended)):
            here = {env: _row(finals, i) for i, (when, env) in enumerate(truncations) if when == t}
            self.replay.add(_row(steps, t), here)

    def _arrays(self, frames: Batch) -> Arrays:
        """The replay's fields. Of a stack, it keeps the newest frame only."""
        newest = frames.obs.chunk(self.config.stack, -1)[-1]
        tensors = {"frame": newest} | {name: getattr(frames, name) for name in _FIELDS}
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    def _tensors(self, arrays: Arrays) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}

    @staticmethod
    def _inputs(seen: dict[str, Tensor]) -> Inputs:
        nothing = seen["inbox"].new_zeros(*seen["mask"].shape[:-1], 0)
        return Inputs(seen["frame"], seen["inbox"], nothing, nothing, seen["mask"])


def _row(arrays: Arrays, index: int) -> Arrays:
    return {name: array[index] for name, array in arrays.items()}
