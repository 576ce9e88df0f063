"""The channel's compiled work after `sending.py`: what happens to a message on its way."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from marl_comm.core.jit.compiler import borrowed, rule
from marl_comm.core.jit.rng import chance, normal, randint
from marl_comm.core.jit.rows import copy_into, fill
from marl_comm.core.link.neighbours import squared_distance
from marl_comm.core.link.topology import Roster, address, exponential_peer, nearest_mates
from marl_comm.core.task import Record


class Fate(IntEnum):
    """What became of the message for one inbox slot. From `RECEIVED` on, something arrived."""

    CROWDED_OUT = -1  # others took the capacity
    SILENT = 0
    OUT_OF_RANGE = 1
    LOST = 2
    RECEIVED = 3
    FLIPPED = 4
    JUMBLED = 5


class LinkBuffers(NamedTuple):
    """The channel's arrays. Each starts with [env]; the comments give the rest.

    A *source* is a sender or, on an addressed channel, `sender * addresses + address`.
    """

    # Written by the environment
    speaks: np.ndarray  # bool [agent]
    hears: np.ndarray  # int32 [agent, place]: whom it can hear, or -1
    position: np.ndarray  # float32 [agent, 2]
    # In flight, in a ring of the calls that a delay lasts, and one more
    flying: np.ndarray  # int64 [ring, source]: the message, or 1; negated if crowded out; else 0
    flying_vector: np.ndarray  # float32 [ring, source, number]; stale where `flying` is 0
    clock: np.ndarray  # int64: calls so far in this episode
    spent: np.ndarray  # int32 [agent]: messages so far in this episode
    down: np.ndarray  # bool [agent, slot]: the link is in an outage
    rng: np.ndarray  # uint64 [1]
    # The record of the last call
    live: np.ndarray  # bool: the world took part
    charge: np.ndarray  # float32 [agent]: what the agent paid to speak
    sender: np.ndarray  # int32 [agent, slot]: who is at the link's other end, or -1
    origin: np.ndarray  # int32 [agent, slot]: whose message arrived, or -1
    fate: np.ndarray  # int8 [agent, slot]
    words: np.ndarray  # int64 [agent, slot]: the message that arrived; kept only under rounds
    # Scratch
    arrived: np.ndarray  # int64 [2, slot]: one agent's messages and their senders, unjumbled
    total: np.ndarray  # float32 [number]
    buckets: np.ndarray  # int32 [2, agent]
    among: np.ndarray  # bool [agent]
    claims: np.ndarray  # int64 [agent]: to the capacity; the highest win


def deliver(
    wires: LinkBuffers, faults: np.ndarray, roster: Roster, active: np.ndarray, obs: np.ndarray
) -> None:
    """Write what arrives into the inboxes: the last part of `obs`, which a move has zeroed."""
    wires, active, obs, channel = borrowed(wires), borrowed(active), borrowed(obs), faults[0]
    roster, ring, slots = borrowed(roster), wires.flying.shape[1], wires.origin.shape[2]
    start = obs.shape[2] - slots * (1 + channel.width)
    as_said = not (channel.vector or channel.flip or channel.jumble)
    quiet = channel.silent and ring == 1 and not channel.loss  # losses are drawn in silence too
    _connect(wires, channel, roster, active)
    for env in range(len(active)):
        if not wires.live[env]:
            continue
        if channel.rounds:
            _begin_call(wires, channel, env, obs[env], start)
        if quiet:
            fill(wires.origin[env], -1)
            fill(wires.fate[env], Fate.SILENT.value)
            continue
        due = wires.clock[env] % ring if ring > 1 else 0
        for agent in range(active.shape[1]):
            if not (active[env, agent] or channel.loss):
                fill(wires.origin[env, agent], -1)
                fill(wires.fate[env, agent], Fate.SILENT.value)
                continue
            for slot in range(slots):
                message = _route(wires, channel, roster, env, due, agent, slot, active[env])
                if message and as_said:
                    _write_words(
                        obs[env, agent], start + slot * (1 + channel.width), message, channel, 1
                    )
                    if channel.rounds:
                        wires.words[env, agent, slot] = message
            if channel.vector:
                _receive_vectors(wires, channel, roster, env, due, agent, obs[env, agent, start:])
            elif not as_said:
                inbox = obs[env, agent, start:]
                _receive_garbled_words(wires, channel, roster, env, due, agent, inbox)


@rule
def _begin_call(
    wires: LinkBuffers, channel: Record, env: int, rows: np.ndarray, start: int
) -> None:
    """Move on the round's one-hot, which ends at `start`. In an exchange, empty the inboxes.

    Inboxes are most of an observation, so only what the last call wrote is zeroed.
    """
    calls, width = 1 + channel.rounds, 1 + channel.width
    last, coming = (wires.clock[env] - 1) % calls, wires.clock[env] % calls
    for agent in range(len(rows)):
        rows[agent, start - calls + last] = 0
        rows[agent, start - calls + coming] = 1
        for slot in range(wires.origin.shape[2] if coming else 0):
            if wires.origin[env, agent, slot] < 0:
                continue
            at = start + slot * width
            if channel.vector:
                fill(rows[agent, at : at + width], 0)
            else:
                _write_words(rows[agent], at, wires.words[env, agent, slot], channel, 0)


@rule
def _connect(wires: LinkBuffers, channel: Record, roster: Roster, active: np.ndarray) -> None:
    """Write who is at the other end of each slot in this call."""
    agents, slots = wires.sender.shape[1:]
    for env in range(len(active)):
        turn, moved = wires.clock[env] - 1, True
        if channel.rounds:
            move, call = divmod(turn, 1 + channel.rounds)
            # Turns count exchanges, so that a team that speaks only in them meets every peer.
            moved, turn = turn == 0 or call == channel.rounds, move * channel.rounds + call
        if not wires.live[env] or not (moved or channel.exponential):
            continue
        if channel.nearest and moved:
            position, among, buckets = wires.position[env], wires.among[env], wires.buckets[env]
            nearest_mates(
                roster, position, active[env], channel.wrap, among, buckets, wires.hears[env]
            )
        for agent in range(agents):
            if not active[env, agent]:
                fill(wires.sender[env, agent], -1)
                continue
            for slot in range(slots):
                sender = wires.hears[env, agent, slot]
                if channel.exponential:
                    sender = _peer(wires.hears[env, agent], channel, roster, agent, turn)
                if len(roster.start) > 2 and roster.team[sender] != roster.team[agent]:
                    sender = -1
                wires.sender[env, agent, slot] = sender


@rule
def _peer(hears: np.ndarray, channel: Record, roster: Roster, agent: int, turn: int) -> int:
    """Whom an agent hears under the exponential topology, which never widens a task's limits."""
    return hears[turn % len(hears)] if channel.listed else exponential_peer(roster, agent, turn)


