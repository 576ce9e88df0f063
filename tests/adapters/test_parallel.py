"""The PettingZoo views: encodings, masks, infos and refusals."""

import warnings

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st

import marl_comm
from marl_comm import Channel
from marl_comm.adapters.encodings import ENCODINGS, make_encoding
from marl_comm.envs import registry
from marl_comm.envs.riddles.signal import Signal
from marl_comm.testing import check_task

VECTOR = Channel(vector=2)
BOX = spaces.Box(-1, 1, (2,))


def test_a_word_arrives_in_the_observation_that_its_step_returns():
    env = marl_comm.parallel_env("signal-v0")
    obs, infos = env.reset(seed=0)
    assert infos == {"speaker": {}, "listener": {}}
    assert not obs["listener"][env.layout["inbox"]].any()
    target = int(env.batch.worlds.target[0])
    obs, *_ = env.step({"speaker": 9 * (1 + target), "listener": 0})
    assert obs["listener"][env.layout["inbox"]].nonzero()[0].tolist() == [0, 1 + target]
    _, rewards, terminated, truncated, infos = env.step({"speaker": 0, "listener": target})
    assert rewards == {"speaker": 1.0, "listener": 1.0} and env.agents == []
    assert all(terminated.values()) and not any(truncated.values())
    assert infos["speaker"] == {
        "return": 1,
        "length": 2,
        "success": 1,
        "TimeLimit.truncated": False,
    }


def test_max_cycles_can_be_assigned_and_truncates():
    env = marl_comm.parallel_env("signal-v0")
    env.max_cycles = 1
    env.reset()
    _, _, terminated, truncated, infos = env.step({"speaker": 0, "listener": 0})
    assert (terminated["speaker"], truncated["speaker"]) == (False, True)
    assert infos["speaker"]["TimeLimit.truncated"] is True


@pytest.mark.parametrize(
    ("move", "channel", "space"),
    [
        (spaces.Discrete(5), Channel.off(), spaces.Discrete(5)),
        (spaces.Discrete(5), Channel(symbols=3, length=2), spaces.Discrete(50)),
        (spaces.Discrete(5), VECTOR, spaces.Dict(move=spaces.Discrete(5), message=BOX)),
        (BOX, Channel.off(), BOX),
        (BOX, Channel(symbols=3), spaces.Dict(move=BOX, message=spaces.Discrete(4))),
    ],
)
def test_the_default_encoding(move, channel, space):
    assert make_encoding(move, channel).space == space


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(list(ENCODINGS)), st.integers(1, 6), st.integers(0, 3), st.data())
def test_encodings_and_their_masks_round_trip(name, moves, symbols, data):
    encoding = make_encoding(spaces.Discrete(moves), Channel(symbols=symbols), name)
    move, message = data.draw(st.integers(0, moves - 1)), data.draw(st.integers(0, symbols))
    action = encoding.join(move, message)
    assert encoding.space.contains(action)
    assert encoding.split(action) == (move, message if symbols else None)
    if encoding.maskable:
        allowed = np.arange(moves) == move
        mask = encoding.mask(allowed)
        assert encoding.split(encoding.space.sample(mask))[0] == move
        assert np.array_equal(encoding.allowed(mask), allowed)


@pytest.mark.parametrize("options", [{}, {"observation": "pixels"}, {"action_masks": True}])
def test_the_codec_gives_back_the_batched_arrays(options):
    env = marl_comm.parallel_env("geo_guide-v0", **options)
    env.reset(seed=0)
    obs, *_, infos = env.step({agent: env.codec.to_action(agent, 1, 2) for agent in env.agents})
    step, inbox = env.batch.last, env.codec.spec.layout["inbox"]
    for index, agent in enumerate(env.agents):
        vector, image = env.codec.to_arrays(agent, obs[agent])
        if image is None:
            assert np.array_equal(vector, step.vector[0, index])
        else:
            assert np.array_equal(image, step.image[0, index]) and not vector[: inbox.start].any()
            assert np.array_equal(vector[inbox], step.vector[0, index, inbox])
        mask = env.codec.to_move_mask(agent, infos[agent].get("action_mask"))
        assert np.array_equal(mask, step.mask[0, index])


