"""Training and playing with rounds, addresses and a capacity."""

import copy
import dataclasses

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from marl_comm import Channel
from marl_comm.baselines.models import rows
from marl_comm.baselines.rollout.playing import TrainedTeam

pytestmark = pytest.mark.usefixtures("probes")

FAULTS = [
    {},
    {"loss": 0.4},
    {"delay": 2},
    {"jumble": 0.5},
    {"nearest": 1},
    {"budget": 3},
    {"cost": 0.1},
    {"capacity": 1},
    {"addressed": True, "loss": 0.3},
    {"addressed": True, "delay": 1, "jumble": 0.5},
    {"topology": "exponential"},
]
NETWORKS = {
    "view": {},
    "actor": {"message_from": "actor", "reader": "sink_attention", "key_size": 2},
    "memory": {"message_from": "actor", "memory": "lstm", "gate": True, "sharing": "none"},
    "policy": {"message_policy": True, "gate": True, "stack": 2},
    "pixels": {"options": {"pixels": True, "continuous": True}, "previous_action": True},
}


def assert_log_probs_return(team):
    for _ in range(3):
        rollout = team.collect()
        again, present = team.log_probs(rollout), rollout.played.present
        assert_close(again[present], rollout.played.log_prob[present], atol=1e-4, rtol=0)
    assert again.std() > 0.05


@pytest.mark.parametrize(("rounds", "numbers"), [(0, 3), (2, 0)])
def test_an_agent_is_shown_its_last_message_only_without_rounds(learner, rounds, numbers):
    team = learner("bustle", channel=Channel(vector=3, rounds=rounds), memory="gru")
    previous, moves = team.collect().played.previous, team.net.spec.num_moves
    assert previous.shape[-1] == moves + numbers and previous[..., :moves].any()


def reached(team, rollout, time, listener):
    """Which sights [time, env, agent] get a gradient from one agent's move at one time."""
    obs = rollout.frames.obs.clone().requires_grad_()
    output = team.net.unroll(dataclasses.replace(rollout, frames=rollout.frames.replace(obs=obs)))
    (gradient,) = torch.autograd.grad(output.logits[time - rollout.lag, :, listener, 1].sum(), obs)
    return (gradient != 0).any(-1)


def senders(origin, listeners):
    """[env, agent]: those whom any of the `listeners` [env, agent] heard."""
    heard = origin.unsqueeze(-1) == torch.arange(listeners.shape[-1])
    return (heard & listeners[..., None, None]).any(2).any(1)


@pytest.mark.parametrize("kind", [{"vector": 4}, {"symbols": 3, "length": 2}], ids=str)
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_log_probs_return_under_each_fault(learner, fault, kind):
    channel = Channel(rounds=2, **kind, **fault)
    assert_log_probs_return(learner("bustle", channel=channel, message_from="actor").shake())


