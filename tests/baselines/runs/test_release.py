"""Runs that each release wrote, for every update, memory, reader and kind of message."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from torch.testing import assert_close

from marl_comm.baselines import load_policy, train
from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.algorithms.qmix import QMIX
from marl_comm.baselines.rollout import collector

SAMPLES = Path(__file__).with_name("samples")
CASES = sorted(path.parent for path in SAMPLES.glob("release_*/*/play.npy"))
play = runpy.run_path(SAMPLES / "write_release.py")["play"]


@pytest.fixture(params=CASES, ids=lambda case: f"{case.parent.name}-{case.name}")
def case(request, monkeypatch):
    monkeypatch.syspath_prepend(SAMPLES)  # for outside_envs.py
    return request.param


def task_of(case):
    return json.loads((case / "half/run.json").read_text())["task"]


def team(case, name):
    return load_policy(case / name, trust=task_of(case))


@pytest.mark.slow
def test_a_finished_run_acts_as_it_did(case):
    assert_close(play(team(case, "finished")), np.load(case / "play.npy"), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("schednet", "schedule_history", False),
        ("ndq", "centre_values", False),
        ("maic", "sparsity_weight", 0.001),
        ("masia_ppo", "foresight_weight", 0.1),
    ],
)
def test_a_run_keeps_the_value_that_it_ran_under_where_a_default_has_changed(name, setting, value):
    assert getattr(team(SAMPLES / "release_3" / name, "finished").plan.config, setting) == value


@pytest.fixture
def in_the_releases_order(monkeypatch):
    """The first three drew each update's minibatch at random, and noise call by call, which leads
    to other weights."""

    def passes(self, held, count=None):
        for _ in range(self.config.epochs):
            yield from (held[index] for index in self.rng.permutation(len(held))[:count])

    def from_replay(self, fresh):
        self.replay = (self.replay + fresh)[-self.config.replay_rollouts * len(fresh) :]
        return passes(self, self.replay, len(fresh))

    def draw(self, steps, mode):
        calls = self.net.spec.channel.calls
        each = range(self.state.call, calls * (steps + 1))
        return [self._noise(call % calls, 1, mode) for call in each]

    monkeypatch.setattr(collector.Collector, "draw", draw)
    monkeypatch.setattr(collector, "each_call", lambda drawn, _: iter(drawn))
    monkeypatch.setattr(Algorithm, "passes", passes)
    monkeypatch.setattr(QMIX, "to_learn_from", from_replay)


@pytest.mark.slow
def test_a_half_trained_run_resumes_to_the_weights_that_it_had(case, tmp_path, request):
    if case.parent.name in ("release_1", "release_2", "release_3"):
        request.getfixturevalue("in_the_releases_order")
    resumed = train(
        task_of(case), out=shutil.copytree(case / "half", tmp_path / "run"), resume=True
    )
    half, finished = (team(case, name).net.state_dict() for name in ("half", "finished"))
    assert max((half[name] - finished[name]).abs().max() for name in half) > 0.01
    assert_close(resumed.net.state_dict(), finished, atol=5e-4, rtol=0)


@pytest.mark.usefixtures("in_the_releases_order")
def test_an_old_outside_run_resumes_by_the_options_that_began_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SAMPLES)
    case = SAMPLES / "release_2/outside_gauge"
    run = shutil.copytree(case / "half", tmp_path / "run")
    with pytest.raises(ValueError, match="read_images"):
        train(task_of(case), out=run, resume=True, options={"read_images": False})
    resumed = train(task_of(case), out=run, resume=True, options={"read_images": True})
    assert_close(
        resumed.net.state_dict(), team(case, "finished").net.state_dict(), atol=5e-4, rtol=0
    )
