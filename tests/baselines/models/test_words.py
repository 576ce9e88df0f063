"""The heads for words, and the losses that shape a language."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from marl_comm import Channel
from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.models.codebook import grid_codebook

pytestmark = pytest.mark.usefixtures("probes")

EVERYONE = {"churn": 0}


def head_of(learner, channel, **given):
    return learner("bustle", channel=channel, **given).net.networks[0].message_head


@settings(max_examples=60, deadline=None, derandomize=True)
@given(words=st.integers(1, 700), levels=st.integers(2, 9))
def test_a_codebook_has_a_point_of_its_own_for_each_word(words, levels):
    points = grid_codebook(words, levels)
    assert len(points) == len(np.unique(points, axis=0)) == words
    assert np.abs(points).max() <= 1
    assert max(len(np.unique(axis)) for axis in points.T) <= levels
    assert np.linalg.matrix_rank(points) == points.shape[1]


@pytest.mark.parametrize(("symbols", "length"), [(2, 1), (3, 4), (7, 2), (25, 1), (130, 1)])
def test_a_quantised_word_is_the_nearest_point_and_is_read_as_it(learner, symbols, length):
    head = head_of(learner, Channel(symbols=symbols, length=length))
    words = torch.arange(symbols).unsqueeze(-1).expand(-1, length)
    points = head.codebook[words].flatten(-2)
    noise = head.sample_noise(np.random.default_rng(0), (symbols,))
    sent = head.send(points + 0.1, noise, training=False)
    assert torch.equal(sent, F.one_hot(words, symbols).flatten(-2).float())
    assert_close(head.embed(sent), points)
    assert_close(head.embed(head(0.9 * points, noise)), 0.9 * points, atol=1e-5, rtol=0)


def test_a_code_past_the_edge_can_only_be_drawn_back(learner):
    head = head_of(learner, Channel(symbols=5))
    logits = torch.tensor([[-3.0], [0.5], [3.0]], requires_grad=True)
    for pull, expected in ((1.0, [0, 1, 1]), (-1.0, [-1, -1, 0])):
        [gradient] = torch.autograd.grad(pull * head.embed(head(logits, None)).sum(), logits)
        assert gradient.flatten().tolist() == pytest.approx(expected, abs=1e-5)


def test_the_temperature_falls_geometrically(learner):
    schedule = {"temperature": 2.0, "temperature_end": 0.25, "message_head": "gumbel"}
    head = head_of(learner, Channel(symbols=2), **schedule)
    for head.progress, temperature in ((0.0, 2.0), (0.5, 1.0), (1.0, 0.5)):
        first, second = head(torch.tensor([1.0, 0.0]), torch.zeros(2)).tolist()
        assert math.log(first / second) == pytest.approx(1 / temperature, rel=1e-5)


@pytest.mark.parametrize(
    ("channel", "given", "head", "losses"),
    [
        (Channel(symbols=6, length=2), {}, "quantised", ("signalling",)),
        (Channel(symbols=6), {"message_head": "gumbel"}, "gumbel", ("signalling",)),
        (Channel(symbols=6), {"losses": []}, "quantised", ()),
        (Channel(symbols=6), {"losses": ["cacl"]}, "quantised", ("cacl", "signalling")),
        (Channel(symbols=6), {"positive_signalling": False}, "quantised", ()),
        (Channel(symbols=1), {}, "gumbel", ()),
        (Channel(vector=6), {}, "vector", ()),
    ],
)
def test_a_channel_alone_chooses_its_head_and_losses(channel, given, head, losses):
    config = make_plan(Request(task="bustle", channel=channel, settings=given)).config
    assert config.message_head == head
    assert tuple(name for name in config.parts["losses"] if name != "state_prediction") == losses


def test_a_preset_gives_the_size_of_vectors_only_where_no_words_are_asked_for():
    words, vectors = (
        make_plan(Request(task="hidden_reward", channel=channel)).env.channel
        for channel in ({"symbols": 25}, {})
    )
    assert (words, vectors) == (Channel(symbols=25), Channel(vector=8))


@pytest.mark.slow
@pytest.mark.parametrize(("symbols", "length"), [(3, 1), (2, 3), (10, 1), (40, 2)])
def test_any_channel_of_words_is_learned_on_a_task_without_a_preset(learner, symbols, length):
    brisk = {"num_envs": 128, "rollout": 2, "minibatches": 1, "lr": 0.02}
    channel, options = Channel(symbols=symbols, length=length), {"seer": 0, "wait": 1}
    team = learner("probe", options=options, channel=channel, seed=10, **brisk).train(70)
    assert team.success() > 0.9


def test_signalling_prefers_sure_and_varied_words_that_are_heard(learner):
    team = learner("bustle", options=EVERYONE, message_head="gumbel", signalling_certainty=0.5)
    rollout, loss = team.collect(), team.algorithm.losses["signalling"]
    output, words = team.net.unroll(rollout), torch.arange(6).view(6, 1, 1).expand(6, 8, 3)

    def of(logits, ended=slice(0)):
        output.message_logits = logits
        batch = rollout.played.replace(ended=torch.zeros(6, 8, dtype=torch.bool))
        batch.ended[ended] = True
        return loss(output, batch).item() / math.log(3)

    varied = F.one_hot(words % 3, 3)
    assert of(50.0 * varied) == pytest.approx(-1, abs=1e-4)
    assert of(0.0 * varied) == pytest.approx(-0.5, abs=1e-4)
    assert of(50.0 * F.one_hot(words * 0, 3)) == pytest.approx(0, abs=1e-4)
    assert of(50.0 * varied, ended=[1, 2, 4, 5]) == pytest.approx(0, abs=1e-4)


def test_listening_is_nothing_for_the_deaf_and_makes_agents_heed_the_inbox(learner):
    given = {"options": {"churn": 0, "pay": 0.0}, "losses": "listening", "listening_weight": 10.0}
    team = learner("bustle", channel=Channel(vector=2), **given)
    first = team.learn(team.collect())["listening_loss"]
    assert team.train(10).learn(team.collect())["listening_loss"] < first - 0.3
    for network in team.net.networks:
        network.communicator.mixers[0].layers[0].weight.data[:, network.trunk.size :] = 0
    rollout = team.collect()
    term = team.algorithm.losses["listening"](team.net.unroll(rollout), rollout.played)
    assert term.abs().max() < 1e-5


def test_an_autoencoder_alone_trains_the_speakers_of_aecomm(learner):
    team = learner("bustle", "aecomm", options=EVERYONE, num_envs=32, minibatches=1)
    speakers = list(team.net.networks[0].communicator.speakers.parameters())
    heard = team.net.unroll(team.collect()).logits.square().sum()
    assert not any(g.any() for g in torch.autograd.grad(heard, speakers, materialize_grads=True))
    first = team.learn(team.collect())["reconstruction_loss"]
    assert team.train(40).learn(team.collect())["reconstruction_loss"] < first / 4


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "dial"])
def test_a_listener_foretells_its_reward_only_from_what_it_hears(learner, algo):
    def error(**channel):
        given = {"losses": "reward_prediction", "reward_prediction_weight": 10.0, "lr": 0.01}
        given |= {"num_envs": 64, "hidden": [32], "options": {"seer": 0, "wait": 1}, **channel}
        team = learner("probe", algo, **given).train(60)
        rollout = team.collect()
        loss = team.algorithm.losses["reward_prediction"]
        return loss(team.net.unroll(rollout), rollout.played)[..., 1].mean().item()

    assert error() < error(silent=True) / 2


def test_attention_reads_words_whichever_slot_they_come_in(learner):
    team = learner("bustle", "tarmac", options=EVERYONE, channel=Channel(symbols=9)).shake()
    frame = team.collect().played[3]
    logits = team.net(frame).logits
    assert_close(team.net(frame.replace(inbox=frame.inbox.flip(-2))).logits, logits)
    assert not torch.allclose(team.net(frame.replace(inbox=frame.inbox.roll(1, 0))).logits, logits)
