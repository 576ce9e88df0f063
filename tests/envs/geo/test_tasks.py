"""Each level can be solved, needs both bodies, and keeps its secrets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.core.channel import Channel
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.geo.physics import CIRCLE, SQUARE
from marl_comm.envs.registry import batch_env

NEED_BOTH = ["geo_lift", "geo_dome", "geo_split", "geo_towers", "geo_exchange", "geo_dark_lift"]
SOLO = [(task, level) for task in ("geo_circle", "geo_square") for level in (None, 1, 2, 3, 4, 5)]


def score(task, episodes=200, team=ScriptedTeam, **options):
    env = batch_env(task, episodes, autoreset=False, **options)
    metrics = play_episodes(env, team(env, 0), episodes, seed=0)
    return {name: values.mean() for name, values in metrics.items()}


@pytest.mark.slow
@pytest.mark.parametrize("task", ["geo_basic", "geo_guide", "geo_level", *NEED_BOTH])
def test_the_scripted_team_finishes(task):
    assert score(task)["success"] >= 0.95


@pytest.mark.parametrize(("task", "level"), SOLO)
def test_the_scripted_body_finishes_each_solo_level(task, level):
    assert score(task, level=level)["success"] >= 0.95


@pytest.mark.parametrize(("task", "options"), [("geo_basic", {}), ("geo_circle", {"level": 1})])
def test_random_play_is_far_slower_on_the_easiest_levels(task, options):
    random = score(task, team=lambda _, seed: RandomTeam(seed), **options)
    assert random["length"] > 3 * score(task, **options)["length"]


def test_the_team_earns_one_for_each_diamond():
    result = score("geo_towers")
    assert result["return"] == pytest.approx(result["diamonds"]) and result["diamonds"] > 2.9


class OneIdle:
    """One body stays idle. The other follows its script, or holds random moves for a while."""

    def __init__(self, env, idle):
        self.script, self.idle, self.draw = ScriptedTeam(env, 0), idle, np.random.default_rng(0)
        self.straying = self.draw.choice([0, 0.03, 0.2, 1], (env.num_envs, 1))
        self.held = np.zeros((env.num_envs, 2), int)

    def act(self, step):
        moves, messages = self.script.act(step)
        team = moves.shape
        self.held = np.where(
            self.draw.random(team) < 0.2, self.draw.integers(5, size=team), self.held
        )
        moves = np.where(self.draw.random(team) < self.straying, self.held, moves)
        moves[:, self.idle] = 0
        return moves, messages


@pytest.mark.slow
@pytest.mark.parametrize("idle", [CIRCLE, SQUARE])
@pytest.mark.parametrize("task", NEED_BOTH)
def test_neither_finishes_alone(task, idle):
    assert score(task, team=lambda env, _: OneIdle(env, idle), max_cycles=600)["success"] == 0


def test_the_guide_cannot_fetch_the_diamond_itself():
    assert score("geo_guide", team=lambda env, _: OneIdle(env, CIRCLE))["success"] == 0


@pytest.mark.parametrize(("task", "ceiling"), [("geo_guide", 1 / 4), ("geo_exchange", 1 / 3)])
def test_a_silent_team_reaches_its_ceiling_and_no_more(task, ceiling):
    assert batch_env(task).task.silent_ceiling == ceiling
    result = score(task, 4000, channel=Channel(symbols=4).muted())
    assert result["success"] == pytest.approx(ceiling, abs=0.02)


def test_in_the_dark_a_convention_works_and_talk_saves_time():
    talking, silent = score("geo_dark_lift"), score("geo_dark_lift", channel=Channel.off())
    assert silent["success"] >= 0.95 and talking["length"] < 0.7 * silent["length"]


@pytest.mark.parametrize("task", ["geo_guide", "geo_exchange"])
def test_a_drop_is_final(task):
    env = batch_env(task, 500, autoreset=False, max_cycles=300)
    step, team = env.reset(seed=0), RandomTeam(0)
    dropped_at = np.full(500, np.nan)
    while not step.ended.all():
        step = env.step(*team.act(step))
        first = np.isnan(dropped_at) & (env.worlds.committed[:, CIRCLE] == 1)
        dropped_at[first] = env.worlds.circle_x[first]
        assert not (np.abs(env.worlds.circle_x - dropped_at) > 100).any()  # drops are further apart
    assert step.terminated.mean() > 0.5


@pytest.mark.parametrize("observation", ["vector", "pixels"])
@pytest.mark.parametrize(
    ("task", "agent"), [("geo_guide", CIRCLE), ("geo_exchange", CIRCLE), ("geo_exchange", SQUARE)]
)
@settings(max_examples=4, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32 - 1), view=st.sampled_from(["full", "local"]))
def test_nothing_leaks_before_an_agent_has_chosen(task, agent, observation, seed, view):
    """Two sets of worlds differ in the agent's own diamond and in all that its partner does."""
    options = {"observation": observation, "view": view, "action_masks": True}
    envs = [batch_env(task, 32, channel=Channel.off(), autoreset=False, **options) for _ in "ab"]
    draw = np.random.default_rng(seed)
    steps = [env.reset(seed=seed) for env in envs]
    places = np.array([place.middle for place in envs[0].task.stages[0].diamonds[agent].places])
    elsewhere = envs[0].task.place_of(envs[0].worlds, agent) + draw.integers(1, len(places), 32)
    envs[1].worlds.diamond_at[:, agent] = places[elsewhere % len(places)]
    partner_scored = False
    for time in range(60):
        if time % 8 == 0:
            moves = draw.choice(5, (2, 32, 2), p=[0.1, 0.35, 0.35, 0.1, 0.1])
            moves[:, :, agent] = moves[0, :, agent] * (time >= 24 * draw.integers(2, size=32))
        steps = [env.step(own) for env, own in zip(envs, moves, strict=True)]
        open_choice = envs[0].worlds.committed[:, agent] == 0
        for part in ("vector", "image", "mask", "reward"):
            first, second = (getattr(step, part)[open_choice, agent] for step in steps)
            assert np.array_equal(first, second), part
        assert not any(step.terminated[open_choice].any() for step in steps)
        partner_scored |= any(env.worlds.diamonds[open_choice].any() for env in envs)
    assert partner_scored == (task == "geo_exchange")


def test_a_reward_that_was_held_back_is_paid_after_the_drop():
    env = batch_env("geo_exchange", 50, autoreset=False)
    step, total = env.reset(seed=0), np.zeros((50, 2))
    team = ScriptedTeam(env, 0)
    for time in range(env.max_cycles):
        moves, messages = team.act(step)
        moves[:, SQUARE] *= time >= 35
        step = env.step(moves, messages)
        total += step.reward
        if time == 34:
            assert (total == [1, 0]).all()
    assert (total == 2).all()


def test_starts_diamonds_and_mirroring_are_drawn_anew():
    env = batch_env("geo_lift", 200)
    env.reset(seed=0)
    worlds = env.worlds
    assert 0.35 < (worlds.circle_x < worlds.square_x).mean() < 0.65
    for values in (worlds.circle_x, worlds.square_x, worlds.diamond_at[:, 0, 0]):
        assert len(set(values)) == 200
