"""The training aids of `geo_any` that change its episodes: adaptive levels, patience, a bonus."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import randint
from marl_comm.core.level_replay import LevelPool
from marl_comm.core.task import Record
from marl_comm.envs.geo.any_level import rules
from marl_comm.envs.geo.generator.layouts import Rng
from marl_comm.envs.geo.generator.puzzles import mutant, new_puzzle
from marl_comm.envs.geo.rules import lay_out
from marl_comm.envs.geo.stages import TableSize, level_in, stage_tables, write_stage

EVOLVING = 3072  # levels in a pool that evolves
FIELDS: dict[str, Any] = {"waited": np.int32, "counted": np.int8}  # since a diamond, and of them


def evolving_pool(first: int, teams: Sequence[tuple[str, ...]]) -> LevelPool:
    """The stages from `first` on, which have each of these teams in turn."""
    tables = tuple(name for name in stage_tables([], TableSize(0)) if name != "stages")
    return LevelPool(range(first, first + EVOLVING), "stage", _Editor(teams), tables, len(teams))


class _Editor:
    def __init__(self, teams: Sequence[tuple[str, ...]]) -> None:
        self._teams = teams

    def __call__(
        self, params: Record, stage: int, parent: int | None, seeds: np.random.Generator
    ) -> None:
        rng, team = Rng(str(seeds.integers(2**63))), self._teams[stage % len(self._teams)]
        level = new_puzzle(rng, team) if parent is None else mutant(level_in(params, parent), rng)
        write_stage(params, stage, level)


@rule
def reset(world: Record, params: Record) -> None:
    if params.adapts:
        lay_out(world, params, params.deck[randint(world.rng, len(params.deck))])
    else:
        rules.reset(world, params)


@rule
def step_discrete(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    return _aid(world, params, reward, rules.step_discrete(world, params, moves, reward))


@rule
def step_continuous(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    return _aid(world, params, reward, rules.step_continuous(world, params, moves, reward))


@rule
def _aid(world: Record, params: Record, reward: np.ndarray, over: bool) -> bool:
    if world.success:
        for body in range(2):
            reward[body] += params.finish_bonus
    if world.diamonds != world.counted:
        world.waited, world.counted = 0, world.diamonds
    elif world.tick + 1 == params.ticks:
        world.waited += 1
        if world.waited >= params.patience and not over:
            # Truncated, not terminated: no view shows this clock, so to a critic an end is noise.
            world.t = max(world.t, params.last_step)
    return over
