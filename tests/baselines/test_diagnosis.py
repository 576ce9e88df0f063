"""Each finding, on a run that is broken in that way."""

import re

import pytest

from marl_comm.baselines import diagnose, train
from marl_comm.cli import main

from ..adapters.doors import doors

QUICK = {"steps": 60_000, "num_envs": 128, "rollout": 8, "evaluations": 0, "preset": "plain"}
SIGNAL = QUICK | {"channel": {"vector": 4}}


def kinds(task, out, **settings):
    return [finding.kind for finding in diagnose(train(task, out=out, **settings))]


@pytest.mark.slow
def test_a_reward_that_is_never_seen(tmp_path):
    game = doors(pay=lambda env: env.each(0.0))
    assert kinds(game, tmp_path, steps=1024, num_envs=8, rollout=4, evaluations=0) == ["reward"]


def test_episodes_that_never_end(tmp_path):
    settings = {"steps": 1024, "num_envs": 8, "rollout": 4, "evaluations": 0}
    assert kinds("Pendulum-v1", tmp_path, **settings) == ["endless"]


def test_messages_that_do_not_vary(tmp_path):
    found = kinds("signal", tmp_path, **SIGNAL, message_gain=1e-4, message_gradient=False)
    assert found[0] == "speakers"


def test_listeners_that_ignore_their_inbox(tmp_path):
    assert kinds("signal", tmp_path, **SIGNAL, freeze="listener")[0] == "listeners"


@pytest.mark.slow
def test_entropy_that_is_gone_early(tmp_path):
    settings = QUICK | {"steps": 50_000, "lr": 0.3, "clip": 10.0, "entropy": 0.0, "silent": True}
    assert "entropy" in kinds("geo_exchange", tmp_path, **settings)


@pytest.mark.slow
def test_a_critic_that_explains_nothing(tmp_path):
    settings = QUICK | {"critic_lr_scale": 1e-9, "gae_lambda": 0.0, "silent": True}
    settings |= {"critic": "state", "layer_norm": False, "gamma": 0.97}  # as faint as it begins
    assert "critic" in kinds("speaker_listener", tmp_path, **settings)


@pytest.mark.slow
def test_a_curve_that_is_still_rising(tmp_path):
    settings = QUICK | {"channel": {"vector": 8}, "lr": 3e-3, "lr_end": 1.0}
    [finding] = diagnose(train("hidden_reward", out=tmp_path, **settings))
    assert finding.kind == "rising"
    assert "resume=True steps=120000" in finding.advice


def test_the_command_says_so_when_nothing_was_learned(tmp_path, capsys):
    assert main(["train", "signal", "--silent", "--steps", "40000", "--out", str(tmp_path)]) == 0
    said = re.search(r"The success did not improve, and ended at (0\.\d+)", capsys.readouterr().out)
    assert float(said[1]) == pytest.approx(1 / 9, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["signal", "hidden_reward", "navigation"])
def test_a_good_run_gets_no_finding(task, tmp_path):
    assert kinds(task, tmp_path, evaluations=0) == []


@pytest.mark.slow
def test_nor_does_one_that_needs_no_talk_and_makes_no_use_of_it(tmp_path):
    game = doors(view=lambda env, agent: [door == env.safe for door in range(4)])
    assert kinds(game, tmp_path, steps=30_000, evaluations=0) == []
