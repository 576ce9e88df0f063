import numpy as np
import pytest

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.grid.cells import LEFT, STAY, UP
from marl_comm.envs.registry import batch_env, make_task


def laid_out(agents, goals):
    env = batch_env("navigation-v0", autoreset=False)
    env.reset(0)
    env.worlds.cells[0] = agents + goals
    return env


def test_covering_both_goals_pays_two_and_ends():
    step = laid_out([(0, 3), (5, 6)], [(5, 5), (14, 3)]).step([[LEFT, UP]])
    assert step.reward.tolist() == [[2, 2]]
    assert step.terminated[0] and step.metrics["success"][0] == 1


@pytest.mark.parametrize(
    ("agents", "goals", "reward"),
    [
        ([(0, 0), (9, 9)], [(0, 0), (1, 2)], 1 + 4.5 / 7.5),  # one agent is nearest to both
        ([(0, 0), (0, 1)], [(14, 0), (0, 1)], -6.5 / 7.5 + 1),  # distance does not wrap
        ([(0, 0), (0, 1)], [(14, 14), (13, 14)], -2),  # and is at most 15
    ],
)
def test_the_only_reward_comes_after_31_steps(agents, goals, reward):
    env = laid_out(agents, goals)
    for _ in range(30):
        step = env.step([[STAY, STAY]])
        assert not step.ended[0] and not step.reward.any()
    step = env.step([[STAY, STAY]])
    assert step.reward[0] == pytest.approx([reward, reward])
    assert step.terminated[0] and not step.truncated[0] and not step.metrics["success"][0]


@pytest.mark.parametrize("partner", [(3, 3), (7, 7)])
def test_a_view_shows_the_goals_and_not_the_partner(partner):
    env = laid_out([(0, 7), partner], [(7, 7), (14, 0)])
    view = env.step([[STAY, STAY]]).obs[0, 0, env.layout["view"]]
    position, goals, offsets, signs = [-1, 0], [0, 0, 1, -1], [1, 0, -1 / 7, -1], [1, 0, -1, -1]
    assert view == pytest.approx(position + goals + offsets + signs)


def test_all_start_on_distinct_cells():
    env = batch_env("navigation-v0", 3000)
    env.reset(0)
    numbers = np.sort(env.worlds.cells @ [1, 15], axis=1)
    assert (np.diff(numbers) > 0).all() and len(np.unique(numbers)) == 225


@pytest.mark.parametrize(("silent", "low", "high"), [(False, 1.995, 2), (True, 1.8, 1.92)])
def test_scripted_returns(silent, low, high):
    env = batch_env("navigation-v0", 3000, autoreset=False)
    scores = play_episodes(env, ScriptedTeam(env, 0, silent=silent), 3000, seed=0)
    assert low < scores["return"].mean() <= high


def test_a_crowded_grid_is_refused():
    with pytest.raises(ValueError, match="raise size"):
        make_task("navigation-v0", agents=5, size=4)
