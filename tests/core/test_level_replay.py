"""Levels that adapt, on a task in which a coin of each level's own decides."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.core.batch import BatchEnv
from marl_comm.core.level_replay import learnability
from marl_comm.tasks import LevelPool, Rules, Task, TaskError, chance, randint, rule

LEVELS = 60


@rule
def reset(world, params):
    world.level = params.deck[randint(world.rng, len(params.deck))]


@rule
def step(world, params, moves, reward):
    world.success = chance(world.rng, params.odds[world.level])
    return chance(world.rng, 0.7)


@rule
def observe(world, params, sight):
    sight.views[0, 0] = params.odds[world.level]


def edit(params, level, parent, rng):
    """New levels are mostly never or always won, and a mutant is like its parent."""
    params.odds[level] = (
        rng.choice([0, 1, 0.5], p=[0.45, 0.45, 0.1]) if parent is None else params.odds[parent]
    )
    params.family[level] = level % 2 if parent is None else params.family[parent]


class Coins(Task):
    roles, moves, view, state_size, max_cycles = ("a",), ("toss",), {"odds": 1}, 1, 50
    world, metrics = {"level": np.int32, "success": np.bool_}, ("success",)
    rules, level_pool = Rules(reset, step, observe), LevelPool(range(LEVELS))

    def setup(self):
        odds, family = np.resize([0.0, 0.5, 1.0], LEVELS), np.zeros(LEVELS, np.int64)
        self.params = {"odds": odds, "family": family, "deck": self.level_pool.deck()}


class EvolvingCoins(Coins):
    level_pool = LevelPool(range(LEVELS), edit=edit, tables=("odds", "family"), kinds=2)


def odds_played(env, steps):
    moves = np.zeros((env.num_envs, 1), int)
    return np.array([env.step(moves).vector[:, 0, 0].copy() for _ in range(steps)])


def begun(task, worlds=16, seed=0, **keywords):
    env = BatchEnv(task(), worlds, **keywords)
    env.reset(seed)
    return env


def test_levels_that_are_sometimes_won_are_played_most_and_none_is_dropped():
    odds = odds_played(begun(Coins), 1500)
    assert (odds[:50] == 0.5).mean() == pytest.approx(1 / 3, abs=0.08)
    shares = [(odds[-300:] == chance).mean() for chance in (0, 0.5, 1)]
    assert shares[1] > 0.75 and min(shares) > 0.01


def test_levels_with_nothing_to_teach_make_way_for_mutants_of_their_own_kind():
    env = begun(EvolvingCoins, worlds=4)
    assert (env.task.params["odds"] == 0.5).mean() < 0.3
    odds_played(env, 2000)
    assert (env.task.params["odds"] == 0.5).mean() > 0.5
    assert (env.task.params["family"] == np.arange(LEVELS) % 2).all()


def test_a_level_never_changes_under_a_world_that_plays_it():
    env = begun(EvolvingCoins)
    for _ in range(600):
        before = env.last.vector.copy()
        step = env.step(np.zeros((16, 1), int))
        assert (step.vector == before)[~step.ended].all()


@pytest.mark.parametrize("task", [Coins, EvolvingCoins])
def test_it_goes_on_exactly_from_a_saved_state_or_a_pickle(task):
    env = begun(task)
    odds_played(env, 250)
    loaded, copied = begun(task, seed=1), pickle.loads(pickle.dumps(env))
    loaded.load_state_dict(env.state_dict())
    wanted = odds_played(env, 250)
    assert (odds_played(loaded, 250) == wanted).all() and (odds_played(copied, 250) == wanted).all()


def test_a_world_that_stands_still_after_its_end_counts_once():
    env = begun(Coins, autoreset=False)
    odds_played(env, 60)
    assert env.replay.plays.sum() == 16


@settings(derandomize=True, max_examples=30)
@given(st.floats(1, 10), st.floats(1, 10))
def test_a_mixed_record_is_more_learnable_than_a_pure_one(wins, losses):
    total = wins + losses
    mixed, *pure = learnability(np.array([[wins, losses], [total, 0], [0, total]]))
    assert max(pure) < mixed < 0.25


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"metrics": ()}, "success"),
        ({"level_pool": LevelPool(range(LEVELS), "stage")}, "stage"),
        ({"level_pool": LevelPool(range(LEVELS), edit=edit)}, "tables"),
        ({"level_pool": LevelPool(range(LEVELS), edit=edit, tables=("ods",))}, "ods"),
        ({"level_pool": LevelPool(range(0, LEVELS, 2))}, "range"),
    ],
)
def test_a_pool_that_does_not_fit_its_task_is_refused(changes, named):
    with pytest.raises(TaskError, match=named):
        BatchEnv(type("Faulty", (Coins,), changes)(), 1)
