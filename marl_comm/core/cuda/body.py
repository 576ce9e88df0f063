"""One call of `BatchEnv.step` for one world: what a thread of the kernel runs, or a loop on a CPU.

It calls the driver and the channel as they are, on arrays whose first axis has that one world.
"""

import functools
import math
import types
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from marl_comm.core.batch import METRIC_FIELDS, BatchEnv
from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.driver import RESTART, Buffers, build_driver
from marl_comm.core.jit.rows import fill
from marl_comm.core.link import faults, sending
from marl_comm.core.link.faults import Fate, LinkBuffers
from marl_comm.core.link.sending import Outbox
from marl_comm.core.link.topology import Roster
from marl_comm.core.spec import team_returns
from marl_comm.core.task import Record, Rules

OUTCOMES = 256  # the episodes that a world can log for its level replay, until the host reads them
TROUBLE_KINDS = 8  # a run's trouble is stored as `kind + TROUBLE_KINDS * world`


class Trouble(IntEnum):
    """What went wrong in a call. A kernel cannot raise, so the host reads this later."""

    NONE = 0
    MOVES = 1
    MESSAGES = 2
    PRIORITIES = 3
    RAISED = 4  # by a rule


class Books(NamedTuple):
    """What a `BatchEnv` and a trainer work out with NumPy. Each array starts with [env]."""

    round: np.ndarray
    frozen: np.ndarray  # bool: it has ended, and waits for a reset
    returns: np.ndarray  # float64 [team]: so far, where there are several teams
    origin: np.ndarray  # int32 [agent, slot]: as the routing's, but -1 in a world that has ended
    summed: np.ndarray  # bool [agent, slot]: the slot holds the sum of all that arrived
    outcomes: np.ndarray  # int64 [episode]: 2 * level + success
    logged: np.ndarray  # int64: how many outcomes there are
    metrics: tuple[np.ndarray, ...]  # the fields of the world, and then the teams' returns


class WorldArrays(NamedTuple):
    """All that belongs to a world. Each array starts with [env]."""

    io: Buffers
    wires: LinkBuffers
    said: Outbox
    books: Books


class Constants(NamedTuple):
    """What a run's worlds share. Runs may differ in the values, and in the number of starts."""

    params: np.ndarray
    starts: np.ndarray
    plan: np.ndarray
    faults: np.ndarray
    shares: np.ndarray  # float64 [team, agent]: an agent's weight in a team's return


class RunArrays(NamedTuple):
    """All that belongs to a run."""

    constants: Constants
    roster: Roster


def map_arrays(function: Callable[..., Any], *trees: Any) -> Any:
    """Nested tuples like `trees`, with `function` of the arrays at each place."""
    if not isinstance(first := trees[0], tuple):
        return function(*trees)
    mapped = [map_arrays(function, *parts) for parts in zip(*trees, strict=True)]
    return type(first)(*mapped) if hasattr(first, "_fields") else tuple(mapped)


def leaves(tree: Any) -> list[Any]:
    """The arrays of nested tuples, in order."""
    return [leaf for part in tree for leaf in leaves(part)] if isinstance(tree, tuple) else [tree]


def metric_order(env: BatchEnv) -> list[str]:
    """The names of `Books.metrics`."""
    of_teams = team_returns(env.spec.agents, env.spec.roles, env.spec.teams)
    return [name for name in env.last.metrics if name not in of_teams] + of_teams


def world_arrays(env: BatchEnv) -> WorldArrays:
    """The environment's own arrays, not copied, and new ones for what it does not keep."""
    step, wires, envs = env.last, env.link.wires, env.num_envs
    sources = (envs, wires.flying.shape[2])
    said = Outbox(
        np.zeros(sources, np.int64),
        np.zeros((*sources, env.channel.vector), np.float32),
        np.zeros(step.active.shape, np.float32),
    )
    origin = np.where(step.ended[:, None, None], np.int32(-1), step.routing.origin)
    books = Books(
        round=step.round,
        frozen=np.zeros(envs, bool),
        returns=env.returns,
        origin=origin,
        summed=(origin >= 0) & (step.routing.fate == Fate.JUMBLED) & bool(env.channel.vector),
        outcomes=np.zeros((envs, OUTCOMES if env.replay else 0), np.int64),
        logged=np.zeros(envs, np.int64),
        metrics=tuple(step.metrics[name] for name in metric_order(env)),
    )
    return WorldArrays(env.io, wires, said, books)


def run_arrays(env: BatchEnv) -> RunArrays:
    """The environment's constants. Silence is a message of zeros here, and no flag."""
    channel = env.link.faults.copy()
    channel.silent[0] = False
    return RunArrays(Constants(*env.constants, channel, env.team_shares), env.link.roster)


def body_of(env: BatchEnv) -> Callable[..., int]:
    """The rule `(*WorldArrays, *RunArrays) -> Trouble` for one world of this environment."""
    spec, pool = env.spec, env.task.level_pool
    names = metric_order(env)[: len(spec.metrics) - env.returns.shape[1]]
    return _build_body(
        env.task.rules,
        len(spec.agents),
        bool(spec.controls),
        spec.channel.on,
        spec.channel.addressed,
        tuple(METRIC_FIELDS.get(name, name) for name in names),
        (pool.field, names.index("success")) if pool else None,
    )


