"""A user's task, from outside the package, gets all that a built-in one does."""

import json
from pathlib import Path

import pytest

import marl_comm
from marl_comm.cli import main
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs import registry
from marl_comm.testing import check_task

EXAMPLE = Path(__file__).parents[2] / "examples" / "lighthouse.py"
TASK = "lighthouse-v0"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    """The example's task, in a registry that no other test sees."""
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(registry, "on_register", [])
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    import lighthouse

    marl_comm.register_task(TASK, lighthouse.Lighthouse)


@pytest.mark.slow
def test_it_passes_the_suite():
    check_task(TASK)
    assert marl_comm.task_ids()[-1] == TASK


def test_its_script_needs_talk():
    env = marl_comm.batch_env(TASK, 2000, autoreset=False)
    talking, silent = (
        play_episodes(env, ScriptedTeam(env, 0, silent=silent), 2000, 0)["success"].mean()
        for silent in (False, True)
    )
    assert talking == 1
    assert silent == pytest.approx(env.task.silent_ceiling, abs=0.04)


def test_it_renders():
    env = marl_comm.parallel_env(TASK, render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().std() > 10


@pytest.mark.slow
def test_it_trains_past_its_silent_ceiling(tmp_path, capsys):
    from marl_comm.baselines import train

    train(TASK, algo="mappo", steps=200_000, out=tmp_path / "run")
    capsys.readouterr()
    assert main(["eval", str(tmp_path / "run"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"]["success"]["mean"] > 0.5
