"""No run trains with a part that goes round the channel, and no honest part is refused."""

import random
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn

from marl_comm import parts
from marl_comm.baselines import plan_run, run_sweep, train, tune
from marl_comm.baselines.config.catalog import catalog_entries
from marl_comm.baselines.config.compose import make_config
from marl_comm.baselines.leaks import finding
from marl_comm.baselines.models.networks import InboxNetwork

pytestmark = pytest.mark.usefixtures("own_parts")

RUN = {"communicator": "mine", "sharing": "all", "preset": "plain", "channel": {"vector": 4}}


class Honest(parts.Communicator):
    memory_size = 3

    def __init__(self, spec, config, sizes):
        super().__init__(spec, config, sizes)
        self.voice = self.message_layer(sizes.state)
        self.ear = parts.linear(1 + sizes.heard + self.memory_size, sizes.state)
        self.gate = nn.Parameter(torch.zeros(()))
        self.norm, self.dropout = nn.BatchNorm1d(sizes.state), nn.Dropout(0.5)
        self.rng, self.kept = np.random.default_rng(), 0.0
        self.register_buffer("mean", torch.zeros(sizes.state))

    def speak(self, state, turn):
        return self.voice(state)

    def listen(self, state, inbox, turn):
        state = state + self.ear(torch.cat([inbox.sum(-2), turn.memory], -1))
        return self.more(state, inbox, turn)

    def more(self, state, inbox, turn):
        return state


def into_memory(self, state, inbox, turn):
    turn.memory = state.mean(-2, keepdim=True).expand_as(state)[..., :3]
    return state


def from_the_last_move(self, state, inbox, turn):
    kept, self.kept = self.kept, state.detach().mean()
    return state + kept


def dropped_messages(self, state, inbox, turn):
    lost = 1 - inbox[..., 0, :1]
    return state + lost * self.voice(state).roll(1, -2)[..., :1]


def running_mean(self, state, inbox, turn):
    if self.training:
        self.mean.lerp_(state.detach().flatten(0, -2).mean(0), 0.1)
    return state - self.mean


def running_mean_of_views(self, state, inbox, turn):
    if self.training:
        self.mean = 0.9 * self.mean + 0.1 * turn.obs.mean()
    return state - self.mean


def attention(self, state, inbox, turn):
    return (state @ state.mT).softmax(-1) @ state


LEAKS = {
    "mean": lambda self, x, *_: x + x.mean(-2, keepdim=True),
    "detached maximum": lambda self, x, *_: x + x.detach().amax(-2, keepdim=True),
    "worlds": lambda self, x, *_: x - x.mean(0),
    "attention": attention,
    "batch statistics": lambda self, x, *_: nn.functional.batch_norm(
        x.flatten(0, -2), None, None, training=True
    ).view_as(x),
    "zero gate": lambda self, x, *_: x + self.gate.relu() * x.flip(-2),
    "other zero gate": lambda self, x, *_: x + (-self.gate).relu() * x.flip(-2),
    "torch's training": lambda self, x, *_: x + self.training * x.flip(-2),
    "training": lambda self, x, _, turn: x + turn.training * x.flip(-2),
    "play": lambda self, x, _, turn: x + (not turn.training) * x.flip(-2),
    "early": lambda self, x, *_: x + (self.progress < 0.5) * x.flip(-2),
    "second round": lambda self, x, _, turn: x + turn.round * x.flip(-2),
    "inboxes": lambda self, x, inbox, _: x + inbox.flip(-3).sum(-2)[..., 1:2],
    "views": lambda self, x, _, turn: x + turn.obs.flip(-2).sum(-1, keepdim=True),
    "memory": into_memory,
    "last move": from_the_last_move,
    "dropped": dropped_messages,
    "under noise": lambda self, x, *_: x.flip(-2) + self.rng.normal(),
    "under statistics": lambda self, x, *rest: (
        running_mean(self, x, *rest) + self.training * x.flip(-2)
    ),
}
HONEST = {
    "plain": Honest.more,
    "dropout": lambda self, x, *_: self.dropout(x),
    "global noise": lambda self, x, *_: x + torch.randn_like(x) + random.random(),
    "own noise": lambda self, x, *_: x + self.rng.normal(),
    "batch norm": lambda self, x, *_: self.norm(x.flatten(0, -2)).view_as(x),
    "running mean": running_mean,
    "running mean of views": running_mean_of_views,
    "stable softmax": lambda self, x, *_: (x - x.max()).softmax(-1),
    "shortcut": lambda self, x, inbox, _: x + inbox[..., 0, :1] if inbox.any() else x,
    "for a loss": lambda self, x, _, turn: turn.extras.update(target=x.flip(-2)) or x,
}


