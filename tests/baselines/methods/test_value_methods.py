"""What defines each of the methods that stand on QMIX, and that each works wherever it is put."""

import itertools

import numpy as np
import pytest
import torch

from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.losses.state_prediction import StateDecoder
from marl_comm.baselines.models.inputs import Observation, Recollection
from marl_comm.baselines.models.noise import Mode, draw_noise
from marl_comm.baselines.models.step import State, step

pytestmark = pytest.mark.usefixtures("probes")

METHODS = ("ndq", "maic", "masia", "expocomm")
STILL = {"agents": 4, "churn": 0.0, "stop": 0.0}  # nobody leaves
FAULTS = {"loss": 0.3, "noise": 0.1, "jumble": 0.2, "delay": 1, "cost": 0.01}
PLAY = Mode(training=False, greedy=False, epsilon=0.0)


def moment(team):
    """One step of play, as [env, agent, ...]."""
    return team.collect().played[1]


@torch.no_grad()
def sent_in_play(net, batch):
    """The last exchange's messages, as [env, agent, address, number]."""
    team, rng = batch.present.shape, np.random.default_rng(0)
    state = State(Recollection.blank(net, team[0])._replace(previous=batch.previous))
    for call, inbox in enumerate(batch.inbox.roll(net.spec.slots, -2).chunk(net.exchanges, -2)):
        seen = Observation(batch.obs, inbox, batch.mask)
        decision, state = step(net, state, seen, draw_noise(net, rng, team, call, PLAY), PLAY)
    return decision.sends.message.unflatten(-1, (net.addresses, -1)).numpy()


def descend(team, name, rollout, steps=40):
    """Train on one auxiliary loss alone, and give its first and last values."""
    loss, values = team.algorithm.losses[name], []
    for _ in range(steps):
        term = loss(team.net.unroll(rollout), rollout.played).mean()
        team.algorithm.optimiser.apply(team.algorithm.optimiser.gradient(term), 0.01)
        values.append(term.item())
    return values[0], values[-1]


def reaches_a_speaker(team, name, rollout, layer):
    """Whether a loss of the listeners has a gradient at that layer of a speaker."""
    term = team.algorithm.losses[name](team.net.unroll(rollout), rollout.played).mean()
    weight = getattr(team.net.networks[0].communicator, layer).weight
    return bool(torch.autograd.grad(term, weight, materialize_grads=True)[0].any())


def test_ndq_draws_a_gaussian_message_for_each_listener(learner):
    team = learner("bustle", "ndq", options=STILL, num_envs=32, prior_sigma=0.2).shake()
    rollout = team.collect()
    means = team.net.unroll(rollout).message_logits.detach()
    gaps = (rollout.played.message.atanh() - means)[means.abs() < 2]
    assert abs(gaps.mean()) < 0.02
    assert gaps.std() == pytest.approx(0.2, rel=0.1)
    first, second, _ = means.chunk(3, -1)
    assert not torch.allclose(first, second, atol=0.1)


def test_ndq_falls_silent_in_play_once_its_messages_are_near_the_prior(learner):
    team = learner("bustle", "ndq", options=STILL, cut_below=2.0).shake()
    rollout = team.collect()
    batch, cut = rollout.played[1], 2.0 * team.config.prior_sigma
    near = team.net(batch).message_logits.detach().abs().numpy() < cut
    assert 0 < near.mean() < 0.9
    assert np.array_equal(sent_in_play(team.net, batch).reshape(near.shape) == 0, near)
    descend(team, "succinctness", rollout, steps=60)
    assert not sent_in_play(team.net, batch).any()


def test_ndq_reads_a_cut_message_as_the_mean_of_the_prior(learner):
    team = learner("bustle", "ndq", options=STILL).shake()
    batch = moment(team)
    cut, at_the_prior = batch.inbox.clone(), batch.inbox.clone()
    cut[:, :, 0] = at_the_prior[:, :, 0, 1:] = 0
    logits = [team.net(batch.replace(inbox=own)).logits for own in (cut, at_the_prior, batch.inbox)]
    assert torch.equal(logits[0], logits[1])
    assert not torch.equal(logits[0], logits[2])


