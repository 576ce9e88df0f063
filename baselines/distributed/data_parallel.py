"""The source of a run whose workers each play and learn their share, and add their gradients."""

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.baselines.distributed.follower import Messenger, Share
from marl_comm.baselines.distributed.group import WorkerFailedError, WorkerLostError
from marl_comm.baselines.distributed.shared_memory import local_workers
from marl_comm.baselines.runner.sources import LocalSource, Outcome
from marl_comm.baselines.runs.folder import RunFolder

_STARTING_SECONDS = 600  # in which a worker imports and compiles, perhaps on a cold node
_SLOWEST = 5  # how many times as long as the first a worker may take, beyond `worker_timeout`


def worlds_of(rank: int, workers: int, num_envs: int) -> int:
    """Worlds are dealt in turn, so world `i` is worker `i % workers`'s."""
    return len(range(rank, num_envs, workers))


def resharded(saved: dict[str, Any], algorithm: Algorithm, workers: int) -> dict[str, Any]:
    """A checkpoint as this many workers take it. With another number, the worlds begin anew."""
    others = saved["source"].get("others", [])
    if workers == 1 + len(others):
        return saved
    states = [saved["algorithm"], *(other["algorithm"] for other in others)]
    first, *rest = algorithm.redistribute(states, workers)
    source = {"others": [{"algorithm": state} for state in rest]} if rest else {}
    return saved | {"algorithm": first, "source": source}


class DataParallelWorkers:
    """This process is the first worker, so its algorithm always has the run's weights."""

    def __init__(
        self,
        folder: RunFolder,
        algorithm: Algorithm,
        runtime: RuntimeConfig,
        saved: dict[str, Any] | None,
    ) -> None:
        """`algorithm` is built for the first worker's share."""
        plan, count = folder.plan(), runtime.workers
        self._algorithm, self._count, self._timeout = algorithm, count, runtime.worker_timeout
        self._began = math.nan  # of the call in hand
        # Of the last update. Another node may have to compile in its first, where this has not.
        self._last_seconds = _STARTING_SECONDS / _SLOWEST if runtime.ray_address else 0.0
        steps = saved["status"]["steps"] if saved else 0
        seeds = np.random.default_rng([plan.seed, 3, steps]).integers(2**63, size=count).tolist()
        self._seeds = saved["source"].get("seeds", seeds) if saved else seeds
        shares = [worlds_of(rank, count, plan.config.num_envs) for rank in range(count)]
        run = folder.read_inputs(), CodeBundle.pack([plan])
        with ExitStack() as stack:
            if runtime.ray_address:
                from marl_comm.baselines.distributed.gloo import cluster_workers

                key, device = secrets.token_bytes(32), "cpu"
                workers = cluster_workers(runtime.ray_address, count, key, self._patience)
            else:
                key, device, workers = b"", runtime.device, local_workers(count, self._patience)
            self._messenger = Messenger(stack.enter_context(workers), key)
            each = zip(shares, self._seeds, strict=True)
            with self._raising():
                self._messenger.order([(*run, *share, runtime.threads, device) for share in each])
            source = LocalSource(plan, plan.env.worlds(shares[0]), algorithm, self._seeds[0])
            stack.callback(source.close)
            self._share = Share(self._messenger, algorithm, source)
            if not saved:  # all begin as this one, which may have had a warm start
                self._load([{"algorithm": algorithm.state_dict()}] * (count - 1))
            self._exit, self._in_step = stack.pop_all(), True

    def iterate(self, progress: float) -> Outcome:
        self._began = time.monotonic()
        outcome = self._call("iterate", progress)
        self._last_seconds = time.monotonic() - self._began
        return outcome

    def state_dict(self) -> dict[str, Any]:
        self._began = time.monotonic()
        others = self._call("save")
        return {"first": self._share.source.state_dict(), "others": others, "seeds": self._seeds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._share.source.load_state_dict(state.get("first", {}))
        optimiser = {"optimiser": self._algorithm.optimiser.state_dict()}
        self._load(
            [state | {"algorithm": state["algorithm"] | optimiser} for state in state["others"]]
        )

    def close(self) -> None:
        """Workers that are between two calls get time to close their environments."""
        self._began = time.monotonic()
        with suppress(WorkerLostError, WorkerFailedError), self._exit:
            if not self._in_step:
                raise WorkerLostError  # on which they are ended at once
            self._messenger.order([()] * self._count)

    def _load(self, states: list[dict[str, Any]]) -> None:
        self._call("load", None, others=[("load", state) for state in states])

    def _call(self, name: str, *arguments: Any, others: list[Any] | None = None) -> Any:
        """A method of `Share`, in every worker."""
        order, self._in_step = (name, *arguments), False
        with self._raising():
            self._messenger.order([order, *others] if others else [order] * self._count)
            result = getattr(self._share, name)(*arguments)
        self._in_step = True
        return result

    @contextmanager
    def _raising(self) -> Iterator[None]:
        """A worker's own error is raised as if it had happened here."""
        try:
            yield
        except WorkerFailedError as failure:
            raise self._messenger.opened(failure.args[0]) from None

    def _patience(self) -> float:
        """The seconds to wait now. All workers do the same work, so this one's is a measure."""
        if math.isnan(self._began):
            return self._timeout + _STARTING_SECONDS
        return self._timeout + _SLOWEST * (self._last_seconds + time.monotonic() - self._began)