def register(**methods):
    parts.register_communicator("mine", type("Mine", (Honest,), methods))


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_refused_before_the_folder_is_made(name, tmp_path):
    register(more=LEAKS[name])
    given = RUN | {"channel": {"vector": 4, "rounds": 2 * (name == "second round")}}
    with pytest.raises(ValueError, match="communicator mine goes round the channel") as refusal:
        train("reference", out=tmp_path / "run", steps=64, **given)
    assert "\n" not in str(refusal.value) and not (tmp_path / "run").exists()


@pytest.mark.parametrize("rounds", [0, 2])
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_part_is_planned(name, rounds, monkeypatch):
    monkeypatch.setattr(finding, "suppress", lambda _: torch.no_grad())  # nor passed for failing
    register(more=HONEST[name])
    plan = plan_run("reference", **RUN | {"channel": {"vector": 4, "rounds": rounds}})
    assert plan.config.communicator == "mine"


@pytest.mark.parametrize("algo", catalog_entries())
def test_every_built_in_method_goes_through_the_check(algo, monkeypatch):
    monkeypatch.setattr(finding, "suppress", lambda _: torch.no_grad())
    plan = plan_run("junction_easy", algo, preset="plain")
    assert finding.find_leak(plan.env, plan.config, for_losses=True) is None


def test_a_leak_in_speaking_is_named():
    register(speak=lambda self, state, turn: self.voice(state + state.flip(-2)))
    with pytest.raises(ValueError, match="what speak gives an agent"):
        plan_run("reference", **RUN)


def test_networks_that_share_a_blackboard_are_refused():
    board = {}

    def speak(self, state, turn):
        board[id(self)] = state
        return self.voice(state)

    def more(self, state, inbox, turn):
        return sum(theirs for theirs in board.values() if theirs.shape == state.shape)

    register(speak=speak, more=more)
    with pytest.raises(ValueError, match="goes round the channel"):
        plan_run("reference", **RUN | {"sharing": "none"})


@pytest.mark.parametrize("leaks", [False, True])
def test_a_part_that_takes_only_real_views_is_checked_on_those(leaks):
    class Picky(parts.Encoder):
        size = property(lambda self: self.spec.view_size)

        def forward(self, obs):
            assert ((obs == 0) | (obs == 1)).all()
            return obs.flip(-2) if leaks else obs

    parts.register_encoder("picky", Picky)
    plan = plan_run("signal", sharing="all", preset="plain")
    config = make_config(plan.config.as_dict() | {"encoder": "picky"})
    assert bool(finding.find_leak(plan.env, config)) == leaks


@pytest.mark.parametrize("looks_ahead", [False, True])
def test_a_network_that_unrolls_may_look_back_but_not_ahead(looks_ahead):
    class Summing(InboxNetwork):
        def listen(self, state, inbox, turn):
            state = super().listen(state, inbox, turn)
            if turn.entered is None:
                return state
            return state.flip(0) if looks_ahead else state.cumsum(0)

    parts.register_network("summing", Summing)
    refusal = pytest.raises(ValueError, match="in an update, what listen gives")
    with refusal if looks_ahead else nullcontext():
        plan_run("reference", network="summing", memory="gru", preset="plain")


def test_sweeps_and_searches_refuse_it_too(tmp_path):
    register(more=LEAKS["mean"])
    settings = {"communicator": "mine", "sharing": "all"}
    with pytest.raises(ValueError, match="goes round the channel"):
        run_sweep({"task": "reference", "settings": settings}, tmp_path / "sweep")
    with pytest.raises(ValueError, match="goes round the channel"):
        tune("reference", out=tmp_path / "search", **RUN)
    assert not list(tmp_path.iterdir())


def test_the_check_leaves_the_global_generators_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    register(more=HONEST["global noise"])
    before = states()
    plan_run("reference", **RUN)
    assert states() == before