@pytest.mark.parametrize(
    ("keywords", "bad", "reason"),
    [
        ({}, 90, "speaker: the action must be from 0 to 89, not 90"),
        ({}, -1, "from 0 to 89, not -1"),
        ({}, 1.0, "whole numbers"),
        ({}, None, "whole numbers"),
        ({}, [1, 2], r"shape \(\)"),
        ({"actions": "multi_discrete"}, [9, 0], "not 9"),
        ({"actions": "box"}, np.full(19, np.nan), "finite"),
        ({"channel": VECTOR}, {"move": 0}, "keys move and message"),
        ({"channel": VECTOR}, {"move": 0, "message": [0, 0, 0]}, r"message must have shape \(2,\)"),
    ],
)
def test_a_bad_action_is_refused_before_anything_changes(keywords, bad, reason):
    env = marl_comm.parallel_env("signal-v0", **keywords)
    env.reset(seed=0)
    before = env.batch.state_dict()
    with pytest.raises((TypeError, ValueError), match=reason):
        env.step({"speaker": bad, "listener": env.action_space("listener").sample()})
    assert data_equivalence(before, env.batch.state_dict(), exact=True)


@pytest.mark.parametrize(
    ("actions", "reason"),
    [
        ({"speaker": 0}, "listener has no action"),
        ({"speaker": 0, "listner": 0}, "did you mean listener"),
        ({"speaker": 0, "listener": 0, "judge": 0}, "unknown agent 'judge'"),
        ([0, 0], "must be a dict"),
    ],
)
def test_actions_name_every_agent_and_no_other(actions, reason):
    env = marl_comm.parallel_env("signal-v0")
    with pytest.raises(ValueError, match=r"call reset\(\)"):
        env.step(actions)
    env.reset()
    with pytest.raises((TypeError, ValueError), match=reason):
        env.step(actions)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"actions": "multidiscrete"}, "did you mean multi_discrete"),
        ({"actions": "discrete", "channel": VECTOR}, "use actions='dict'"),
        ({"channel": Channel(symbols=10, length=4)}, "over the limit of 65,536"),
        ({"render_mode": "rgb"}, "unknown render_mode"),
    ],
)
def test_bad_keywords_are_refused(keywords, reason):
    with pytest.raises(ValueError, match=reason):
        marl_comm.parallel_env("signal-v0", **keywords)


def test_the_aec_view_refuses_a_bad_action_on_its_own_turn():
    env = marl_comm.aec_env("signal-v0")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="from 0 to 89"):
        env.step(90)
    assert env.agent_selection == "speaker"


def test_pettingzoos_render_test_passes_in_every_mode(monkeypatch):
    from pettingzoo.test import render_test

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        render_test(lambda render_mode: marl_comm.aec_env("spread-v0", render_mode=render_mode))
    env = marl_comm.parallel_env("signal-v0", render_mode="rgb_array")
    env.reset()
    assert env.render("rgb_array").ndim == 3  # as RLlib calls it


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="PettingZoo has make from 1.27")
def test_pettingzoo_makes_our_tasks():
    parallel = pettingzoo.make("parallel", "marl_comm/signal-v0", max_cycles=1, values=2)
    assert (parallel.max_cycles, parallel.action_space("speaker").n) == (1, 20)
    assert isinstance(pettingzoo.make("aec", "marl_comm/signal-v0"), pettingzoo.AECEnv)


class Unbounded(Signal):
    bound = 0.5


def test_the_suite_notices_a_broken_task(monkeypatch):
    monkeypatch.setitem(registry._registered, "unbounded-v0", Unbounded)
    with pytest.raises(AssertionError, match=r"unbounded-v0 fails .*out of bounds"):
        check_task("unbounded-v0")


def test_what_supersuit_asks_of_an_environment():
    env = marl_comm.parallel_env("signal")
    draws = []
    for seed in (1, 1, 2):
        env.reset(seed=seed)
        draws.append(env.unwrapped.np_random.random())
    assert draws[0] == draws[1] != draws[2]
    while env.agents:
        env.step(dict.fromkeys(env.agents, 0))
    assert env.step({}) == ({}, {}, {}, {}, {})


@pytest.mark.parametrize("actions", ["discrete", "multi_discrete", "box", "dict"])
@pytest.mark.parametrize(
    ("move", "message", "part"),
    [(9, 1, "move"), (-1, 1, "move"), (0, 10, "message"), (0, -1, "message")],
)
def test_no_action_is_built_from_a_number_out_of_range(actions, move, message, part):
    env = marl_comm.parallel_env("signal-v0", actions=actions)
    assert env.action_space("speaker").contains(env.codec.to_action("speaker", 8, 9))
    with pytest.raises(ValueError, match=f"the {part} must be from 0 to"):
        env.codec.to_action("speaker", move, message)
