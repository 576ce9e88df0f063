"""Returns by hand, and what happens at the end of an episode."""

import math

import pytest
import torch
from torch.testing import assert_close

from marl_comm import Channel
from marl_comm.baselines.algorithms.returns import gae, standardised, vtrace
from marl_comm.baselines.rollout.rewards import clip_rewards

pytestmark = pytest.mark.usefixtures("probes")

# max_cycles cuts the first episode after two steps, at a state that is worth 8.
REWARDS = torch.tensor([1.0, 2.0, 3.0, 4.0])
VALUES = torch.tensor([1.0, 2.0, 4.0, 2.0])
NEXT_VALUES = torch.tensor([2.0, 8.0, 2.0, 6.0])
GOES_ON = torch.tensor([True, False, True, True])
STEPS = (REWARDS, VALUES, NEXT_VALUES, GOES_ON)
ERRORS = torch.tensor([1.0, 4.0, 0.0, 5.0])  # at a discount of 0.5
RETURNS = torch.tensor([4.0, 6.0, 6.5, 7.0])


def test_gae_by_hand():
    assert_close(gae(*STEPS, gamma=0.5, lam=0.5), torch.tensor([2.0, 4.0, 1.25, 5.0]))
    assert_close(gae(*STEPS, gamma=0.5, lam=0.0), ERRORS)
    assert_close(gae(*STEPS, gamma=0.5, lam=1.0), RETURNS - VALUES)


def test_vtrace_by_hand():
    ratios = torch.tensor([3.0, 0.5, 0.5, 1.5])
    targets, advantages = vtrace(*STEPS, ratios, gamma=0.5, rho_max=2.0, trace_max=1.0)
    assert_close(targets, torch.tensor([1 + 2 + 0.5 * 2, 2 + 2, 4 + 0.25 * 7.5, 2 + 7.5]))
    assert_close(advantages, torch.tensor([2 * (1 + 2 - 1), 2, 0.5 * (3 + 4.75 - 4), 7.5]))


@pytest.mark.parametrize("ratio", [1.0, 5.0])
def test_vtrace_with_unit_or_capped_ratios_gives_n_step_returns(ratio):
    targets, advantages = vtrace(*STEPS, torch.full((4,), ratio), gamma=0.5)
    assert_close(targets, RETURNS)
    assert_close(advantages, RETURNS - VALUES)


def test_reward_clipping():
    rewards = torch.tensor([-10.0, 0.0, 0.5, 10.0])
    assert clip_rewards(rewards, "none").tolist() == [-10, 0, 0.5, 10]
    assert clip_rewards(rewards, "unit").tolist() == [-1, 0, 0.5, 1]
    soft = [-1.5 * math.tanh(2), 0, 5 * math.tanh(0.1), 5 * math.tanh(2)]
    assert clip_rewards(rewards, "soft").tolist() == pytest.approx(soft)


def test_rewards_are_shared_among_those_in_play_then_scaled_then_clipped(learner):
    team = learner("bustle", team_reward=True, reward_scale=0.25, reward_clip="unit")
    played = team.collect().played[0, :2]
    played.reward = torch.tensor([[1.0, 3.0, 0.0], [30.0, 0.0, 0.0]])
    played.present = torch.tensor([[True, True, False], [True, True, True]])
    assert team.algorithm.rewards(played).tolist() == [[0.5] * 3, [1.0] * 3]


def test_standardising_ignores_agents_out_of_play():
    scaled = standardised(torch.tensor([1.0, 3.0, 99.0]), torch.tensor([True, True, False]))
    assert scaled[:2].tolist() == pytest.approx([-1, 1], abs=1e-4)


def test_the_final_frame_is_what_a_longer_episode_would_have_shown(learner):
    same = {"options": {"stop": 0, "churn": 0}, "memory": "gru", "stack": 2, "rollout": 3}
    cut, longer = (
        learner("bustle", channel=Channel(vector=2), max_cycles=limit, **same).collect()
        for limit in (3, 9)
    )
    assert cut.truncations.tolist() == [[2, env] for env in range(8)]
    for name in ("obs", "inbox", "previous", "hidden", "state"):
        assert torch.equal(getattr(cut.finals, name), getattr(longer.frames[-1], name)), name


def test_each_kind_of_end_gets_its_own_next_value(learner):
    team = learner("bustle", rollout=12, num_envs=16).shake()
    rollout, algorithm = team.collect(), team.algorithm
    played, values = rollout.played, algorithm.value(rollout.frames[rollout.lag :]).detach()
    td_inputs, truncations = algorithm.td_inputs(rollout, values), tuple(rollout.truncations.T)
    cut, at_truncations = played.cut[truncations], algorithm.value(rollout.finals[None])[0].detach()
    assert torch.equal(cut, (played.present & ~played.finished)[truncations]) and cut.any()
    assert_close(td_inputs.next_values[truncations][cut], at_truncations[cut])
    assert not td_inputs.next_values[played.finished].any()
    not_done = ~played.finished & ~played.ended.unsqueeze(-1)
    assert torch.equal(td_inputs.not_done[played.active], not_done[played.active])
    assert_close(td_inputs.next_values[not_done], values[1:][not_done])


UPDATES = {
    "mappo": {"minibatches": 1, "epochs": 2},
    "a3c3": {},
    "impala": {},
    "dqn": {"target_every": 5, "warmup": 0, "updates_per_step": 1 / 64, "centre_values": False},
    "dial": {"minibatches": 2, "scale_values": False, "action_gap": 0.0, "centre_values": False},
}


@pytest.mark.parametrize("algo", UPDATES)
@pytest.mark.parametrize(("stop", "value"), [(0.0, 2.0), (1.0, 1.0)], ids=["cut", "ended"])
def test_a_reward_of_one_is_worth_its_whole_sum_only_where_episodes_are_cut(
    learner, algo, stop, value
):
    settings = {"gamma": 0.5, "lr": 0.02, "num_envs": 32, "rollout": 2, "sharing": "all"}
    options = {"stop": stop, "churn": 0}
    team = learner(
        "bustle", algo, options=options, max_cycles=1, silent=True, **settings | UPDATES[algo]
    )
    played = team.train(60).collect().played
    if algo in ("dqn", "dial"):
        values = team.net.action_head.values(team.net(played).logits, played.move, played.speech)
    else:
        values = team.algorithm.value(played)
    assert values.mean().item() == pytest.approx(value, abs=0.15)
