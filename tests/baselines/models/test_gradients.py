"""An update sees what the actors saw, and a listener's loss reaches just those that it heard."""

import dataclasses

import pytest
import torch

from marl_comm import Channel
from marl_comm.baselines.models.routing import routed

pytestmark = pytest.mark.usefixtures("probes")

FAULTS = [
    {},
    {"loss": 0.4},
    {"loss": 0.4, "burst": 2},
    {"delay": 2},
    {"jumble": 0.5},
    {"radius": 1.0},
    {"nearest": 1},
    {"budget": 2},
    {"cost": 0.1},
]
CHANNELS = [
    *(Channel(vector=6, **fault) for fault in [*FAULTS, {"noise": 0.3}, {"bits": 2}]),
    *(Channel(symbols=3, length=2, **fault) for fault in [*FAULTS, {"flip": 0.5}]),
]
ROUGH = Channel(vector=6, loss=0.3, delay=1, jumble=0.3, noise=0.1)
SMOOTH = {"activation": "tanh", "message_gain": 0.2}  # so that no unit or code stops a gradient
SOURCES = {
    "view": {"communicator": None, "memory": "none", "message_from": "view"},
    "actor": {"communicator": None, "memory": "gru", "message_from": "actor"},
    "trunk": {},
}
NETWORKS = {
    "no communicator": {"communicator": None, "memory": "none", "reader": "concat"},
    "lstm": {"memory": "lstm"},
    "lstm speaks": {"memory": "lstm", "message_from": "actor", "reader": "mean", "gate": True},
    "trunk speaks": {"message_from": "actor", "previous_action": True},
    "attention": {"reader": "attention", "key_size": 2, "memory": "gru", "message_from": "actor"},
    "noisy bits": {"message_head": "bits", "dru_sigma": 2.0},
    "stack": {"stack": 3},
    "one for all": {"sharing": "all"},
    "one each": {"sharing": "none", "memory": "gru"},
    "pixels": {"options": {"pixels": True}, "stack": 2, "memory": "lstm"},
    "continuous": {"options": {"continuous": True}, "memory": "gru", "gate": True},
    "shorter than the delay": {"rollout": 1, "memory": "gru", "message_from": "actor"},
}


def assert_log_probs_return(team):
    for _ in range(4):
        rollout = team.collect()
        again = team.log_probs(rollout)
        torch.testing.assert_close(again, rollout.played.log_prob, atol=1e-4, rtol=0)
    assert again.std() > 0.05


def reached(team, rollout, time, listener):
    """Which sights [time, env, agent] get a gradient from one agent's choice at one time."""
    obs = rollout.frames.obs.clone().requires_grad_()
    log_prob = team.log_probs(dataclasses.replace(rollout, frames=rollout.frames.replace(obs=obs)))
    (gradient,) = torch.autograd.grad(log_prob[time - team.net.lag, :, listener].sum(), obs)
    return (gradient != 0).any(-1)


def weights_reached(team, rollout, listener):
    """For each agent, whether the listener's choices give its network a gradient."""
    log_prob = team.log_probs(rollout)
    log_prob[..., listener].sum().backward()
    networks = [team.net.networks[team.net.groups.holding(a)] for a in range(log_prob.shape[-1])]
    return [any(p.grad is not None and p.grad.any() for p in b.parameters()) for b in networks]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("channel", CHANNELS, ids=repr)
def test_log_probs_return_under_each_fault(learner, channel, source):
    assert_log_probs_return(learner("bustle", channel=channel, **SOURCES[source]).shake())


@pytest.mark.parametrize("network", NETWORKS)
def test_log_probs_return_for_each_network(learner, network):
    assert_log_probs_return(learner("bustle", channel=ROUGH, **NETWORKS[network]).shake())


@pytest.mark.parametrize("memory", ["none", "gru", "lstm"])
def test_log_probs_return_without_a_channel(learner, memory):
    assert_log_probs_return(learner("bustle", silent=True, memory=memory).shake())


def test_a_changed_speaker_leaves_the_listeners_ratio_at_one(learner):
    team = learner("bustle", channel=Channel(symbols=3), message_from="view").shake()
    rollout = team.collect()
    for network in team.net.networks:
        network.communicator.speakers[0][-1].weight.data.neg_()
    again = team.log_probs(rollout)
    torch.testing.assert_close(again, rollout.played.log_prob)