@pytest.mark.parametrize("rounds", [0, 1, 3])
@pytest.mark.parametrize("network", NETWORKS)
def test_log_probs_return_for_each_network(learner, network, rounds):
    channel = Channel(vector=4, rounds=rounds, addressed=rounds != 1, loss=0.3, delay=rounds // 3)
    team = learner("bustle", channel=channel, communicator="default", **NETWORKS[network])
    assert_log_probs_return(team.shake())


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_move_reaches_those_it_heard_and_those_they_heard_before(learner, fault):
    settings = {"memory": "none", "activation": "tanh", "num_envs": 64, "gate": False}
    channel = Channel(vector=4, rounds=2, **fault)
    team = learner("bustle", channel=channel, options={"agents": 5}, **settings).shake()
    team.collect()
    rollout = team.collect()
    frames, time, delay = rollout.frames, 2 * channel.delay + 1, channel.delay
    first, second = frames.origin.chunk(2, -1)
    listener = torch.zeros_like(frames.active[0])
    listener[:, 1] = True
    relays = senders(second[time], listener)
    expected = torch.zeros_like(frames.active)
    expected[time] |= listener
    expected[time - delay] |= relays | senders(first[time], listener)
    expected[time - 2 * delay] |= senders(first[time - delay], relays)
    assert relays.any()
    assert torch.equal(reached(team, rollout, time, listener=1), expected)


@pytest.mark.parametrize("rounds", [0, 1])
def test_a_listener_reaches_only_the_message_that_was_addressed_to_it(learner, rounds):
    channel = Channel(vector=2, rounds=rounds, addressed=True)
    team = learner("bustle", channel=channel, sharing="none", options={"churn": 0.0})
    team.log_probs(team.collect())[..., 2].sum().backward()
    speaker = team.net.networks[0].communicator.speakers[0]
    assert speaker.bias.grad.ne(0).tolist() == [False, False, True, True]


def test_a_move_is_charged_for_all_its_exchanges(learner):
    team = learner("bustle", channel=Channel(vector=2, rounds=3, cost=0.25), options={"churn": 0.0})
    for _ in range(2):
        played = team.collect().played
        assert played.speech.shape[-1] == 3 and 0.5 < played.speech.float().mean() < 1
        assert_close(played.reward, 1 - 0.25 * played.speech.sum(-1))


@pytest.mark.parametrize("rounds", [0, 1, 2])
def test_skipping_empty_seats_changes_no_result(learner, monkeypatch, rounds):
    channel = Channel(vector=4, rounds=rounds, delay=1, jumble=0.3)
    team = learner("bustle", channel=channel, options={"churn": 0.5}, memory="none").shake()
    team.collect()
    rollout, results = team.collect(), []
    present = rollout.played.present
    for least in (10**9, 0):
        monkeypatch.setattr(rows, "LEAST_ABSENT", least)
        output = team.net.unroll(rollout)
        seen = [part[present] for part in (output.logits, output.features, output.messages)]
        results.append([*seen, *torch.autograd.grad(seen[0].square().sum(), team.net.parameters())])
    assert_close(*results, atol=1e-4, rtol=1e-4)
    assert (output.logits[~present] == 0).float().mean() > 0.9
    assert_log_probs_return(team)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "rounds"), [("mappo", 1), ("dial", 2), ("dqn", 2)])
def test_a_cue_is_passed_on_within_the_only_move(learner, algo, rounds):
    """Guessing scores a third, and telling one cue from the others two thirds."""
    kind = {"symbols": 3} if algo == "dqn" else {"vector": 4}
    settings = {"num_envs": 64, "rollout": 2, "options": {"seer": 0}}
    settings |= {"warmup": 128, "updates_per_step": 1 / 32, "lr": 3e-3} if algo == "dqn" else {}
    team = learner("probe", algo, channel=Channel(rounds=rounds, **kind), **settings).train(80)
    assert team.success() > 0.6
    assert team.success(muted=True) < 0.45


def test_a_team_that_is_saved_between_exchanges_goes_on_alike(learner):
    team = learner("bustle", channel=Channel(vector=4, rounds=2), memory="gru", gate=True).shake()
    worlds = team.plan.env.worlds(4)
    first, second = (TrainedTeam(team.net, worlds.spec, 4, seed, False) for seed in (0, 1))
    step = worlds.reset(0)
    for _ in range(9):
        second.load_state_dict(copy.deepcopy(first.state_dict()))
        action = first.act(step)
        np.testing.assert_equal(second.act(step), action)
        step = worlds.step(*action)


def test_a_team_that_missed_an_exchange_says_so(learner):
    team = learner("bustle", channel=Channel(vector=4, rounds=2))
    worlds = team.plan.env.worlds(2)
    worlds.reset(0)
    with pytest.raises(ValueError, match="must act in every call"):
        TrainedTeam(team.net, worlds.spec, 2, 0, False).act(worlds.step(None))


@pytest.mark.parametrize("loss", ["signalling", "reconstruction", "listening", "reward_prediction"])
def test_each_loss_takes_several_messages_a_move(learner, loss):
    channel = Channel(symbols=3, length=2, rounds=2, addressed=True, cost=0.01)
    team = learner("bustle", channel=channel, losses=[loss], critic_messages=True).shake()
    assert team.learn(team.collect())[f"{loss}_loss"] != 0
