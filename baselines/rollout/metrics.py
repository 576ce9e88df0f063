"""Running means, for the log."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from marl_comm.core.worlds import Step


@dataclass
class MetricAccumulator:
    """A sum and a count for each name."""

    totals: dict[str, list[float]] = field(default_factory=dict)

    def add(self, name: str, total: float, count: float = 1) -> None:
        if count:
            held = self.totals.setdefault(name, [0.0, 0.0])
            held[0], held[1] = held[0] + float(total), held[1] + float(count)

    def add_each(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self.add(name, value)

    def add_episodes(self, step: Step) -> None:
        """Count the episodes that have just ended, but not those from eased starts."""
        counted = step.ended
        if "eased" in step.metrics:
            counted = counted & (step.metrics["eased"] == 0)
        for name, values in step.metrics.items():
            if name != "eased":
                known = values[counted & ~np.isnan(values)]  # NaN: a metric of another task
                self.add(name, known.sum(), len(known))

    def merge(self, other: "MetricAccumulator") -> None:
        for name, (total, count) in other.totals.items():
            self.add(name, total, count)

    def means(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.totals.items()}
