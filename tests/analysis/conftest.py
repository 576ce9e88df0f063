import pytest

from marl_comm.baselines import train

TINY = {"steps": 512, "num_envs": 32, "rollout": 4, "minibatches": 1, "evaluations": 0}


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    home = tmp_path_factory.mktemp("runs")
    for seed in range(5):
        train("signal", out=home / "talk" / str(seed), seed=seed, **TINY)
    train("signal", out=home / "silent", silent=True, **TINY)
    train("signal", out=home / "lossy", channel={"loss": 0.5}, **TINY)
    train("signal", out=home / "slow", options={"wait": 3}, memory="gru", **TINY)
    return home
