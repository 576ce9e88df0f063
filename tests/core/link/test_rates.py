"""The channel's random faults happen as often as it says, and independently."""

import numpy as np
import pytest
from scipy import stats

from marl_comm import Channel

WORLDS = 2000
WORDS = [1, 2, 3, 4]
SAID = np.array([[2, 3, 4], [1, 3, 4], [1, 2, 4], [1, 2, 3]])  # [agent, slot], given WORDS
SIGNIFICANCE = 1e-4  # seeds are fixed, so a test that passes once always does


def assert_rate(events, expected):
    assert events.size > 1000
    assert stats.binomtest(int(events.sum()), events.size, expected).pvalue > SIGNIFICANCE


def losses(env, steps, message=1):
    """Whether each link dropped its message, as [step, env, agent, slot]."""
    return np.array([(env.do(message), ~env.inbox()[0])[1] for _ in range(steps)])


@pytest.mark.parametrize("kind", [{"symbols": 2}, {"vector": 2}])
@pytest.mark.parametrize("loss", [0.05, 0.3, 0.9])
def test_loss(probe, kind, loss):
    assert_rate(losses(probe(WORLDS, Channel(**kind, loss=loss)), 4), loss)


def test_losses_are_independent_between_steps_worlds_and_links(probe):
    lost = losses(probe(WORLDS, Channel(symbols=2, loss=0.3)), 2)
    assert_rate(lost[0] & lost[1], 0.09)
    assert_rate(lost[:, ::2] & lost[:, 1::2], 0.09)
    assert_rate(lost[..., 0] & lost[..., 1], 0.09)
    assert_rate(lost[:, :, 1, 0] & lost[:, :, 2, 0], 0.09)  # one sender, two receivers


@pytest.mark.parametrize(("loss", "burst"), [(0.2, 5.0), (0.5, 1.5), (0.8, 10.0)])
def test_bursts_have_their_length_and_keep_the_loss_rate_from_the_first_step(probe, loss, burst):
    lost = losses(probe(WORLDS, Channel(symbols=2, loss=loss, burst=burst)), 20)
    assert_rate(lost[0], loss)
    assert_rate(lost[-1], loss)
    assert_rate(~lost[1:][lost[:-1]], 1 / burst)


def test_an_outage_runs_its_course_while_nobody_speaks(probe):
    env = probe(WORLDS, Channel(symbols=2, loss=0.5, burst=4))
    before = losses(env, 1)
    losses(env, 1, message=0)
    assert_rate(losses(env, 1)[before], 0.75**2 + 0.25**2)


def test_an_outage_ends_with_its_episode(probe):
    env = probe(WORLDS, Channel(symbols=2, loss=0.2, burst=50), max_cycles=2)
    lost = losses(env, 3)
    assert_rate(lost[2][lost[0]], 0.2)


def test_noise_is_gaussian_and_fresh_for_each_number_and_receiver(probe):
    env = probe(WORLDS, Channel(vector=2, noise=0.1))
    env.do(0.25)
    errors = (env.inbox()[1] - 0.25) / 0.1
    assert stats.kstest(errors.ravel(), "norm").pvalue > SIGNIFICANCE
    assert_rate(errors[..., 0] * errors[..., 1] > 0, 0.5)
    assert_rate(errors[:, 1, 0] * errors[:, 2, 0] > 0, 0.5)


def test_noise_comes_after_bits_and_before_the_clip(probe):
    env = probe(WORLDS, Channel(vector=1, bits=1, noise=0.5))
    env.do(0.1)
    heard = env.inbox()[1]
    assert heard.max() == 1
    assert_rate(heard == 1, 0.5)
    assert_rate(heard < 0.5, stats.norm.cdf(-1))


@pytest.mark.parametrize("flip", [0.2, 1.0])
def test_a_flipped_word_is_uniform_over_the_vocabulary(probe, flip):
    env = probe(WORLDS, Channel(symbols=4, flip=flip))
    env.do(2)
    for word in WORDS:
        assert_rate(env.heard() == word, flip / 4 + (1 - flip) * (word == 2))


def test_the_words_of_a_message_flip_independently(probe):
    env = probe(WORLDS, Channel(symbols=2, length=3, flip=0.4))
    env.do(6)
    assert_rate(env.heard() == 6, 0.8**3)
    assert_rate(env.heard() == 3, 0.2**3)


def test_jumbled_words(probe):
    env = probe(WORLDS, Channel(symbols=4, jumble=0.3))
    env.do(WORDS)
    heard = env.heard()
    assert_rate(heard != SAID, 0.3)
    assert_rate(heard[:, 0, 0] == 3, 0.15)
    assert (heard != np.array(WORDS)[:, None]).all()


def test_jumbled_vectors(probe):
    env = probe(WORLDS, Channel(vector=1, jumble=0.3))
    env.do(0.25)
    heard = env.inbox()[1]
    assert np.unique(heard).tolist() == [0.25, 0.75]
    assert_rate(heard == 0.75, 0.3)


def test_a_lost_message_is_in_no_jumble(probe):
    env = probe(WORLDS, Channel(vector=1, loss=0.5, jumble=1.0))
    env.do(0.25)
    flags, contents = env.inbox()
    np.testing.assert_array_equal(contents[..., 0], 0.25 * flags * flags.sum(-1, keepdims=True))


def test_a_jumble_sums_the_noise_before_any_clip(probe):
    env = probe(WORLDS, Channel(vector=1, noise=0.1, jumble=1.0))
    env.do([[0], [1], [-1], [0.25]])
    heard = env.inbox()[1][:, 0, :, 0]
    assert (heard == heard[:, :1]).all()
    assert stats.kstest(heard[:, 0], stats.norm(0.25, 0.1 * 3**0.5).cdf).pvalue > SIGNIFICANCE


def test_every_fault_of_words_at_once(probe):
    faults = {"loss": 0.25, "burst": 3, "flip": 0.4, "jumble": 0.5, "delay": 1, "budget": 1}
    env = probe(WORLDS, Channel(symbols=4, radius=1.0, nearest=2, cost=0.5, **faults))
    assert losses(env, 1, WORDS).all()
    env.do(WORDS)
    heard = env.heard()
    assert not heard[:, 0, 1].any()  # out of range
    assert_rate(heard[:, 0, 0] == 2, 0.75 * 0.7)  # nothing else arrives to be jumbled with
    swapped = 0.75 * 0.5
    assert_rate(heard[:, 1, 0] == 1, 0.75 * ((1 - swapped) * 0.7 + swapped * 0.1))
    assert losses(env, 2, WORDS).all()
