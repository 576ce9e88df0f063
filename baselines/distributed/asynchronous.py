"""The source of a run whose Ray workers each play at their own pace."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError

from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.baselines.distributed.session import cluster_cores, last_line, ray_session
from marl_comm.baselines.distributed.worker import RolloutWorker, decode, encode
from marl_comm.baselines.rollout.batch import Rollout
from marl_comm.baselines.runner.sources import CollectResult, Outcome, learn_from
from marl_comm.baselines.runs.folder import RunFolder

MAX_DEATHS = 3  # of one worker in a row, with no rollout between them
_CLOSING_SECONDS = 5  # for workers to end their rollouts and close their environments

_log = logging.getLogger("marl_comm")
_RemoteWorker = ray.remote(num_cpus=1)(RolloutWorker)


class _WorkerDiedError(Exception):
    """The answer is lost, and another worker has taken its place."""


class _WorkerSlot:
    """A worker's place. Each question is answered before the next, so no queue can grow."""

    def __init__(self, number: int, begin: Callable[[Any], Any]) -> None:
        self.number, self._begin = number, begin
        self.deaths = 0  # since its last rollout
        self._beginning: Any = None  # the answer to `begin`, until it has been checked
        self._fill()

    def ask(self, method: str, *arguments: Any) -> None:
        self.pending = getattr(self.worker, method).remote(*arguments)

    def answer(self) -> Any:
        """Wait for the answer. A worker's own error is raised as if it had happened here."""
        try:
            if self._beginning is not None:
                ray.get(self._beginning)
                self._beginning = None
            return decode(ray.get(self.pending))
        except RayTaskError as error:
            raise error.cause from error
        except RayError as error:
            self.deaths += 1
            if self.deaths >= MAX_DEATHS:
                raise ChildProcessError(
                    f"worker {self.number} died {MAX_DEATHS} times in a row ({last_line(error)}); "
                    "check that every node has marl-comm and enough memory, and resume"
                ) from error
            _log.warning("Worker %d died; another takes its place.", self.number)
            ray.kill(self.worker)
            self._fill()
            raise _WorkerDiedError from error

    def _fill(self) -> None:
        self.worker = _RemoteWorker.remote()
        self.pending = self._beginning = self._begin(self.worker)


class AsynchronousWorkers:
    """Each plays `num_envs` worlds, and the learner takes what comes first."""

    def __init__(
        self,
        folder: RunFolder,
        algorithm: Algorithm,
        count: int,
        address: str | None,
        begun: int = 0,
    ) -> None:
        plan = folder.plan()
        self._seed, self._algorithm = plan.seed, algorithm
        self._begun = begun  # workers so far, over all sittings; each has a seed of its own
        with ExitStack() as stack:
            stack.enter_context(ray_session(address, count))
            if (cores := cluster_cores()) < count:
                _log.warning("The cluster has %d cores; further workers wait for more.", cores)
            self._run = ray.put(folder.read_inputs()), ray.put(CodeBundle.pack([plan]))
            self._slots = [_WorkerSlot(number, self._begin) for number in range(1, count + 1)]
            stack.callback(self._dismiss)
            # Starting takes seconds, which should not count as training.
            starting = [slot.pending for slot in self._slots]
            ray.wait(starting, num_returns=len(starting) if address is None else 1)
            self._exit = stack.pop_all()
        self._idle = list(self._slots)
        # Oldest first, each with `_updates` as it was.
        self._playing: dict[Any, tuple[_WorkerSlot, int]] = {}
        self._updates = 0

    def iterate(self, progress: float) -> Outcome:
        return learn_from(self.collect(progress), self._algorithm, progress)

    def collect(self, progress: float) -> CollectResult:
        result = None
        while result is None:
            self._send_weights(progress)
            [ready], _ = ray.wait(list(self._playing))
            slot, sent = self._playing.pop(ready)
            result = self._result(slot)
            self._idle.append(slot)
        # A gradient is applied in no time, so its worker waits for the newer weights. Learning
        # from a rollout takes long enough to play the next one.
        if isinstance(result.experience, Rollout):
            self._send_weights(progress)
        result.metrics.add("policy_lag", self._updates - sent)
        self._updates += 1
        return result

    def state_dict(self) -> dict[str, Any]:
        return {"workers_begun": self._begun}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The worlds begin anew, since no order of arrivals could be repeated anyway."""

    def close(self) -> None:
        self._exit.close()

    def _begin(self, worker: Any) -> Any:
        seed = self._seed
        if self._begun:
            seed = int(np.random.default_rng([seed, 2, self._begun]).integers(2**63))
        self._begun += 1
        return worker.begin.remote(*self._run, self._algorithm.config.num_envs, seed)

    def _weights(self) -> bytes:
        return encode(
            (self._algorithm.optimiser.weights, dict(self._algorithm.modules.named_buffers()))
        )

    def _result(self, slot: _WorkerSlot) -> CollectResult | None:
        """The worker's rollout, or None if it died."""
        try:
            result = slot.answer()
        except _WorkerDiedError:
            return None
        slot.deaths = 0
        if isinstance(result.experience, Rollout):
            result.experience = result.experience.to(self._algorithm.device)
        return result

    def _dismiss(self) -> None:
        try:
            closed = [slot.worker.close.remote() for slot in self._slots]
            ray.wait(closed, num_returns=len(closed), timeout=_CLOSING_SECONDS)
        finally:
            for slot in self._slots:
                ray.kill(slot.worker)

    def _send_weights(self, progress: float) -> None:
        weights = self._weights() if self._idle else b""
        while self._idle:
            slot = self._idle.pop()
            slot.ask("play", weights, progress)
            self._playing[slot.pending] = slot, self._updates
