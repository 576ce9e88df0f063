"""What `geo_any` adds to the game: a level for each episode, each with its own time limit."""

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import randint
from marl_comm.core.task import Record
from marl_comm.envs.geo import rules as game
from marl_comm.envs.geo.any_level.prefetch import prefetch
from marl_comm.envs.geo.rules import lay_out, present

NO_LIMIT = np.iinfo(np.int32).max  # in `params.steps`, where `max_cycles` is the limit


@rule
def reset(world: Record, params: Record) -> None:
    level = randint(world.rng, params.levels)
    first, end = params.first_stage[level], params.first_stage[level + 1]
    lay_out(world, params, first + randint(world.rng, end - first))


@rule
def step_discrete(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    _fetch_stage(world, params)
    return _settle(world, params, reward, game.step_discrete(world, params, moves, reward))


@rule
def step_continuous(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    _fetch_stage(world, params)
    return _settle(world, params, reward, game.step_continuous(world, params, moves, reward))


@rule
def _fetch_stage(world: Record, params: Record) -> None:
    """Thousands of stages outgrow the cache, and waiting for each table in turn slows a step."""
    if world.tick == 0:
        for body in range(2):
            prefetch(params.walls[world.stage, body], 4)
        prefetch(params.final_below[world.stage], 1)
        prefetch(params.platforms[world.stage], 3)
        prefetch(params.blocks[world.stage], 1)
        prefetch(params.seen_by[world.stage], 1)


@rule
def _settle(world: Record, params: Record, reward: np.ndarray, over: bool) -> bool:
    """Share the reward with an absent body, and end a level whose own time is up."""
    for body in range(2):
        if not present(world, params, body):  # or a lone body's return would count half
            reward[body] = reward[1 - body]
    last_tick = world.tick + 1 == params.ticks
    timed = not world.eased  # whose clock may have been put forward
    return over or (last_tick and timed and world.t + 1 >= params.steps[world.stage])
