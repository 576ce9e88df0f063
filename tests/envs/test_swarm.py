"""The swarm tasks: their physics, views and rewards on hand-worked cases, and at any size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import marl_comm
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.registry import make_task
from marl_comm.envs.swarm.discs import FORWARD, LEFT, OBJECT, RIGHT, ROBOT, STOP, TOUCH

ROBOTS = 17
CROWD = 1200  # enough to need cells and a larger arena


def parked(task="swarm_push"):
    """One world, with its robots in a row along the top wall, facing right."""
    env = marl_comm.batch_env(task, autoreset=False)
    env.reset(seed=0)
    env.worlds.robots[0] = [(x, 0.7) for x in np.linspace(-0.8, 0.8, ROBOTS)]
    env.worlds.facing[0] = (1, 0)
    return env, env.worlds[0]


def move(env, *first):
    return env.step([[*first] + [STOP] * (ROBOTS - len(first))])


def distances(a, b):
    return np.linalg.norm(a[..., :, None, :] - b[..., None, :, :], axis=-1)


def closest_pair(points):
    return (distances(points, points) + 9 * np.eye(points.shape[-2])).min()


def test_moves():
    env, world = parked()
    world.robots[0] = (0, 0)
    before = world.robots.copy()
    move(env, FORWARD, LEFT, RIGHT)
    np.testing.assert_allclose(world.robots[0], (0.1, 0))
    np.testing.assert_array_equal(world.robots[1:], before[1:])
    np.testing.assert_allclose(np.arctan2(*world.facing[:4].T[::-1]), (0, 1, -1, 0))


def test_a_wall_stops_a_robot():
    env, world = parked()
    world.robots[0] = (0.95, 0)
    move(env, FORWARD)
    np.testing.assert_allclose(world.robots[0], (1 - ROBOT, 0))


def test_robots_that_meet_head_on_do_not_pass():
    env, world = parked()
    world.robots[:2], world.facing[1] = [(-0.05, 0), (0.05, 0)], (-1, 0)
    move(env, FORWARD, FORWARD)
    np.testing.assert_allclose(world.robots[:2], [(-ROBOT, 0), (ROBOT, 0)])


def test_one_robot_moves_the_object_by_its_share_of_their_area():
    env, world = parked()
    world.robots[0] = (-0.75 - TOUCH, 0)
    step = move(env, FORWARD)
    moved = 0.1 * 0.0165**2 / (0.0165**2 + 0.08**2)
    np.testing.assert_allclose(world.objects[0], (-0.75 + moved, 0))
    np.testing.assert_allclose(step.reward, 100 * moved, rtol=1e-5)


@pytest.mark.parametrize(("angle", "slides"), [(0.5, False), (1.2, True)])
def test_a_robot_slides_off_only_at_a_glancing_angle(angle, slides):
    env, world = parked()
    start = -TOUCH * np.array([np.cos(angle), np.sin(angle)])
    world.robots[0] = world.objects[0] + start
    move(env, FORWARD)
    assert (np.linalg.norm(world.robots[0] - world.objects[0] - start) > 0.02) == slides


def test_a_view_by_hand():
    env, world = parked()
    world.robots[0], world.facing[0] = (-0.75, -0.5), (1, 0)
    view = move(env).obs[0, 0]
    np.testing.assert_allclose(view[env.layout["pose"]], (-0.75, -2 / 3, 1, 0), atol=1e-6)
    to_the_left = (-0.75, 0, 0.5 / 2.5, TOUCH / 0.5, 0, 1)
    np.testing.assert_allclose(view[env.layout["objects"]], to_the_left, atol=1e-6)
    world.robots[1:, 1] = 0.3
    np.testing.assert_array_equal(move(env).obs[0, 0], view)


@pytest.mark.parametrize(
    ("task", "objects", "success"),
    [
        ("swarm_push", [(0.56, 0)], True),
        ("swarm_push", [(0.6, 0.15)], False),
        ("swarm_join", [(0, 0), (0.24, 0), (0.12, 0.2)], True),
        ("swarm_join", [(0, 0), (0.17, 0), (0.34, 0)], False),
        ("swarm_split", [(-0.4, 0), (0.4, 0), (-0.4, 0.2), (0.4, 0.2)], True),
        ("swarm_split", [(-0.4, 0), (0.4, 0), (-0.3, 0.2), (0.4, 0.2)], False),
        ("swarm_split", [(-0.4, 0), (-0.4, 0.2), (0.4, 0), (0.4, 0.2)], False),
    ],
)
def test_success(task, objects, success):
    env, world = parked(task)
    world.objects[:] = objects
    assert move(env).terminated[0] == success


SCORES = {
    "swarm_push": lambda o: -100 * np.linalg.norm(o[:, 0] - (0.75, 0), axis=-1),
    "swarm_join": lambda o: -20 * distances(o, o).sum((1, 2)) / 2,
    "swarm_split": lambda o: 10 * distances(o[:, ::2], o[:, 1::2]).sum((1, 2)),
}


@pytest.mark.slow
@pytest.mark.parametrize("task", SCORES)
def test_the_script_succeeds_and_earns_the_change_in_the_layout(task):
    env = marl_comm.batch_env(task, 64, autoreset=False)
    env.reset(seed=0)
    before = SCORES[task](env.worlds.objects)
    scores = play_episodes(env, ScriptedTeam(env, seed=0), 64, seed=0)
    assert scores["success"].mean() >= 0.95
    earned = SCORES[task](env.worlds.objects) - before
    np.testing.assert_allclose(scores["return"], earned, atol=1e-3)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.sampled_from(list(SCORES)), st.integers(0, 2**32))
def test_discs_stay_in_the_arena_and_out_of_each_other(task, seed):
    env = marl_comm.batch_env(task, 8)
    team, step = ScriptedTeam(env, seed), env.reset(seed)
    draw, worlds = np.random.default_rng(seed), env.worlds
    for _ in range(100):
        moves = team.act(step)[0]
        step = env.step(np.where(draw.random(moves.shape) < 0.2, FORWARD, moves))
        assert (np.abs(worlds.robots) <= np.array([1, 0.75]) - ROBOT).all()
        assert (np.abs(worlds.objects) <= np.array([1, 0.75]) - OBJECT).all()
        assert distances(worlds.robots, worlds.objects).min() > OBJECT
        assert np.abs(step.obs).max() <= 1


@pytest.mark.slow
def test_a_crowd_starts_apart_stays_mostly_apart_and_hears_its_nearest():
    env = marl_comm.batch_env("swarm_push", robots=CROWD)
    env.reset(seed=0)
    world = env.worlds[0]
    assert closest_pair(world.robots) >= 2 * ROBOT
    assert distances(world.robots, world.objects).min() >= TOUCH
    draw = np.random.default_rng(0)
    for _ in range(20):
        step = env.step(draw.integers(4, size=(1, CROWD)), np.ones((1, CROWD), int))
    gaps = distances(world.robots, world.robots) + 9 * np.eye(CROWD)
    assert (gaps.min(1) > 1.5 * ROBOT).mean() > 0.9
    heard = np.take_along_axis(gaps, env.link.wires.sender[0].astype(int), 1)
    np.testing.assert_allclose(heard, np.sort(gaps)[:, :3], atol=1e-6)
    assert step.obs[0, :, env.layout["inbox"]].all()


@pytest.mark.slow
def test_in_a_crowd_every_contact_is_found():
    env = marl_comm.batch_env("swarm_push", robots=CROWD)
    env.reset(seed=0)
    world, draw = env.worlds[0], np.random.default_rng(0)
    world.objects[0] = (0, 0.74)
    grid = np.meshgrid(np.linspace(-1.05, 1.05, 30), np.linspace(-0.78, 0.6, 20))
    centres = np.stack(grid, -1).reshape(-1, 2)
    angles = draw.uniform(0, 2 * np.pi, len(centres))
    half = 0.9 * ROBOT * np.stack([np.cos(angles), np.sin(angles)], -1)
    world.robots[:] = np.concatenate([centres + half, centres - half])
    env.tick(np.full((1, CROWD), STOP))
    gaps = np.linalg.norm(np.subtract(*world.robots.reshape(2, -1, 2)), axis=-1)
    np.testing.assert_allclose(gaps, 2 * ROBOT)


def test_the_view_has_one_size_for_any_swarm():
    views = [make_task("swarm_join", robots=robots).view for robots in (2, 17, 4096)]
    assert views[0] == views[1] == views[2]


@pytest.mark.parametrize("robots", [1, 4097])
def test_sizes_are_limited(robots):
    with pytest.raises(ValueError, match="robots"):
        marl_comm.batch_env("swarm_push", robots=robots)
