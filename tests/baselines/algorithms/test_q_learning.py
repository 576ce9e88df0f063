"""Mixers, and the targets and exploration of Q-learning on whole rollouts."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from marl_comm.baselines.algorithms.dial import Values
from marl_comm.baselines.algorithms.returns import RunningSize
from marl_comm.baselines.algorithms.temperature import Temperature
from marl_comm.baselines.models.action_heads import FORBIDDEN
from marl_comm.baselines.models.mixers import MonotonicMixer

pytestmark = pytest.mark.usefixtures("probes")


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
    assert_close(team.algorithm.action_gap(values, batch)[..., 0], expected)


@pytest.mark.parametrize("algo", ["dial", "qmix"])
def test_a_move_pays_for_its_own_shortfall_and_not_for_later_ones(learner, algo):
    own = {"mixer": "sum"} if algo == "qmix" else {}
    targets = []
    for gap in (0.0, 0.5):
        team = learner("bustle", algo, options={"churn": 0}, td_lambda=0.9, action_gap=gap, **own)
        rollout = team.collect()
        rollout.frames.mask.fill_(True)
        rollout.finals.mask.fill_(True)
        row = torch.tensor([1.0, 5.0, 2.0])
        values = Values(row.expand_as(rollout.with_next.mask), row.expand_as(rollout.finals.mask))
        find = team.algorithm.team_targets if algo == "qmix" else team.algorithm.own_targets
        targets.append(find(rollout, values, values))
    shortfall = torch.tensor([2.0, 0.0, 1.5])[rollout.played.move]
    assert shortfall[1:].any()
    assert_close(targets[0] - targets[1], shortfall.mean(-1) if algo == "qmix" else shortfall)


def test_what_an_absent_agent_is_paid_counts_for_the_team_as_in_its_score(learner):
    team = learner("bustle", "qmix", gamma=0.0, action_gap=0.0)
    rollout = team.collect()
    values = Values(
        *(torch.zeros(frames.mask.shape) for frames in (rollout.with_next, rollout.finals))
    )
    before = team.algorithm.team_targets(rollout, values, values)
    away = ~rollout.played.present
    assert away.any()
    rollout.played.reward[away] += 5
    gain = team.algorithm.team_targets(rollout, values, values) - before
    assert_close(gain * team.algorithm.unit.size, 5 * away.float().mean(-1))


@pytest.mark.parametrize(("mixer", "target_every"), [("sum", 2), ("monotonic", 1)])
def test_the_teams_value_is_its_mean_return_through_cuts_and_ends(learner, mixer, target_every):
    """Each step pays 1 and ends the episode with chance 0.1; `max_cycles` cuts the rest short."""
    brisk = {"num_envs": 64, "minibatches": 1, "target_every": target_every, "lr": 0.01}
    team = learner("bustle", "qmix", options={"churn": 0}, gamma=0.8, mixer=mixer, **brisk)
    rollout, algorithm = team.train(80).collect(), team.algorithm
    batch, output = rollout.played, team.net.unroll(rollout)
    own, told = (
        values.gather(-1, batch.move.unsqueeze(-1))[..., 0]
        for values in (output.logits, algorithm.forecast(output.features))
    )
    for values in (algorithm.mix(algorithm.mixer, own, batch.active, batch.state), told):
        worth = values.mean().item() * algorithm.unit.size + algorithm.offset.item()
        assert worth == pytest.approx(1 / (1 - 0.8 * 0.9), rel=0.05)


@pytest.mark.parametrize(("forecast", "expected"), [("own", [3, 0, 0]), ("team", [1, 1, 1])])
def test_an_agent_forecasts_its_own_return_or_the_teams(learner, forecast, expected):
    brisk = {"gamma": 0.0, "minibatches": 1, "lr": 0.03, "scale_values": False, "sharing": "none"}
    team = learner("bustle", "qmix", options={"churn": 0}, forecast=forecast, **brisk)
    rollout = team.collect()
    rollout.frames.reward[:] = torch.tensor([3.0, 0.0, 0.0])
    for done in range(60):
        team.learn(rollout, done / 60)
    told = team.algorithm.forecast(team.net.unroll(rollout).features) + team.algorithm.offset
    told = told.gather(-1, rollout.played.move.unsqueeze(-1))
    assert told.mean((0, 1, 3)).tolist() == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("algo", ["dial", "qmix"])
def test_scaled_values_are_learned_alike_at_any_scale_of_reward(learner, algo):
    small, large = (learner("bustle", algo, reward_scale=by).train(2) for by in (2**-8, 2**8))
    assert large.algorithm.unit.size == pytest.approx(2**16 * small.algorithm.unit.size)
    assert_close(small.weights, large.weights)


def test_the_running_size_outlasts_a_time_without_rewards():
    unit, counted = RunningSize(), torch.tensor([True, True, False])
    assert unit.size == 1
    unit.add(torch.tensor([1.0, -7.0, 99.0]), counted)
    for _ in range(50):
        unit.add(torch.zeros(3), counted)
    assert unit.size == pytest.approx(5)


def test_boltzmann_draws_from_each_agents_softmax_over_the_allowed_moves(learner):
    head = learner("bustle", "dial").net.action_head
    values, mask = torch.tensor([9.0, 1.0, 0.0]), torch.tensor([False, True, True])
    head.temperatures = torch.tensor([1e-4, 1.0, 1e4])
    values, mask = values.expand(4000, 3, 3), mask.expand(4000, 3, 3)
    moves = head.sample(values, mask, np.random.default_rng(0), False, 0.0).move
    assert moves.min() == 1
    shares = (moves == 1).float().mean(0).tolist()
    assert shares == pytest.approx([1, 1 / (1 + np.exp(-1)), 0.5], abs=0.03)


def test_each_agents_temperature_is_steered_to_the_entropy_asked_for():
    values = torch.tensor([[FORBIDDEN, 0, 0.01], [FORBIDDEN, 0, 50], [1, 2, 3]])[None, None]
    temperature, active = Temperature(3), torch.tensor([[[True, True, False]]])
    idle = temperature.value[2].item()
    for _ in range(60):
        temperature.steer(values, active, 0.5)
    chances = torch.distributions.Categorical(logits=values[0, 0] / temperature.value[:, None])
    assert chances.entropy()[:2].tolist() == pytest.approx([0.5 * np.log(2)] * 2, abs=0.01)
    assert temperature.value[2] == idle


def test_a_team_explores_in_training_and_is_greedy_in_play(learner):
    team = learner("bustle", "dial", silent=True, previous_action=False).train(2)
    played = team.collect().played
    greedy = team.net.action_head.best(team.net(played).logits, played.mask)[0]
    assert (played.move != greedy)[played.active].any()
    worlds = team.policy.make_worlds(32)
    step = worlds.reset(0)
    first, second = (team.policy.team(worlds, seed=seed).act(step)[0] for seed in (0, 1))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("penalty", ["message_centring", "message_decay"])
def test_a_penalty_brings_saturated_messages_back(learner, penalty):
    def mean_logit(weight):
        none = {"message_centring": 0.0, "message_decay": 0.0}
        team = learner("bustle", "qmix", lr=0.1, minibatches=1, **none | {penalty: weight})
        for network in team.net.networks:
            network.communicator.speakers[0].bias.data.fill_(12)
        rollout = team.train(25).collect()
        return team.net.unroll(rollout).message_logits[rollout.played.active].mean().abs()

    assert mean_logit(0.1) < 3 < 9 < mean_logit(0.0)


def test_the_noise_of_bits_grows_through_the_run(learner):
    team, spreads = learner("bustle", "dial", dru_start=0.2), []
    for progress in (0.0, 0.5, 1.0):
        team.algorithm.set_progress(progress)
        noise = team.net.networks[0].message_head.sample_noise(np.random.default_rng(0), (999,))
        spreads.append(noise.std().item())
    assert spreads == pytest.approx([0.2, 0.6, 1.0], rel=0.05)


@pytest.mark.parametrize("algo", ["dial", "qmix"])
def test_an_auxiliary_loss_trains_the_speakers(learner, algo):
    alone = {"message_gradient": False, "message_centring": 0.0, "message_decay": 0.0}
    team = learner("bustle", algo, losses=["reconstruction"], lr=0.02, minibatches=1, **alone)
    speaker = team.net.networks[0].communicator.speakers[0].weight
    rollout, before = team.collect(), speaker.clone()
    errors = [team.learn(rollout)["reconstruction_loss"] for _ in range(15)]
    assert errors[-1] < 0.7 * errors[0]
    assert not torch.equal(speaker, before)


def test_the_replay_keeps_the_latest_rollouts(learner):
    team = learner("bustle", "qmix", replay_rollouts=3, minibatches=1).train(4)
    team.learn(latest := team.collect())
    assert len(team.algorithm.replay) == 3
    assert team.algorithm.replay[-1] is latest