@rule
def _source(channel: Record, roster: Roster, sender: int, listener: int) -> int:
    """Where a sender's message for this listener flies; -1 if it has none."""
    if sender < 0 or not channel.addresses:
        return sender
    if sender == listener:
        return -1
    return sender * channel.addresses + address(roster, sender, listener)


@rule
def _route(
    wires: LinkBuffers,
    channel: Record,
    roster: Roster,
    env: int,
    due: int,
    agent: int,
    slot: int,
    active: np.ndarray,
) -> int:
    """Decide whether anything reaches one slot, and return the message that does, or 0."""
    sender = wires.sender[env, agent, slot]
    source = _source(channel, roster, sender, agent)
    dropped = channel.loss > 0 and _dropped(wires, channel, env, agent, slot)
    message = wires.flying[env, due, source] if source >= 0 else 0
    if message == 0:
        fate = Fate.SILENT
    elif message < 0:
        fate = Fate.CROWDED_OUT
    elif channel.radius and not _in_range(wires.position[env], active, agent, sender, channel):
        fate = Fate.OUT_OF_RANGE
    else:
        fate = Fate.LOST if dropped else Fate.RECEIVED
    wires.origin[env, agent, slot] = sender if fate == Fate.RECEIVED else -1
    wires.fate[env, agent, slot] = fate.value
    return message if fate == Fate.RECEIVED else 0


