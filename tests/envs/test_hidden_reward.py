import numpy as np
import pytest

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.grid.cells import DOWN, LEFT, RIGHT, STAY, UP
from marl_comm.envs.registry import batch_env, make_task

STILL = [[STAY] * 4]


def laid_out(target, agents):
    env = batch_env("hidden_reward-v0", autoreset=False)
    env.reset(0)
    env.worlds.target[0], env.worlds.cells[0] = target, agents
    return env


def test_moves_wrap_at_every_edge():
    env = laid_out((2, 2), [(0, 1), (4, 1), (1, 0), (1, 4)])
    env.step([[LEFT, RIGHT, UP, DOWN]])
    assert env.worlds.cells[0].tolist() == [[4, 1], [0, 1], [1, 4], [1, 0]]


def test_each_agent_on_the_cell_earns_their_number():
    env = laid_out((2, 2), [(2, 2), (1, 2), (2, 4), (0, 0)])
    assert env.step([[STAY, RIGHT, UP, STAY]]).reward.tolist() == [[2, 2, 0, 0]]
    assert env.step([[STAY, STAY, UP, STAY]]).reward.tolist() == [[3, 3, 3, 0]]
    assert env.step([[UP, UP, STAY, STAY]]).reward.tolist() == [[0, 0, 1, 0]]


@pytest.mark.parametrize(("found_in", "length"), [(1, 9), (5, 13), (16, 24), (None, 16)])
def test_the_end_comes_eight_steps_after_the_find_even_if_the_finder_leaves(found_in, length):
    env = laid_out((2, 2), [(1, 2), (0, 0), (0, 0), (0, 0)])
    for number in range(1, length + 1):
        moving = found_in is not None and number in (found_in, found_in + 1)
        step = env.step([[RIGHT if moving else STAY, STAY, STAY, STAY]])
        assert step.terminated[0] == (number == length) and not step.truncated[0]


def test_starting_on_the_cell_is_not_a_find():
    env = laid_out((2, 2), [(2, 2), (0, 0), (0, 0), (0, 0)])
    env.step([[UP, STAY, STAY, STAY]])
    assert not env.worlds.found[0]


def test_a_view_holds_only_the_own_cell_and_whether_it_is_the_hidden_one():
    env = laid_out((2, 2), [(3, 1), (2, 2), (0, 0), (0, 0)])
    views = env.step(STILL).obs[0].copy()
    parts = ("column", "row", "cell")
    assert [views[0, env.layout[part]].argmax() for part in parts] == [3, 1, 8]
    assert views[:, env.layout["on_target"]].ravel().tolist() == [0, 1, 0, 0]
    other = laid_out((4, 4), [(3, 1), (3, 1), (1, 1), (2, 0)])
    other.step(STILL)
    assert (other.step(STILL).obs[0, 0] == views[0]).all()


def test_starts_are_uniform_and_independent():
    env = batch_env("hidden_reward-v0", 10_000)
    step = env.reset(0)
    counts = np.bincount(env.task.facts(env.worlds)["hidden cell"])
    assert len(counts) == 25 and np.abs(counts - 400).max() < 80
    assert step.obs[..., env.layout["on_target"]].mean() == pytest.approx(1 / 25, abs=0.004)


@pytest.mark.parametrize(("silent", "low", "high"), [(False, 22, 24), (True, 14.1, 16)])
def test_scripted_returns(silent, low, high):
    env = batch_env("hidden_reward-v0", 5000, autoreset=False)
    scores = play_episodes(env, ScriptedTeam(env, 0, silent=silent), 5000, seed=0)
    assert low < scores["return"].mean() < high


def test_the_vocabulary_follows_the_size():
    assert make_task("hidden_reward-v0", size=7).channel.symbols == 49
    with pytest.raises(ValueError, match="size"):
        make_task("hidden_reward-v0", size=1)
