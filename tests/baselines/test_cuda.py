"""Training on a GPU, where there is one."""

import pytest
import torch

from marl_comm.baselines import load_policy, train
from marl_comm.baselines.config.catalog import baselines

pytestmark = [
    pytest.mark.usefixtures("probes"),
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device"),
]

BRIEF = {"steps": 4096, "num_envs": 32, "rollout": 8, "evaluations": 1, "eval_episodes": 4}
PARTS = [
    ("geo_basic", "mappo", {"options": {"observation": "pixels"}, "memory": "lstm", "stack": 2}),
    ("geo_basic", "mappo", {"options": {"control": "continuous"}, "critic_moves": True}),
    ("geo_basic", "dqn", {"options": {"observation": "pixels"}, "replay_size": 2048}),
    ("hidden_reward", "a3c3", {"critic": "pooled", "channel": {"jumble": 0.5, "delay": 1}}),
    ("signal+hidden_reward", "impala", {}),
]


@pytest.mark.parametrize(
    ("task", "algo", "parts"), [("signal", a, {}) for a in baselines()] + PARTS
)
def test_a_team_trains_on_cuda_and_plays_on_the_cpu(tmp_path, task, algo, parts):
    train(task, algo, out=tmp_path, device="cuda", max_cycles=20, **BRIEF, **parts)
    policy = load_policy(tmp_path)
    assert all(weights.is_cpu and weights.isfinite().all() for weights in policy.net.parameters())
    assert len(policy.score(4)["return"]) == 4


@pytest.mark.parametrize("devices", [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_learns_to_talk_across_a_stop_and_a_change_of_device(tmp_path, devices):
    def stop_half_way(status):
        if status.steps > status.total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("signal", out=tmp_path, device=devices[0], checkpoint_seconds=0, report=stop_half_way)
    policy = train(out=tmp_path, resume=True, device=devices[1])
    assert policy.score(500)["success"].mean() > 0.8
