"""What befalls the machine counts against no trial."""

import json

import pytest

from marl_comm.baselines import plan_run, tune
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.sweep import local
from marl_comm.baselines.sweep.trainer import TrainerDiedError, train_one
from marl_comm.baselines.tuning.space import search_space

SEARCH = {"steps": 256, "num_envs": 4, "rollout": 4, "eval_episodes": 4, "jobs": 1}
SEARCH |= {"trials": 2, "fresh_seeds": 1}


@pytest.fixture
def troubles(monkeypatch):
    """Trainers work in this process, after meeting the errors that are put in this list."""
    coming = []

    class Trainer:
        def __init__(self, *_):
            pass

        def train(self, folder, tell, until):
            if coming and (error := coming.pop(0)):
                raise error
            return train_one(folder, RuntimeConfig(), tell, until)

        def close(self):
            pass

    monkeypatch.setattr(local, "TrainerProcess", Trainer)
    return coming


def trials(out):
    return json.loads((out / "tune.json").read_text())["trials"]


@pytest.mark.slow
def test_a_search_ends_as_if_nothing_had_happened(troubles, tmp_path):
    whole, out = tune("signal", out=tmp_path / "whole", **SEARCH), tmp_path / "troubled"
    killed = TrainerDiedError("its process died")
    for errors in ([None, OSError("the disk is full")], [MemoryError("none left")], [killed] * 3):
        troubles += errors
        with pytest.raises(OSError, match=f"{errors[-1]}.*the same command goes on"):
            tune("signal", out=out, **SEARCH)
        assert [trial["state"] for trial in trials(out)] == ["running"]
    troubles += [killed, killed]
    assert tune("signal", out=out, **SEARCH).scores == whole.scores
    assert trials(out) == trials(tmp_path / "whole")


def test_a_failed_trial_is_tried_again_by_the_next_call(troubles, tmp_path):
    troubles += [RuntimeError("no licence")] * 2
    with pytest.raises(ValueError, match="every trial failed"):
        tune("signal", out=tmp_path, **SEARCH)
    tune("signal", out=tmp_path, **SEARCH)
    assert [trial["state"] for trial in trials(tmp_path)] == ["finished"] * 2


@pytest.mark.parametrize("algo", ["a3c3", "impala", "mappo"])
def test_a_search_may_try_either_optimiser(algo):
    assert set(search_space(plan_run("signal", algo))["optimiser"]["choices"]) == {"adam", "muon"}
