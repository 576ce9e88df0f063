"""The value head on the actors' trunk, and the steered entropy bonus."""

import copy
import math

import pytest
import torch
from torch.testing import assert_close

from marl_comm.baselines.models.team import TeamNetwork

pytestmark = pytest.mark.usefixtures("probes")

UPDATES = ["ppo", "a2c", "vtrace"]


@pytest.mark.parametrize("memory", ["none", "gru"])
def test_the_value_head_bootstraps_from_what_the_agent_would_know(learner, memory):
    """A cut episode's last value is the one that the same moment has in a longer episode."""
    settings = {"critic": "actor", "memory": memory, "options": {"stop": 0, "churn": 0}}
    cut, whole = (learner("bustle", "a3c3", max_cycles=n, **settings).shake() for n in (4, 7))
    rollout = cut.collect()
    td = cut.algorithm.td_inputs(rollout, cut.algorithm.outputs_and_values(rollout)[1])
    values = whole.algorithm.outputs_and_values(whole.collect())[1]
    assert rollout.truncations[:, 0].tolist() == [3] * 8
    assert_close(td.next_values[:4], values[1:5].detach())


@pytest.mark.parametrize("update", ["a2c", "vtrace"])
def test_one_pass_gives_the_policy_and_the_value(learner, monkeypatch, update):
    team, passes = learner("bustle", "a3c3", update=update, critic="actor"), []
    rollout, unroll = team.collect(), TeamNetwork.unroll
    monkeypatch.setattr(TeamNetwork, "unroll", lambda *a, **k: passes.append(1) or unroll(*a, **k))
    team.learn(rollout)
    assert len(passes) == 1
    team.algorithm.outputs_and_values(rollout)[1].sum().backward()
    assert any(p.grad is not None and p.grad.any() for p in team.net.parameters())


@pytest.mark.parametrize("update", UPDATES)
def test_the_value_head_learns_returns_of_any_size(learner, update):
    options = {"stop": 0, "churn": 0, "pay": 300.0}
    settings = {"update": update, "critic": "actor", "gamma": 0.5, "lr": 0.01}
    team = learner("bustle", "a3c3", options=options, silent=True, **settings)
    team.train(6 if update == "ppo" else 40)
    assert team.algorithm.value(team.collect().played).mean().item() == pytest.approx(600, rel=0.05)


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("normalise", [False, True])
def test_the_size_of_rewards_does_not_tip_the_balance_on_the_trunk(learner, update, normalise):
    def balance(scale):
        settings = {"critic": "actor", "normalise_advantages": normalise, "reward_scale": scale}
        settings |= {"epochs": 1, "minibatches": 1} if update == "ppo" else {}
        team = learner("bustle", "a3c3", update=update, lr=1e-9, **settings)
        rollout = team.collect()
        stats = [team.learn(rollout) for _ in range(2)][-1]
        return stats["value_loss"] / (1 if normalise else scale)

    assert balance(1000.0) == pytest.approx(balance(10.0), rel=0.05)


def test_the_value_head_refuses_more_inputs(learner):
    with pytest.raises(ValueError, match="turn critic_moves off"):
        learner("bustle", critic="actor", critic_moves=True)


@pytest.mark.slow
@pytest.mark.parametrize("update", UPDATES)
def test_entropy_follows_its_line(learner, update):
    """One of the two agents has nothing to learn, so with no bonus the share falls to a half."""
    settings = {"epochs": 1, "minibatches": 1} if update == "ppo" else {}
    settings |= {"num_envs": 64, "rollout": 1, "lr": 0.01, "lr_end": 1.0, "entropy_target": 1.0}
    team = learner("probe", "a3c3", update=update, silent=True, **settings)
    entropies = [team.learn(team.collect(), 0.2)["entropy"] for _ in range(260)]
    assert sum(entropies[-60:]) / 60 / math.log(4) == pytest.approx(1 - 0.2, abs=0.05)


@pytest.mark.parametrize("gate", [False, True])
def test_the_most_entropy_is_that_of_an_even_choice_among_the_allowed(learner, gate):
    team = learner("bustle", gate=gate)
    batch, head = team.collect().played, team.net.action_head
    even = torch.zeros(*batch.move.shape, head.size)
    least, most = head.entropy_range(batch.mask)
    assert least == 0 and len(most.unique()) == 2
    assert_close(most, head.evaluate_actions(even, batch.mask, batch.move, batch.speech)[1])


@pytest.mark.parametrize(("channel", "counts"), [({"vector": 4}, False), ({"symbols": 1}, True)])
def test_the_bonus_shakes_a_gate_only_where_it_is_the_whole_message(learner, channel, counts):
    team = learner("bustle", gate=True, channel=channel)
    batch, head = team.collect().played, team.net.action_head
    logits = torch.randn(*batch.move.shape, head.size, requires_grad=True)
    head.evaluate_actions(logits, batch.mask, batch.move, batch.speech)[1].sum().backward()
    assert logits.grad[..., head.moves :].any() == counts


def test_the_range_of_a_gaussians_entropy_is_that_of_its_spread(learner):
    team = learner("bustle", options={"continuous": True})
    batch, head = team.collect().played, team.net.action_head
    for edge, raw in zip(head.entropy_range(batch.mask), (-30.0, 30.0), strict=True):
        logits = torch.full((*batch.speech.shape, head.size), raw)
        entropy = head.evaluate_actions(logits, batch.mask, batch.move, batch.speech)[1]
        assert_close(entropy, edge + torch.zeros_like(entropy))


@pytest.mark.parametrize("update", UPDATES)
def test_both_go_on_exactly_from_a_checkpoint(learner, update):
    settings = {"update": update, "critic": "actor", "entropy_target": 1.0, "entropy": 0.2}
    first, second = (learner("bustle", "a3c3", **settings) for _ in range(2))
    second.algorithm.load_state_dict(copy.deepcopy(first.shake().train(2).algorithm.state_dict()))
    rollout = first.collect()
    assert first.learn(rollout) == second.learn(rollout)
    assert torch.equal(first.weights, second.weights)
    second.algorithm.warm_start({})
    assert (
        second.algorithm.steering.state[0]
        == pytest.approx(0.2)
        != first.algorithm.steering.state[0]
    )
