"""Critics, sharing, heads and losses, each on recorded play."""

import math

import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.testing import assert_close

from marl_comm import Channel
from marl_comm.baselines.algorithms.ppo import Targets
from marl_comm.baselines.config.catalog import baselines

pytestmark = pytest.mark.usefixtures("probes")

EVERYONE = {"churn": 0}
REPLAYS = {"warmup": 0, "updates_per_step": 0.05, "replay_size": 400}
POOLS = ["mean", "max", "attention"]


def critic_inputs(team):
    """Which changes to the frames move agent 0's value."""
    frames = team.collect().played
    own = torch.arange(3) == 0
    changed = {
        "state": frames.replace(state=frames.state + 1),
        "own view": frames.replace(obs=frames.obs + own[:, None]),
        "other views": frames.replace(obs=frames.obs + ~own[:, None]),
        "own move": frames.replace(move=(frames.move + own) % 3),
        "other moves": frames.replace(move=(frames.move + ~own) % 3),
        "inbox": frames.replace(inbox=frames.inbox + own[:, None, None]),
    }
    value = team.algorithm.value
    before = value(frames)[..., 0]
    return {name for name, new in changed.items() if not torch.equal(value(new)[..., 0], before)}


@pytest.mark.parametrize(
    ("settings", "inputs"),
    [
        ({"critic": "view"}, {"own view"}),
        ({"critic": "state"}, {"state"}),
        ({"critic": "state_view"}, {"state", "own view"}),
        ({"critic": "state", "critic_moves": True}, {"state", "other moves"}),
        ({"critic": "state", "critic_messages": True}, {"state", "inbox"}),
        (
            {"critic": "state", "critic_moves": True, "critic_messages": True},
            {"state", "other moves", "inbox"},
        ),
        *(({"critic": "pooled", "pool": pool}, {"own view", "other views"}) for pool in POOLS),
        ({"critic": "pooled", "critic_messages": True}, {"own view", "other views", "inbox"}),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_a_critic_reads_what_its_settings_name_and_learns(learner, settings, inputs):
    team = learner("bustle", "a3c3", options=EVERYONE, **settings)
    assert critic_inputs(team) == inputs
    rollout = team.collect()
    losses = [team.learn(rollout)["value_loss"] for _ in range(8)]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("pool", POOLS)
def test_a_pooled_critic_takes_agents_in_any_order_and_number(learner, pool):
    settings = {"critic": "pooled", "pool": pool, "critic_messages": True, "sharing": "all"}
    critic = learner("bustle", **settings).shake().algorithm.critic
    frames = learner("bustle", options={"agents": 5}).collect().played

    def of_agents(order):
        fields = ("obs", "inbox", "present")
        return frames.replace(**{name: getattr(frames, name)[:, :, order] for name in fields})

    order = [3, 0, 4, 2, 1]
    assert_close(critic(of_agents(order)), critic(frames)[..., order])
    frames.present[..., 3:] = False
    assert_close(critic(of_agents([0, 1, 2])), critic(frames)[..., :3])


@pytest.mark.parametrize(
    ("sharing", "alike"), [("all", [0, 1, 2]), ("role", [0, 2]), ("none", [0])]
)
def test_agents_that_share_a_network_think_alike(learner, sharing, alike):
    team = learner("bustle", sharing=sharing).shake()
    frame = team.collect().played[0]
    same = frame.replace(obs=frame.obs[:, [0] * 3], inbox=frame.inbox[:, [0] * 3])
    logits = team.net(same).logits
    assert [a for a in range(3) if torch.allclose(logits[:, a], logits[:, 0], atol=1e-5)] == alike


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        *((algo, {}) for algo in baselines() if algo != "dqn"),
        ("dqn", REPLAYS | {"memory": "none", "stack": 2}),
        ("dqn", REPLAYS | {"sequence_length": 2, "n_step": 2}),
        ("mappo", {"critic_moves": True, "critic_messages": True}),
        *(("mappo", {"critic": "pooled", "pool": pool}) for pool in POOLS),
    ],
    ids=str,
)
def test_agents_out_of_play_change_no_update(learner, algo, settings):
    settings = settings | ({"minibatches": 1} if algo.endswith("ppo") else {})
    plain, scrambled = (learner("bustle", algo, **settings) for _ in range(2))
    before, rollout = plain.weights.clone(), plain.collect()
    plain.learn(rollout)

    frames = rollout.frames
    away = ~frames.active
    assert away[rollout.lag :].any()
    frames.obs[away] += 1
    frames.log_prob[away] -= 1
    frames.move[away] = 2
    if not plain.config.team_reward and plain.config.update != "qmix":
        frames.reward[away] += 5  # what they are paid counts only towards a team's return
    scrambled.learn(rollout)
    assert not torch.equal(plain.weights, before)
    assert_close(scrambled.weights, plain.weights)


