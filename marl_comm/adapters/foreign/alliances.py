"""Judging from the rewards of random play who is allied with whom."""

import logging
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations

import numpy as np

from marl_comm.adapters.foreign.random_play import LENGTHS

Rewards = Callable[[int], tuple[np.ndarray, np.ndarray]]
"""`Trial.rewards`: for so many steps, their rewards [step, agent] and whether each ended."""

ALLIED, UNKNOWN, OPPOSED = 1, 0, -1
_LOCKED = 0.95  # a correlation that needs no count of samples
_CLEAR = 0.5  # a correlation, or an excess of agreements, that counts if chance cannot explain it
_SIGMAS = 3.0  # from chance
_FEWEST_EPISODES = 8

_log = logging.getLogger("marl_comm")


def by_correlation(
    name: str, agents: Sequence[str], roles: Sequence[str], rewards: Rewards
) -> list[Hashable]:
    """A label for each agent's team. Plays on until the rewards tell, and asks if they never do."""
    if len(agents) == 1:
        return [0]
    for steps in LENGTHS:
        earned, ends = rewards(steps)
        sides = _sides(agents, roles, earned, ends)
        labels, doubt = _join(sides, roles, earned, ends)
        paid = earned[~np.isnan(earned)]
        if doubt is None and (paid != paid[:1]).any() and not _awaits_results(earned, ends):
            return labels
    if doubt:
        raise ValueError(
            f"{steps:,} steps of random play do not show whether {doubt[0]} and {doubt[1]} of "
            f"{name} are allies; set the option teams to 'together', to 'roles', or to a list "
            "such as 'knight+archer,zombie' (--task.teams together)"
        )
    if len(sides) > 1:
        message = "Random play paid all agents of %s alike, so they are one team; else set teams."
        _log.info(message, name)
    return labels


def by_equal_pay(roles: Sequence[str], rewards: Rewards) -> list[Hashable]:
    """Roles that always earn alike are one team. Agents whose rewards cancel out are rivals."""
    earned = rewards(LENGTHS[0])[0]
    earned = earned[~np.isnan(earned).any(1)]
    labels: list[Hashable] = list(range(len(roles)))
    earnings: dict[str, np.ndarray] = {}
    for role in dict.fromkeys(roles):
        members = [index for index, own in enumerate(roles) if own == role]
        mean = earned[:, members].mean(axis=1)
        if earned[:, members].any() and np.allclose(mean, 0):
            continue
        earnings[role] = mean
        ally = next(name for name, theirs in earnings.items() if np.allclose(theirs, mean))
        for index in members:
            labels[index] = ally
    return labels


def relation(first: np.ndarray, second: np.ndarray, ends: np.ndarray) -> int:
    """How two series of rewards stand to each other. NaN marks an absence."""
    both = ~np.isnan(first + second)
    one, other = first[both], second[both]
    if both.any() and np.allclose(one, other):
        return ALLIED
    by_step, by_episode = _by_step(one, other, ends[both]), _by_episode(first, second, ends)
    # Returns are what agents play for: rivals may share a bonus in each last step. But a reward
    # for lasting also makes the returns of rivals rise together, with the episode's length.
    if by_episode == OPPOSED:
        return OPPOSED if by_step != ALLIED or _returns_cancel(first, second, ends) else UNKNOWN
    if by_step == OPPOSED and by_episode == ALLIED:
        return OPPOSED if _correlation(one, other) < -_LOCKED else UNKNOWN
    return by_step or by_episode


def _awaits_results(earned: np.ndarray, ends: np.ndarray) -> bool:
    """Whether pay differs only as episodes end, as for a winner, and too few have to judge by."""
    differs = np.fmax.reduce(earned, 1) > np.fmin.reduce(earned, 1)
    return bool(ends.sum() < _FEWEST_EPISODES and not (differs & ~ends).any() and differs.any())


def _sides(
    agents: Sequence[str], roles: Sequence[str], earned: np.ndarray, ends: np.ndarray
) -> dict[str, list[int]]:
    """Each role's agents; but one by one where an agent gains what the rest of its role loses."""
    sides: dict[str, list[int]] = {}
    for role in dict.fromkeys(roles):
        members = [index for index, own in enumerate(roles) if own == role]
        own = earned[:, members]
        total, present = np.nansum(own, 1), (~np.isnan(own)).sum(1)
        rivals = sum(
            relation(one, _share(total - one, present - 1), ends) == OPPOSED for one in own.T
        )
        # Of a crowd, one or two will seem so by chance.
        if rivals > len(members) // 8:
            sides |= {agents[index]: [index] for index in members}
        else:
            sides[role] = members
    return sides


