"""Joined worlds against the environments that they came from: on the CPU, and on a card."""

import copy

import numpy as np
import pytest

import marl_comm
from marl_comm import Channel
from marl_comm.core.batch import BatchEnv
from marl_comm.core.cuda.body import OUTCOMES
from marl_comm.core.cuda.joined import JoinedWorlds, world_bytes
from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import randint
from marl_comm.core.level_replay import DECK, LevelPool
from marl_comm.core.link.faults import Fate
from marl_comm.core.task import Rules, Task
from marl_comm.core.teams import RandomTeam

WORLDS = 21  # so that a block holds worlds of two runs, and the last block is not full
WORDS = Channel(symbols=3, length=2, loss=0.2, burst=2, flip=0.1, jumble=0.2, delay=1, radius=2.5)
VECTORS = Channel(vector=2, noise=0.1, jumble=0.3, bits=3, budget=4, cost=0.1, capacity=2, rounds=2)
slow = pytest.mark.slow


def act(worlds, actions):
    """Step joined worlds with one action for each run."""
    parts = zip(*actions, strict=True)
    for name, values in zip(("moves", "messages", "priorities"), parts, strict=False):
        if values[0] is not None:
            getattr(worlds, name)[...] = np.concatenate(values)
    worlds.step()


def assert_same(found, expected, name):
    """Noise passes through a logarithm and a cosine, whose last bits differ on a card."""
    np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=1e-5, err_msg=name)


def play_beside(envs, device, calls=40):
    """Hold joined worlds against copies of `envs`, which go on alone. Returns both."""
    twins, team = copy.deepcopy(envs), RandomTeam(seed=0)
    worlds = JoinedWorlds(envs, device)
    for _ in range(calls):
        actions = [team.act(twin.last) for twin in twins]
        act(worlds, actions)
        steps = [twin.step(*action) for twin, action in zip(twins, actions, strict=True)]
        for name, found in worlds.last.arrays().items():
            assert_same(found, np.concatenate([step.arrays()[name] for step in steps]), name)
        origin, fate = map(np.concatenate, zip(*(step.routing for step in steps), strict=True))
        assert_same(worlds.last.routing.origin, origin, "routing")
        origin[np.asarray(worlds.last.ended)] = -1
        assert_same(worlds.origin, origin, "origin")
        summed = (origin >= 0) & (fate == Fate.JUMBLED) & bool(worlds.spec.channel.vector)
        assert_same(worlds.summed, summed, "summed")
    assert not worlds.between_rollouts()
    return worlds, twins


@pytest.mark.parametrize(
    ("channel", "settings"),
    [
        (WORDS, {}),
        (VECTORS, {}),
        (Channel(symbols=2, rounds=1, nearest=2, cost=0.5), {"autoreset": False}),
        (Channel(symbols=2, topology="exponential"), {}),
        pytest.param(Channel(symbols=2, addressed=True, capacity=1, budget=5), {}, marks=slow),
        pytest.param(Channel(vector=1, addressed=True, delay=2), {}, marks=slow),
        pytest.param(VECTORS, {"task": {"teams": (0, 1, 0, 1)}}, marks=slow),
        pytest.param(Channel.off(), {}, marks=slow),
    ],
    ids=str,
)
def test_each_run_plays_as_it_would_alone(probe, kernel_device, channel, settings):
    envs = [probe(WORLDS, channel, seed=seed, max_cycles=3 + seed, **settings) for seed in range(3)]
    worlds, twins = play_beside(envs, kernel_device)
    worlds.write_back()
    team = RandomTeam(seed=1)
    for _ in range(10):
        for env, twin in zip(envs, twins, strict=True):
            action = team.act(twin.last)
            expected = twin.step(*action).arrays()
            for name, found in env.step(*action).arrays().items():
                assert_same(found, expected[name], f"{name}, after going on alone")


def test_runs_may_differ_in_their_faults(probe, kernel_device):
    channels = [WORDS, WORDS.replace(loss=0.6, radius=1.0), WORDS.replace(cost=0.3)]
    play_beside([probe(WORLDS, channel) for channel in channels], kernel_device, 10)


@slow
def test_runs_may_differ_in_their_params_and_curricula(kernel_device):
    options = [{"local_ratio": 0.1, "curriculum": 0.5}, {"local_ratio": 0.9, "curriculum": 0.2}]
    envs = [marl_comm.batch_env("spread", WORLDS, max_cycles=9, **own) for own in options]
    for env in envs:
        env.reset(seed=0)
    worlds, _ = play_beside(envs, kernel_device, 20)
    assert np.asarray(worlds.last.metrics["eased"]).any()


@slow
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("geo_any", {"levels": 4, "adapt": "replay", "patience": 9}),
        ("geo_lift", {"control": "continuous"}),
    ],
)
def test_options_that_change_the_rules(kernel_device, task, options):
    env = marl_comm.batch_env(task, WORLDS, **options)
    env.reset(seed=0)
    play_beside([env], kernel_device, 25)


