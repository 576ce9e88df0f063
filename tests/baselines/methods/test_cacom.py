"""CACOM's contexts, replies and gate."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request

pytestmark = pytest.mark.usefixtures("probes")

STILL = {"agents": 4, "churn": 0.0, "stop": 0.0}  # slots 0 to 2 hold contexts, and 3 to 5 replies


def set_gates(team, logit):
    for network in team.net.networks:
        network.communicator.gate[-1].weight.data.zero_()
        network.communicator.gate[-1].bias.data.fill_(logit)


def descend(team, name, rollout, steps):
    loss, optimiser = team.algorithm.losses[name], team.algorithm.optimiser
    for _ in range(steps):
        optimiser.apply(optimiser.gradient(loss(team.net.unroll(rollout), rollout.played)), 0.03)


def share_of_replies(team):
    return team.collect().played.inbox[1:, ..., 3:, 0].mean()  # the first talk was played ahead


def test_a_reply_follows_the_context_of_its_listener_alone(team_of):
    team = team_of("cacom", options=STILL)
    frame = team.collect().played[0]
    other = frame.inbox.clone()
    other[:, :, 1, 1:] *= -1
    usual, changed = team.net(frame), team.net(frame.replace(inbox=other))
    gaps = (usual.message_logits - changed.message_logits).unflatten(-1, (2, 3, -1))
    assert gaps.abs().amax((0, 1, 4)).nonzero().tolist() == [[1, 1]]  # the exchange and address
    assert torch.equal(usual.logits, changed.logits)
    contexts = usual.message_logits.unflatten(-1, (2, 3, -1))[:, :, 0]
    assert (contexts == contexts[:, :, :1]).all()


@pytest.mark.parametrize("update", ["ppo", "qmix"])
def test_a_label_is_what_the_reply_would_add_even_if_it_was_held_back(team_of, update):
    gains, tried = [], torch.tensor([False, True, False])
    for logit in (1.0, -1.0):
        team = team_of("cacom", options=STILL, update=update, memory="none")
        set_gates(team, logit)
        rollout = team.collect()
        batch, messages = rollout.played[:1], team.net.unroll(rollout).messages[:1]
        assert (batch.inbox[..., 3:, 0] == (logit > 0)).all()
        batch.inbox[..., [3, 5], :] = 0
        gains.append(team.algorithm.losses["reply_gate"].gains(messages, batch, tried))
        if logit > 0:
            helped, alone = (
                team.net.action_head.parts(team.net(batch.replace(inbox=own)).logits, batch.mask)[0]
                for own in (batch.inbox, 0 * batch.inbox)
            )
    policies = (torch.distributions.Categorical(logits=own) for own in (helped, alone))
    wanted = torch.distributions.kl_divergence(*policies)
    wanted = helped.amax(-1) - alone.amax(-1) if update == "qmix" else wanted
    assert wanted.abs().max() > 1e-3
    for gain in gains:
        assert_close(gain, wanted.detach(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("heeded", "progress", "sent"), [(True, 1, 1), (False, 1, 0), (False, 0, 1)]
)
def test_the_gate_learns_to_hold_back_replies_that_change_nothing(team_of, heeded, progress, sent):
    team = team_of("cacom", options=STILL, reply_threshold=1e-6)
    set_gates(team, 0.1 - 0.2 * sent)
    for network in team.net.networks:
        network.communicator.mixer.weight.data[:, -network.communicator.reader.size :] *= heeded
    team.algorithm.set_progress(progress)
    rollout = team.collect()
    before = team.net(rollout.played).logits
    descend(team, "reply_gate", rollout, 10)
    assert share_of_replies(team) == pytest.approx(sent, abs=0.05)
    assert torch.equal(team.net(rollout.played).logits, before)


def test_a_reply_learns_to_tell_its_helpers_values(team_of):
    team = team_of("cacom", options=STILL)
    set_gates(team, 1.0)
    rollout, loss = team.collect(), team.algorithm.losses["helper_values"]
    term = loss(team.net.unroll(rollout), rollout.played)
    assert torch.autograd.grad(term, team.net.networks[0].communicator.reply.weight)[0].any()
    output = team.net.unroll(rollout)
    chances = output.logits.masked_fill(~rollout.played.mask, -1e9).softmax(-1)
    loss.guess = torch.nn.Identity()
    for senders, wrong in ((team.net.spec.senders, False), (team.net.spec.senders[:, ::-1], True)):
        output.extras["replies"] = chances[:, :, senders.copy()].flatten(-2)
        assert (loss(output, rollout.played) > 1e-4) == wrong


@pytest.mark.parametrize(
    "given",
    [
        {"channel": {"rounds": 0, "loss": 0.3}},
        {"channel": {"rounds": 1}, "update": "qmix"},
        {"channel": {"rounds": 3, "cost": 0.1, "jumble": 0.2}, "memory": "gru"},
        {"channel": {"nearest": 1}, "update": "a2c"},
        {"channel": {"symbols": 5, "length": 2}, "message_policy": True},
        {"silent": True},
    ],
)
def test_it_learns_on_any_channel(team_of, given):
    team = team_of("cacom", **given)
    rollout, before = team.collect(), team.weights.clone()
    if "update" not in given:
        present = rollout.played.present
        again = team.log_probs(rollout)
        assert_close(again[present], rollout.played.log_prob[present], atol=1e-4, rtol=0)
    assert np.isfinite(list(team.learn(rollout).values())).all()
    assert not torch.equal(team.weights, before)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"channel": {"addressed": False}}, "set channel.addressed"),
        ({"options": {"continuous": True}}, "need discrete moves"),
    ],
)
def test_what_cannot_work_is_refused(given, cause):
    with pytest.raises(ValueError, match=cause):
        make_plan(Request(task="bustle", algo="cacom", **given))
