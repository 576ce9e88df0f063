"""The batched environment: ends, resets, seeds, ticks, saving, and bad input."""

import pickle

import numpy as np
import pytest

import marl_comm
from marl_comm import Channel
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam, ScriptedTeam

END = 1
NOISY = Channel(symbols=10, loss=0.3, burst=2, flip=0.2, delay=2, budget=20, cost=0.1)


def run(env, steps, seed=0):
    """Every observation and reward of some random steps, the same for a world in any batch."""
    agents, rows = len(env.spec.agents), []
    for time in range(steps):
        draw = np.random.default_rng([seed, time]).integers(5, size=(env.num_envs, 2, agents))
        step = env.step(draw[:, 0], draw[:, 1] if env.channel.on else None)
        rows.append(np.concatenate([step.obs, step.reward[..., None]], -1))
    return np.array(rows)


def reference(num_envs, seed=0, **settings):
    env = marl_comm.batch_env("reference", num_envs, **{"channel": NOISY} | settings)
    env.reset(seed)
    return env


def assert_same_state(env, state):
    for name, array in env.state_dict().items():
        np.testing.assert_array_equal(array, state[name], err_msg=name)


def test_only_the_world_that_ends_begins_anew_and_its_last_sight_is_kept(probe):
    env = probe(2)
    layouts = env.last.obs[:, 0, 0].copy()
    env.do()
    step = env.step([[END, 0, 0, 0], [0, 0, 0, 0]])
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([True, False], [False, False])
    assert step.final_obs[0, 0].tolist() == [layouts[0], 2]
    assert step.final_state[0] == 2
    assert step.obs[:, 0, 1].tolist() == step.state[:, 0].tolist() == [0, 2]
    assert (step.obs[:, 0, 0] == layouts).tolist() == [False, True]
    assert step.entered.all(1).tolist() == step.finished.all(1).tolist() == [True, False]
    assert step.reward[0].tolist() == [0, 1, 2, 3]
    metrics = {name: values[0] for name, values in step.metrics.items()}
    assert metrics == {"return": 3, "length": 2, "ticks": 2}
    assert not env.do().ended.any()


def test_an_end_by_the_rules_on_the_last_step_is_not_a_truncation(probe):
    step = probe(2, max_cycles=1).step([[END, 0, 0, 0], [0, 0, 0, 0]])
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([True, False], [False, True])
    assert step.finished.any(1).tolist() == [True, False]


def test_without_autoreset_an_ended_world_stands_still(probe):
    env = probe(channel=Channel(symbols=2, cost=1.0), autoreset=False)
    last = env.do(1, end=0).obs.copy()
    step = env.do(2)
    np.testing.assert_array_equal(step.obs, last)
    assert step.terminated[0]
    assert not step.reward.any()
    assert step.metrics["length"][0] == 1
    assert not env.reset().ended[0]


def test_agents_that_leave_and_return(probe):
    env = probe()
    step = env.do(toggle=2)
    assert step.finished[0].tolist() == (~step.active[0]).tolist() == [False, False, True, False]
    assert not env.do().finished.any()
    assert env.do(toggle=2).entered[0].tolist() == [False, False, True, False]
    assert not env.do().entered.any()


def test_a_seed_gives_the_same_layouts_whatever_the_channel_and_the_moves(probe):
    def layouts(channel, **moves):
        env = probe(3, channel, max_cycles=2)
        return [env.do(channel and 1, **moves).obs[:, 0, 0].tolist() for _ in range(8)]

    plain = layouts(None)
    assert plain == layouts(NOISY) == layouts(Channel(vector=2, noise=1.0)) == layouts(None, walk=1)
    assert len(np.unique(plain)) == 3 * 5


def test_a_world_is_the_same_whatever_the_batch_size_and_the_threads():
    expected = run(reference(7), 60)
    np.testing.assert_array_equal(run(reference(2), 60), expected[:, :2])
    np.testing.assert_array_equal(run(reference(7, threads=3), 60), expected)
    np.testing.assert_array_equal(run(reference(1, threads=4), 60), expected[:, :1])
    assert (run(reference(7, seed=1), 60) != expected).any()


def test_a_seed_wipes_out_the_past_and_no_seed_goes_on():
    env = reference(4)
    expected = run(env, 33)
    env.reset(seed=0)
    np.testing.assert_array_equal(run(env, 33), expected)
    env.reset()
    assert (run(env, 33) != expected).any()


def test_ticks_add_up_to_a_step(probe):
    settings = {"channel": Channel(symbols=1, cost=0.5), "task": {"ticks": 3}}
    whole, ticked = probe(**settings), probe(**settings)
    for _ in range(2):
        assert [ticked.tick([[0, 0, 0, 0]]) for _ in range(4)] == [True, True, False, False]
        assert ticked.do(1).reward[0].tolist() == [-0.5, 2.5, 5.5, 8.5]
        whole.do(1)
        assert_same_state(ticked, whole.state_dict())