@functools.cache
def _build_body(
    rules: Rules,
    agents: int,
    continuous: bool,
    talks: bool,
    addressed: bool,
    metrics: tuple[str, ...],
    pool: tuple[str, int] | None,
) -> Callable[..., int]:
    drive, report = _as_rule(build_driver(rules, agents)), _build_report(metrics)
    send, deliver = _as_rule(_build_send(addressed)), _as_rule(faults.deliver)
    stand_still, admit_moves = _as_rule(sending.stand_still), _clip if continuous else _bound
    level_field, success = pool or ("t", 0)
    adapts, first_team = pool is not None, len(metrics)

    @rule
    def play(
        io: Buffers, wires: LinkBuffers, said: Outbox, books: Books, run: Constants, roster: Roster
    ) -> int:
        world, plan, channel = io.worlds[0], run.plan[0], run.faults[0]
        moving, trouble = books.round[0] == channel.rounds, Trouble.NONE.value
        books.frozen[0] = io.ended[0] and not plan.autoreset
        if talks:
            trouble = _admit_messages(said, channel)
            send(wires, run.faults, roster, said, io.active, books.frozen, books.round)
        if moving and not admit_moves(io.moves, io.mask.shape[2]):
            trouble = Trouble.MOVES.value
        level, eased = world[level_field], world.eased
        for restarting in range(2):  # a loop, so that the rules are compiled only once
            if moving:
                drive(io, run.params, run.starts, run.plan, RESTART if restarting else plan.ticks)
            elif talks:
                of_worlds = (io.terminated, io.truncated, io.ended)
                stand_still(wires, io.reward, (io.entered, io.finished, io.cut), of_worlds)
                world.team_return += _total(io.reward[0]) / agents
            if restarting:
                for agent in range(agents if channel.rounds else 0):
                    io.vector[0, agent, plan.view_size] = 1
                break
            if talks:
                deliver(wires, run.faults, roster, io.active, io.vector)
                _trace_messages(wires, books, channel, io.ended[0])
            _pay_teams(books.returns[0], io.reward[0], run.shares)
            if books.frozen[0] or not io.ended[0]:
                break
            report(world, books.metrics)
            for team in range(books.returns.shape[1]):
                books.metrics[first_team + team][0] = books.returns[0, team]
            if adapts and not eased:
                _log_outcome(books, level, books.metrics[success][0] != 0)
            if not plan.autoreset:
                break
            wires.clock[0] = 0
            fill(books.returns[0], 0)
        return trouble

    return play


_build_send = functools.cache(sending.build_send)


@functools.cache
def _as_rule(function: Any) -> Any:
    """A copy, since marking an entry point itself would change the key of its cache."""
    code, closure = function.__code__, function.__closure__
    return rule(types.FunctionType(code, function.__globals__, closure=closure))


def _build_report(fields: tuple[str, ...]) -> Callable[..., None]:
    """A chain of rules, one for each field, since compiled code needs its name as a constant."""
    if not fields:
        return _report_nothing
    earlier, place, field = _build_report(fields[:-1]), len(fields) - 1, fields[-1]

    @rule
    def report(world: Record, metrics: tuple[np.ndarray, ...]) -> None:
        earlier(world, metrics)
        metrics[place][0] = world[field]

    return report


@rule
def _report_nothing(world: Record, metrics: tuple[np.ndarray, ...]) -> None:
    pass


@rule
def _admit_messages(said: Outbox, channel: Record) -> int:
    messages = 1
    for _ in range(channel.length):
        messages *= channel.symbols
    sound = _clip(said.vectors, 0) if channel.vector else _bound(said.words, 1 + messages)
    if channel.capacity and not _clip(said.priorities, 0):
        return Trouble.PRIORITIES.value
    return Trouble.NONE.value if sound else Trouble.MESSAGES.value


@rule
def _bound(numbers: np.ndarray, count: int) -> bool:
    """Whether all are from 0 to `count` - 1. Any other becomes 0: the rules check no bounds."""
    flat, sound = numbers.flat, True
    for index in range(numbers.size):
        if not 0 <= flat[index] < count:
            flat[index], sound = 0, False
    return sound


@rule
def _clip(numbers: np.ndarray, _: int) -> bool:
    """Whether all are finite. They are clipped to [-1, 1], and any other becomes 0."""
    flat, sound = numbers.flat, True
    for index in range(numbers.size):
        finite = math.isfinite(flat[index])
        flat[index] = min(max(flat[index], -1.0), 1.0) if finite else 0.0
        sound &= finite
    return sound


@rule
def _total(reward: np.ndarray) -> float:
    total = 0.0
    for agent in range(len(reward)):
        total += reward[agent]
    return total


@rule
def _pay_teams(returns: np.ndarray, reward: np.ndarray, shares: np.ndarray) -> None:
    for team in range(len(returns)):
        earned = 0.0
        for agent in range(len(reward)):
            earned += reward[agent] * shares[team, agent]
        returns[team] += earned


@rule
def _trace_messages(wires: LinkBuffers, books: Books, channel: Record, ended: bool) -> None:
    for agent in range(books.origin.shape[1]):
        for slot in range(books.origin.shape[2]):
            sender = -1 if ended else wires.origin[0, agent, slot]
            books.origin[0, agent, slot] = sender
            if channel.vector and channel.jumble:
                jumbled = wires.fate[0, agent, slot] == Fate.JUMBLED.value
                books.summed[0, agent, slot] = sender >= 0 and jumbled


@rule
def _log_outcome(books: Books, level: int, won: bool) -> None:
    if books.logged[0] < books.outcomes.shape[1]:
        books.outcomes[0, books.logged[0]] = 2 * level + won
    books.logged[0] += 1
