import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.grid.cells import DOWN, LEFT, RIGHT, STAY, UP
from marl_comm.envs.registry import batch_env, make_task


def laid_out(level, predators, prey):
    env = batch_env(f"predator_prey_{level}-v0", autoreset=False)
    env.reset(0)
    env.worlds.cells[0] = [*predators, prey]
    return env


@pytest.mark.parametrize(
    ("level", "sizes"),
    [("easy", (5, 3, 0, 20)), ("medium", (10, 5, 1, 40)), ("hard", (20, 10, 1, 80))],
)
def test_the_levels(level, sizes):
    task = make_task(f"predator_prey_{level}-v0")
    assert (task.options.size, len(task.agents), task.options.vision, task.max_cycles) == sizes


def test_edges_block_and_the_prey_keeps_still():
    env = laid_out("easy", [(0, 0), (4, 4), (4, 0)], (2, 2))
    env.step([[LEFT, DOWN, UP]])
    assert env.worlds.cells[0].tolist() == [[0, 0], [4, 4], [4, 0], [2, 2]]


def test_a_predator_that_arrives_stays_stops_paying_and_can_speak():
    env = laid_out("easy", [(1, 2), (2, 4), (2, 0)], (2, 2))
    assert env.step([[RIGHT, UP, STAY]]).reward[0] == pytest.approx([0, -0.05, -0.05])
    step = env.step([[RIGHT, UP, DOWN]], [[7, 0, 0]])
    assert step.reward[0] == pytest.approx([0, 0, -0.05])
    assert step.obs[0, 2, env.layout["inbox"]][0] == 1 and not step.ended[0]
    step = env.step([[UP, UP, DOWN]])
    assert step.terminated[0] and not step.reward.any()
    assert (step.metrics["success"][0], step.metrics["length"][0]) == (1, 3)


def test_running_out_of_steps_is_truncation():
    env = laid_out("easy", [(0, 0), (1, 0), (2, 0)], (4, 4))
    for _ in range(20):
        step = env.step([[STAY] * 3])
    assert step.truncated[0] and step.metrics["return"][0] == pytest.approx(-1)


def test_a_window_shows_what_is_one_cell_away_and_does_not_wrap():
    env = laid_out("medium", [(0, 5), (1, 5), (1, 5), (9, 5), (2, 5)], (0, 4))
    views = env.step([[STAY] * 5]).obs[0]
    assert views[0, env.layout["prey"]].tolist() == [0, 1, 0, 0, 0, 0, 0, 0, 0]
    assert views[0, env.layout["predators"]].tolist() == [0, 0, 0, 0, 0, 0.5, 0, 0, 0]
    assert views[1, env.layout["predators"]].tolist() == [0, 0, 0, 0.25, 0.25, 0.25, 0, 0, 0]
    assert not views[3:, env.layout["prey"]].any()


@settings(derandomize=True, deadline=None, max_examples=30)
@given(size=st.integers(3, 25), vision=st.integers(0, 10))
def test_the_scripts_tour_sees_every_cell(size, vision):
    tour = make_task("predator_prey_easy-v0", size=size, vision=vision).params["tour"]
    every = np.indices((size, size)).reshape(2, -1).T
    assert 0 <= tour.min() <= tour.max() < size
    assert np.abs(every[:, None] - tour).max(-1).min(-1).max() <= vision


@pytest.mark.slow
@pytest.mark.parametrize(("level", "success"), [("easy", 0.9), ("medium", 0.98), ("hard", 0.97)])
def test_talk_saves_steps(level, success):
    env = batch_env(f"predator_prey_{level}-v0", 500, autoreset=False)
    talking, silent = (
        play_episodes(env, ScriptedTeam(env, 0, silent=silent), 500, seed=0)
        for silent in (False, True)
    )
    assert talking["success"].mean() > success
    assert talking["length"].mean() < 0.9 * silent["length"].mean()


def test_a_crowded_grid_is_refused():
    with pytest.raises(ValueError, match="raise size"):
        make_task("predator_prey_hard-v0", size=4)
