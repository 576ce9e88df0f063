"""CUDA's rules on mixing devices, kept on a machine with no GPU."""

import runpy
from pathlib import Path

import pytest
import torch

from marl_comm import Channel
from marl_comm.baselines import load_policy, train
from marl_comm.baselines.algorithms.base import make_algorithm
from marl_comm.baselines.config.catalog import baselines
from marl_comm.baselines.kernels import plain
from marl_comm.baselines.runner.sources import LocalSource

pytestmark = pytest.mark.usefixtures("probes")

FAKE = runpy.run_path(Path(__file__).with_name("fake_cuda.py"))
BRIEF = {"steps": 48, "num_envs": 4, "rollout": 4, "evaluations": 1, "eval_episodes": 2}
EAGER = {"warmup": 0, "replay_size": 256, "batch_size": 4, "updates_per_step": 1 / 16}
FAULTY = Channel(vector=6, jumble=0.5, delay=1)
PARTS = [
    ("a3c3", {"options": {"pixels": True}, "memory": "lstm", "stack": 2, "layer_norm": True}),
    ("a3c3", {"options": {"continuous": True}, "critic_moves": True, "entropy_target": 0.5}),
    ("a3c3", {"critic": "pooled", "channel": FAULTY, "message_policy": True, "freeze": ["odd"]}),
    ("impala", {"critic": "actor", "entropy_target": 0.5, "reader": "sink_attention"}),
    ("a3c3", {"channel": Channel(symbols=5), "losses": ["signalling", "listening"], "gate": True}),
]


@pytest.fixture
def fake_cuda(monkeypatch):
    monkeypatch.setattr(plain, "enabled", False)  # also in a pass backward, which the mode misses
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
    return FAKE["FakeCuda"]()


def test_the_fake_refuses_what_cuda_does(fake_cuda):
    with fake_cuda:
        there, here = torch.ones(3).to("cuda"), torch.ones(3)
        assert (there * torch.tensor(2.0))[here.long()].is_cuda and there.cpu().is_cpu
        for mixed in (torch.add, lambda a, b: torch.cat([a, b]), lambda a, b: b[a.long()]):
            with pytest.raises(RuntimeError, match="same device"):
                mixed(there, here)
        with pytest.raises(TypeError, match="numpy"):
            there[1:].exp().numpy()


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "parts"), [(algo, {}) for algo in baselines()] + PARTS)
def test_a_baseline_plays_and_learns_there(fake_cuda, learner, algo, parts):
    team = learner("bustle", algo, max_cycles=4, **EAGER if algo == "dqn" else parts)
    with fake_cuda:
        algorithm = make_algorithm(team.worlds.spec, team.config, 0, "cuda")
        weights, source = (
            algorithm.optimiser.weights,
            LocalSource(team.plan, team.worlds, algorithm, 0),
        )
        before = weights.clone()
        for _ in range(2):
            experience = source.collect(0.5).experience
            with algorithm.training(0.5):
                algorithm.learn(experience, 0.5)
        assert weights.is_cuda and not torch.equal(weights, before)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "dqn", "qmix"])
def test_a_run_resumes_there_and_plays_on_the_cpu(fake_cuda, tmp_path, algo):
    def stop(status):
        assert all(weights.is_cuda for weights in status.policy.net.parameters())
        status.stop()

    settings = BRIEF | (EAGER if algo == "dqn" else {})
    with fake_cuda:
        train("bustle", algo, out=tmp_path, device="cuda", callbacks=[stop], **settings)
        train(out=tmp_path, resume=True, device="cuda")
    assert len(load_policy(tmp_path).score(2)["return"]) == 2
