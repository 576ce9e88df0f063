"""What runs on a worker: the same source and algorithm as in one process, on sent weights."""

import io
import pickle
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from marl_comm.baselines.algorithms import make_algorithm
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.baselines.runner.sources import LocalSource


class RolloutWorker:
    """Plays its own worlds with a copy of the networks. Every answer is `encode`d."""

    def begin(self, plan: Plan, bundle: CodeBundle, num_envs: int, seed: int) -> bytes:
        """Apart from the constructor, where Ray would report an error as a death."""
        torch.set_num_threads(1)
        with tempfile.TemporaryDirectory() as folder:
            worlds = plan.env.changed(**bundle.unpack(Path(folder))).worlds(num_envs)
        self._algorithm = make_algorithm(worlds.spec, plan.config, plan.seed)
        self._source = LocalSource(worlds, self._algorithm, seed)
        return encode(None)

    def play(self, weights: bytes, progress: float) -> bytes:
        """A `CollectResult`: one rollout, or the gradient from it."""
        self._algorithm.optimiser.weights.copy_(decode(weights))
        return encode(self._source.gather(progress))

    def save(self) -> bytes:
        return encode(self._source.state_dict())

    def load(self, state: bytes) -> bytes:
        self._source.load_state_dict(decode(state))
        return encode(None)


def encode(message: Any) -> bytes:
    """A message between a learner and its workers. None is ever stored."""
    buffer = io.BytesIO()
    _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(message)
    return buffer.getvalue()


decode = pickle.loads


class _Pickler(pickle.Pickler):
    """Sends tensors as arrays, which is quicker, and leaves out what a view does not show."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return _tensor, (value.detach().cpu().numpy(),)
        return NotImplemented


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array)
