"""What a little random play shows of a task, for the settings that adapt to it.

The play is seeded and silent, so every seed, baseline and channel finds the same traits.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.core.channel import Channel
from marl_comm.core.teams import RandomTeam
from marl_comm.core.worlds import Spec

MOVES = 128  # that each world plays
_WORLDS, _OUTSIDE_WORLDS = 64, 8  # an outside environment steps slowly
_AGENT_STEPS = 2**18  # at most, in a large team
_SEED = 2**66  # apart from those of training and of scores
_NEARLY_ALL = 0.9
_TRIED_AGENTS, _TRIED_MOVES = 4, 32  # to see whose reward a move changes


@dataclass(frozen=True)
class Traits:
    """Of a task with its options and time limit."""

    length: int  # the moves of the longest episode; `MOVES` if one had not ended by then
    usual_length: int  # those of the median episode
    turnover: bool  # agents enter in the middle of episodes
    largest_reading: float  # in any view
    reward_size: float  # the root mean square of the rewards that are not 0; 0 if none was seen
    sparse: bool  # most episodes earn nothing before their last move
    for_others: bool  # some agent's moves change its team-mates' rewards about as much as its own
    lasting: bool  # each move earns the same, or a gain until an early end: the length is the score


class _Play(NamedTuple):
    """As [move, env, ...]."""

    reward: np.ndarray
    entered: np.ndarray
    ended: np.ndarray
    terminated: np.ndarray
    largest_reading: float


_known: dict[str, tuple[object, Traits]] = {}


def traits_of(env: EnvConfig) -> Traits:
    """Measured once for each task in a process, since a sweep plans many runs of it."""
    silent = replace(env, channel=Channel.off()).without_aids()
    options = {name: silent.comparable(value) for name, value in silent.options.items()}
    key, maker = repr((env.task, options, env.max_cycles)), silent.maker()
    if key not in _known or _known[key][0] != maker:  # a notebook may define the task anew
        _known[key] = maker, _measured(silent)
    return _known[key][1]


def _measured(env: EnvConfig) -> Traits:
    spec = env.spec()
    fit = max(len(env.tasks), _AGENT_STEPS // (MOVES * len(spec.agents)))
    count = min(_OUTSIDE_WORLDS if env.trust_name else _WORLDS, fit)
    play = _played(env, count, MOVES)
    reward, ended = play.reward, play.ended
    earned = reward[reward != 0]
    mates = _mates(spec)
    shared = all((reward[..., mates[n]] == reward[..., [n]]).all() for n in _tried(spec))
    gaps = [np.diff(np.flatnonzero([True, *world[:-1], True])) for world in ended.T]
    along = reward.mean(-1)[~ended] if not ended.all() else np.zeros(1)
    constant = along[0] != 0 and (along == along[0]).all()
    early = (reward.any(-1) & ~ended).sum()
    return Traits(
        length=int(np.concatenate(gaps).max()),
        usual_length=int(np.median(np.concatenate(gaps))),
        turnover=bool((play.entered & ~ended[..., None]).any()),
        largest_reading=play.largest_reading,
        reward_size=float(np.sqrt(np.square(earned, dtype=float).mean())) if earned.size else 0.0,
        sparse=bool(early < max(count, ended.sum()) / 2),
        for_others=not shared and _works_for_others(env, count, play),
        lasting=bool(constant or (play.terminated.any() and (along > 0).mean() > _NEARLY_ALL)),
    )


def _works_for_others(env: EnvConfig, count: int, usual: _Play) -> bool:
    """The same episodes are played again, with other moves for one agent."""
    mates = _mates(env.spec())
    for agent in _tried(env.spec()):
        if mates[agent].any():
            other = _played(env, count, _TRIED_MOVES, agent)
            ended = other.ended | usual.ended[:_TRIED_MOVES]
            alike = ended.cumsum(0) - ended == 0  # until either episode has ended
            changes = np.abs(other.reward - usual.reward[:_TRIED_MOVES])[alike].sum(0)
            if changes[mates[agent]].mean() > changes[agent] / 2:
                return True
    return False


def _played(env: EnvConfig, count: int, moves: int, wayward: int | None = None) -> _Play:
    worlds, team, other = env.worlds(count), RandomTeam(0), RandomTeam(1)
    step, rows, largest = worlds.reset(_SEED), [], 0.0
    for _ in range(moves):
        largest = max(largest, float(np.abs(step.vector).max(initial=0)))
        chosen = team.act(step)[0]
        if wayward is not None:
            chosen[:, wayward] = other.act(step)[0][:, wayward]
        step = worlds.step(chosen)
        rows.append([a.copy() for a in (step.reward, step.entered, step.ended, step.terminated)])
    reward, entered, ended, terminated = map(np.array, zip(*rows, strict=True))
    return _Play(reward, entered, ended, terminated, largest)


def _mates(spec: Spec) -> np.ndarray:
    teams = np.array(spec.teams)
    return (teams[:, None] == teams) & ~np.eye(len(teams), dtype=bool)


def _tried(spec: Spec) -> list[int]:
    """The first agent of each role in each team."""
    kinds = list(zip(spec.teams, spec.roles, strict=True))
    return [kinds.index(kind) for kind in dict.fromkeys(kinds)][:_TRIED_AGENTS]
