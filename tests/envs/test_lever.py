import numpy as np
import pytest

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.registry import batch_env, make_task


def test_the_third_move_pays_the_share_of_distinct_levers():
    env = batch_env("lever-v0", 3, autoreset=False)
    env.reset(0)
    pulls = [[4, 2, 0, 1, 3], [0, 3, 3, 0, 1], [2, 2, 2, 2, 2]]
    for _ in range(2):
        step = env.step(pulls)
        assert not step.ended.any() and not step.reward.any()
    step = env.step(pulls)
    assert step.reward == pytest.approx(np.repeat([[1], [0.6], [0.2]], 5, axis=1))
    assert step.terminated.all() and step.metrics["success"].tolist() == [1, 0, 0]


def test_each_sees_only_its_own_distinct_number():
    env = batch_env("lever-v0", 2000)
    obs, numbers = env.reset(0).obs, env.worlds.numbers
    assert (np.diff(np.sort(numbers)) > 0).all() and len(np.unique(numbers)) == 500
    assert obs[..., 0] == pytest.approx(numbers / 249.5 - 1, abs=1e-6)
    assert ((obs[..., env.layout["digits"]] > 0) @ 2 ** np.arange(8, -1, -1) == numbers).all()
    assert len(np.unique(obs.reshape(10_000, -1), axis=0)) == 500


def test_scores_of_the_random_silent_and_talking_teams():
    env = batch_env("lever-v0", 5000, autoreset=False)
    teams = RandomTeam(0), ScriptedTeam(env, 0, silent=True), ScriptedTeam(env, 0)
    random, silent, talking = (play_episodes(env, t, 20_000, seed=0)["return"] for t in teams)
    assert random.mean() == pytest.approx(0.672, abs=0.004)
    assert silent.mean() == pytest.approx(env.task.silent_ceiling, abs=0.004)
    assert (talking == 1).all()


def test_the_ceiling_on_small_pools():
    assert make_task("lever-v0", pool=5).silent_ceiling == 1
    # Of the 6 pairs of 4 numbers, 2 share a lever.
    assert make_task("lever-v0", agents=2, pool=4).silent_ceiling == pytest.approx(5 / 6)


@pytest.mark.parametrize(("steps", "words"), [(1, 500), (2, 23), (9, 2)])
def test_the_vocabulary_is_the_least_that_spells_a_number(steps, words):
    assert make_task("lever-v0", talk_steps=steps).channel.symbols == words


@pytest.mark.parametrize(
    ("options", "fix"),
    [({"pool": 4}, "raise pool"), ({"pool": 20_000, "talk_steps": 1}, "raise talk_steps")],
)
def test_impossible_pools_are_refused(options, fix):
    with pytest.raises(ValueError, match=fix):
        make_task("lever-v0", **options)


def test_with_ranked_a_lever_counts_only_for_its_rank_and_names_are_of_no_use():
    env = batch_env("lever-v0", 5000, autoreset=False, ranked=True)
    teams = RandomTeam(0), ScriptedTeam(env, 0, silent=True), ScriptedTeam(env, 0)
    random, silent, talking = (play_episodes(env, t, 20_000, seed=0)["return"] for t in teams)
    assert random.mean() == pytest.approx(0.2, abs=0.004) and (talking == 1).all()
    assert silent.mean() == pytest.approx(env.task.silent_ceiling, abs=0.006)
    env.reset(0)
    by_name = [env.step(np.tile(np.arange(5), (5000, 1))).reward.mean() for _ in range(3)]
    assert sum(by_name) == pytest.approx(0.2, abs=0.01)
    # Of the numbers 0, 1 and 2, the middle one has either rank, and the others know theirs.
    assert make_task("lever-v0", agents=2, pool=3, ranked=True).silent_ceiling == pytest.approx(
        5 / 6
    )