def _join(
    sides: dict[str, list[int]], roles: Sequence[str], earned: np.ndarray, ends: np.ndarray
) -> tuple[list[Hashable], tuple[str, str] | None]:
    """Each agent's label, and two sides that the rewards leave in doubt, if there are any."""
    means = {
        side: _share(np.nansum(earned[:, own], 1), (~np.isnan(earned[:, own])).sum(1))
        for side, own in sides.items()
    }
    relations = {(a, b): relation(means[a], means[b], ends) for a, b in combinations(sides, 2)}
    team = {side: side for side in sides}
    for (a, b), found in relations.items():
        if found == ALLIED and team[a] != team[b]:
            team = {side: team[a] if own == team[b] else own for side, own in team.items()}
    parted = {
        frozenset((team[a], team[b]))
        for (a, b), found in relations.items()
        if found == OPPOSED or (team[a] != team[b] and roles[sides[a][0]] == roles[sides[b][0]])
    }
    doubts = (
        (a, b)
        for (a, b), found in relations.items()
        if (found == OPPOSED if team[a] == team[b] else {team[a], team[b]} not in parted)
    )
    labels = {agent: team[side] for side, members in sides.items() for agent in members}
    return [labels[agent] for agent in range(len(roles))], next(doubts, None)


def _share(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return np.divide(total, count, out=np.full(len(total), np.nan), where=count > 0)


def _by_step(one: np.ndarray, other: np.ndarray, ends: np.ndarray) -> int:
    """Sign tests of the changes from step to step, which a large penalty of one cannot swamp."""
    if abs(correlation := _correlation(one, other)) > _LOCKED:
        return int(np.sign(correlation))
    if not (one * other).any():  # paid in turns, one falls as the other rises, even for allies
        return UNKNOWN
    changes = np.array([_changes(one), _changes(other)])[:, ~ends[:-1]]  # within episodes
    signs = np.sign(changes).prod(0)
    if not signs.any():
        return UNKNOWN
    # A catch stands out from a drift that each has by itself, so each one's jumps are tried too.
    jumps = np.abs(changes) > _SIGMAS * changes.std(1, keepdims=True)
    found = {_sign_test(some) for some in (signs, signs[jumps[0]], signs[jumps[1]])} - {UNKNOWN}
    return found.pop() if len(found) == 1 else UNKNOWN


def _sign_test(signs: np.ndarray) -> int:
    count, excess = np.count_nonzero(signs), signs.sum()
    # A reward that comes and goes makes two changes, which are one piece of evidence.
    clear = abs(excess) >= max(_CLEAR * count, _SIGMAS * np.sqrt(2 * count))
    return int(np.sign(excess)) if clear else UNKNOWN


def _by_episode(first: np.ndarray, second: np.ndarray, ends: np.ndarray) -> int:
    """The correlation of returns, tested by Fisher's z."""
    if (count := int(ends.sum())) < _FEWEST_EPISODES:
        return UNKNOWN
    one, other = _returns(first, ends), _returns(second, ends)
    correlation = _correlation(one, other)
    # Episodes in which neither has anything but its usual return are no evidence.
    count = int(((one != np.median(one)) | (other != np.median(other))).sum())
    needed = max(_CLEAR, np.tanh(_SIGMAS / np.sqrt(max(count - 3, 1))))
    return int(np.sign(correlation)) if abs(correlation) >= needed else UNKNOWN


def _returns_cancel(first: np.ndarray, second: np.ndarray, ends: np.ndarray) -> bool:
    return _correlation(_returns(first, ends), _returns(second, ends)) < -_LOCKED


def _returns(rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
    episode = np.cumsum(ends) - ends
    return np.bincount(episode, np.nan_to_num(rewards))[: ends.sum()].round(9)


def _changes(rewards: np.ndarray) -> np.ndarray:
    return np.diff(rewards) * ~np.isclose(rewards[1:], rewards[:-1], atol=0)


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Pearson's; 0 if either does not vary."""
    if not len(one) or any(np.allclose(series, series[0], atol=0) for series in (one, other)):
        return 0.0
    return float(np.corrcoef(one, other)[0, 1])
