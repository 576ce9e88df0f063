"""Golden trajectories: a released task's rules and views must not change by accident.

The data file holds moves and messages, and a digest of what each step then showed. Replaying
stored moves leaves the scripted teams free to improve. A deliberate change gets a new `-vN`.

    python tests/envs/test_golden.py             record the tasks that have no trajectory yet
    python tests/envs/test_golden.py TASK ...    record these again
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import marl_comm
from marl_comm.core.cuda.compiling import compile_step
from marl_comm.core.cuda.joined import JoinedWorlds
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.registry import BUILT_IN, full_id

GOLDEN = Path(__file__).with_name("golden.npz")
STRAYING = np.array([0.0, 0.1, 1.0])  # each world's share of random actions; the rest are scripted
STEPS = 120
SWARM_STEPS = 30  # jostling magnifies the last bits in which machines' sines differ
TOLERANCE = 2e-3
# Options that bring rules of their own, each under the name of its trajectory.
VARIANTS = {"hallway-v0@groups": {"corridors": (3, 5, 4, 6, 10), "groups": (0, 0, 1, 1, 1)}}
RECORDED = [*BUILT_IN, *VARIANTS]
PARTS = ("vector", "state", "reward", "mask", "active", "terminated", "truncated")


def make(name):
    return marl_comm.batch_env(name.partition("@")[0], len(STRAYING), **VARIANTS.get(name, {}))


def digest(step):
    """A weighted sum of each part, as [world, part]. No two places weigh the same."""
    rows = [np.asarray(getattr(step, part)).reshape(len(STRAYING), -1) for part in PARTS]
    return np.stack([row @ (2 + np.cos(np.arange(row.shape[1]))) for row in rows], -1)


def replay(task_id, actions):
    """The digests of the start and of each step. `actions` is [step, move or message, ...]."""
    env = make(task_id)
    digests = [digest(env.reset(seed=0))]
    for moves, messages in actions:
        digests.append(digest(env.step(moves, messages if env.channel.on else None)))
    return np.array(digests, np.float32)


def record_actions(task_id):
    env = make(task_id)
    teams, draw = (RandomTeam(0), ScriptedTeam(env, 0)), np.random.default_rng(0)
    step, actions = env.reset(seed=0), []
    for _ in range(SWARM_STEPS if task_id.startswith("swarm") else STEPS):
        acts = [team.act(step) for team in teams]
        both = [(moves, 0 * moves if said is None else said) for moves, said in acts]
        moves, messages = np.where(draw.random(step.active.shape) < STRAYING[:, None], *both)
        step = env.step(moves, messages if env.channel.on else None)
        actions.append((moves, messages))
    return np.array(actions, np.int16)


def replay_as_kernel(task_id, actions, device):
    env = make(task_id)
    env.reset(seed=0)
    worlds = JoinedWorlds([env], device)
    digests = [digest(worlds.last)]
    for moves, messages in actions:
        worlds.moves[...] = moves
        if env.channel.on:
            worlds.messages[...] = messages
        worlds.step()
        digests.append(digest(worlds.last))
    assert not worlds.errors()
    return np.array(digests, np.float32)


def every_task(*quick):
    return [pytest.param(t, marks=() if t in quick else pytest.mark.slow) for t in RECORDED]


@pytest.mark.parametrize("task_id", RECORDED)
def test_golden_trajectory(task_id):
    assert_golden(task_id, replay)


@pytest.mark.parametrize("task_id", every_task("spread-v0"))
def test_golden_trajectory_of_the_kernel(task_id, kernel_device):
    assert_golden(task_id, partial(replay_as_kernel, device=kernel_device))


@pytest.mark.parametrize("task_id", every_task("spread-v0"))
def test_task_compiles_for_a_card(task_id, cuda_extra):
    _, machine_code = compile_step(make(task_id))
    assert machine_code.startswith(b"\x7fELF")


def assert_golden(task_id, replay):
    with np.load(GOLDEN) as golden:
        assert f"{task_id}.actions" in golden, "record it: python tests/envs/test_golden.py"
        actions, expected = golden[f"{task_id}.actions"], golden[f"{task_id}.digests"]
    found = replay(task_id, actions)
    wrong = np.argwhere(~np.isclose(found, expected, rtol=1e-6, atol=TOLERANCE))
    assert not len(wrong), f"{PARTS[wrong[0, 2]]} first differs at step {wrong[0, 0]}"


def main(names):
    golden = dict(np.load(GOLDEN)) if GOLDEN.exists() else {}
    missing = [task_id for task_id in RECORDED if f"{task_id}.actions" not in golden]
    for task_id in [name if name in VARIANTS else full_id(name) for name in names or missing]:
        actions = record_actions(task_id)
        golden |= {f"{task_id}.actions": actions, f"{task_id}.digests": replay(task_id, actions)}
    np.savez_compressed(GOLDEN, **golden)


if __name__ == "__main__":
    main(sys.argv[1:])
