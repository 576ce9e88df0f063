import numpy as np
import pytest

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.registry import batch_env, make_task

SPEAKER, LISTENER = 0, 1


@pytest.fixture
def env():
    return batch_env("signal-v0", 900, autoreset=False)


def test_only_the_speaker_sees_the_object(env):
    step = env.reset(0)
    objects, target = step.obs[..., env.layout["object"]], env.worlds.target
    assert set(target) == set(range(9))
    assert (objects[:, SPEAKER, :3].argmax(1) == target % 3).all()
    assert (objects[:, SPEAKER, 3:].argmax(1) == target // 3).all()
    assert len(np.unique(step.obs[:, LISTENER], axis=0)) == 1


def test_only_the_listeners_second_move_counts(env):
    env.reset(0)
    target = env.worlds.target.copy()
    step = env.step(np.stack([target, target], 1))
    assert not step.ended.any() and not step.reward.any()
    step = env.step(np.stack([target, np.full(900, 4)], 1))
    assert step.terminated.all()
    assert (step.reward == (target == 4)[:, None]).all()
    assert (step.metrics["success"] == (target == 4)).all()


def test_the_listener_cannot_answer(env):
    env.reset(0)
    inbox = env.step(np.zeros((900, 2), int), np.full((900, 2), 3)).obs[..., env.layout["inbox"]]
    assert inbox[0, LISTENER].tolist() == [1, 0, 0, 1, 0, 0, 0, 0, 0, 0]
    assert not inbox[:, SPEAKER].any()


@pytest.mark.parametrize(("silent", "success"), [(False, 1), (True, 1 / 9)])
def test_the_script_needs_talk(env, silent, success):
    scores = play_episodes(env, ScriptedTeam(env, 0, silent=silent), 9000, seed=0)
    assert scores["success"].mean() == pytest.approx(success, abs=0.01)


def test_too_many_objects_are_refused():
    with pytest.raises(ValueError, match="more than 1024 objects"):
        make_task("signal-v0", attributes=7)
