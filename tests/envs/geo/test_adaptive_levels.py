"""The puzzles of `geo_any`, and its training aids that use them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.task import pack
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.geo.any_level import adaptive
from marl_comm.envs.geo.generator.layouts import MOST_PLATFORMS, TEAMS, Rng
from marl_comm.envs.geo.generator.puzzles import mutant, new_puzzle
from marl_comm.envs.geo.stages import level_in, stage_tables, write_stage
from marl_comm.envs.registry import batch_env, make_task


@pytest.fixture(autouse=True)
def _few_levels(monkeypatch):
    monkeypatch.setattr(adaptive, "EVOLVING", 100)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from(list(TEAMS)))
def test_mutants_keep_their_bodies_fit_the_tables_and_come_back_from_them(seed, team):
    rng = Rng(str(seed))
    params = pack(stage_tables([new_puzzle(rng, ("circle", "square"))]))[0]
    level = new_puzzle(rng, team)
    for _ in range(8):
        write_stage(params, 0, level := mutant(level, rng))
        back, fresh = level_in(params, 0), pack(stage_tables([level]))[0]
        assert tuple(level.starts) == team == tuple(back.starts)
        assert len(level.platforms) <= MOST_PLATFORMS and 1 <= len(level.diamonds) <= 5
        assert (back.platforms, back.diamonds) == (level.platforms, level.diamonds)
        for name in ("present", "wall_count", "sees_partner", "start_areas", "free_starts"):
            assert (params[name] == fresh[name]).all()


@pytest.mark.slow
def test_levels_evolve_are_drawn_as_they_now_are_and_resume_exactly():
    def make():
        return batch_env("geo_any", 32, levels=2, adapt="evolve", patience=3)

    def play(env, team):
        return [env.step(*team.act(env.last)).vector.copy() for _ in range(200)]

    env, other = make(), make()
    env.reset(seed=0)
    first = env.task.params["places"].copy()
    play(env, RandomTeam(0))
    assert (env.task.params["places"] != first).any() and env.worlds.stage.min() >= 2
    other.load_state_dict(env.state_dict())
    assert other.scene(3).shapes == env.scene(3).shapes
    assert np.array_equal(play(env, RandomTeam(1)), play(other, RandomTeam(1)))


def test_the_bonus_comes_once_with_the_last_diamond_and_patience_ends_an_episode():
    env = batch_env("geo_any", 32, levels=4, finish_bonus=2.5, patience=300, autoreset=False)
    scores = play_episodes(env, ScriptedTeam(env, 0), 32, seed=0)
    assert scores["success"].all() and scores["return"] == pytest.approx(scores["diamonds"] + 2.5)
    env = batch_env("geo_any", 32, levels=4, patience=7, autoreset=False)
    env.reset(seed=0)
    assert [env.step(np.zeros((32, 2), int)).truncated.all() for _ in range(7)] == [0] * 6 + [1]


def test_replay_takes_a_users_levels_and_evolving_does_not(tmp_path):
    from marl_comm.envs.geo.generator import write_generated

    write_generated(path := tmp_path / "levels.toml", 3)
    assert make_task("geo_any", path=path, adapt="replay").level_pool.levels == range(3)
    with pytest.raises(ValueError, match="adapt is replay"):
        make_task("geo_any", path=path, adapt="evolve")
