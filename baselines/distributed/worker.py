"""What runs on a worker: the same source and algorithm as in one process."""

import io
import pickle
import tempfile
from typing import Any

import numpy as np
import torch

from marl_comm.baselines.algorithms.base import Algorithm, make_algorithm
from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.baselines.runner.sources import LocalSource
from marl_comm.baselines.runs.folder import RunFolder


def set_up(
    inputs: dict[str, bytes],
    bundle: CodeBundle,
    num_envs: int,
    seed: int,
    threads: int = 1,
    device: str = "cpu",
) -> tuple[Algorithm, LocalSource]:
    """Make this process a worker of the run that has these files."""
    torch.set_num_threads(threads)
    torch.manual_seed(seed)
    bundle.unpack()
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(scratch)
        folder.write_all(inputs)
        plan = folder.plan()
        worlds = plan.env.worlds(num_envs)
        algorithm = make_algorithm(worlds.spec, plan.config, plan.seed, device, num_envs)
        return algorithm, LocalSource(plan, worlds, algorithm, seed)


class RolloutWorker:
    """An asynchronous worker, which plays with sent weights. Every answer is `encode`d."""

    def begin(
        self, inputs: dict[str, bytes], bundle: CodeBundle, num_envs: int, seed: int
    ) -> bytes:
        """Apart from the constructor, where Ray would report an error as a death."""
        self._algorithm, self._source = set_up(inputs, bundle, num_envs, seed)
        return encode(None)

    def play(self, networks: bytes, progress: float) -> bytes:
        """A `CollectResult`: one rollout, or the gradient from it."""
        weights, buffers = decode(networks)
        self._algorithm.optimiser.weights.copy_(weights)
        self._algorithm.load_buffers(buffers)
        return encode(self._source.collect(progress))

    def close(self) -> None:
        """Close its environments, which a kill would leave open."""
        self._source.close()


def encode(message: Any) -> bytes:
    """A message between the processes of a run. None is ever stored."""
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
