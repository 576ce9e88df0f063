"""What a run does about NaN, and what it leaves alone."""

import random

import numpy as np
import pytest
import torch

from marl_comm.baselines import load_policy, train
from marl_comm.baselines.config.catalog import baselines
from marl_comm.core.batch import BatchEnv

pytestmark = pytest.mark.usefixtures("probes")

BRIEF = {"steps": 96, "num_envs": 4, "rollout": 4, "hidden": [8], "eval_episodes": 2}
EAGER = {"dqn": {"warmup": 0, "updates_per_step": 1 / 8, "replay_size": 200, "n_step": 1}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "field"),
    [
        *((algo, "reward") for algo in ("mappo", "a3c3", "impala", "dqn", "dial")),
        *((algo, "vector") for algo in ("mappo", "a3c3")),
    ],
)
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(algo, field, tmp_path, monkeypatch):
    saved, updates, step = {}, [], BatchEnv.step

    def spoilt_after_two_rollouts(self, *action):
        shown = step(self, *action)
        if len(updates) == 2 and not saved:
            saved.update({path: path.read_bytes() for path in tmp_path.glob("*.safetensors")})
            getattr(shown, field)[:] = np.nan
        return shown

    monkeypatch.setattr(BatchEnv, "step", spoilt_after_two_rollouts)
    settings = BRIEF | EAGER.get(algo, {}) | {"evaluations": 0, "checkpoint_seconds": 0}
    with pytest.raises(FloatingPointError, match=r"at step 32: .*NaN.* last good checkpoint"):
        train("bustle", algo, out=tmp_path, callbacks=[updates.append], **settings)
    assert len(saved) == 2
    assert all(path.read_bytes() == before for path, before in saved.items())
    assert all(weights.isfinite().all() for weights in load_policy(tmp_path).net.parameters())


@pytest.mark.parametrize("algo", ["mappo", "a3c3", "impala"])
def test_a_run_that_blows_up_says_to_lower_lr(algo, tmp_path):
    with pytest.raises(FloatingPointError, match="Lower lr"):
        train("bustle", algo, out=tmp_path, lr=1e30, evaluations=0, **BRIEF)


def global_generators():
    legacy = np.random.get_state()  # noqa: NPY002
    return random.getstate(), legacy[1].tobytes(), legacy[2:], torch.get_rng_state().tolist()


def test_training_and_play_leave_the_global_generators_alone(tmp_path):
    before = global_generators()
    policy = train("bustle", "ic3net", out=tmp_path, evaluations=1, **BRIEF)
    policy.score(2, agents=4)
    assert global_generators() == before


@pytest.mark.slow
@pytest.mark.parametrize("algo", baselines())
def test_the_seed_alone_decides_the_weights(learner, algo):
    def weights(seed, global_seed):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(global_seed)
            before = global_generators()
            team = learner("bustle", algo, seed=seed, num_envs=2, **EAGER.get(algo, {})).train(2)
            assert global_generators() == before
        return team.weights

    first = weights(seed=1, global_seed=1)
    assert torch.equal(weights(seed=1, global_seed=2), first)
    assert not torch.equal(weights(seed=2, global_seed=1), first)
