"""`turn.agent` and `turn.senders`, in acting, in an update, for one actor and in an export."""

import json

import numpy as np
import pytest
import torch

from marl_comm import Channel, parts
from marl_comm.baselines import export_team, train
from marl_comm.testing import check_baseline

pytestmark = pytest.mark.usefixtures("probes", "named")

BRIEF = {"steps": 64, "num_envs": 4, "rollout": 8, "evaluations": 0, "preset": "plain"}
TOLD = {"communicator": "named", "channel": Channel(vector=2, rounds=1)}


class Named(parts.Communicator):
    """It says a tenth of its number and a tenth of its first sender's, counting from 1."""

    def __init__(self, spec, config, sizes):
        super().__init__(spec, config, sizes)
        self.speaker = self.message_layer(sizes.state)
        self.reader = parts.linear(1 + sizes.heard, sizes.state)

    def speak(self, state, turn):
        learned = self.speaker(state)
        numbers = 1 + torch.stack([turn.agent, turn.senders[..., 0]], -1)
        return (numbers / 10).atanh() + learned - learned.detach()

    def listen(self, state, inbox, turn):
        turn.extras |= {"agent": turn.agent.unsqueeze(-1), "senders": turn.senders}
        return state + self.reader(inbox.sum(-2))


@pytest.fixture
def named(own_parts):
    parts.register_communicator("named", Named)


@pytest.fixture
def rollout_of(learner, monkeypatch):
    monkeypatch.setattr(learner, "SMALL", {"num_envs": 8, "rollout": 6})

    def collect(channel, **given):
        team = learner("bustle", communicator="named", channel=channel, **given)
        rollout = team.collect()
        return rollout.played, team.net.unroll(rollout).extras

    return collect


@pytest.mark.parametrize(
    ("wiring", "given"),
    [
        ({"rounds": 2}, {}),
        ({"rounds": 0, "delay": 1}, {"sharing": "none"}),
        ({"rounds": 1}, {"memory": "gru"}),
        ({"rounds": 0}, {"memory": "none", "num_envs": 128, "options": {"churn": 0.6}}),
    ],
)
def test_an_update_knows_each_agent_and_the_sender_of_all_that_arrived(rollout_of, wiring, given):
    played, extras = rollout_of(Channel(vector=2, loss=0.3, **wiring), **given)
    present, origin = played.present, played.origin[..., :2]
    assert (extras["agent"][..., 0] == torch.arange(3))[present].all()
    arrived = (origin >= 0) & present.unsqueeze(-1)
    assert arrived.any() and (extras["senders"] == origin)[arrived].all()
    # What they said as they acted is who they are, and a lost message leaves its slot's name.
    assert ((10 * played.inbox[..., :2, 1]).round() - 1 == origin)[arrived].all()
    assert (extras["senders"] == torch.tensor([[1, 2], [0, 2], [0, 1]]))[present].all()


@pytest.mark.parametrize("wiring", [{"nearest": 1}, {"topology": "exponential"}])
def test_a_slot_whose_sender_changes_names_nobody(rollout_of, wiring):
    played, extras = rollout_of(Channel(vector=2, rounds=1, **wiring))
    assert (played.origin >= 0).any() and (extras["senders"] == -1).all()


def test_only_team_mates_have_slots(rollout_of):
    _, extras = rollout_of(TOLD["channel"], unaware={"teams": (0, 1, 0)})
    assert extras["senders"][0, 0].tolist() == [[2, -1], [-1, -1], [0, -1]]


def test_a_run_that_reads_neither_makes_neither(learner):
    assert not learner("bustle", "magic").train(1).net.roster.was_read


def test_an_actor_knows_which_agent_it_is(tmp_path):
    policy = train("bustle", out=tmp_path, options={"churn": 0.0}, **TOLD, **BRIEF)
    env = policy.make_env()
    obs, _ = env.reset(seed=0)
    obs, *_ = env.step({name: policy.actor(name).act(obs[name]) for name in env.agents})
    inboxes = np.array([obs[name][env.layout["inbox"]].reshape(2, 3) for name in env.agents])
    assert (10 * inboxes[..., 1]).round().tolist() == [[2, 3], [1, 3], [1, 2]]


@pytest.mark.slow
def test_an_export_takes_the_agents_index(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    export_team(train("bustle", out=tmp_path / "run", **TOLD, **BRIEF), tmp_path)
    about = json.loads((tmp_path / "team.json").read_text())
    fed = {name: np.ones((2, *p["shape"]), p["type"]) for name, p in about["inputs"].items()}
    session = onnxruntime.InferenceSession(tmp_path / "even.onnx")
    [messages] = session.run(["messages"], fed | {"agent": np.array([2, 0])})
    assert (10 * messages[:, 0, 0, 1:]).round().tolist() == [[3, 1], [1, 2]]


@pytest.mark.slow
def test_reading_them_is_no_leak_and_traces():
    assert check_baseline("mappo", **TOLD).traces
