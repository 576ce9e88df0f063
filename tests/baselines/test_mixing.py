"""One learner on several tasks."""

import pytest
import torch

from marl_comm import Channel

pytestmark = pytest.mark.usefixtures("probes")

MIX = "signal+hidden_reward"  # 2 agents with 9 moves, and 4 with 5


def test_each_task_keeps_its_own_agents_and_moves(learner):
    team = learner(MIX, "impala", channel=Channel(vector=2), num_envs=7, rollout=20).shake()
    rollout = team.collect()
    signal, grid = rollout.played[:, :4], rollout.played[:, 4:]
    assert (signal.move[..., :2].max(), grid.move.max()) == (8, 4)
    assert signal.active.any(1).any(0).tolist() == [True, True, False, False]
    assert grid.active.all()
    assert (signal.obs[..., :2, :2] == torch.tensor([1, 0])).all()
    assert (grid.obs[..., :2] == torch.tensor([0, 1])).all()

    assert torch.equal(rollout.played.origin >= 0, rollout.played.inbox[..., 0] == 1)
    again = team.log_probs(rollout)
    torch.testing.assert_close(again, rollout.played.log_prob, atol=1e-4, rtol=0)


def test_impala_learns_one_task_while_it_plays_another(learner):
    settings = {"num_envs": 128, "rollout": 2, "lr": 0.02, "gamma": 0.5, "hidden": [32]}
    team = learner("hidden_reward+probe", "impala", silent=True, **settings).train(80)
    assert team.policy.on("probe").score(256)["success"].mean() > 0.9


@pytest.mark.parametrize("algo", ["mappo", "commnet", "dqn", "dial"])
def test_other_updates_take_a_mix_too(learner, algo):
    own = {"warmup": 0, "replay_size": 400, "updates_per_step": 0.1} if algo == "dqn" else {}
    team = learner(MIX, algo, max_cycles=4, **own)
    before = team.weights.clone()
    assert not torch.equal(team.train(2).weights, before)
    assert [len(policy.score(3)["return"]) for policy in team.policy.each_task()] == [3, 3]


def test_a_lone_agent_joins_a_mix_that_talks(learner):
    team = learner("geo_circle+signal", "impala", channel=Channel(vector=2), max_cycles=3).train(1)
    assert [policy.channel.on for policy in team.policy.each_task()] == [False, True]
    assert team.policy.score(2)["length"].max() <= 3


@pytest.mark.parametrize(
    ("task", "given", "cause"),
    [
        ("signal+signal", {}, "names a task twice"),
        (MIX, {"num_envs": 1}, "one for each task"),
        (MIX, {"options": {"values": 2}}, "unknown task option 'values'"),
    ],
)
def test_a_mix_that_cannot_work_is_refused(learner, task, given, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        learner(task, "impala", **given)
