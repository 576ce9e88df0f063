"""The partner that plans: what it may know, and what it does with itself and beside others."""

import copy
import pickle

import numpy as np
import pytest

import marl_comm
from marl_comm import load_policy
from marl_comm.baselines.rollout.playing import TrainedTeam
from marl_comm.core.play.episodes import play_episodes
from marl_comm.envs.geo.physics import CIRCLE, SQUARE
from marl_comm.envs.geo.rules import IDLE

# The square alone fits under the low wall, and can never leave the pit behind it.
PIT = """
time_limit = 60
circle = {{ x = 1150, y = 560 }}
square = {{ x = 930, y = 550 }}
platforms = [
    {{ x = 800, y = 600, width = 440, height = 160 }},
    {{ x = 40, y = 600, width = 620, height = 160 }},
    {{ x = 260, y = 40, width = 50, height = 500 }},
]
diamonds = [
    {{ x = 730, y = 710, seen_by = "square" }},
    {{ x = {far}, y = 550, seen_by = "circle" }},
]
"""
LEDGE = 840, 200, 400
ON_A_LEDGE = """
circle = { x = 200, y = 720 }
square = { x = 1150, y = 150 }
diamonds = [{ x = 900, y = 100 }, { x = 400, y = 700 }]
"""
OUT_OF_REACH = """
circle = { x = 200, y = 720 }
square = { x = 700, y = 710 }
diamonds = [{ x = 900, y = 260 }]
"""


@pytest.fixture(scope="module")
def policy():
    return load_policy("geo_any@partner")


@pytest.fixture
def level(tmp_path):
    def write(text):
        (path := tmp_path / f"{len([*tmp_path.iterdir()])}.toml").write_text(text)
        return {"path": path, "sight": "shared"}

    return write


def unplanned(policy, env):
    return TrainedTeam(policy.net, env.spec, env.num_envs, 0, greedy=False, plans=False)


def moves_of(team, env, steps):
    step, moves = env.reset(seed=0), []
    while len(moves) < steps and not step.ended.all():
        moves.append((action := team.act(step))[0].copy())
        step = env.step(*action)
    return np.array(moves)


def test_it_leaves_a_pit_for_last_where_its_networks_alone_do_not(policy, level):
    options = level(PIT.format(far=130))
    assert policy.score(4, **options)["success"].all()
    env = policy.make_worlds(16, autoreset=False, **options)
    assert play_episodes(env, unplanned(policy, env), 16, 0)["success"].mean() < 0.5


def test_it_leaves_the_pit_for_last_beside_a_player_who_moves_and_points_late(policy, level):
    env = policy.make_worlds(4, autoreset=False, **level(PIT.format(far=130)))
    team, step, rng = policy.team(env, seed=0), env.reset(seed=0), np.random.default_rng(0)
    for t in range(200):
        moves, said = team.act(step)
        moves[:, CIRCLE], said[:, CIRCLE] = t % 7 == 0, (t > 20) * said[:, CIRCLE]
        said[:, CIRCLE] *= rng.normal(1, 0.02, (4, 2))
        step = env.step(moves, said)
    assert step.metrics["success"].all()


def test_it_knows_no_diamond_that_it_has_neither_seen_nor_been_shown(policy, level):
    def square(far, channel):
        env = marl_comm.parallel_env("geo_any", channel=channel, **level(PIT.format(far=far)))
        (obs, _), moves = env.reset(seed=0), []
        actors = {agent: policy.actor(agent, seed=0) for agent in env.agents}
        for _ in range(40):
            actions = {agent: actors[agent].act(obs[agent]) for agent in env.agents}
            actions["circle"]["move"] = IDLE
            moves.append(int(actions["square"]["move"]))
            obs, *_ = env.step(actions)
            if not env.agents:
                break
        return moves

    muted = policy.channel.muted()
    assert square(130, muted) == square(400, muted) and any(square(130, muted))
    assert square(130, policy.channel) != square(130, muted)


def test_two_actors_that_share_nothing_find_one_plan(policy, level):
    env = marl_comm.parallel_env("geo_any", channel=policy.channel, **level(PIT.format(far=130)))
    obs, _ = env.reset(seed=0)
    actors, steps = {agent: policy.actor(agent, seed=n) for n, agent in enumerate(env.agents)}, 0
    while env.agents:
        obs, *_, infos = env.step({agent: actors[agent].act(obs[agent]) for agent in env.agents})
        if (steps := steps + 1) == 10:
            actors = pickle.loads(pickle.dumps(actors))
    assert infos["square"]["success"] and steps < 80


def test_a_seed_repeats_and_a_world_does_not_depend_on_the_episode_before(policy):
    env = policy.make_worlds(3, autoreset=False, levels=3, bodies="both")
    team = policy.team(env, seed=1)
    first, twin = moves_of(copy.deepcopy(team), env, 40), moves_of(team, env, 40)
    assert first.any() and np.array_equal(first, twin)
    assert np.array_equal(first[:20], moves_of(team, env, 20))


def test_it_sets_out_where_its_view_cannot_hold_every_platform(policy, level):
    near = [(x, 300, 40) for x in range(60, 460, 50)]  # which hide the square's from the circle
    boxes = (f"{{ x = {x}, y = {y}, width = {w}, height = 20 }}" for x, y, w in [*near, LEDGE])
    options = level(f"{ON_A_LEDGE}platforms = [{', '.join(boxes)}]")
    assert policy.score(2, **options)["success"].all()


def test_it_waits_calmly_for_a_player_whom_it_must_lift(policy, level):
    env = policy.make_worlds(4, autoreset=False, **level(OUT_OF_REACH))
    team, step, own = policy.team(env, seed=0), env.reset(seed=0), []
    for _ in range(120):
        moves, said = team.act(step)
        moves[:, CIRCLE] = IDLE
        own.append(moves[:, SQUARE].copy())
        step = env.step(moves, said)
    assert (np.array(own[60:]) == IDLE).mean() > 0.9


@pytest.mark.parametrize("body", ["circle", "square"])
def test_it_plays_a_level_for_one_body(policy, body):
    assert policy.score(4, levels=4, bodies=body)["success"].all()


def test_with_a_local_view_its_networks_play_alone(policy, level):
    env = policy.make_worlds(2, autoreset=False, view="local", **level(OUT_OF_REACH))
    moves = moves_of(policy.team(env, seed=0), env, 20)
    assert moves.any() and np.array_equal(moves, moves_of(unplanned(policy, env), env, 20))
