"""Runs that are given no folder, and commands that are repeated."""

from pathlib import Path

import pytest
import torch

from marl_comm.baselines import plan_run, train
from marl_comm.cli import main

SMALL = {"steps": 64, "num_envs": 4, "rollout": 4, "evaluations": 0}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def folder(**keywords):
    return train("signal", **SMALL | keywords).folder.name


def test_each_call_gets_a_folder_and_resuming_finds_its_own():
    names = [folder(lr=lr) for lr in (0.1, 0.2, 0.2)]
    assert names == ["signal-mappo-0", "signal-mappo-0_2", "signal-mappo-0_3"]
    assert [folder(lr=lr, resume=True) for lr in (0.1, 0.2)] == [names[0], names[2]]
    with pytest.raises(ValueError, match="could both be meant; name one with out="):
        folder(resume=True)
    assert folder(lr=0.3, resume=True) == "signal-mappo-0_4"
    assert folder(lr=0.1, steps=128, resume=True) == names[0]
    assert folder() == folder(resume=True) == "signal-mappo-0_5"
    assert folder(lr=0.3, overwrite=True) == "signal-mappo-0_4"
    with pytest.raises(ValueError, match="name the one to replace"):
        folder(lr=0.4, overwrite=True)


def test_planning_makes_no_folder():
    plan_run("signal", resume=True)
    assert not Path("runs").exists()


def test_an_earlier_stage_gives_its_own_team_again():
    first = train("signal", out="run", resume=True, **SMALL).net.state_dict()
    train(out="run", resume=True, steps=128)
    again = train("signal", out="run", resume=True, **SMALL).net.state_dict()
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert main(["train", "--out", "run", "--resume", "--steps", "64"]) == 0
    with pytest.raises(ValueError, match="has steps = 128, not 32"):
        train(out="run", resume=True, steps=32)


def test_a_refusal_names_keywords_in_python_and_flags_in_a_command(capsys):
    folder(out="run")
    with pytest.raises(ValueError, match=r"resume=True .* overwrite=True") as refusal:
        folder(out="run")
    assert "--" not in str(refusal.value)
    assert main(["train", "signal", "--out", "run"]) == 2
    assert "--resume" in capsys.readouterr().err
