"""The particle tasks, beside mpe2 and on hand-worked cases."""

import numpy as np
import pytest
from mpe2 import simple_reference_v3, simple_speaker_listener_v4, simple_spread_v4

import marl_comm
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.particles.plane import BOUND, LEFT, RIGHT, STAY

TOLERANCE = 1e-4


def twins(task, theirs, seed, shrink=1.0, **options):
    """Our world, laid out as mpe2's. `shrink` crowds the agents, so that they collide."""
    theirs.reset(seed=seed)
    world = theirs.unwrapped.world
    ours = marl_comm.batch_env(task, autoreset=False, **options)
    ours.reset(seed=seed)
    for agent in world.agents:
        agent.state.p_pos *= shrink
    ours.worlds.position[0] = [agent.state.p_pos for agent in world.agents]
    ours.worlds.landmarks[0] = [landmark.state.p_pos for landmark in world.landmarks]
    return ours, world


def step_both(ours, theirs, moves, messages, actions):
    """Step both, compare what must agree, and return our step and their views."""
    names = theirs.possible_agents
    step = ours.step([moves], None if messages is None else [messages])
    views, rewards, _, truncated, _ = theirs.step(dict(zip(names, map(int, actions), strict=True)))
    positions = [agent.state.p_pos for agent in theirs.unwrapped.world.agents]
    np.testing.assert_allclose(ours.worlds.position[0], positions, rtol=0, atol=TOLERANCE)
    np.testing.assert_allclose(step.reward[0], [rewards[n] for n in names], rtol=0, atol=TOLERANCE)
    assert step.truncated[0] == truncated[names[0]]
    assert not step.terminated[0]
    return step, [views[name] for name in names]


@pytest.mark.slow
@pytest.mark.parametrize(("agents", "local_ratio"), [(3, 0.5), (3, 0.2), (5, 0.5)])
def test_spread_agrees_with_mpe2(agents, local_ratio):
    theirs = simple_spread_v4.parallel_env(N=agents, local_ratio=local_ratio)
    draw, collisions = np.random.default_rng(0), 0
    for seed in range(20):
        shrink = 0.3 if seed % 2 else 1.0
        ours, _ = twins("spread", theirs, seed, shrink, agents=agents, local_ratio=local_ratio)
        while theirs.agents:
            moves = draw.integers(5, size=agents)
            step, views = step_both(ours, theirs, moves, None, moves)
            shown = np.array(views)[:, : ours.spec.view_size]
            np.testing.assert_allclose(step.obs[0], shown, atol=TOLERANCE)
        collisions += step.metrics["collisions"][0]
    assert collisions > 20


@pytest.mark.parametrize("local_ratio", [0.5, 0.9])
def test_reference_agrees_with_mpe2(local_ratio):
    theirs = simple_reference_v3.parallel_env(local_ratio=local_ratio)
    draw = np.random.default_rng(0)
    for seed in range(8):
        ours, world = twins("reference", theirs, seed, local_ratio=local_ratio)
        ours.worlds.goals[0] = [world.landmarks.index(a.goal_b) for a in reversed(world.agents)]
        flag = ours.layout["inbox"].start
        while theirs.agents:
            moves, words = draw.integers(5, size=2), draw.integers(10, size=2)
            step, views = step_both(ours, theirs, moves, 1 + words, moves + 5 * words)
            np.testing.assert_allclose(np.delete(step.obs[0], flag, 1), views, atol=TOLERANCE)


def test_speaker_listener_agrees_with_mpe2():
    theirs = simple_speaker_listener_v4.parallel_env()
    draw = np.random.default_rng(0)
    for seed in range(8):
        ours, world = twins("speaker_listener", theirs, seed)
        ours.worlds.goal[0] = world.landmarks.index(world.agents[0].goal_b)
        part = ours.layout
        while theirs.agents:
            moves, words = draw.integers(5, size=2), draw.integers(3, size=2)
            step, views = step_both(ours, theirs, moves, 1 + words, (words[0], moves[1]))
            speaker, listener = step.obs[0]
            np.testing.assert_allclose(speaker[part["goal"]], views[0], atol=TOLERANCE)
            seen = [listener[part["velocity"]], listener[part["landmarks"]], listener[-3:]]
            np.testing.assert_allclose(np.concatenate(seen), views[1], atol=TOLERANCE)
            assert not listener[part["goal"]].any()
            assert not speaker[part["landmarks"]].any()
            assert not speaker[part["inbox"]].any()


def test_spread_by_hand():
    env = marl_comm.batch_env("spread")
    env.reset(seed=0)
    env.worlds.position[0] = [(0, 0), (0.2, 0), (1, 1)]
    env.worlds.landmarks[0] = [(0, 0), (0.2, 0.5), (1, 0.7)]
    step = env.step([[STAY, STAY, RIGHT]])
    np.testing.assert_allclose(step.reward[0], [-0.9, -0.9, -0.4], atol=1e-6)
    np.testing.assert_allclose(env.worlds.velocity[0], [(-1, 0), (1, 0), (0.5, 0)], atol=1e-6)


def test_agents_on_one_spot_stay_finite():
    env = marl_comm.batch_env("spread")
    env.reset(seed=0)
    env.worlds.position[0] = 0.5
    for _ in range(3):
        assert np.isfinite(env.step([[STAY] * 3]).obs).all()


@pytest.mark.parametrize("task", ["spread", "reference", "speaker_listener"])
def test_views_stay_within_bounds_in_long_episodes(task):
    env = marl_comm.batch_env(task, max_cycles=200)
    env.reset(seed=0)
    moves = [[LEFT] + [RIGHT] * (len(env.spec.agents) - 1)]
    for _ in range(150):
        step = env.step(moves)
        assert np.abs(step.state).max() <= BOUND
        assert np.abs(step.obs).max() <= BOUND
    assert np.abs(step.obs).max() == BOUND


def mean_return(env, team):
    return play_episodes(env, team, env.num_envs, seed=0)["return"].mean()


def test_the_spread_script_covers_the_landmarks():
    env = marl_comm.batch_env("spread", 512, autoreset=False)
    scores = play_episodes(env, ScriptedTeam(env, seed=0), 512, seed=0)
    assert scores["covered"].mean() > 2.5
    assert scores["return"].mean() > mean_return(env, RandomTeam(0)) / 2


@pytest.mark.parametrize("task", ["reference", "speaker_listener"])
def test_talk_helps(task):
    env = marl_comm.batch_env(task, 512, autoreset=False)
    talking = mean_return(env, ScriptedTeam(env, seed=0))
    silent = mean_return(env, ScriptedTeam(env, seed=0, silent=True))
    assert talking - 5 > silent > mean_return(env, RandomTeam(0)) + 5