@rule
def _in_range(
    position: np.ndarray, active: np.ndarray, agent: int, sender: int, channel: Record
) -> bool:
    distance = squared_distance(position, agent, sender, channel.wrap)
    return active[sender] and distance <= channel.radius**2


@rule
def _dropped(wires: LinkBuffers, channel: Record, env: int, agent: int, slot: int) -> bool:
    """Independent drops, or Gilbert's (1960) two-state chain with the same long-run rate."""
    odds = channel.loss
    if channel.burst and channel.loss < 1 and wires.clock[env] > 1:
        recovery = 1 / channel.burst
        odds = 1 - recovery if wires.down[env, agent, slot] else recovery * odds / (1 - odds)
    wires.down[env, agent, slot] = chance(wires.rng[env], odds)
    return wires.down[env, agent, slot]


@rule
def _receive_vectors(
    wires: LinkBuffers,
    channel: Record,
    roster: Roster,
    env: int,
    due: int,
    agent: int,
    inbox: np.ndarray,
) -> None:
    rng, origin, total = wires.rng[env], wires.origin[env, agent], wires.total[env]
    fill(total, 0)
    for slot in range(len(origin)):
        if origin[slot] >= 0:
            at = slot * (1 + channel.width)
            inbox[at] = 1
            source = _source(channel, roster, origin[slot], agent)
            for index in range(channel.width):
                value = wires.flying_vector[env, due, source, index]
                if channel.noise:
                    value += channel.noise * normal(rng)
                total[index] += value
                inbox[at + 1 + index] = value
    if not (channel.jumble or channel.noise):
        return
    for slot in range(len(origin)):
        if origin[slot] >= 0:
            at = slot * (1 + channel.width) + 1
            if channel.jumble and chance(rng, channel.jumble):
                copy_into(inbox[at : at + channel.width], total)
                wires.fate[env, agent, slot] = Fate.JUMBLED.value
            for index in range(at, at + channel.width):
                inbox[index] = min(max(inbox[index], -1.0), 1.0)


@rule
def _receive_garbled_words(
    wires: LinkBuffers,
    channel: Record,
    roster: Roster,
    env: int,
    due: int,
    agent: int,
    inbox: np.ndarray,
) -> None:
    rng, origin, fate = wires.rng[env], wires.origin[env, agent], wires.fate[env, agent]
    messages, senders = wires.arrived[env, 0], wires.arrived[env, 1]
    count = 0
    for slot in range(len(origin)):
        if origin[slot] >= 0:
            said = wires.flying[env, due, _source(channel, roster, origin[slot], agent)]
            messages[count] = _flip(said, channel, rng) if channel.flip else said
            senders[count] = origin[slot]
            if messages[count] != said:
                fate[slot] = Fate.FLIPPED.value
            count += 1
    own = 0
    for slot in range(len(origin)):
        if origin[slot] >= 0:
            taken = own
            if channel.jumble and count > 1 and chance(rng, channel.jumble):
                taken = (own + 1 + randint(rng, count - 1)) % count
                origin[slot], fate[slot] = senders[taken], Fate.JUMBLED.value
            _write_words(inbox, slot * (1 + channel.width), messages[taken], channel, 1)
            if channel.rounds:
                wires.words[env, agent, slot] = messages[taken]
            own += 1


@rule
def _flip(message: int, channel: Record, rng: np.ndarray) -> int:
    place = 1
    for _ in range(channel.length):
        if chance(rng, channel.flip):
            word = (message - 1) // place % channel.symbols
            message += (randint(rng, channel.symbols) - word) * place
        place *= channel.symbols
    return message


@rule
def _write_words(inbox: np.ndarray, at: int, message: int, channel: Record, mark: int) -> None:
    """Set the flag and each word's one-hot place to `mark`. Words are digits of `message` - 1."""
    inbox[at] = mark
    rest = message - 1
    for place in range(channel.length - 1, 0, -1):
        inbox[at + 1 + place * channel.symbols + rest % channel.symbols] = mark
        rest //= channel.symbols
    inbox[at + 1 + rest] = mark
