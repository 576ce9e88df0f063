"""Where the loop's experience comes from."""

from dataclasses import dataclass
from typing import Any, Protocol

from marl_comm.baselines.algorithms import Algorithm
from marl_comm.baselines.rollout.collector import Collector
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.core.worlds import Worlds


@dataclass
class CollectResult:
    """Experience, as `Algorithm.learn` takes it."""

    digest: Any
    steps: int
    metrics: MetricAccumulator  # of the episodes that ended, and whatever else the source logs


class Source(Protocol):
    """Plays with the algorithm's latest weights, here or elsewhere."""

    def gather(self, progress: float) -> CollectResult:
        """The next experience."""

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint keeps of it."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint. It may be another kind of source's."""

    def close(self) -> None:
        """Stop whatever it started."""


class LocalSource:
    """Plays in this process."""

    def __init__(self, worlds: Worlds, algorithm: Algorithm, seed: int) -> None:
        self._algorithm = algorithm
        self._collector = Collector(worlds, algorithm.net, seed)

    def gather(self, progress: float) -> CollectResult:
        algorithm, length = self._algorithm, self._algorithm.config.rollout
        rollout, metrics = self._collector.collect(length, algorithm.epsilon(progress))
        steps = length * self._collector.worlds.num_envs
        return CollectResult(algorithm.digest(rollout, progress), steps, metrics)

    def state_dict(self) -> dict[str, Any]:
        return {"collector": self._collector.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "collector" in state:
            self._collector.load_state_dict(state["collector"])

    def close(self) -> None:
        pass
