"""An iteration can be traced, and one that cannot is told why. `batched/` runs the traces."""

import inspect

import pytest
import torch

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
