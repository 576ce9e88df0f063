"""The faults that a trained team is scored against."""

from typing import Any

from marl_comm.core.channel import Channel

FAULT_LEVELS: dict[str, tuple[float, ...]] = {
    "loss": (0, 0.25, 0.5, 0.75, 0.9, 1),
    "flip": (0, 0.1, 0.25, 0.5, 1),
    "noise": (0, 0.1, 0.25, 0.5, 1, 2),
    "delay": (0, 1, 2, 4, 8),
}
FAULT_LABELS = {
    "loss": "loss: chance of a drop",
    "flip": "flip: chance of a random word",
    "noise": "noise: Gaussian sigma",
    "delay": "delay: extra steps",
    "radius": "range, in the task's units",
}


def faults_of(channel: Channel) -> list[str]:
    """Noise acts on vectors and flips on words, if there are two or more."""
    garbling = ["noise"] if channel.vector else ["flip"] * (channel.symbols > 1)
    return ["loss", *garbling, "delay"]


def fault_fields(name: str, level: float) -> dict[str, Any]:
    """Drops are independent here, since not every loss fits a channel's length of outage."""
    return {name: level} | ({"burst": None} if name == "loss" else {})
