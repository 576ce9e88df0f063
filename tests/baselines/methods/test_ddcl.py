"""The `ddcl` message head: its rounding, its gradient and its price."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from marl_comm import Channel
from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.testing import check_baseline

pytestmark = pytest.mark.usefixtures("probes")

VECTORS, WORDS = Channel(vector=5), Channel(symbols=4, length=5)
LOGITS = torch.tensor([-9.0, -0.3, 0.0, 0.07, 1.0]).expand(20_000, 5)


@pytest.fixture
def head_of(team_of):
    def build(channel, **given):
        team = team_of("mappo", message_head="ddcl", channel=channel, **given)
        head = team.net.networks[0].message_head
        return head, head.sample_noise(np.random.default_rng(0), LOGITS.shape[:1])

    return build


@pytest.mark.parametrize("step", [0.1, 1.0])
def test_a_vectors_error_is_uniform_whatever_the_signal(head_of, step):
    head, noise = head_of(VECTORS, ddcl_step=step)
    errors = (head.send(LOGITS, noise, training=False) - head.signal(LOGITS)) / step
    even = torch.linspace(-0.5, 0.5, len(errors)).unsqueeze(-1).expand_as(errors)
    assert_close(errors.sort(0).values, even, atol=0.02, rtol=0)


def test_given_the_noise_a_vector_tells_only_the_bin(head_of):
    head, noise = head_of(VECTORS, ddcl_step=0.25)
    logits = torch.linspace(-9, 9, 5000).unsqueeze(-1)
    for draw in (0.0, *noise[0]):
        assert 7 <= len(head.send(logits, torch.as_tensor(draw), training=True).unique()) <= 8


def test_a_word_is_a_neighbouring_bin_and_right_on_average(head_of):
    head, noise = head_of(WORDS)
    words = head.send(LOGITS, noise, training=False)
    assert words.unique().tolist() == [0, 1] and (words.unflatten(-1, (5, 4)).sum(-1) == 1).all()
    errors = head.embed(words) - head.signal(LOGITS)
    assert errors.mean(0).abs().max() < 0.01 and errors.abs().max() < 2 / 3


@pytest.mark.parametrize("channel", [VECTORS, WORDS])
def test_the_gradient_is_the_slope_of_what_is_heard_on_average(head_of, channel):
    head, noise = head_of(channel)
    logits = LOGITS.clone().requires_grad_()
    head.embed(head(logits, noise)).sum().backward()
    above, below = (head.embed(head(LOGITS + by, noise)).mean(0) for by in (0.1, -0.1))
    assert_close(logits.grad[0], (above - below) / 0.2, atol=0.05, rtol=0)


def test_the_price_of_bits_shrinks_the_signal(team_of):
    bits = []
    for weight in (0.0, 1.0):
        team = team_of("mappo", message_head="ddcl", channel=VECTORS, ddcl_bits_weight=weight)
        bits.append([team.learn(team.collect())["ddcl_bits_loss"] for _ in range(6)][-1])
    assert bits[1] < bits[0] / 2
    head = team.net.networks[0].message_head
    three_bins = torch.tensor(1.5 * head.step / head.reach).atanh()
    assert head.extras(three_bins)["bits"] == pytest.approx(2)


def plan(algo="mappo", channel=VECTORS, **settings):
    return make_plan(Request(task="bustle", algo=algo, channel=channel, settings=settings))


def test_its_loss_joins_the_baselines_unless_losses_are_given():
    losses = plan("commformer").config.losses
    assert plan("commformer", message_head="ddcl").config.losses == (*losses, "ddcl_bits")
    assert plan(message_head="ddcl", losses=[]).config.losses == ()


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="choose that message_head"):
        plan(losses=["ddcl_bits"])
    with pytest.raises(ValueError, match="two bins"):
        plan(channel=Channel(symbols=1), message_head="ddcl")


@pytest.mark.slow
@pytest.mark.parametrize("channel", [{"vector": 4}, {"symbols": 3, "length": 2, "rounds": 2}])
def test_it_passes_every_check_and_traces(channel):
    assert check_baseline("mappo", channel=channel, message_head="ddcl").traces
