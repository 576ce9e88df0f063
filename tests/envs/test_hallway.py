import numpy as np
import pytest

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.registry import batch_env, make_task

STAY, TOWARD, AWAY = range(3)
WORLDS = 600


@pytest.fixture
def env():
    return batch_env("hallway-v0", WORLDS, autoreset=False)


def cells(env):
    return env.last.obs[..., env.layout["cell"]].argmax(-1)


def test_each_starts_anywhere_in_its_own_corridor(env):
    step = env.reset(0)
    assert [set(own) for own in cells(env).T] == [set(range(1, n + 1)) for n in (2, 6, 10)]
    assert (step.obs[..., env.layout["corridor"]] == np.eye(3)).all()


def test_the_far_end_stops_an_agent_and_time_runs_out(env):
    env.reset(0)
    for _ in range(20):
        assert not env.last.ended.any()
        step = env.step(np.full((WORLDS, 3), AWAY))
    assert step.truncated.all() and (cells(env) == (2, 6, 10)).all()


def test_only_arriving_together_pays(env):
    env.reset(0)
    near = cells(env) == 1
    step = env.step(np.full((WORLDS, 3), TOWARD))
    assert near.all(1).any() and (step.terminated == near.any(1)).all()
    assert (step.reward == 10 * near.all(1)[:, None]).all()


def test_both_scripts_always_win_and_talk_is_quicker(env):
    env.reset(0)
    farthest = cells(env).max(1)
    talking, silent = (
        play_episodes(env, ScriptedTeam(env, 0, silent=silent), WORLDS, seed=0)
        for silent in (False, True)
    )
    assert talking["success"].all() and silent["success"].all()
    assert (talking["length"] == np.maximum(farthest, 2)).all()
    assert (silent["length"] == 10).all()


@pytest.mark.parametrize("corridors", [4, (3, 0)])
def test_corridors_that_make_no_game_are_refused(corridors):
    with pytest.raises(ValueError, match="corridors"):
        make_task("hallway", corridors=corridors)
