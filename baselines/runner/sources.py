"""Where the loop's experience comes from, and who learns from it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.models.normalising import PowerSums
from marl_comm.baselines.policy import seat_partners
from marl_comm.baselines.rollout.collector import Collector
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.core.play.handicaps import VARIED, Handicaps
from marl_comm.core.play.partners import by_seat
from marl_comm.core.worlds import Worlds


@dataclass
class CollectResult:
    """One round of play."""

    experience: Any  # as `Algorithm.learn` takes it
    steps: int
    metrics: MetricAccumulator
    sums: PowerSums | None = None  # for `Algorithm.update_norms`


class Outcome(NamedTuple):
    """Of one round of play and learning."""

    steps: int
    metrics: MetricAccumulator


def learn_from(result: CollectResult, algorithm: Algorithm, progress: float) -> Outcome:
    """In this process alone."""
    with algorithm.training(progress):
        result.metrics.add_each(algorithm.read(algorithm.learn(result.experience, progress)))
    if result.sums is not None:
        algorithm.update_norms(result.sums)
    return Outcome(result.steps, result.metrics)


class Source(Protocol):
    """Plays with the algorithm's latest weights, here or elsewhere."""

    def iterate(self, progress: float) -> Outcome:
        """Collect the next experience, and have the algorithm learn from it."""

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint keeps of it."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint. It may be another kind of source's."""

    def close(self) -> None:
        """Stop whatever it started."""


class LocalSource:
    """Plays in this process."""

    def __init__(self, plan: Plan, worlds: Worlds, algorithm: Algorithm, seed: int) -> None:
        pools = by_seat(worlds.spec, plan.partners)
        partners = seat_partners(pools, worlds, seed, plans=False) if pools else None
        if partners and plan.config.handicap_partners:
            partners.handicaps = Handicaps(VARIED, partners.seats, worlds.last, seed)
        self._algorithm, self.collector = (
            algorithm,
            Collector(worlds, algorithm.net, seed, partners, algorithm.state_norm),
        )

    def iterate(self, progress: float) -> Outcome:
        return learn_from(self.collect(progress), self._algorithm, progress)

    def collect(self, progress: float) -> CollectResult:
        algorithm, length = self._algorithm, self._algorithm.config.rollout
        algorithm.set_progress(progress)
        experience, metrics = self.collector.collect(length, algorithm.epsilon(progress))
        if type(algorithm).prepare is not Algorithm.prepare:
            with algorithm.training(progress):
                experience = algorithm.prepare(experience, progress)
        steps = length * self.collector.worlds.num_envs
        return CollectResult(experience, steps, metrics, self.collector.sums)

    def state_dict(self) -> dict[str, Any]:
        return {"collector": self.collector.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "collector" in state:
            self.collector.load_state_dict(state["collector"])

    def close(self) -> None:
        self.collector.worlds.close()
