"""An iteration goes through on tensors without values, and its graph learns as it does."""

import dataclasses
import inspect

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from marl_comm import Channel, parts
from marl_comm.baselines.checks.tracing import try_tracing
from marl_comm.baselines.config.catalog import baselines
from marl_comm.baselines.rollout.collector import Collector

pytestmark = pytest.mark.usefixtures("probes", "own_parts")

BRIEF = {"rollout": 3, "max_cycles": 4}
ONCE = {"epochs": 1, "minibatches": 2}
FAULTY = Channel(vector=6, jumble=0.5, delay=1)
PARTS = [
    ("mappo", ONCE | {"entropy_target": 0.5, "critic": "actor", "team_reward": True}),
    ("mappo", {"epochs": 1, "minibatches": 3, "value_clip": 0.2, "normalise": True, "stack": 2}),
    ("mappo", ONCE | {"channel": Channel(symbols=4, rounds=2), "gate": True, "agent_ids": True}),
    ("a3c3", {"options": {"pixels": True}, "memory": "lstm", "layer_norm": True}),
    ("a3c3", {"options": {"continuous": True}, "critic_moves": True, "entropy_target": 0.5}),
    ("a3c3", {"critic": "pooled", "channel": FAULTY, "message_policy": True, "freeze": ["odd"]}),
    ("impala", {"losses": ["cacl", "listening", "reward_prediction"], "reader": "sink_attention"}),
    ("qmix", ONCE | {"target_every": 3, "epsilon_start": 1.0, "action_gap": 0.5}),
]


def tracing(team):
    algorithm = team.algorithm
    return try_tracing(algorithm, Collector(team.worlds, team.net, 0, None, algorithm.state_norm))


@pytest.mark.parametrize("algo", [name for name in baselines() if name != "dqn"])
def test_a_baseline_traces(learner, algo):
    fewer = ONCE if "epochs" in learner("bustle", algo).config.docs() else {}
    found = tracing(learner("bustle", algo, **BRIEF | fewer))
    assert found.traces, str(found)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "settings"), [*PARTS, ("qmix", {"replay_rollouts": 3})])
def test_it_traces_with_other_parts(learner, algo, settings):
    found = tracing(learner("bustle", algo, **BRIEF | settings))
    assert found.traces, str(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "settings"), [*PARTS[:3], PARTS[4], PARTS[-1], ("dial", {}), ("impala", {})]
)
def test_one_graph_of_an_update_serves_a_whole_run(learner, algo, settings):
    """No rate, count or statistic is frozen in it, and the kernels compute what it does."""
    traced, eager = (learner("bustle", algo, **BRIEF | settings) for _ in range(2))
    with torch.device("cpu"):  # as under a trace, `finals` then has a row for every step
        rollouts = [traced.collect() for _ in range(4)]

    def tensors(rollout):
        return [*vars(rollout.frames).values()], [*vars(rollout.finals).values()]

    def update(frames, finals, progress):
        own = {"frames": parts.Batch(*frames), "finals": parts.Batch(*finals)}
        with traced.algorithm.training(progress):
            return traced.learn(dataclasses.replace(rollouts[0], **own), progress)

    graph, before = make_fx(update)(*tensors(rollouts[0]), torch.tensor(0.0)), eager.weights.clone()
    traced.algorithm.load_state_dict(eager.algorithm.state_dict())  # tracing took a step
    for done, rollout in enumerate([eager.collect() for _ in range(4)]):
        with torch.no_grad():
            stats = graph(*tensors(rollouts[done]), torch.tensor(done / 4))
        with eager.algorithm.training(done / 4):
            expected = eager.algorithm.read(eager.learn(rollout, done / 4))
        assert traced.algorithm.read(stats) == pytest.approx(expected, rel=0.02, abs=2e-3)
    assert (eager.weights - before).abs().max() > 5e-3
    assert_close(traced.weights, eager.weights, atol=1e-3, rtol=0)


def reads(self, batch):
    return batch.reward.sum().item()


def branches(self, batch):
    return 1 if batch.ended.any() else 2


def picks(self, batch):
    return batch.reward[batch.active].mean()


def reads_a_weight(self, batch):
    return self.optimiser.weights.tolist()[0]


def draws(self, batch):
    return self.rng.random()


def counts(self, batch):
    self.count += 1
    return self.count


@pytest.mark.parametrize(
    ("habit", "cause"),
    [
        (reads, "reads a tensor"),
        (branches, "reads a tensor"),
        (reads_a_weight, "reads a tensor"),
        (picks, "shape follows the data"),
        (draws, "NumPy's generator"),
        (counts, "'count' is a Python number"),
    ],
)
def test_an_update_that_does_not_trace_is_told_where_and_still_trains(learner, habit, cause):
    class Own(parts.Algorithm):
        count = 0

        def learn(self, rollout, progress):
            batch, output = rollout.played, self.net.unroll(rollout)
            loss = (output.logits - habit(self, batch)).square().mean()
            return self.update(loss, output, batch, progress)

        def state_dict(self):
            return super().state_dict() | {"mine": {"count": self.count}}

    parts.register_algorithm("habitual", Own)
    team = learner("bustle", update="habitual", **BRIEF)
    before = team.weights.clone()
    assert not torch.equal(team.train(2).weights, before)
    found = tracing(team)
    assert not found.traces and cause in str(found)
    if habit is not counts:
        assert f"{__file__}:{inspect.getsourcelines(habit)[1] + 1} " in str(found)


def test_dqn_is_told_of_its_replay(learner):
    found = tracing(learner("bustle", "dqn", **BRIEF))
    assert not found.traces and found.file.endswith("dqn.py")
