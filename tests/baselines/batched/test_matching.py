"""A run in a batch learns what it would alone."""

import logging

import pytest
import torch
from torch.testing import assert_close

from marl_comm import Channel, parts
from marl_comm.baselines.batched import card
from marl_comm.baselines.batched.together import UnbatchedError, train_on_card, train_together
from marl_comm.baselines.config.catalog import baselines
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.runner.callbacks import as_callback
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.training import resume_run

pytestmark = pytest.mark.usefixtures("own_parts", "no_slow_loops")

CPU = RuntimeConfig()
FAULTY = Channel(vector=6, jumble=0.5, delay=1)
PARTS = [
    ("mappo", {"entropy_target": 0.5, "critic": "actor", "team_reward": True, "value_clip": 0.2}),
    ("mappo", {"normalise": True, "stack": 2, "freeze": ["odd"], "minibatches": 4}),
    ("mappo", {"channel": Channel(symbols=4, length=2, rounds=2), "gate": True, "agent_ids": True}),
    ("a3c3", {"options": {"continuous": True}, "memory": "lstm", "layer_norm": True}),
    ("a3c3", {"critic": "pooled", "channel": FAULTY, "message_policy": True}),
    ("impala", {"losses": ["cacl", "listening", "reward_prediction"], "reader": "sink_attention"}),
    ("qmix", {"target_every": 3, "epsilon_start": 1.0, "action_gap": 0.5}),
]


def weights(folder):
    return folder.load_checkpoint()["algorithm"]["optimiser"]["weights"]


def assert_alike(folder, other):
    assert folder.finished and other.finished
    assert_close(weights(folder), weights(other), atol=1e-3, rtol=0)
    for row, expected in zip(read_csv(folder.metrics), read_csv(other.metrics), strict=True):
        assert row | {"seconds": 0} == pytest.approx(expected | {"seconds": 0}, rel=0.01, abs=1e-3)


def assert_batch_matches(begun, algo, each):
    together, apart = (
        [begun(f"{way}-{seed}", algo, seed=seed, **own) for seed, own in enumerate(each)]
        for way in ("together", "apart")
    )
    assert train_together(together, CPU) == {}
    for folder, alone in zip(together, apart, strict=True):
        resume_run(alone, CPU, [])
        assert_alike(folder, alone)
    assert (weights(together[0]) - weights(together[1])).abs().max() > 0.05


@pytest.mark.slow
@pytest.mark.parametrize("algo", [name for name in baselines() if name != "dqn"])
def test_three_runs_of_a_baseline_match_the_three_apart(begun, algo):
    each = [{"lr": lr, "gamma": gamma} for lr, gamma in ((0.01, 0.9), (0.003, 0.99), (0.02, 0.5))]
    assert_batch_matches(begun, algo, each)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "settings"), PARTS)
def test_they_match_with_other_parts(begun, algo, settings):
    assert_batch_matches(begun, algo, [settings] * 3)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "impala", "dial"])
def test_runs_may_differ_in_every_real_number(begun, algo, caplog):
    config = begun("usual", algo).plan().config.as_dict()
    reals = {name: x for name, x in config.items() if isinstance(x, float) and x}
    each = [
        {name: x * share for name, x in reals.items()} | {"channel": {"loss": share / 2}}
        for share in (1, 0.8, 0.5)
    ]
    with caplog.at_level(logging.INFO, "marl_comm"):
        assert_batch_matches(begun, algo, each)
    assert "3 runs train as one batch on cpu." in caplog.messages


def test_a_users_update_needs_no_word_of_runs(begun):
    class Own(parts.Algorithm):
        """It keeps a setting, a random projection and a running mean in its own ways."""

        def __init__(self, spec, config, seed, device):
            super().__init__(spec, config, seed, device)
            self.projection, self.mean = torch.randn(spec.num_moves), torch.zeros(())
            gamma = config.gamma
            self.discount = lambda values: gamma * values

        def learn(self, rollout, progress):
            batch, output = rollout.played, self.net.unroll(rollout)
            self.mean = 0.5 * self.mean + batch.reward.mean()
            targets = self.discount(batch.reward) + torch.rand_like(batch.reward) - self.mean
            targets[0, :2] = 3
            guess = torch.nn.functional.dropout(output.logits[..., :3], 0.3) @ self.projection
            loss = (guess - targets).square().mean()
            return self.update(loss, output, batch, progress) | {"loss": loss.detach(), "one": 1}

        def state_dict(self):
            return super().state_dict() | {"mean": self.mean}

        def load_state_dict(self, state):
            super().load_state_dict(state)
            self.mean = state["mean"]

    parts.register_algorithm("own", Own)
    assert_batch_matches(begun, "mappo", [{"update": "own", "gamma": g} for g in (0.2, 0.5, 0.9)])


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "qmix", "tarmac"])
def test_runs_go_from_a_batch_to_alone_and_back(begun, algo):
    def until(steps):
        return [as_callback(lambda status: status.steps >= steps and status.stop(), "on_update")]

    given = {"steps": 90, "evaluations": 2, "snapshot_every": 54}
    folders, alone = (
        [begun(f"{way}-{seed}", algo, seed=seed, **given) for seed in range(2)] for way in "ab"
    )
    assert train_together(folders, CPU, until(36)) == {}
    resume_run(folders[0], CPU, until(54))
    assert train_together(folders, RuntimeConfig(checkpoint_seconds=0)) == {}
    for folder, other in zip(folders, alone, strict=True):
        resume_run(other, CPU, [])
        assert_alike(folder, other)
        assert folder.snapshots() == [54] and folder.best.exists() and folder.curve.exists()


def test_a_run_that_diverges_fails_alone(begun):
    folders = [begun(f"run-{n}", seed=n, reward_scale=x) for n, x in enumerate((1.0, 2.0, 1e38))]
    errors = train_together(folders, CPU)
    assert errors.keys() == {folders[2].path} and not folders[2].finished
    assert "NaN or infinite" in str(errors[folders[2].path])
    resume_run(alone := begun("alone", seed=1, reward_scale=2.0), CPU, [])
    assert_alike(folders[1], alone)


def test_runs_that_cannot_be_traced_are_left_as_they_were(begun):
    folders = [begun(f"run-{seed}", "dqn", seed=seed) for seed in range(2)]
    errors = train_together(folders, CPU)
    assert [type(error) for error in errors.values()] == [UnbatchedError] * 2
    assert not any(folder.checkpoint.exists() for folder in folders)


def test_one_run_takes_a_gpus_way_and_its_callbacks_see_its_team(begun):
    def watcher(seen):
        def note(status):
            seen.append(torch.cat([own.flatten() for own in status.policy.net.parameters()]))

        return [as_callback(note, "on_start", "on_update")]

    traced, eager = [], []
    assert train_on_card(begun("traced"), CPU, watcher(traced))
    resume_run(begun("eager"), CPU, watcher(eager))
    assert len(traced) == 4
    assert_close(traced, eager, atol=1e-3, rtol=0)


def test_a_replay_that_goes_wrong_is_not_trusted(begun, monkeypatch, caplog):
    monkeypatch.setattr(card, "captured", lambda iterate, _: lambda: (iterate(), iterate()))
    assert not train_on_card(folder := begun("run"), CPU, [])
    assert "off the CPU's" in caplog.text and not folder.checkpoint.exists()
