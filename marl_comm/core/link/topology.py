"""Who is at the other end of each inbox slot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rows import fill
from marl_comm.core.link.neighbours import rank_nearest


class Roster(NamedTuple):
    """The teams as int32 arrays, in memory linear in the agents."""

    team: np.ndarray  # [agent]: counted from 0
    rank: np.ndarray  # [agent]: its place in its team
    members: np.ndarray  # [agent]: the agents, team after team
    start: np.ndarray  # [team + 1]: where each team begins in `members`


def make_roster(teams: Sequence[int]) -> Roster:
    """The roster of agents that are each in one of `teams`."""
    _, team, sizes = np.unique(teams, return_inverse=True, return_counts=True)
    members, start = np.argsort(team, kind="stable"), np.append(0, np.cumsum(sizes))
    rank = np.argsort(members) - start[team]
    return Roster(*(array.astype(np.int32) for array in (team, rank, members, start)))


def team_mates(roster: Roster, slots: int) -> np.ndarray:
    """int32 [agent, slot]: each agent's team-mates in their order, then -1."""
    places = np.arange(slots) + (np.arange(slots) >= roster.rank[:, None])
    places += roster.start[roster.team, None]
    exists = places < roster.start[roster.team + 1, None]
    return np.where(exists, roster.members[places * exists], -1).astype(np.int32)


@rule
def team_size(roster: Roster, agent: int) -> int:
    """How many are in an agent's team, itself included."""
    return roster.start[roster.team[agent] + 1] - roster.start[roster.team[agent]]


@rule
def address(roster: Roster, sender: int, listener: int) -> int:
    """Which of a sender's messages is for a team-mate: its place among the sender's others."""
    return roster.rank[listener] - (roster.rank[listener] > roster.rank[sender])


@rule
def exponential_peer(roster: Roster, agent: int, turn: int) -> int:
    """The team-mate 1, 2, 4 and so on places ahead, by turns; -1 for an agent that is alone."""
    size, period = team_size(roster, agent), 1
    while 1 << period < size:
        period += 1
    place = (roster.rank[agent] + (1 << turn % period)) % size
    return roster.members[roster.start[roster.team[agent]] + place] if size > 1 else -1


@rule
def nearest_mates(
    roster: Roster,
    position: np.ndarray,
    active: np.ndarray,
    wrap: float,
    among: np.ndarray,
    buckets: np.ndarray,
    found: np.ndarray,
) -> None:
    """`find_nearest` within each team. `among`, bool [agent], and `buckets` are scratch."""
    fill(found, -1)
    for team in range(len(roster.start) - 1):
        for agent in range(len(active)):
            among[agent] = active[agent] and roster.team[agent] == team
        rank_nearest(position, among, wrap, buckets, found)
