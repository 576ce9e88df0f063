"""Talk between opponents."""

import numpy as np
import pytest
import torch

from marl_comm import Channel, add_channel
from marl_comm.adapters.foreign import foreign_worlds
from marl_comm.baselines import plan_run
from marl_comm.baselines.algorithms.base import make_algorithm
from marl_comm.baselines.rollout.collector import Collector

from ...adapters.doors import doors

# The scout is paid with the runner, and the spy against them both.
SPIED = doors(
    possible_agents=["scout_0", "spy_0", "runner_0"],
    pay=lambda env: {"scout_0": env.won, "spy_0": -float(env.won), "runner_0": env.won},
    view=lambda env, _: np.float32(np.arange(4) == env.safe),
)


@pytest.mark.parametrize(
    ("hearing", "heard"),
    [
        (None, [[2], [], [0]]),
        ("together", [[1, 2], [0, 2], [0, 1]]),
        ("scout+spy,runner", [[1], [0], []]),
    ],
)
def test_who_hears_whom_is_apart_from_the_teams(hearing, heard):
    channel = Channel(symbols=3)
    worlds = foreign_worlds(SPIED, channel=channel, hearing=hearing)
    assert worlds.spec.teams == (0, 1, 0) and worlds.spec.opponents_hear == bool(hearing)
    worlds.reset(seed=0)
    origins = worlds.step([[0, 0, 0]], [[1, 2, 3]]).routing.origin[0]
    assert [row[row >= 0].tolist() for row in origins] == heard
    env = add_channel(SPIED(), channel, teams="auto", hearing=hearing)
    env.reset(seed=0)
    obs = env.step({a: env.codec.to_action(a, 0, 1 + n) for n, a in enumerate(env.agents)})[0]
    inboxes = [seen[env.layout["inbox"]].reshape(-1, 4)[:, 1:] for seen in obs.values()]
    assert [np.nonzero(inbox)[1].tolist() for inbox in inboxes] == heard


@pytest.mark.parametrize(
    "channel", [{}, {"jumble": 0.5}, {"rounds": 2}, {"rounds": 1, "addressed": True}]
)
def test_a_listeners_gradient_reaches_its_allies_and_no_opponent(channel):
    plan = plan_run(SPIED, options={"hearing": "together"}, channel=channel, hidden=[16, 16])
    assert plan.config.message_policy
    net = make_algorithm(plan.env.spec(), plan.config, 0).net
    rollout, _ = Collector(plan.env.worlds(4), net, 0).collect(4)
    assert rollout.played.inbox[..., 1, :, 0].any()  # the spy does hear

    def reached(listener):
        net.zero_grad()
        net.unroll(rollout).logits[:, :, listener].square().sum().backward()
        grads = [[p.grad for p in own.parameters() if p.grad is not None] for own in net.networks]
        return [any(map(torch.any, own)) for own in grads]

    assert reached(2) == [True, False, True] and reached(1) == [False, True, False]


def test_two_rivals_get_a_channel_only_if_they_are_to_hear_each_other():
    rivals = doors(pay=lambda env: {"scout_0": -float(env.won), "runner_0": env.won})
    assert not plan_run(rivals).env.channel.on
    assert plan_run(rivals, options={"hearing": "together"}).env.channel.on
