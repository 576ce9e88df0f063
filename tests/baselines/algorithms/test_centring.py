"""`centre_values` under `dial` and `qmix` changes how values are held, and not what they are."""

import pytest
import torch
from torch.testing import assert_close

from marl_comm.baselines.algorithms.dial import Values

pytestmark = pytest.mark.usefixtures("probes")


@pytest.mark.parametrize(
    ("algo", "given"),
    [
        ("dial", {}),
        ("dial", {"team_reward": True}),
        ("qmix", {"mixer": "sum", "options": {"churn": 0}, "action_gap": 0.5}),
    ],
)
def test_the_offset_changes_no_target_where_agents_leave_and_episodes_end(learner, algo, given):
    team = learner("bustle", algo, centre_values=True, rollout=12, **given).train(1)
    rollout, algorithm = team.collect(), team.algorithm
    assert rollout.played.finished.any() and rollout.played.cut.any()
    generator = torch.Generator().manual_seed(0)
    true = [
        torch.randn(f.mask.shape, generator=generator) for f in (rollout.with_next, rollout.finals)
    ]
    find, targets = algorithm.team_targets if algo == "qmix" else algorithm.own_targets, []
    for offset in (0.0, -7.0):
        algorithm.offset.fill_(offset * algorithm.unit.size)
        held = Values(*(values - offset for values in true))
        targets.append(find(rollout, held, held) + offset)
    assert_close(*targets, atol=1e-4, rtol=0)


@pytest.mark.parametrize("algo", ["dial", "qmix"])
@pytest.mark.parametrize(("pay", "stop"), [(-1.0, 0.0), (2.0, 0.25)])
def test_the_offset_comes_to_the_value_of_steady_pay(learner, algo, pay, stop):
    options = {"churn": 0, "pay": pay, "stop": stop}
    brisk = {"num_envs": 64, "minibatches": 1, "gamma": 0.8}
    team = learner("bustle", algo, options=options, centre_values=True, **brisk).train(20)
    value = pay / (1 - 0.8 * (1 - stop))
    assert team.algorithm.state_dict()["buffers"]["value_offset"] == pytest.approx(value, rel=0.06)


def test_the_offset_is_bounded_with_no_discount_and_no_end(learner):
    team = learner("bustle", "dial", options={"churn": 0, "stop": 0}, centre_values=True, gamma=1.0)
    assert team.train(3).algorithm.offset == pytest.approx(100)