def test_ndq_trains_a_speaker_to_tell_its_listeners_move(learner):
    team = learner("bustle", "ndq", options=STILL).shake()
    rollout = team.collect()
    assert reaches_a_speaker(team, "expressiveness", rollout, "to_each")
    first, last = descend(team, "expressiveness", rollout)
    assert last < first / 2


def test_maic_adds_each_incentive_to_values_that_nothing_else_heard_changes(learner):
    team = learner("bustle", "maic", options=STILL).shake()
    batch = moment(team)

    def values(*slots):  # 0 to 2 hold announcements, and 3 to 5 incentives
        kept = torch.tensor([slot in slots for slot in range(6)])
        return team.net(batch.replace(inbox=batch.inbox * kept[:, None])).logits

    alone = values()
    assert torch.equal(values(0, 1, 2), alone)
    each = [values(slot) - alone for slot in (3, 4, 5)]
    assert all(own.abs().max() > 0.01 for own in each)
    assert torch.allclose(values(*range(6)), alone + sum(each), atol=1e-4)


@pytest.mark.parametrize(("channel", "changed"), [({}, [1]), ({"nearest": 3}, [0, 1, 2])])
def test_maic_models_a_team_mate_from_its_announcement_if_it_knows_whose(learner, channel, changed):
    team = learner("bustle", "maic", options=STILL, channel=channel).shake()
    rollout = team.collect()
    before = team.net.unroll(rollout).extras["mates"]
    rollout.frames.inbox[..., 1, 1:] += 1
    gaps = (team.net.unroll(rollout).extras["mates"] - before).abs().unflatten(-1, (3, -1))
    assert gaps.amax((0, 1, 2, 4)).nonzero().flatten().tolist() == changed


def test_maic_guesses_the_move_of_the_team_mate_at_each_address(learner):
    team = learner("bustle", "maic", options=STILL, mate_size=3)
    rollout, loss = team.collect(), team.algorithm.losses["mate_model"]
    for guess in loss.guess.each:
        guess.weight.data.copy_(20 * torch.eye(3))
    output = team.net.unroll(rollout)
    best = output.logits.masked_fill(~rollout.played.mask, -1e9).argmax(-1)
    # Inbox slots and addresses are in the same order.
    theirs = (
        best.unsqueeze(2).expand(-1, -1, 4, -1).gather(-1, rollout.played.origin[..., :3].long())
    )
    output.extras["mates"] = torch.eye(3)[theirs].flatten(-2)
    assert loss(output, rollout.played) < 1e-3
    output.extras["mates"] = torch.eye(3)[theirs.roll(1, -1)].flatten(-2)
    assert loss(output, rollout.played) > 1


def test_maic_speaks_to_few_in_play_once_its_weights_are_sparse(learner):
    team = learner("bustle", "maic", options=STILL)
    rollout = team.collect()
    listeners = [sent_in_play(team.net, rollout.played[1]).any(-1).sum(-1).mean()]
    descend(team, "sparsity", rollout)
    listeners += [sent_in_play(team.net, rollout.played[1]).any(-1).sum(-1).mean()]
    assert listeners[0] > 2.5
    assert 1 <= listeners[1] < 1.3


def test_masia_pools_without_regard_to_order_and_takes_only_what_its_gate_lets_in(learner):
    team = learner("bustle", "masia", options=STILL).shake()
    batch = moment(team)
    inboxes = batch.inbox, batch.inbox.roll(1, -2), batch.inbox.roll(1, 0)
    usual, reordered, other = (team.net(batch.replace(inbox=own)).logits for own in inboxes)
    assert torch.allclose(usual, reordered, atol=1e-4)
    assert not torch.allclose(usual, other, atol=1e-2)
    for network in team.net.networks:
        network.communicator.of_own.bias.data[team.config.pooled_size :] = -1e3
    assert torch.equal(team.net(batch).logits, team.net(batch.replace(inbox=inboxes[2])).logits)


@pytest.mark.parametrize("algo", ["masia", "expocomm"])
def test_a_code_learns_to_give_back_the_state(learner, algo):
    team = learner("bustle", algo, options=STILL, rollout=3)
    rollout = team.collect()
    assert reaches_a_speaker(team, "state_prediction", rollout, "speaker")
    first, last = descend(team, "state_prediction", rollout, steps=25)
    assert first == pytest.approx(1, abs=0.1)
    assert last < 0.4


