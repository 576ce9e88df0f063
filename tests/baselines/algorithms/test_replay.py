"""The replay against one that keeps every transition whole, and DQN's use of it."""

import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.baselines.algorithms.replay import Replay

pytestmark = pytest.mark.usefixtures("probes")

ENVS, AGENTS, GAMMA = 2, 2, 0.5


def obs(rng, *team, frame=(2,)):
    return {
        "frame": rng.integers(1, 256, (*team, *frame), np.uint8),
        "inbox": rng.random((*team, 1, 2), np.float32),
        "mask": rng.random((*team, 3)) < 0.5,
    }


def play(rng, count, end_chance, **shape):
    """Steps and final sights, with agents replaced in mid-episode and both kinds of end."""
    entered = np.ones((ENVS, AGENTS), bool)
    for _ in range(count):
        ended = rng.random(ENVS) < end_chance
        cut = ended & (rng.random(ENVS) < 0.5)
        finished = (ended & ~cut)[:, None] | (rng.random((ENVS, AGENTS)) < 0.1)
        step = obs(rng, ENVS, AGENTS, **shape)
        step |= {"entered": entered, "finished": finished, "ended": ended}
        step["reward"] = rng.random((ENVS, AGENTS), np.float32)
        yield step, {env: obs(rng, AGENTS, **shape) for env in np.flatnonzero(cut).tolist()}
        entered = finished | ended[:, None]


def naive_transition(history, time, env, agent, stack, n_step):
    """One agent's stack, reward, discount and later sight, by playing its story from the start."""
    frames, reward, discount = [], 0.0, 1.0
    for t, (step, finals) in enumerate(history):
        seen = {name: array[env, agent] for name, array in step.items() if name != "ended"}
        if seen["entered"]:
            frames = [np.zeros(2, np.uint8)] * stack
        frames.append(seen["frame"])
        if t == time:
            now = np.concatenate(frames[-stack:])
        if t == time + n_step:
            break
        if t >= time:
            reward, discount = reward + discount * seen["reward"], discount * GAMMA
            if seen["finished"]:
                return now, reward, 0.0, None
            if env in finals:
                seen = {name: array[agent] for name, array in finals[env].items()}
                frames.append(seen["frame"])
                break
    return now, reward, discount, seen | {"frame": np.concatenate(frames[-stack:])}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    stack=st.integers(1, 4),
    n_step=st.integers(1, 4),
    spare=st.integers(0, 6),
    count=st.integers(5, 40),
    end_chance=st.sampled_from([0.0, 0.2, 0.6, 1.0]),
)
def test_it_agrees_with_a_naive_replay(seed, stack, n_step, spare, count, end_chance):
    shape = (stack + n_step + spare, stack, n_step, GAMMA)
    history = list(play(np.random.default_rng(seed), count, end_chance))
    replay = Replay(*shape)
    for index, (step, finals) in enumerate(history):
        replay.add(step, finals)
        if index == count // 2:
            saved, replay = replay.state_dict(), Replay(*shape)
            replay.load_state_dict(saved)
    assert len(replay.usable) >= min(1 + spare, count - n_step)
    for time in replay.usable:
        got = replay.transitions(np.full(ENVS, time), np.arange(ENVS))
        for at in np.ndindex(ENVS, AGENTS):
            now, reward, discount, later = naive_transition(history, time, *at, stack, n_step)
            assert np.array_equal(got.now["frame"][at], now)
            assert (got.reward[at], got.discount[at]) == pytest.approx((reward, discount))
            for name in got.later if later else ():
                assert np.array_equal(got.later[name][at], later[name]), name


def test_samples_cover_the_usable_steps_and_no_others():
    rng, replay = np.random.default_rng(0), Replay(10, 3, 2, GAMMA)
    for number, (step, finals) in enumerate(play(rng, 25, 0.2)):
        replay.add(step | {"number": np.full(ENVS, number)}, finals)
    assert set(replay.sample(rng, 500).now["number"].tolist()) == set(range(17, 23))


def test_stacks_of_four_take_little_more_memory_than_the_frames():
    length, rng = 400, np.random.default_rng(0)
    tracemalloc.start()
    try:
        replay = Replay(length, 4, 3, GAMMA)
        for step, finals in play(rng, 3 * length, 0.2, frame=(24, 24, 3)):
            replay.add(step, finals)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    once = length * sum(array.nbytes for array in step.values())
    assert replay.finals
    assert once <= replay.nbytes <= held <= 1.2 * once


@pytest.mark.parametrize("pixels", [False, True])
def test_dqn_rebuilds_the_stacks_that_its_actors_saw(learner, pixels):
    options = {"pixels": pixels}
    team = learner("bustle", "dqn", options=options, stack=3, n_step=1, rollout=16, replay_size=800)
    rollout, replay = team.collect(), team.algorithm.replay
    team.learn(rollout)
    assert replay.fields["frame"].dtype == (np.uint8 if pixels else np.float32)
    assert 3 * replay.fields["frame"].shape[-1] == rollout.frames.obs.shape[-1]

    time, env = np.indices((15, 8)).reshape(2, -1)
    stacks = replay.transitions(time, env).now["frame"]
    assert torch.equal(torch.from_numpy(stacks), rollout.played.obs[time, env])
    early = rollout.truncations[:, 0] < 15
    time, env = rollout.truncations[early].numpy().T
    assert len(time)
    stacks = replay.transitions(time, env).later["frame"]
    assert torch.equal(torch.from_numpy(stacks), rollout.finals.obs[early])


@pytest.mark.parametrize(("num_envs", "rollout"), [(1, 16), (4, 4), (32, 2)])
def test_dqn_makes_as_many_updates_for_any_number_of_worlds(learner, num_envs, rollout):
    rate = {"warmup": 64, "updates_per_step": 1 / 16, "batch_size": 4, "replay_size": 256}
    rate |= {"memory": "none"}
    team = learner("bustle", "dqn", num_envs=num_envs, rollout=rollout, n_step=1, **rate)
    assert team.train(256 // (num_envs * rollout)).algorithm.optimiser.steps == (256 - 64) / 16


def test_the_target_network_follows_only_at_its_turn(learner):
    team = learner("bustle", "dial", target_every=3, minibatches=2)
    followed = []
    for _ in range(6):
        pairs = zip(team.train(1).net.parameters(), team.algorithm.target.parameters(), strict=True)
        followed.append(all(torch.equal(*pair) for pair in pairs))
    assert followed == [False, False, True] * 2


@pytest.mark.parametrize(("double", "value"), [(True, 20.0), (False, 30.0)])
def test_double_q_values_the_online_choice_among_allowed_moves(learner, double, value):
    algorithm = learner("bustle", "dial", double=double).algorithm
    online, target = torch.tensor([[9.0, 2.0, 1.0], [90.0, 20.0, 30.0]])
    assert algorithm.best_value(online, target, torch.tensor([False, True, True])).item() == value


def test_epsilon_falls_and_then_stays(learner):
    schedule = {"epsilon_start": 0.9, "epsilon_end": 0.1, "epsilon_decay": 0.5}
    epsilon = learner("bustle", "dqn", **schedule).algorithm.epsilon
    assert [epsilon(share) for share in (0, 0.25, 0.5, 1)] == pytest.approx([0.9, 0.5, 0.1, 0.1])
