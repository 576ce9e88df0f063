"""Where an agent's return ends, when it leaves or is cut short before the others."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from torch.testing import assert_close

from marl_comm.baselines import train
from marl_comm.baselines.algorithms.returns import gae

pytestmark = pytest.mark.usefixtures("probes")

EXAMPLES = Path(__file__).parents[3] / "examples"
RUN = {"steps": 6000, "num_envs": 16, "rollout": 8, "silent": True, "evaluations": 0, "gamma": 0.9}
EAGER = {"warmup": 200, "updates_per_step": 1 / 8, "batch_size": 64}


class Watch(ParallelEnv):
    """A guard may leave in the first move, and a worker stays for four. Both see the time.

    In the `night` all in play share what follows: `stayed` a move with the guard, `left` without.
    By `day` the guard earns 1 a move, or 2.5 for leaving, and its own time limit is two moves.
    """

    metadata = {"name": "watch"}
    possible_agents = ["guard", "worker"]

    def __init__(self, stayed=0.0, left=0.0, day=False):
        self.pay, self.day = {True: stayed, False: left}, day

    def observation_space(self, agent):
        return spaces.Box(0, 4, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        return self.views(self.agents), {agent: {} for agent in self.agents}

    def views(self, agents):
        return {agent: np.float32([1 if self.day else self.t]) for agent in agents}

    def step(self, actions):
        were, self.t = self.agents, self.t + 1
        leaves = self.t == 1 and bool(actions["guard"])
        ends = {a: (a == "guard" and leaves) or (self.t == 4 and not self.day) for a in were}
        cuts = {a: self.day and self.t == (2 if a == "guard" else 4) for a in were}
        rewards = dict.fromkeys(were, self.pay["guard" in were] * (self.t > 1))
        if self.day and "guard" in were:
            rewards["guard"] = 2.5 if leaves else 1.0
        self.agents = [agent for agent in were if not (ends[agent] or cuts[agent])]
        return self.views(were), rewards, ends, cuts, {agent: {} for agent in were}


def guard_leaves(algo, folder, options, **settings):
    if algo == "reinforce":
        runpy.run_path(EXAMPLES / "own_update.py")
    settings |= RUN | (EAGER if algo == "dqn" else {})
    policy = train(Watch, algo, out=folder, options=options | {"teams": "together"}, **settings)
    obs, _ = Watch(**options).reset()
    return bool(policy.actor("guard", greedy=True).act(obs["guard"]))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "a3c3", "impala", "dqn", "dial", "qmix", "reinforce"])
@pytest.mark.parametrize(("stayed", "left"), [(0.7, 1.0), (-0.7, -1.0)], ids=["gain", "cost"])
def test_an_agent_leaves_just_where_its_team_gains_by_it(algo, stayed, left, tmp_path):
    options = {"stayed": stayed, "left": left}
    assert guard_leaves(algo, tmp_path, options, team_reward=True) == (left > stayed)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "impala", "dqn", "dial", "qmix"])
def test_an_agents_own_time_limit_does_not_end_its_return(algo, tmp_path):
    assert not guard_leaves(algo, tmp_path, {"day": True}, team_reward=False)


@pytest.mark.parametrize("seed", range(3))
def test_an_agent_that_leaves_gets_its_teams_rewards_to_the_end(learner, seed):
    """With no trace left out, each return is the sum of rewards to a stop, and a value there."""
    team = learner("bustle", team_reward=True, rollout=10, gamma=0.5, seed=seed)
    rollout = team.collect()
    played = rollout.played
    played.reward.copy_(torch.rand(played.reward.shape) * played.present)
    rewards, values = (
        team.algorithm.rewards(played),
        torch.full(rollout.with_next.reward.shape, 8.0),
    )
    after = rollout.bootstrap(values, torch.full(rollout.finals.reward.shape, 8.0))
    returns = values[:-1] + gae(rewards, values[:-1], *after, 0.5, 1.0)
    expected, later = torch.zeros_like(returns), 8.0 * rollout.with_next.active[-1].any(-1)
    for t in reversed(range(len(returns))):
        later = torch.where(played.ended[t], 8.0 * played.cut[t].any(-1), later)
        later = rewards[t, :, 0] + 0.5 * later
        expected[t] = later[:, None]
    assert (played.finished & ~played.ended[..., None]).any()
    assert_close(returns[played.active], expected[played.active])


def test_the_teams_reward_does_not_grow_as_paid_agents_die(learner):
    team = learner("bustle", team_reward=True)
    played = team.collect().played
    assert not played.present.all()
    assert (
        team.algorithm.rewards(played.replace(reward=torch.ones_like(played.reward))) == 1
    ).all()


def test_a_car_that_has_made_its_trip_has_no_share_in_what_follows(learner):
    rollout = learner("junction_easy", team_reward=True, rollout=30).collect()
    played = rollout.played
    ones = (torch.ones_like(batch.reward) for batch in (rollout.with_next, rollout.finals))
    left = played.finished & ~played.ended[..., None]
    assert left.any() and not rollout.bootstrap(*ones)[0][left].any()