def test_load_takes_a_saved_state_into_the_same_arrays(probe, kernel_device):
    env = probe(WORLDS, WORDS)
    saved, action = env.state_dict(), RandomTeam(seed=0).act(env.last)
    worlds = JoinedWorlds([env], kernel_device)
    vector = worlds.last.vector
    act(worlds, [action])
    first = np.array(vector)
    act(worlds, [action])
    env.load_state_dict(saved)
    worlds.load()
    act(worlds, [action])
    assert np.array_equal(np.asarray(vector), first)


@pytest.mark.parametrize(
    ("channel", "name", "value", "words"),
    [
        (WORDS, "moves", 5, "moves must be from 0 to 4"),
        (WORDS, "messages", 10, "messages must be from 0 to 9"),
        (WORDS, "messages", -(2**40), "messages must be from 0 to 9"),
        (VECTORS, "messages", np.nan, "messages must be finite"),
        (VECTORS, "priorities", np.inf, "priorities must be finite"),
    ],
)
def test_a_bad_action_fails_its_run_alone(probe, kernel_device, channel, name, value, words):
    worlds = JoinedWorlds([probe(WORLDS, channel) for _ in range(3)], kernel_device)
    values = np.array(getattr(worlds, name))
    values[WORLDS + 7, 2] = value
    getattr(worlds, name)[...] = values
    worlds.step()
    [(run, error)] = worlds.errors().items()
    assert run == 1 and words in str(error) and "world 7" in str(error)
    assert not worlds.errors()
    first, second, _ = np.split(np.asarray(worlds.last.vector), 3)
    assert np.array_equal(first, second)


def test_what_cannot_be_joined_is_refused(probe):
    with pytest.raises(ValueError, match="run 1 differ"):
        JoinedWorlds([probe(2, WORDS), probe(3, WORDS)], "cpu")
    with pytest.raises(ValueError, match="reset every"):
        JoinedWorlds([probe(2, WORDS, seed=None)], "cpu")
    with pytest.raises(ValueError, match="device must be"):
        JoinedWorlds([probe(2, WORDS)], "gpu")
    with pytest.raises(ValueError, match="shows pixels"):
        JoinedWorlds([probe(2, task={"image_shape": (4, 4)})], "cuda")
    with pytest.raises(ValueError, match="outside environment"):
        JoinedWorlds([object()], "cuda")


def test_the_memory_is_counted_for_each_world(probe):
    few, many = (world_bytes(probe(count, WORDS)) for count in (10, 20))
    assert many - few > 10 * probe(1, WORDS).last.vector.nbytes


def test_a_kernel_that_plays_otherwise_is_not_trusted(probe, monkeypatch):
    worlds = JoinedWorlds([env := probe(WORLDS, WORDS)], "cpu")
    before = env.state_dict()
    worlds.compare_with_cpu()
    assert all(np.array_equal(array, before[name]) for name, array in env.state_dict().items())
    monkeypatch.setattr(JoinedWorlds, "step", lambda self: None)
    with pytest.raises(ValueError, match="does not play as on the CPU: its vector differs"):
        worlds.compare_with_cpu()


@rule
def draw_level(world, params):
    world.level = params.deck[randint(world.rng, len(params.deck))]


@rule
def try_level(world, params, moves, reward):
    world.success = world.level == 0 or (world.level == 1 and moves[0] == 1)
    return True


@rule
def show_level(world, params, sight):
    sight.views[0, 0] = world.level / 2


class Levels(Task):
    """Level 0 is always won, level 1 by the right move, and level 2 never."""

    roles, moves, view, state_size = ("agent",), ("wrong", "right"), {"level": 1}, 1
    world = {"level": np.int64, "success": np.bool_}
    rules = Rules(draw_level, try_level, show_level)
    metrics, max_cycles, level_pool = ("success",), 5, LevelPool(range(3))
    params = {"deck": level_pool.deck()}


@slow
def test_levels_adapt_between_rollouts_and_in_each_run_apart(kernel_device):
    envs, team = [BatchEnv(Levels(), 64) for _ in range(2)], RandomTeam(seed=0)
    for env in envs:
        env.reset(seed=0)
    worlds, twins = play_beside(envs, kernel_device, DECK // 64 - 1)
    for env, twin in zip(envs, twins, strict=True):
        assert np.array_equal(env.replay.outcomes, twin.replay.outcomes)
    for _ in range(3):
        for _ in range(DECK // 64):
            act(worlds, [team.act(envs[0].last), (np.zeros((64, 1), int), None)])
        worlds.between_rollouts()
    guessing, wrong = np.split(np.asarray(worlds.last.vector) == 0.5, 2)
    assert guessing.mean() > 0.7 > wrong.mean()
    for _ in range(OUTCOMES + 1):
        worlds.step()
    with pytest.raises(ValueError, match="use shorter rollouts"):
        worlds.between_rollouts()
