"""What runs on a worker: the same source and algorithm as in one process, on sent weights."""

import io
import pickle
import tempfile
from typing import Any

import numpy as np
import torch

from marl_comm.baselines.algorithms.base import make_algorithm
from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.baselines.runner.sources import LocalSource
from marl_comm.baselines.runs.folder import RunFolder


class RolloutWorker:
    """Plays its own worlds with a copy of the networks. Every answer is `encode`d."""

    def begin(
        self, inputs: dict[str, bytes], bundle: CodeBundle, num_envs: int, seed: int
    ) -> bytes:
        """Apart from the constructor, where Ray would report an error as a death."""
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        bundle.unpack()
        with tempfile.TemporaryDirectory() as scratch:
            folder = RunFolder(scratch)
            folder.write_all(inputs)
            plan = folder.plan()
            worlds = plan.env.worlds(num_envs)
            self._algorithm = make_algorithm(worlds.spec, plan.config, plan.seed)
            self._source = LocalSource(plan, worlds, self._algorithm, seed)
        return encode(None)

    def play(self, networks: bytes, progress: float) -> bytes:
        """A `CollectResult`: one rollout, or the gradient from it."""
        weights, buffers = decode(networks)
        self._algorithm.optimiser.weights.copy_(weights)
        self._algorithm.load_buffers(buffers)
        return encode(self._source.collect(progress))

    def save(self) -> bytes:
        return encode(self._source.state_dict() | {"torch_rng": torch.get_rng_state()})

    def load(self, encoded: bytes) -> bytes:
        self._source.load_state_dict(state := decode(encoded))
        torch.set_rng_state(state.get("torch_rng", torch.get_rng_state()))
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
