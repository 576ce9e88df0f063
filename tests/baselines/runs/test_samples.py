"""Files that were written in each format must go on working."""

import shutil
from pathlib import Path

import pytest

from marl_comm.baselines import load_policy, train
from marl_comm.baselines.config.plan import check_agrees
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.sweep.grid import read_sweep

SAMPLES = Path(__file__).with_name("samples")
TAGGED = [f"run_{version}_finished{tag}" for version in (2, 3, 4) for tag in ("", "@best", "@2880")]


@pytest.mark.parametrize("name", ["run_1_finished", *TAGGED])
def test_a_finished_run_opens_and_its_team_still_talks(name):
    policy = load_policy(SAMPLES / name)
    assert policy.score(200)["success"].mean() > 0.9
    assert policy.score(200, channel=policy.channel.replace(loss=1.0))["success"].mean() < 0.65
    assert RunFolder(policy.folder).finished


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_half_trained_run_resumes(version, tmp_path):
    run = shutil.copytree(SAMPLES / f"run_{version}_half", tmp_path / "run")
    assert train(out=run, resume=True).score(200)["success"].mean() > 0.9
    rows, stored = (read_csv(f / "metrics.csv") for f in (run, SAMPLES / f"run_{version}_finished"))
    assert [row["steps"] for row in rows] == [row["steps"] for row in stored]
    assert rows[:30] == stored[:30]  # the later ones may differ in last bits between machines


def test_the_config_still_names_that_run():
    request, folder = Request.from_file(SAMPLES / "config_1.toml"), SAMPLES / "run_1_finished"
    check_agrees(request, RunFolder(folder).plan(), folder)
    assert (request.seed, request.max_cycles, request.settings["value_clip"]) == (1, 5, None)


def test_the_sweep_still_names_the_same_folders():
    assert [run.name for run in read_sweep(SAMPLES / "sweep_1.toml")] == [
        "signal-a3c3-channel.loss=0.5-0",
        "signal-a3c3-channel.loss=0.5-1",
        "signal-a3c3-silent-0",
        "signal-a3c3-silent-1",
        "words/signal-mappo-channel.symbols=3,hidden=4x4,max_cycles=5,task.values=2-2",
        "words/signal-mappo-channel.noise=0.1,channel.vector=2,hidden=4x4,max_cycles=5,task.values=2-2",
    ]