@pytest.mark.parametrize("algo", ["mappo", "dqn"])
def test_a_masked_move_is_never_played(learner, algo):
    played = learner("bustle", algo, rollout=32).collect().played
    assert not played.mask.all()
    assert played.mask.gather(-1, played.move.unsqueeze(-1)).all()
    assert played.move.unique().tolist() == [0, 1, 2]


def test_continuous_moves_have_the_density_of_a_squashed_gaussian(learner):
    team = learner("bustle", options={"continuous": True}, silent=True)
    played = (rollout := team.collect()).played
    mean, log_std = team.net.action_head.mean_and_log_std(team.net.unroll(rollout).logits.double())
    squashed = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    expected = squashed.log_prob(played.move.double().tanh()).sum(-1).float()
    assert_close(played.log_prob, expected, atol=1e-4, rtol=0)


def test_a_closed_gate_sends_nothing_and_a_cost_teaches_closing(learner):
    costly = Channel(vector=2, cost=1.0)
    settings = {"lr": 0.03, "gamma": 0.0, "num_envs": 32, "rollout": 2, "minibatches": 1}
    team = learner("bustle", options=EVERYONE, channel=costly, **settings)
    assert team.config.gate
    played = team.collect().played
    assert torch.equal(played.reward, 1.0 - played.speech)
    assert played.speech.float().mean() > 0.7
    assert team.train(30).collect().played.speech.float().mean() < 0.1


def test_bits_are_noisy_in_training_and_hard_in_play(learner):
    team = learner("bustle", "dial", channel=Channel(vector=2), dru_sigma=2.0, dru_start=1.0)
    inbox = team.collect().played.inbox
    assert 0.3 < inbox[inbox[..., 0] == 1][:, 1:].abs().mean() < 0.9
    worlds = team.policy.make_worlds(8)
    _, messages = team.policy.team(worlds).act(worlds.reset(0))
    assert set(messages.flat) == {-1, 1}


@pytest.mark.parametrize(("value_clip", "error"), [(None, 1.0), (0.5, 2.5**2), (5.0, 1.0)])
def test_the_value_clip_takes_the_worse_of_two_errors(learner, value_clip, error):
    team = learner("bustle", silent=True, value_clip=value_clip)
    played = (rollout := team.collect()).played
    values = team.algorithm.critic(played).detach()
    targets = Targets(torch.zeros_like(values), returns=values + 1, old_values=values - 2)
    assert team.algorithm._update(rollout, targets, 0.0)["value_loss"] == pytest.approx(error)


@pytest.mark.parametrize(("advantage", "gain"), [(1.0, 1.2), (-1.0, -2.0)])
def test_the_ratio_is_clipped_only_where_that_gains_less(learner, advantage, gain):
    team = learner("bustle", silent=True, clip=0.2)
    played = (rollout := team.collect()).played
    played.log_prob -= torch.tensor(2.0).log()
    ones = torch.ones_like(played.reward)
    stats = team.algorithm._update(rollout, Targets(advantage * ones, ones, ones), 0.0)
    assert -stats["policy_loss"] == pytest.approx(gain, abs=1e-4)
    assert stats["clip_fraction"] == 1
    assert stats["approx_kl"] == pytest.approx(1 - math.log(2), abs=1e-4)


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_each_rate_moves_its_own_weights(learner, optimiser):
    def first_step(**rates):
        sizes = {"hidden": [16, 16], "critic_hidden": [80, 40], "channel": {"vector": 8}}
        team = learner("bustle", "a3c3", optimiser=optimiser, critic="state", **sizes, **rates)
        named = dict(team.algorithm.modules.named_parameters())
        before = {name: weights.detach().clone() for name, weights in named.items()}
        team.learn(team.collect())
        return {name: (named[name] - before[name]).norm().item() for name in named}

    plain = first_step(muon_scale=4.0, message_lr_scale=1.0)
    scaled = first_step(muon_scale=20.0, message_lr_scale=2.0, critic_lr_scale=3.0)
    for name, factor in {
        "0.networks.0.trunk.layers.1.weight": 5 if optimiser == "muon" else 1,
        "0.networks.0.logits.weight": 1,
        "0.networks.0.speaker.2.weight": 2,
        "1.net.1.weight": 3,
    }.items():
        assert scaled[name] == pytest.approx(factor * plain[name], rel=1e-2), name
