"""The compiled loop that runs one task's rules over many worlds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marl_comm.core.jit.compiler import borrowed, rule
from marl_comm.core.jit.rng import chance, randint, random_bits
from marl_comm.core.jit.rows import copy_into, fill
from marl_comm.core.task import Record, Rules, Sight

RESTART = -1  # in place of a tick to stop at: begin anew the worlds that have ended
SPILL = "observe writes past the end of a view, into the inbox"

CORE_FIELDS = {
    "rng": (np.uint64, (1,)),
    "t": np.int64,  # steps completed
    "tick": np.int64,  # ticks completed of the step in progress
    "over": np.bool_,  # the rules have ended the episode
    "eased": np.bool_,  # the episode began part-way, from the curriculum
    "team_return": np.float64,
}


class Buffers(NamedTuple):
    """The arrays that the loop works on, each starting with [env]. `Step` describes most."""

    worlds: np.ndarray
    episodes: np.ndarray  # uint64 [1]: the stream that seeds each episode's own
    acted: np.ndarray  # bool [agent]: was in play before the step
    moves: np.ndarray
    vector: np.ndarray
    image: np.ndarray
    state: np.ndarray
    mask: np.ndarray
    active: np.ndarray
    entered: np.ndarray
    reward: np.ndarray
    finished: np.ndarray
    cut: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray
    final_vector: np.ndarray
    final_image: np.ndarray
    final_state: np.ndarray
    final_mask: np.ndarray
    speaks: np.ndarray
    hears: np.ndarray
    position: np.ndarray
    charge: np.ndarray


def build_driver(rules: Rules, agents: int) -> Callable[..., int]:
    """The loop for these rules, ready for `compile_entry`.

    Stepping and restarting share one function so that `observe` is compiled only once. The
    team's size is a constant in it, so that the short loops over agents are unrolled.
    """
    reset, step, observe = rules.reset, rules.step, rules.observe

    def drive(
        io: Buffers, params: np.ndarray, starts: np.ndarray, plan: np.ndarray, stop: int
    ) -> int:
        """Play on to tick `stop` of this step, or `RESTART`. Returns how many worlds ended."""
        io, starts = borrowed(io), borrowed(starts)
        shared, limits, ended = params[0], plan[0], 0
        for env in range(len(io.worlds)):
            world = io.worlds[env]
            if stop == RESTART:
                if not io.ended[env]:
                    continue
                _begin(io, env, starts, limits.curriculum)
                if not world.eased:
                    reset(world, shared)
            else:
                if world.tick == 0:
                    for agent in range(agents):
                        io.reward[env, agent] = 0
                if io.ended[env] and not limits.autoreset:
                    continue
                while world.tick < stop and not world.over:
                    world.over = step(world, shared, io.moves[env], io.reward[env])
                    world.tick += 1
                if stop < limits.ticks:
                    continue
                world.t, world.tick = world.t + 1, 0
            observe(world, shared, _fresh_sight(io, env, agents))
            if limits.guard_inbox and _spilt(io.vector[env], limits.view_size):
                raise IndexError(SPILL)
            if stop == RESTART:
                fill(io.entered[env], True)
            else:
                ended += _settle(io, env, agents, world, limits.max_cycles)
        return ended

    return drive


@rule
def _begin(io: Buffers, env: int, starts: np.ndarray, curriculum: float) -> None:
    """Keep the last sight, then load `starts[0]`, a blank world, or one of the eased others."""
    copy_into(io.final_vector[env], io.vector[env])
    copy_into(io.final_image[env], io.image[env])
    copy_into(io.final_state[env], io.state[env])
    copy_into(io.final_mask[env], io.mask[env])
    # A stream for each episode keeps the next layout free of what the team did in this one.
    episodes = io.episodes[env]
    seed = random_bits(episodes)
    eased = len(starts) > 1 and chance(episodes, curriculum)
    io.worlds[env] = starts[1 + randint(episodes, len(starts) - 1) if eased else 0]
    io.worlds[env].rng[0] = seed


@rule
def _fresh_sight(io: Buffers, env: int, agents: int) -> Sight:
    fill(io.vector[env], 0)
    fill(io.state[env], 0)
    for agent in range(agents):
        io.entered[env, agent] = False
        io.acted[env, agent] = io.active[env, agent]
    return Sight(
        io.vector[env],
        io.state[env],
        io.mask[env],
        io.active[env],
        io.entered[env],
        io.speaks[env],
        io.hears[env],
        io.position[env],
        io.image[env],
    )


@rule
def _spilt(rows: np.ndarray, view_size: int) -> bool:
    """A view and its inbox share a row, so no check of bounds can tell them apart."""
    spilt = False
    for agent in range(rows.shape[0]):
        for column in range(view_size, rows.shape[1]):
            spilt |= rows[agent, column] != 0
    return spilt


@rule
def _settle(io: Buffers, env: int, agents: int, world: Record, max_cycles: int) -> bool:
    """Charge for messages, add up the return and set the end flags."""
    total, timed_out = 0.0, not world.over and world.t >= max_cycles
    for agent in range(agents):
        io.reward[env, agent] -= io.charge[env, agent]
        total += io.reward[env, agent]
        gone = io.entered[env, agent] | (not io.active[env, agent])
        io.finished[env, agent] = world.over | (io.acted[env, agent] & gone)
        io.cut[env, agent] = timed_out & io.acted[env, agent] & (not gone)
    world.team_return += total / agents
    io.terminated[env] = world.over
    io.truncated[env] = timed_out
    io.ended[env] = world.over or timed_out
    return io.ended[env]
