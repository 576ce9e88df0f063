"""What a channel delivers, exactly: each field alone, and the order in which they apply."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import marl_comm
from marl_comm import Channel
from marl_comm.core.link.faults import Fate

WORDS = [1, 2, 3, 4]  # agent i says i + 1
ALL_HEARD = [[2, 3, 4], [1, 3, 4], [1, 2, 4], [1, 2, 3]]
NUMBERS = [[0.1], [0.2], [0.3], [0.4]]


def test_each_agent_hears_the_others_in_the_step_that_they_speak(probe):
    env = probe(channel=Channel(symbols=4))
    assert not env.heard().any()
    env.do(WORDS)
    assert env.heard()[0].tolist() == ALL_HEARD
    env.do([0, 2, 0, 0])
    assert env.heard()[0].tolist() == [[2, 0, 0], [0, 0, 0], [0, 2, 0], [0, 2, 0]]
    assert not env.do().obs[..., env.layout["inbox"]].any()


def test_a_long_message_arrives_as_one_hot_words(probe):
    channel = Channel(symbols=3, length=2)
    env = probe(channel=channel)
    env.do([0, 6, 0, 0])
    assert channel.words(6) == (2, 3)
    assert env.inbox()[1][0, 0, 0].tolist() == [0, 1, 0, 0, 0, 1]


def test_vectors_are_clipped_and_zeros_are_silence(probe):
    env = probe(channel=Channel(vector=2))
    env.do([[0, 0], [0.5, -3], [0, 0], [0, 0.25]])
    flags, contents = env.inbox()
    assert flags[0, 0].tolist() == [True, False, True]
    assert contents[0, 0].tolist() == [[0.5, -1], [0, 0], [0, 0.25]]


def test_off_removes_the_inbox_and_muting_keeps_it(probe):
    assert probe(channel=Channel.off()).last.obs.shape == (1, 4, 2)
    env = probe(channel=Channel(symbols=4).muted())
    assert env.do(WORDS).obs.shape == (1, 4, 2 + 3 * 5)
    assert not env.heard().any()


def test_muting_can_be_switched_in_mid_episode(probe):
    env = probe(channel=Channel(symbols=4))
    for muted in (True, False):
        env.link.muted = muted
        env.do(WORDS)
        assert env.heard().any() != muted


@pytest.mark.parametrize("delay", [1, 3])
def test_delay(probe, delay):
    env, heard = probe(channel=Channel(symbols=9, delay=delay)), []
    for word in range(1, 10):
        env.do(word)
        heard.append(env.heard()[0, 0, 0])
    assert heard == [0] * delay + list(range(1, 10 - delay))


@pytest.mark.parametrize(
    ("bits", "said", "heard"), [(1, 0.1, 1), (1, -0.1, -1), (2, 0.5, 1 / 3), (2, -0.7, -1)]
)
def test_bits(probe, bits, said, heard):
    env = probe(channel=Channel(vector=1, bits=bits))
    env.do([[0], [said], [0], [0]])
    flags, contents = env.inbox()
    assert flags[0, 0].tolist() == [True, False, False]
    assert contents[0, 0, :, 0] == pytest.approx([heard, 0, 0])


def test_a_budget_counts_only_messages_and_is_renewed_each_episode(probe):
    env = probe(channel=Channel(symbols=1, budget=2), max_cycles=6)
    for _ in range(2):
        heard = []
        for word in (1, 0, 0, 1, 1):
            env.do(word)
            heard.append(env.heard()[0, 0, 0])
        assert heard == [1, 0, 0, 1, 0]
        assert env.do().truncated[0]


def test_a_message_costs_its_sender_if_it_is_sent_even_though_it_is_lost(probe):
    env = probe(channel=Channel(symbols=1, cost=0.25, budget=1, loss=1.0), max_cycles=2)
    assert env.do([1, 0, 1, 0]).reward[0].tolist() == [-0.25, 1, 1.75, 3]
    step = env.do(1)
    assert step.reward[0].tolist() == [0, 0.75, 2, 2.75]
    assert step.metrics["return"][0] == 3 - 0.25


def test_radius(probe):
    env = probe(channel=Channel(symbols=4, radius=1.0))
    env.do(WORDS)
    assert env.heard()[0].tolist() == [[2, 0, 0], [1, 3, 0], [0, 2, 4], [0, 0, 3]]


def test_radius_reaches_round_a_world_that_wraps(probe):
    env = probe(channel=Channel(symbols=4, radius=1.0), task={"wrap": 4.0})
    env.do(WORDS)
    assert env.heard()[0, 0].tolist() == [2, 0, 4]


def test_nearest_fills_its_slots_nearest_first_within_the_radius(probe):
    env = probe(channel=Channel(symbols=4, nearest=2, radius=2.5))
    env.worlds.x[0] = (0, 3, 1, 9)
    env.do(WORDS)
    assert env.heard()[0].tolist() == [[3, 0], [3, 0], [1, 2], [0, 0]]


def test_range_is_judged_on_arrival_after_the_move(probe):
    env = probe(channel=Channel(symbols=4, radius=1.0, delay=1))
    env.do([1, 0, 0, 0])
    env.worlds.x[0] = (0, 1, 0, 9)
    env.do(walk=[1, 2])
    assert env.heard()[0, 1:, 0].tolist() == [0, 1, 0]


def test_who_may_speak_is_decided_before_the_move(probe):
    env, heard = probe(channel=Channel(symbols=4, cost=1.0)), []
    for hushed in ([1], [], []):
        paid = 1 - env.do(WORDS, hush=hushed).reward[0, 1]
        heard.append((env.heard()[0, 0, 0], paid))
    assert heard == [(2, 1), (0, 0), (2, 1)]


def test_an_agent_out_of_play_neither_speaks_nor_hears(probe):
    env = probe(channel=Channel(symbols=4))
    env.do(WORDS, toggle=1)
    assert env.heard()[0, :2].tolist() == [[2, 3, 4], [0, 0, 0]]
    env.do(WORDS, toggle=1)
    assert env.heard()[0, :2].tolist() == [[0, 3, 4], [1, 3, 4]]


@pytest.mark.parametrize("ending", ["terminated", "truncated", "reset"])
@pytest.mark.parametrize("kind", [{"symbols": 1}, {"vector": 1}])
def test_nothing_in_flight_outlives_an_episode(probe, kind, ending):
    env = probe(channel=Channel(**kind, delay=2), max_cycles=4 if ending == "truncated" else 99)
    for _ in range(3):
        env.do(1)
    step = env.do(1, end=[0] if ending == "terminated" else [])
    if ending == "reset":
        env.reset()
    else:
        assert env.inbox(step.final_obs)[0].all()
    for _ in range(4):
        assert not env.last.obs[..., env.layout["inbox"]].any()
        env.do()


def test_a_jumbled_vector_is_the_clipped_sum_of_what_arrived(probe):
    env = probe(channel=Channel(vector=1, jumble=1.0, radius=2.0))
    env.do([[0.25], [0.5], [-0.125], [1.0]])
    assert env.inbox()[1][0, :2, :, 0].tolist() == [[0.375, 0.375, 0], [1, 1, 1]]


def test_a_jumbled_word_is_another_that_arrived(probe):
    env = probe(channel=Channel(symbols=4, jumble=1.0, radius=1.0))
    env.do(WORDS)
    assert env.heard()[0].tolist() == [[2, 0, 0], [3, 1, 0], [0, 4, 2], [0, 0, 3]]


def test_bits_come_before_jumble(probe):
    env = probe(channel=Channel(vector=1, bits=2, jumble=1.0))
    env.do([[0], [0.1], [0.1], [0]])
    assert env.inbox()[1][0, 0, :, 0] == pytest.approx([2 / 3, 2 / 3, 0])


def test_deliveries_name_each_message_and_its_fate(probe):
    env = probe(channel=Channel(symbols=4, radius=1.0, loss=1.0))
    env.do([3, 0, 0, 0])
    found = [(d.sender, d.receiver, d.said, d.fate) for d in env.link.deliveries()]
    far = Fate.OUT_OF_RANGE
    assert found == [(0, 1, 3, Fate.LOST), (0, 2, 3, far), (0, 3, 3, far)]


SHARED_FAULTS = {
    "loss": st.floats(0.1, 0.5),
    "jumble": st.floats(0, 1),
    "delay": st.integers(0, 3),
    "radius": st.floats(0.5, 3),
    "nearest": st.integers(1, 5),
    "budget": st.integers(0, 5),
    "cost": st.floats(0, 1),
    "burst": st.floats(1, 5),
}
OF_WORDS = {"length": st.integers(1, 3), "flip": st.floats(0, 1)}
OF_VECTORS = {"noise": st.floats(0, 3), "bits": st.integers(1, 8)}
CHANNELS = st.fixed_dictionaries(
    {"symbols": st.integers(2, 4)}, optional=SHARED_FAULTS | OF_WORDS
) | st.fixed_dictionaries({"vector": st.integers(1, 3)}, optional=SHARED_FAULTS | OF_VECTORS)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(CHANNELS)
def test_any_combination_gives_well_formed_inboxes(probe, fields):
    assume("loss" in fields or "burst" not in fields)
    channel = Channel(**fields)
    env, arrivals = probe(8, channel), 0
    for time in range(8):
        env.do(NUMBERS if channel.vector else [1, 2, 1, 2], walk=time % 4)
        flags, contents = env.inbox()
        assert not contents[~flags].any()
        assert np.abs(contents).max() <= 1
        assert time >= channel.delay or not flags.any()
        if channel.symbols:
            assert (contents[flags].reshape(-1, channel.symbols).sum(-1) == 1).all()
        arrivals += flags.sum((1, 2))
    assert channel.budget is None or arrivals.max() <= 12 * channel.budget


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"symbols": 2, "vector": 2}, "not both"),
        ({"loss": 0.5}, "loss needs messages"),
        ({"length": 2}, "length needs messages"),
        ({"symbols": 2, "noise": 0.1}, "noise applies to a vector"),
        ({"symbols": 2, "bits": 4}, "bits applies to a vector"),
        ({"vector": 2, "flip": 0.1}, "flip applies to symbols"),
        ({"vector": 2, "length": 2}, "length applies to symbols"),
        ({"symbols": 1, "flip": 0.1}, "at least 2 symbols"),
        ({"symbols": 2, "burst": 3}, "needs a loss"),
        ({"symbols": 2, "loss": 0.9, "burst": 2}, "at least 9"),
        ({"symbols": 100, "length": 10}, "lower one"),
        ({"symbols": 2, "loss": 1.5}, "loss"),
        ({"symbols": 2, "loss": float("nan")}, "loss"),
        ({"symbols": 2, "delay": -1}, "delay"),
        ({"symbols": 2, "radius": 0}, "radius"),
        ({"symbols": 2.5}, "symbols"),
    ],
)
def test_senseless_channels_are_refused(fields, words):
    with pytest.raises(ValueError, match=words):
        Channel(**fields)


@pytest.mark.parametrize(
    ("task", "fields", "words"),
    [
        ({"has_positions": False}, {"radius": 1.0}, "no positions"),
        ({"has_positions": False}, {"nearest": 1}, "no positions"),
        ({"slots": 2}, {"nearest": 1}, "who hears whom"),
        ({"roles": ("agent",)}, {}, "one agent"),
    ],
)
def test_a_channel_that_does_not_fit_the_task_is_refused(probe, task, fields, words):
    with pytest.raises(ValueError, match=words):
        probe(channel=Channel(symbols=2, **fields), task=task)


def test_a_channel_must_be_a_channel():
    with pytest.raises(TypeError, match="must be a Channel"):
        marl_comm.batch_env("signal", channel={"symbols": 4})
