"""Who said what to whom, gathered from the channel's record for showing."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from marl_comm.core.faults import Fate
from marl_comm.core.link import Delivery
from marl_comm.core.worlds import Worlds

Content = tuple[int, ...] | tuple[float, ...] | None
"""Words (ints), a vector (floats), or None for what the agent whose view is shown never got."""

_KEPT_STEPS = 40


@dataclass
class Utterance:
    """One agent's message in one step, and who it was bound for, by fate."""

    sender: int
    content: Content
    audience: dict[Fate, list[int]] = field(default_factory=dict)

    @property
    def arrived(self) -> bool:
        """Whether anyone got anything."""
        return any(fate >= Fate.RECEIVED for fate in self.audience)


@dataclass
class Passage:
    """Steps in a row in which the same was said, with the same fates."""

    first: int | None  # None where steps are not counted
    last: int | None
    utterances: list[Utterance]


def utterances(worlds: Worlds, agent: int | None = None, env: int = 0) -> list[Utterance]:
    """The last step's messages in one world: all of them, or as `agent` knows them."""
    found: dict[int, Utterance] = {}
    for delivery in worlds.link.deliveries(env):
        sender, receiver = delivery.sender, delivery.receiver
        if agent not in (None, sender, receiver):
            continue
        if sender not in found:
            own = agent in (None, sender)
            content = _said(worlds, delivery) if own else _heard(worlds, env, delivery)
            found[sender] = Utterance(sender, content)
        found[sender].audience.setdefault(delivery.fate, []).append(receiver)
    return [found[sender] for sender in sorted(found)]


class Transcript:
    """The latest talk of an episode, as one agent or an onlooker knows it."""

    def __init__(self, agent: int | None = None, env: int = 0) -> None:
        self.agent, self.env = agent, env
        self.now: list[Utterance] = []
        self.passages: deque[Passage] = deque(maxlen=_KEPT_STEPS)  # newest first

    def note(self, worlds: Worlds, step: int | None = None) -> None:
        """Add what was said in the step that has just been played."""
        self.now = utterances(worlds, self.agent, self.env)
        if not self.now:
            return
        latest = self.passages[0] if self.passages else None
        if latest and step and latest.last == step - 1 and latest.utterances == self.now:
            latest.last = step
        else:
            self.passages.appendleft(Passage(step, step, self.now))


def _said(worlds: Worlds, delivery: Delivery) -> Content:
    if isinstance(delivery.said, np.ndarray):
        return tuple(delivery.said.tolist())
    return worlds.spec.channel.words(delivery.said)


def _heard(worlds: Worlds, env: int, delivery: Delivery) -> Content:
    """Read from the inbox, since faults may have changed the message on its way."""
    if delivery.fate < Fate.RECEIVED:
        return None
    spec, channel = worlds.spec, worlds.spec.channel
    inbox = worlds.last.vector[env, delivery.receiver, spec.view_size :]
    numbers = inbox.reshape(spec.slots, -1)[delivery.slot, 1:]
    if channel.vector:
        return tuple(numbers.tolist())
    return tuple((numbers.reshape(channel.length, -1).argmax(-1) + 1).tolist())
