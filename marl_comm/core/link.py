"""A channel at work in many worlds: its state, and the record of what it last did."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from marl_comm.core import faults, rng
from marl_comm.core.actions import Intake
from marl_comm.core.channel import Channel
from marl_comm.core.compiler import compile_entry
from marl_comm.core.errors import require_memory
from marl_comm.core.faults import Fate, Wires
from marl_comm.core.task import pack
from marl_comm.core.worlds import Routing, Step

_SCRATCH = ("arrived", "total", "buckets")


class Delivery(NamedTuple):
    """One message on one link, for showing."""

    sender: int
    receiver: int
    slot: int
    said: int | np.ndarray  # a message number, or a vector, as it left the sender
    fate: Fate


class Link:
    """Carries messages into the inboxes of `step`.

    An environment calls `take` and `send` before its move. It then zeroes the inboxes, updates
    `step.active` and the `speaks`, `hears` and `position` of `wires`, and calls `deliver`. When
    a world begins an episode, it calls `clear`. At first, each agent hears its team-mates in
    their order.
    """

    def __init__(self, step: Step, *, slots: int, nearest: bool = False, wrap: float = 0.0) -> None:
        self.channel = step.spec.channel
        self._step = step
        envs, agents = step.active.shape
        require_link_memory(self.channel, envs, agents, slots)
        self.wires = _make_wires(self.channel, envs, agents, slots)
        shown = np.s_[..., : step.spec.slots]
        step.routing = Routing(self.wires.origin[shown], self.wires.fate[shown])
        if not nearest:
            self.wires.hears[:] = _team_mates(step.spec.teams, slots)
        self._faults = _pack_faults(self.channel, nearest, wrap)
        self._words = Intake("messages", (envs, agents), 1 + self.channel.num_messages)
        if self.channel.on:
            self._vectors = Intake("messages", (envs, agents, self.channel.vector))
            self._intake = self._vectors if self.channel.vector else self._words
            self.send, self.deliver = self.bind(slice(None))

    def bind(self, worlds: slice) -> tuple[Callable[[], None], Callable[[], None]]:
        """`send` and `deliver` for some of the worlds, so that threads can share the work."""
        wires, step = Wires(*(array[worlds] for array in self.wires)), self._step
        said = self._words.values[worlds], self._vectors.values[worlds]
        send = (wires, self._faults, *said, step.active[worlds], self._frozen(worlds))
        deliver = (wires, self._faults, step.active[worlds], step.vector[worlds])
        return (
            partial(compile_entry(faults.send, send, "the channel's sending"), *send),
            partial(compile_entry(faults.deliver, deliver, "the channel's delivery"), *deliver),
        )

    def _frozen(self, worlds: slice) -> np.ndarray:
        """Without autoreset a world that has ended stands still, and so do its messages."""
        step = self._step
        return (step.ended if step.final_vector is step.vector else np.zeros_like(step.ended))[
            worlds
        ]

    def take(self, messages: Any) -> None:
        """Check the messages for the next `send`. None is silence."""
        if not self.channel.on:
            if messages is not None:
                raise ValueError("messages were given, but the channel is off; pass a channel=")
        elif messages is None:
            self._intake.values.fill(0)
        else:
            self._intake.take(messages)

    def seed(self, seed: int | None) -> None:
        """Restart the worlds' streams of faults."""
        self.wires.rng[:] = rng.streams(seed, rng.CHANNEL, len(self.wires.rng))

    def clear(self, worlds: np.ndarray | slice) -> None:
        """Drop all that is in flight in these worlds, and renew their budgets."""
        self.wires.clock[worlds] = 0

    @property
    def muted(self) -> bool:
        """Whether every message is being lost. Can be set in mid-episode."""
        return bool(self._faults.loss[0] == 1)

    @muted.setter
    def muted(self, muted: bool) -> None:
        self._faults.loss[0] = 1.0 if muted else self.channel.loss

    def deliveries(self, env: int = 0) -> list[Delivery]:
        """Every message that came due in one world in the last step, with its fate."""
        wires = self.wires
        if not wires.clock[env]:
            return []
        due = wires.clock[env] % (1 + self.channel.delay)
        found = []
        for receiver, slot in np.argwhere(wires.fate[env] != Fate.SILENT).tolist():
            sender = int(wires.sender[env, receiver, slot])
            vector = wires.flying_vector[env, due, sender].copy()
            said = vector if self.channel.vector else int(wires.flying[env, due, sender])
            fate = Fate(wires.fate[env, receiver, slot])
            found.append(Delivery(sender, receiver, slot, said, fate))
        return found

    def arrays(self) -> dict[str, np.ndarray]:
        """All of the channel's state by name, not copied."""
        state = {name: a for name, a in self.wires._asdict().items() if name not in _SCRATCH}
        return {f"link.{name}": a for name, a in (state | {"loss": self._faults.loss}).items()}


def link_bytes(channel: Channel, agents: int, slots: int) -> int:
    """About the memory that a link takes for one world."""
    return agents * (14 * slots + (1 + channel.delay) * (8 + 4 * channel.vector) + 40)


def require_link_memory(channel: Channel, envs: int, agents: int, slots: int) -> None:
    """Refuse a link whose messages in flight would not fit in memory."""
    require_memory(
        envs * link_bytes(channel, agents, slots),
        f"the messages in flight in {envs:,} worlds",
        "lower the channel's delay or vector, or use fewer worlds or agents",
    )


def _team_mates(teams: tuple[int, ...], slots: int) -> np.ndarray:
    hears = np.full((len(teams), slots), -1, np.int32)
    team_of = np.array(teams)
    for agent, team in enumerate(teams if slots else ()):
        members = np.flatnonzero(team_of == team)
        mates = members[members != agent][:slots]
        hears[agent, : len(mates)] = mates
    return hears


def _make_wires(channel: Channel, envs: int, agents: int, slots: int) -> Wires:
    team, links, ring = (envs, agents), (envs, agents, slots), (envs, 1 + channel.delay, agents)
    return Wires(
        speaks=np.ones(team, bool),
        hears=np.full(links, -1, np.int32),
        position=np.zeros((*team, 2), np.float32),
        flying=np.zeros(ring, np.int64),
        flying_vector=np.zeros((*ring, channel.vector), np.float32),
        clock=np.zeros(envs, np.int64),
        spent=np.zeros(team, np.int32),
        down=np.zeros(links, bool),
        rng=np.zeros((envs, 1), np.uint64),
        live=np.zeros(envs, bool),
        charge=np.zeros(team, np.float32),
        sender=np.full(links, -1, np.int32),
        origin=np.full(links, -1, np.int32),
        fate=np.zeros(links, np.int8),
        arrived=np.zeros((envs, 2, slots), np.int64),
        total=np.zeros((envs, channel.vector), np.float32),
        buckets=np.zeros((envs, 2, agents), np.int32),
    )


def _pack_faults(channel: Channel, nearest: bool, wrap: float) -> np.recarray:
    """The channel as one record, with the same field types whatever is set."""
    whole = {name: getattr(channel, name) for name in ("symbols", "length", "vector", "delay")}
    real = ("loss", "burst", "noise", "flip", "jumble", "radius", "cost")
    return pack(
        whole
        | {name: float(getattr(channel, name) or 0) for name in real}
        | {
            "width": channel.width,
            "levels": 2**channel.bits - 1 if channel.bits else 0,
            "budget": 2**31 - 1 if channel.budget is None else channel.budget,
            "nearest": nearest,
            "wrap": float(wrap),
        }
    )