def test_masia_foresees_the_next_code_within_an_agents_episode_only(learner):
    team = learner("bustle", "masia", rollout=12)
    rollout, loss = team.collect(), team.algorithm.losses["foresight"]
    batch, output = rollout.played, team.net.unroll(rollout)
    for change in loss.change.each:
        change[-1].weight.data.zero_()  # it foresees that the code stays
    lives = (batch.entered | ~batch.active).cumsum(0)
    output.extras["code"] = lives.unsqueeze(-1).expand_as(output.extras["code"]).float()
    assert lives.max() > 1
    assert loss(output, batch) == 0
    output.extras["code"] = output.extras["code"] + 2 * torch.arange(12.0).view(-1, 1, 1, 1)
    assert loss(output, batch).item() == pytest.approx(4)


def test_expocomm_carries_news_to_all_in_log_n_exchanges_with_one_slot(learner):
    team = learner("bustle", "expocomm", options=STILL, max_cycles=20).shake()
    rollout = team.collect()
    assert team.net.spec.slots == 1
    obs = rollout.frames.obs.requires_grad_()
    logits = team.net.unroll(rollout).logits

    def informants(t):
        [gradient] = torch.autograd.grad(logits[t, 0, 0].sum(), obs, retain_graph=True)
        return int(gradient[rollout.lag, 0].any(-1).sum())

    assert [informants(t) for t in range(3)] == [1, 2, 4]


def test_the_state_decoder_gives_the_error_of_guesses_that_it_never_makes(learner):
    torch.manual_seed(0)
    decoder = StateDecoder(5, 40, learner("bustle", "expocomm").config)
    for weights in decoder.last.parameters():
        weights.data.normal_()
    code, state = torch.randn(3, 2, 7, 5), torch.randn(3, 2, 40)
    guesses = decoder.last(decoder.hidden(code))
    plain = (guesses - state.unsqueeze(-2)).square().mean(-1)
    assert torch.allclose(decoder(code, state), plain, rtol=1e-4)


PLACES = [
    {"channel": {"rounds": 0} | FAULTS, "update": "ppo"},
    {"channel": {"rounds": 3} | FAULTS, "memory": "gru"},
    {"channel": {"rounds": 1, "nearest": 1}, "update": "a2c"},
    {"channel": {"rounds": 2, "capacity": 1}, "update": "dial"},
    {"silent": True},
]


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "place"), list(itertools.product(METHODS, PLACES)))
def test_it_learns_at_any_rounds_under_any_update_with_faults_and_in_silence(learner, algo, place):
    team = learner("bustle", algo, **place)
    before = team.weights.clone()
    stats = team.learn(team.collect())
    losses = [stats.get(f"{name}_loss") for name in team.config.losses]
    assert all((loss is None) if "silent" in place else loss > 0 for loss in losses)
    assert team.weights.isfinite().all()
    assert not torch.equal(team.weights, before)
    assert team.policy.score(2)["return"].size == 2


@pytest.mark.parametrize("algo", ["maic", "masia", "expocomm"])
def test_it_can_talk_in_words(learner, algo):
    team = learner("bustle", algo, channel={"symbols": 5, "length": 2})
    assert np.isfinite(list(team.learn(team.collect()).values())).all()


BY_DQN = {"update": "dqn", "previous_action": False}
CONTINUOUS = {"options": {"continuous": True}, "settings": {"update": "ppo"}}


@pytest.mark.parametrize(
    ("algo", "given", "cause"),
    [
        ("ndq", {"channel": {"symbols": 4}}, "sends no words"),
        ("ndq", CONTINUOUS, "expressiveness needs discrete moves"),
        ("maic", CONTINUOUS, "mate_model needs discrete moves"),
        ("maic", {"channel": {"addressed": False}}, "set channel.addressed"),
        ("masia", {"settings": {"reader": "concat"}}, "without regard to their order"),
        ("expocomm", {"channel": {"symbols": 4}, "settings": BY_DQN}, "as actions"),
        ("mappo", {"settings": {"losses": ["sparsity"]}}, "what the MAIC communicator leaves"),
    ],
)
def test_what_cannot_work_is_refused(algo, given, cause):
    with pytest.raises(ValueError, match=cause):
        make_plan(Request(task="bustle", algo=algo, **given))
