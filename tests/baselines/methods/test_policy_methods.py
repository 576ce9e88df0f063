"""What defines CommNet, TarMAC, MAGIC, SchedNet and CACL, and that each works on any channel."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from marl_comm import Channel, parts
from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.models.forward import ForwardPass

pytestmark = pytest.mark.usefixtures("probes")

STILL = {"agents": 4, "churn": 0.0}
METHODS = {
    "tarmac": {"communicator": "tarmac", "key_size": 2},
    "magic": {},
    "commnet": {},
    "commformer": {},
    "schednet": {},
    "mappo": {"losses": ["cacl"]},
}
CASES = {
    "no rounds": {"channel": Channel(vector=4, capacity=2, delay=1, noise=0.1)},
    "words": {"channel": Channel(symbols=3, length=2, rounds=3, cost=0.1, flip=0.1, capacity=9)},
    "addressed": {"channel": Channel(vector=4, rounds=2, addressed=True, loss=0.3, jumble=0.3)},
    "pixels": {"channel": {"rounds": 1}, "options": {"pixels": True, "continuous": True}},
    "vtrace": {"channel": Channel(vector=4, rounds=1, nearest=1), "update": "vtrace"},
    "qmix": {"channel": Channel(vector=4, rounds=2, capacity=1), "update": "qmix"},
    "silent": {"silent": True},
}


def turn_with(noise, exchange=0):
    nothing = noise[..., :0]
    return parts.Turn(nothing, nothing, nothing, noise, nothing, round=exchange)


def random_inbox(rows, slots, width):
    generator = torch.Generator().manual_seed(0)
    messages = 2 * torch.rand(rows, slots, width, generator=generator) - 1
    return torch.randn(rows, 16, generator=generator), F.pad(messages, (1, 0), value=1.0)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("algo", METHODS)
def test_a_method_learns_on_any_channel_and_by_any_update(team_of, algo, case):
    team = team_of(algo, **METHODS[algo], **CASES[case])
    team.collect()
    rollout, before = team.collect(), team.weights.clone()
    if case != "qmix":
        present = rollout.played.present
        again = team.log_probs(rollout)
        assert_close(again[present], rollout.played.log_prob[present], atol=1e-4, rtol=0)
    with torch.random.fork_rng(devices=[]):
        assert np.isfinite(list(team.learn(rollout).values())).all()
    assert not torch.equal(team.weights, before)


@pytest.mark.parametrize(
    ("algo", "given", "cause"),
    [
        ("magic", {"settings": {"update": "dqn"}, "channel": {"symbols": 3}}, "words as actions"),
        ("magic", {"settings": {"reader": "mean"}}, "makes no use of the setting reader"),
        ("tarmac", {"channel": {"vector": 4, "rounds": 1}}, "a key of"),
        ("mappo", {"settings": {"losses": ["priority"]}}, "the SchedNet communicator"),
        ("mappo", {"settings": {"losses": ["cacl"]}, "channel": {"vector": 1}}, "widen the"),
    ],
)
def test_what_cannot_work_is_refused_up_front(algo, given, cause):
    with pytest.raises(ValueError, match=cause):
        make_plan(Request(task="bustle", algo=algo, **given))


def test_tarmac_has_its_communicator_only_with_rounds():
    plans = [
        make_plan(Request(task="bustle", algo="tarmac", channel={"rounds": r})) for r in (0, 1)
    ]
    assert [plan.config.communicator for plan in plans] == [None, "tarmac"]


def test_tarmac_reads_the_value_whose_signature_fits_the_query(team_of):
    team = team_of("tarmac", channel=Channel(vector=4, rounds=2), key_size=2)
    tarmac, (state, inbox) = team.net.networks[0].communicator, random_inbox(8, 2, 4)
    tarmac.attention.query.weight.data.zero_()
    tarmac.own.weight.data.zero_()
    inbox[..., 1:3] = torch.eye(2)
    for wanted in range(2):
        tarmac.attention.query.bias.data.copy_(200 * torch.eye(2)[wanted])
        heard = inbox.clone().requires_grad_()
        tarmac.listen(state, heard, turn_with(state)).sum().backward()
        of_values = heard.grad[..., 3:].abs().sum((0, 2))
        assert of_values[wanted] > 0.1 and of_values[1 - wanted] < 1e-6


def test_tarmac_passes_on_in_the_second_round_what_it_heard_in_the_first(team_of):
    team = team_of("tarmac", channel=Channel(vector=6, rounds=2), options=STILL)
    frame = team.collect().played[0]
    unheard = frame.inbox.clone()
    unheard[:, :, : team.net.spec.slots] = 0
    said = [team.net(own).message_logits for own in (frame, frame.replace(inbox=unheard))]
    first, second = (said[0] - said[1]).abs().chunk(2, -1)
    assert first.max() == 0 and second.amax(-1).min() > 1e-3
    three = team_of("tarmac", channel=Channel(vector=6, rounds=3), options=STILL)
    own, other = (t.net.networks[0].communicator.state_dict() for t in (team, three))
    assert own.keys() == other.keys()


def test_commnet_hears_the_mean_of_what_arrived_through_a_tanh(team_of):
    commnet = team_of("commnet", channel={"rounds": 2}).net.networks[0].communicator
    state, inbox = random_inbox(8, 3, 16)
    inbox[:, 2] = 0
    one = inbox[:, :2].mean(1, keepdim=True)
    after = commnet.listen(3 * state, inbox, turn_with(state))
    assert_close(after, commnet.listen(3 * state, one, turn_with(state)))
    assert not torch.allclose(after, commnet.listen(3 * state, inbox[:, :1], turn_with(state)))
    assert after.abs().max() <= 1


def test_magic_draws_a_hard_graph_in_each_round_from_what_arrived(team_of):
    team = team_of("magic", channel={"loss": 0.3}, options=STILL, num_envs=32)
    rollout = team.collect()
    extras = team.net.unroll(rollout).extras
    edges = torch.cat([extras["edges_0"], extras["edges_1"]], -1)
    arrived = rollout.played.inbox[..., 0] == 1
    assert edges.unique().tolist() == [0, 1]
    assert not edges[~arrived].any() and 0.5 < edges[arrived].mean() < 0.99


def test_magic_hears_along_open_edges_only_and_learns_of_closed_ones(team_of):
    magic = team_of("magic", options=STILL).net.networks[0].communicator
    state, inbox = random_inbox(8, 3, 16)
    edge = magic.schedulers[0].edge
    edge.weight.data.zero_()
    edge.bias.data.zero_()
    noise = torch.tensor([1.0, -1.0, 1.0]).expand(8, 3).clone().requires_grad_()
    after = magic.listen(state, inbox, turn_with(noise))
    for slot, heeded in enumerate([True, False, True]):
        other = inbox.clone()
        other[:, slot, 1:] *= -1
        assert torch.allclose(magic.listen(state, other, turn_with(noise)), after) != heeded
    after.sum().backward()
    assert (noise.grad != 0).all()


@pytest.mark.parametrize("capacity", [1, 2])
def test_schednet_gives_the_medium_to_the_highest_priorities(team_of, capacity):
    played = team_of("schednet", channel={"capacity": capacity}, options=STILL).collect().played
    heard = (played.origin.flatten(2).unsqueeze(-1) == torch.arange(4)).any(2)
    highest = played.priority[..., 0].argsort(-1, descending=True).argsort(-1) < capacity
    assert torch.equal(heard, highest)
    assert heard.any(0).any(0).all()


@pytest.mark.parametrize("history", [True, False])
def test_schednet_favours_whoever_was_crowded_out_earlier_in_the_move(team_of, history):
    given = {"channel": {"rounds": 2}, "options": STILL | {"agents": 2}, "num_envs": 64}
    played = team_of("schednet", schedule_history=history, **given).collect().played
    both_were_heard = played.inbox[..., 0].any(-1).all(-1).float().mean()
    assert both_were_heard > 0.9 if history else both_were_heard < 0.7


def test_schednet_explores_only_in_training(team_of):
    team = team_of("schednet", options=STILL)
    frame = team.collect().played[0]
    for training in (True, False):
        moves = (
            ForwardPass(team.net, frame, sign * frame.noise, training=training) for sign in (1, -1)
        )
        assert torch.equal(*(move.speak().priority for move in moves)) != training


@pytest.mark.slow
@pytest.mark.parametrize("losses", [["priority"], []])
def test_schednet_learns_by_its_critic_that_whoever_sees_should_speak(learner, team_of, losses):
    """Guessing scores a third, and so a seer that is heard half of the time two thirds at most."""
    settings = {"num_envs": 128, "rollout": 2, "minibatches": 1, "options": {"seer": 0}}
    team = learner("probe", "schednet", losses=losses, **settings).train(120)
    played = team.collect().played
    seer_wins = (played.origin[:, :, 1] == 0).float().mean()
    assert (seer_wins > 0.9 and team.success() > 0.9) if losses else 0.3 < seer_wins < 0.7


def test_schednet_sets_each_agent_against_its_own_team_alone(team_of):
    team = team_of("schednet", options=STILL, unaware={"teams": (0, 1, 0, 1)})
    played = team.collect().played
    bar = team.algorithm.losses["priority"]._bar(played.priority)
    assert torch.equal(bar, played.priority[:, :, [2, 3, 0, 1]])


def supervised_contrastive(messages, batch, teams, window, temperature):
    """Equation 1 of Lo et al. (2024), message by message."""
    places = [tuple(place) for place in batch.active.nonzero().tolist()]
    units = F.normalize(torch.stack([messages[place] for place in places]), dim=-1)
    log_shares = (units @ units.T / temperature).fill_diagonal_(-torch.inf).log_softmax(1)
    terms = {}
    for (i, (t, env, agent)), (j, (u, other, mate)) in itertools.permutations(enumerate(places), 2):
        near = env == other and teams[agent] == teams[mate] and abs(t - u) <= window
        if near and not batch.ended[min(t, u) : max(t, u), env].any():
            terms.setdefault(i, []).append(-log_shares[i, j])
    return torch.stack([torch.stack(own).mean() for own in terms.values()]).mean()


@pytest.mark.parametrize(("window", "teams"), [(0, (0, 0, 0)), (2, (0, 1, 0)), (50, (0, 0, 0))])
def test_cacl_is_the_contrastive_loss_over_a_window_of_one_episode(team_of, window, teams):
    given = {"losses": ["cacl"], "cacl_window": window, "cacl_samples": 99, "num_envs": 3}
    team = team_of("mappo", channel=Channel(vector=4), rollout=9, unaware={"teams": teams}, **given)
    rollout = team.collect()
    output, batch = team.net.unroll(rollout), rollout.played
    assert batch.ended[:-1].any() and not batch.active.all()
    with torch.random.fork_rng(devices=[]):
        loss = team.algorithm.losses["cacl"](output, batch)
    assert_close(loss, supervised_contrastive(output.messages, batch, teams, window, 0.1))


def test_cacl_draws_a_world_s_messages_together_and_others_apart(team_of):
    team = team_of("mappo", channel=Channel(vector=4), losses=["cacl"], options=STILL, rollout=1)
    rollout = team.collect()
    output, loss = team.net.unroll(rollout), team.algorithm.losses["cacl"]
    messages = output.messages.detach().requires_grad_()
    with torch.random.fork_rng(devices=[]):
        for _ in range(100):
            value = loss(dataclasses.replace(output, messages=messages), rollout.played)
            messages.data -= 0.5 * torch.autograd.grad(value, messages)[0]
    units = F.normalize(messages[0], dim=-1)
    cosines = torch.einsum("eac,fbc->efab", units, units).mean((2, 3))
    assert cosines.diagonal().min() > 0.9 and cosines.mean() < 0.3
