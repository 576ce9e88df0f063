"""Metrics for the log: running means, episodes' results and the variety of messages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm.core.channel import Channel
from marl_comm.core.worlds import Step

_SAMPLED_SLOTS = 4096


@dataclass
class MetricAccumulator:
    """A sum and a count for each name."""

    totals: dict[str, list[float]] = field(default_factory=dict)

    def add(self, name: str, total: float, count: float = 1) -> None:
        if count:
            held = self.totals.setdefault(name, [0.0, 0.0])
            held[0], held[1] = held[0] + float(total), held[1] + float(count)

    def add_each(self, values: Mapping[str, float]) -> None:
        """Count each once. NaN stands for a metric that has no value this time."""
        for name, value in values.items():
            self.add(name, value, not math.isnan(value))

    def merge(self, other: "MetricAccumulator") -> None:
        for name, (total, count) in other.totals.items():
            self.add(name, total, count)

    def means(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.totals.items()}


class LatestEpisodes:
    """The last episode that each world finished.

    Counting episodes as they end would favour the short ones, most of all at the start, when only
    those have ended. So each world counts once, and none does until all have finished one.
    """

    def __init__(self, step: Step) -> None:
        self.values = {name: np.full(len(step.ended), np.nan) for name in step.metrics}

    def note(self, step: Step) -> None:
        """Take in the episodes that have just ended."""
        for name, values in self.values.items():
            np.copyto(values, step.metrics[name], where=step.ended)

    def metrics(self) -> MetricAccumulator:
        """Of those from normal starts."""
        metrics = MetricAccumulator()
        for name, (total, count) in episode_totals(self.values).items():
            metrics.add(name, total, count)
        return metrics


def episode_totals(latest: Mapping[str, np.ndarray]) -> dict[str, tuple[Any, Any]]:
    """The sum and the count of each metric, from `LatestEpisodes.values` as [..., env]."""
    counted = ~np.isnan(latest["length"]).any(-1, keepdims=True) & (latest.get("eased", 0) == 0)
    known = {name: counted & ~np.isnan(latest[name]) for name in latest if name != "eased"}
    return {n: (np.where(own, latest[n], 0).sum(-1), own.sum(-1)) for n, own in known.items()}


def message_metrics(inbox: Tensor, channel: Channel) -> dict[str, Tensor]:
    """How much the messages in inboxes [time, env, agent, slot, flag + message] vary.

    That is a word's entropy in nats, or a number's standard deviation; NaN if none came. A sample
    of worlds is used.
    """
    if not inbox.numel():
        return {}
    every = max(1, inbox.shape[:-1].numel() // _SAMPLED_SLOTS)
    slots = inbox[:, ::every].flatten(0, -2)
    shares, heard = slots[:, 0] / slots[:, 0].sum(), slots[:, 1:]
    mean = shares @ heard
    if channel.vector:
        return {"message_std": (shares @ (heard - mean).square()).sqrt().mean()}
    return {"message_entropy": torch.special.entr(mean).sum() / channel.length}
