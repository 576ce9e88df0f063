"""The channel's compiled work at the sender: the budget, the cost, the capacity and the bits."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marl_comm.core.jit.compiler import borrowed, rule
from marl_comm.core.jit.rng import random_bits
from marl_comm.core.jit.rows import fill
from marl_comm.core.link.faults import LinkBuffers
from marl_comm.core.link.topology import Roster, team_size
from marl_comm.core.task import Record


class Outbox(NamedTuple):
    """What the agents put to the channel in one call."""

    words: np.ndarray  # int64 [env, source]
    vectors: np.ndarray  # float32 [env, source, number]
    priorities: np.ndarray  # float32 [env, agent]


def build_send(addressed: bool) -> Callable[..., None]:
    """`addressed` is a constant in the result, which spares other channels a loop."""

    def send(
        wires: LinkBuffers,
        faults: np.ndarray,
        roster: Roster,
        said: Outbox,
        active: np.ndarray,
        frozen: np.ndarray,
        coming: np.ndarray,
    ) -> None:
        """Before the move: put in flight the messages of those who may speak. Count the call."""
        wires, roster, said, channel = borrowed(wires), borrowed(roster), borrowed(said), faults[0]
        ring, each = wires.flying.shape[1], channel.addresses if addressed else 1
        budget, cost, listening = channel.budget, channel.cost, not channel.silent
        if channel.rounds:
            fill(coming, (coming[0] + 1) % (1 + channel.rounds))
        for env in range(len(active)):
            wires.live[env] = not frozen[env]
            if frozen[env]:
                continue
            if wires.clock[env] == 0:
                fill(wires.flying[env], 0)
                fill(wires.spent[env], 0)
            now = wires.clock[env] % ring if ring > 1 else 0
            wires.clock[env] += 1
            for agent in range(active.shape[1]):
                allowed, sent = listening & active[env, agent] & wires.speaks[env, agent], 0
                for address in range(each):
                    source = agent * each + address
                    message = said.words[env, source]
                    if channel.vector and allowed:
                        vector = wires.flying_vector[env, now, source]
                        message = _quantise(said.vectors[env, source], vector, channel)
                    speaking = (message != 0) & allowed & (wires.spent[env, agent] + sent < budget)
                    if addressed:
                        speaking &= address < team_size(roster, agent) - 1
                    wires.flying[env, now, source] = message if speaking else 0
                    sent += speaking
                wires.spent[env, agent] += sent
                wires.charge[env, agent] = cost * sent
        for env in range(len(active) if channel.capacity and listening else 0):
            flying = wires.flying[env, (wires.clock[env] - 1) % ring]
            for team in range(0 if frozen[env] else len(roster.start) - 1):
                members = roster.members[roster.start[team] : roster.start[team + 1]]
                _contend(wires, channel, env, members, said.priorities[env], flying)

    return send


def stand_still(
    wires: LinkBuffers,
    reward: np.ndarray,
    of_agents: tuple[np.ndarray, np.ndarray, np.ndarray],
    of_worlds: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """In place of the move: charge for messages, and lower these flags."""
    for env in range(len(reward)):
        live = wires.live[env]
        for agent in range(reward.shape[1]):
            reward[env, agent] = 0 - wires.charge[env, agent] if live else 0
        if live:
            of_worlds[0][env] = of_worlds[1][env] = of_worlds[2][env] = False
            for agent in range(reward.shape[1]):
                of_agents[0][env, agent] = of_agents[1][env, agent] = False
                of_agents[2][env, agent] = False


@rule
def _contend(
    wires: LinkBuffers,
    channel: Record,
    env: int,
    members: np.ndarray,
    priorities: np.ndarray,
    flying: np.ndarray,
) -> None:
    """Negate the messages of a team's senders, but for those of the highest priorities."""
    claims, best, held = wires.claims[env], wires.buckets[env, 0], 0
    each = max(channel.addresses, 1)
    for agent in members:
        if not flying[agent * each : (agent + 1) * each].any():
            continue
        # A float's bits sort as its size does. Random bits below them draw the ties.
        size = np.int64(np.float32(abs(priorities[agent])).view(np.int32))
        draw = np.int64(random_bits(wires.rng[env]) >> np.uint64(32))
        claims[agent] = (size if priorities[agent] > 0 else -size) * 2**32 + draw
        place = held
        while place > 0 and claims[best[place - 1]] < claims[agent]:
            best[place] = best[place - 1]
            place -= 1
        best[place] = agent
        if held < channel.capacity:
            held += 1
        else:
            for source in range(best[held] * each, (best[held] + 1) * each):
                flying[source] = -flying[source]


@rule
def _quantise(said: np.ndarray, sent: np.ndarray, channel: Record) -> int:
    """Copy a vector, rounded to the channel's bits. Returns 0 for silence, else 1."""
    message = 0
    for index in range(len(said)):
        value = said[index]
        message |= value != 0
        if channel.levels:
            value = np.floor((value + 1) / 2 * channel.levels + 0.5) / channel.levels * 2 - 1
        sent[index] = value
    return message
