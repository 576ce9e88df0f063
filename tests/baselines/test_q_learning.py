"""Mixers, and the targets of Q-learning on whole rollouts."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from marl_comm.baselines.models.mixers import MonotonicMixer


@settings(max_examples=20, deadline=None, derandomize=True)
@given(agents=st.integers(1, 6), size=st.integers(1, 9), seed=st.integers(0, 99))
def test_a_mixer_never_falls_when_an_agents_value_rises(agents, size, seed):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        mixer = MonotonicMixer(agents, 4, size)
        for weights in mixer.parameters():
            weights.data.normal_()
        values, state = torch.randn(50, agents, requires_grad=True), torch.randn(50, 4)
    [slopes] = torch.autograd.grad(mixer(values, state).sum(), values)
    assert (slopes >= 0).all()
    assert slopes.std() > 0


@pytest.mark.parametrize(("decay", "first"), [(0.0, 1 + 10 / 2), (1.0, 1 + 4 / 2), (0.5, 4.5)])
def test_q_lambda_lies_between_one_step_and_the_whole_return(learner, decay, first):
    algorithm = learner("bustle", "dial", gamma=0.5, td_lambda=decay).algorithm
    rewards, best, later = torch.tensor([[1.0, 1.0], [7.0, 10.0], [10.0, 6.0]])
    targets = algorithm.returns(rewards, best, later, torch.tensor([True, True]))
    assert targets.tolist() == pytest.approx([first, 1 + 6 / 2])


def test_advantage_learning_lowers_all_but_the_best_move(learner):
    team = learner("bustle", "dial", action_gap=0.5)
    batch = team.collect().played
    batch = batch.replace(mask=torch.ones_like(batch.mask))
    values = torch.tensor([1.0, 5.0, 2.0]).expand_as(batch.mask)
    expected = torch.tensor([2.0, 0.0, 1.5])[batch.move]
    assert_close(team.algorithm.shortfall(values, batch)[..., 0], expected)


@pytest.mark.parametrize("mixer", ["sum", "monotonic"])
def test_the_teams_value_is_its_mean_return_through_cuts_and_ends(learner, mixer):
    """Each step pays 1 and ends the episode with chance 0.1; `max_cycles` cuts the rest short."""
    brisk = {"num_envs": 64, "target_every": 2, "lr": 0.01, "action_gap": 0.0}
    team = learner("bustle", "qmix", options={"churn": 0}, gamma=0.8, mixer=mixer, **brisk)
    rollout = team.train(100).collect()
    values = team.net.unroll(rollout).logits.gather(-1, rollout.played.move.unsqueeze(-1))
    mixed = team.algorithm.mixer(values[..., 0], rollout.played.state)
    assert mixed.mean().item() == pytest.approx(1 / (1 - 0.8 * 0.9), rel=0.05)


def test_the_replay_keeps_the_latest_rollouts(learner):
    team = learner("bustle", "qmix", replay_rollouts=3, minibatches=1).train(4)
    team.learn(latest := team.collect())
    assert len(team.algorithm.replay) == 3
    assert team.algorithm.replay[-1] is latest
