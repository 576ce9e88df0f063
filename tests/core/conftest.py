"""A probe task whose every part a test can set and read."""

import numpy as np
import pytest

from marl_comm.core.batch import BatchEnv
from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import random
from marl_comm.core.task import Rules, Task

AGENTS = 4
STAY, END, TOGGLE, WALK, HUSH = range(5)


@rule
def reset(world, params):
    world.layout = random(world.rng)
    for agent in range(AGENTS):
        world.x[agent] = agent


@rule
def step(world, params, moves, reward):
    world.ticks += 1
    for agent in range(AGENTS):
        reward[agent] += agent
        if moves[agent] == TOGGLE:
            world.away[agent] = not world.away[agent]
        if moves[agent] == WALK:
            world.x[agent] += 1
            world.luck = random(world.rng)
        world.hushed[agent] = moves[agent] == HUSH
    return moves[0] == END


@rule
def observe(world, params, sight):
    sight.state[0] = world.ticks
    for agent in range(AGENTS):
        sight.views[agent, 0] = world.layout
        sight.views[agent, 1] = world.t
        sight.position[agent, 0] = world.x[agent]
        sight.entered[agent] = not (sight.active[agent] or world.away[agent])
        sight.active[agent] = not world.away[agent]
        sight.speaks[agent] = not world.hushed[agent]


class Probe(Task):
    """Agent i starts at x = i and earns i a tick."""

    roles = ("agent",) * AGENTS
    moves = ("stay", "end", "leave or return", "walk", "hush")
    view = {"layout": 1, "time": 1}
    state_size = 1
    world = {
        "layout": np.float64,
        "luck": np.float64,
        "ticks": np.int64,
        "x": (np.float64, (AGENTS,)),
        "away": (np.bool_, (AGENTS,)),
        "hushed": (np.bool_, (AGENTS,)),
    }
    rules = Rules(reset, step, observe)
    metrics = ("ticks",)
    max_cycles = 1000
    has_positions = True


class ProbeEnv(BatchEnv):
    """The probe's worlds, with short ways to act and to read the inboxes."""

    def do(self, messages=None, priorities=None, **who):
        """Step, with the agents named for a move making it: `do(end=0)`, `do(walk=[1, 2])`."""
        moves = np.zeros((self.num_envs, AGENTS), int)
        for name, agents in who.items():
            moves[:, agents] = ("stay", "end", "toggle", "walk", "hush").index(name)
        if messages is not None:
            messages = np.broadcast_to(messages, moves.shape + self.spec.message_shape)
        if priorities is not None:
            priorities = np.broadcast_to(priorities, moves.shape)
        return self.step(moves, messages, priorities)

    def inbox(self, obs=None):
        """The flags [env, agent, slot] and the contents [env, agent, slot, number]."""
        obs = self.last.obs if obs is None else obs
        slots = obs[..., self.layout["inbox"]].reshape(*obs.shape[:2], self.spec.slots, -1).copy()
        return slots[..., 0] == 1, slots[..., 1:]

    def heard(self, obs=None):
        """Each slot's message number, or 0."""
        flags, contents = self.inbox(obs)
        symbols, length = self.channel.symbols, self.channel.length
        words = contents.reshape(*flags.shape, length, symbols).argmax(-1)
        return flags * (1 + words @ symbols ** np.arange(length)[::-1])


@pytest.fixture(scope="session")
def probe():
    """Makes probe worlds and resets them. `task` replaces attributes of the task."""

    def make(num_envs=1, channel=None, *, seed=0, task=None, **settings):
        kind = type("Probe", (Probe,), task or {})
        env = ProbeEnv(kind(), num_envs, channel=channel, **settings)
        if seed is not None:
            env.reset(seed)
        return env

    return make