def test_the_rules_can_end_an_episode_in_mid_step(probe):
    env = probe(task={"ticks": 5})
    assert env.tick([[END, 0, 0, 0]])
    assert not env.tick([[0, 0, 0, 0]])
    step = env.do()
    assert (step.terminated[0], step.metrics["ticks"][0], step.metrics["length"][0]) == (True, 1, 1)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_saved_or_pickled_environment_goes_on_identically(threads):
    env = reference(4, threads=threads)
    run(env, 13)
    state, pickled = env.state_dict(), pickle.dumps(env)
    expected = run(env, 40, seed=1)
    restored = reference(4, seed=9)
    restored.load_state_dict(state)
    np.testing.assert_array_equal(run(restored, 40, seed=1), expected)
    np.testing.assert_array_equal(run(pickle.loads(pickled), 40, seed=1), expected)


def test_the_state_of_another_environment_is_refused_whole():
    env = reference(4)
    before = env.state_dict()
    for other in (reference(3, seed=1), reference(4, seed=1, channel=NOISY.replace(delay=1))):
        with pytest.raises(ValueError, match="another environment"):
            env.load_state_dict(other.state_dict())
    assert_same_state(env, before)


GOOD = [[0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("channel", "moves", "messages", "error", "words"),
    [
        (NOISY, [[0, 0, 5, 0]], None, ValueError, r"from 0 to 4, not 5 \(world 0, agent 2\)"),
        (NOISY, [[0, -1, 0, 0]], None, ValueError, "from 0 to 4, not -1"),
        (NOISY, np.full((1, 4), 2**63, np.uint64), None, ValueError, "from 0 to 4"),
        (NOISY, [0, 0, 0, 0], None, ValueError, "shape"),
        (NOISY, None, None, ValueError, "shape"),
        (NOISY, [[0.5, 0, 0, 0]], None, TypeError, "whole numbers"),
        (NOISY, [["up"] * 4], None, TypeError, "whole numbers"),
        (NOISY, GOOD, [[0, 11, 0, 0]], ValueError, "messages must be from 0 to 10"),
        (NOISY, GOOD, [[0, 1]], ValueError, "shape"),
        (Channel(vector=1), GOOD, [[[0], [np.nan], [0], [0]]], ValueError, "finite"),
        (Channel(vector=1), GOOD, [[[0], [np.inf], [0], [0]]], ValueError, "finite"),
        (Channel.off(), GOOD, GOOD, ValueError, "channel is off"),
    ],
)
def test_bad_actions_change_nothing(probe, channel, moves, messages, error, words):
    env = probe(channel=channel)
    env.do(1 if channel.on else None)
    before = env.state_dict()
    with pytest.raises(error, match=words):
        env.step(moves, messages)
    assert_same_state(env, before)


@pytest.mark.parametrize("seed", [-1, 1.5, "7", True])
def test_a_bad_seed_changes_nothing(probe, seed):
    env = probe()
    before = env.state_dict()
    with pytest.raises((ValueError, TypeError), match="seed"):
        env.reset(seed)
    assert_same_state(env, before)


def test_a_step_needs_a_reset(probe):
    with pytest.raises(ValueError, match="reset"):
        probe(seed=None).do()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"num_envs": 0}, "num_envs must be at least 1"),
        ({"num_envs": 2.0}, "num_envs must be a whole number"),
        ({"num_envs": 10**13}, "GiB"),
        ({"threads": 0}, "threads"),
        ({"max_cycles": 0}, "max_cycles"),
        ({"task": {"roles": ("agent",) * 4097}}, "limit of 4,096"),
        ({"task": {"world": {"t": np.int64}}}, "belongs to the core"),
    ],
)
def test_limits(probe, settings, words):
    with pytest.raises((ValueError, TypeError), match=words):
        probe(**settings)


def test_scoring_plays_exactly_the_episodes_asked_for():
    env = marl_comm.batch_env("reference", 4, autoreset=False)
    scores = play_episodes(env, RandomTeam(0), 10, seed=0)
    assert len(np.unique(scores["return"])) == 10
    assert (scores["length"] == 25).all()


@pytest.mark.parametrize("share", [0.3, 1.0])
def test_the_curriculum_starts_its_share_of_episodes_part_way(share):
    env = marl_comm.batch_env("reference", 2000, autoreset=False, curriculum=share)
    step = env.reset(seed=0)
    eased, begun = env.worlds.eased.copy(), env.worlds.t.copy()
    assert eased.mean() == pytest.approx(share, abs=0.04)
    assert not begun[~eased].any()
    assert set(begun[eased]) == set(range(25))
    assert env.worlds.distance[begun > 20].mean() < 0.2
    team, earned = ScriptedTeam(env, seed=0), 0.0
    while not step.ended.all():
        step = env.step(*team.act(step))
        earned += step.reward.mean(1)
    np.testing.assert_array_equal(step.metrics["eased"], eased)
    np.testing.assert_allclose(step.metrics["return"], earned, atol=1e-3)


def test_eased_starts_survive_pickling():
    env = reference(4, curriculum=0.5)
    copy = pickle.loads(pickle.dumps(env))
    np.testing.assert_array_equal(run(copy, 60), run(env, 60))
