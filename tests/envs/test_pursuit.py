from collections import Counter

import numpy as np
import pytest

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.grid.cells import LEFT, RIGHT, STAY
from marl_comm.envs.grid.pursuit import GONE
from marl_comm.envs.registry import batch_env, make_task

COPIES = 400
FAR = [(12, 12), (12, 10), (10, 12)]  # predators that play no part


def after(predators, prey, *moves):
    """Copies of one layout after one step. The prey that are not given have been caught."""
    env = batch_env("pursuit-v0", COPIES, autoreset=False)
    env.reset(0)
    env.worlds.cells[:] = [*predators, *FAR][:4] + prey + [(GONE, GONE)] * (4 - len(prey))
    env.worlds.caught[:] = 4 - len(prey)
    env.step(np.tile([*moves, *[STAY] * 4][:4], (COPIES, 1)))
    return env


@pytest.mark.parametrize(
    ("predator", "prey", "outcomes"),
    [
        ((3, 3), (6, 4), [(6, 5)]),  # closer along y
        ((3, 3), (2, 6), [(1, 6)]),  # closer along x
        ((3, 3), (5, 1), [(6, 1), (5, 0)]),  # a tie
        ((3, 3), (5, 3), [(5, 2), (5, 4)]),  # level
        ((16, 1), (2, 0), [(2, 16)]),  # across both edges
    ],
)
def test_a_prey_flees_along_the_axis_on_which_it_is_closer(predator, prey, outcomes):
    fled = Counter(map(tuple, after([predator], [prey]).worlds.cells[:, 4].tolist()))
    assert fled == pytest.approx(dict.fromkeys(outcomes, COPIES / len(outcomes)), rel=0.2)


def test_a_predator_catches_the_prey_that_it_steps_on():
    step = after([(3, 3)], [(4, 3), (8, 3)], RIGHT).last
    assert (step.reward == 0.5).all() and not step.ended.any()
    step = after([(3, 3)], [(4, 3)], RIGHT).last
    assert step.terminated.all() and step.metrics["success"].all()


def test_a_prey_that_flees_into_a_predator_is_caught():
    step = after([(3, 3), (4, 2), (4, 4)], [(4, 3)]).last
    assert (step.reward == 0.5).all() and step.terminated.all()


def test_a_collision_costs_and_sends_either_predator_away():
    env = after([(2, 3), (4, 3)], [(8, 3)], RIGHT, LEFT)
    stayed = (env.worlds.cells[:, :2] == (3, 3)).all(-1)
    assert (stayed.sum(1) == 1).all() and stayed[:, 0].mean() == pytest.approx(0.5, abs=0.1)
    assert (env.last.reward[env.worlds.caught == 3] == -1).all()


def test_prey_that_collide_are_scattered_at_no_cost():
    env = after([(1, 3), (9, 7)], [(5, 4), (5, 6)])
    assert (env.last.reward == -0.5).all()
    for prey in (4, 5):
        assert len(np.unique(env.worlds.cells[:, prey], axis=0)) > 150


def test_no_two_pieces_share_a_cell_after_a_step():
    env, team = batch_env("pursuit-v0", 200), RandomTeam(0)
    step = env.reset(0)
    for _ in range(100):
        step = env.step(*team.act(step))
        numbers = np.sort(env.worlds.cells @ [1, 17], axis=1)
        assert ((np.diff(numbers) > 0) | (numbers[:, 1:] < 0)).all()


def test_the_window_wraps_and_leaves_out_caught_prey():
    env = after([(0, 0), (15, 0)], [(2, 1)])
    view = env.last.obs[0, 0]
    assert view[env.layout["position"]].tolist() == [-1, -1]
    assert np.argwhere(view[env.layout["predators"]].reshape(5, 5)).tolist() == [[2, 0]]
    assert np.argwhere(view[env.layout["prey"]].reshape(5, 5)).tolist() == [[4, 4]]


@pytest.mark.parametrize(("silent", "low", "high"), [(False, 0.95, 1), (True, 0.65, 0.9)])
def test_scripted_success(silent, low, high):
    env = batch_env("pursuit-v0", 500, autoreset=False)
    scores = play_episodes(env, ScriptedTeam(env, 0, silent=silent), 500, seed=0)
    assert low < scores["success"].mean() <= high


@pytest.mark.parametrize("options", [{"size": 4, "prey": 1}, {"size": 5, "prey": 9}])
def test_a_grid_that_is_too_small_is_refused(options):
    with pytest.raises(ValueError, match="raise size"):
        make_task("pursuit-v0", **options)