@pytest.mark.parametrize("channel", CHANNELS, ids=repr)
def test_the_record_names_the_sender_of_each_message(learner, channel):
    team = learner("bustle", channel=channel, message_from="view", num_envs=16).shake()
    team.collect()
    frames, lag = team.collect().frames, team.net.lag
    later = frames[lag:]
    assert torch.equal(later.origin >= 0, later.inbox[..., 0] == 1)

    said = torch.stack([team.net(frames[t]).message_logits for t in range(len(later.ended))])
    sent = team.net.networks[0].message_head.send(said, frames.noise[:-lag], training=True)
    time, env, _, _ = where = (~later.summed & (later.origin >= 0)).nonzero(as_tuple=True)
    error = (later.inbox[where][:, 1:] - sent[time, env, later.origin[where].long()]).abs().mean()
    assert error < (0.3 if channel.noise or channel.bits or channel.flip else 1e-5)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("channel", CHANNELS, ids=repr)
def test_a_choice_reaches_exactly_the_senders_that_were_heard(learner, channel, source):
    team = learner("bustle", channel=channel, num_envs=32, **SMOOTH | SOURCES[source])
    team.collect()
    rollout = team.collect()
    frames, lag = rollout.frames, rollout.lag
    # The first frame's messages were sent in the rollout before.
    expected = torch.zeros_like(frames.active)
    expected[lag, :, 1] = True
    env, slot = (frames.inbox[lag, :, 1, :, 0] == 1).nonzero(as_tuple=True)
    expected[0, env, frames.origin[lag, env, 1, slot].long()] = True
    assert expected[0].any()
    assert torch.equal(reached(team, rollout, time=lag, listener=1), expected)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("delay", [0, 2])
def test_a_choice_reaches_far_back_but_never_into_an_earlier_episode(learner, source, delay):
    settings = SOURCES[source] | SMOOTH | {"rollout": 12}
    settings |= {} if source == "trunk" else {"memory": "gru"}
    team = learner("bustle", channel=Channel(vector=2, delay=delay), num_envs=32, **settings)
    frames = (rollout := team.collect()).frames
    last = len(frames.ended) - 2
    ended = frames.ended & (torch.arange(last + 2) < last)[:, None]
    earlier_episode = ended.flip(0).cumsum(0).flip(0) > 0
    touched = reached(team, rollout, time=last, listener=0)
    assert earlier_episode[team.net.lag].all()
    assert not touched[earlier_episode].any()
    assert touched[last - 4, :, 1].any()


@pytest.mark.parametrize("algo", ["mappo", "a3c3", "commnet", "ic3net", "tarmac", "impala"])
@pytest.mark.parametrize("loss", [0.5, 1.0])
def test_speakers_learn_from_a_listener_unless_all_is_lost(learner, algo, loss):
    team = learner("bustle", algo, channel=Channel(vector=6, loss=loss), sharing="none")
    assert weights_reached(team, team.collect(), listener=0) == [True, loss < 1, loss < 1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("source", SOURCES)
def test_nothing_reaches_an_opponent(learner, source):
    pytest.importorskip("mpe2")
    options = {"num_adversaries": 2, "num_good": 2, "teams": "roles"}
    tag = "mpe2.simple_tag_v4:parallel_env"
    team = learner(tag, options=options, num_envs=1, sharing="none", **SOURCES[source])
    assert weights_reached(team, team.collect(), listener=0) == [True, True, False, False]


def test_a_jumbled_slot_passes_its_gradient_to_everyone_in_the_sum():
    said = torch.zeros(4, 1, requires_grad=True)
    origin, summed = torch.full((4, 3), -1), torch.zeros(4, 3, dtype=torch.bool)
    origin[0], summed[0, 0] = torch.tensor([1, -1, 3]), True
    inbox = routed(said, torch.zeros(4, 3, 2), origin, summed)
    (inbox[0, :, 1] @ torch.tensor([1.0, 10.0, 100.0])).backward()
    assert said.grad.flatten().tolist() == [0, 1, 0, 101]
