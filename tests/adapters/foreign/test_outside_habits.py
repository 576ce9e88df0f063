"""Outside environments' actions, masks, rewards, generators and infos."""
# ruff: noqa: NPY002

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from marl_comm import Channel, add_channel
from marl_comm.adapters.foreign import foreign_env, foreign_worlds
from marl_comm.analysis.protocol.corpus import hidden_facts
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam

from ..doors import Doors, doors

PAIRS, SQUARE = spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([2, 2])
REAL = spaces.Box(2, 4, (1,))
WORDS = Channel(symbols=2)


def score(game, episodes=8, **keywords):
    worlds = foreign_worlds(game, 2, autoreset=False, **keywords)
    return worlds, play_episodes(worlds, RandomTeam(0), episodes, seed=0)


def played(game, **keywords):
    """Every action that the environment got."""
    worlds, _ = score(game, 32, teams="together", read_metrics=False, **keywords)
    return [action for step in worlds._bridge.envs[0].env.played for action in step.values()]


@pytest.mark.parametrize(
    ("acted", "mask", "allowed"),
    [
        (SQUARE, np.int8([1, 0, 0, 1]), {(0, 1)}),
        (SQUARE, [[1, 0], [0, 1]], {(0, 1)}),
        (PAIRS, [True, False, False, True, True], {(0, 1), (0, 2)}),
        (PAIRS, (np.int8([1, 0]), np.int8([0, 1, 1])), {(0, 1), (0, 2)}),
        (PAIRS, np.int8([[1, 0, 0], [0, 0, 1]]), {(0, 0), (1, 2)}),
        (spaces.MultiBinary(2), np.int8([1, 2]), {(1, 0), (1, 1)}),
        (spaces.MultiBinary(2), np.int8([0, 1, 1, 0]), {(1, 0)}),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2, start=5)]), [1, 0, 0, 1], {(0, 6)}),
        (spaces.Box(-1, 1, (1,), int), [1, 0, 1], {(-1,), (1,)}),
    ],
)
def test_masks_of_every_form_allow_just_their_actions(acted, mask, allowed):
    game = doors(acted=acted, info=lambda *_: {"action_mask": mask})
    assert set(map(tuple, played(game))) == allowed


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_mask_that_the_space_does_not_declare(wrapped):
    def view(env, agent):
        return {"observation": (env.safe, 1), "action_mask": [0, 1, 0, 1]}

    seen = spaces.MultiDiscrete([4, 2])
    game = doors(view=view, seen=spaces.Dict(observation=seen) if wrapped else seen)
    assert set(played(game)) == {1, 3}
    env = add_channel(game(), Channel.off())
    obs, infos = env.reset(seed=0)
    assert obs["scout_0"].tolist() == [*np.eye(4)[env.env.safe], 0, 1]
    assert infos["scout_0"]["action_mask"].tolist() == [0, 1, 0, 1]


class Maskable(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1), PAIRS

    def action_masks(self):
        return [False, True, True, False, False]

    def reset(self, seed=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), action.tolist() == [1, 0], True, False, {}


def test_a_gymnasium_environments_method_of_masks():
    assert score(Maskable)[1]["return"].all()
    assert not score(Maskable, mask_method="")[1]["return"].all()


def test_a_choice_and_reals_in_one_action():
    acted = spaces.Dict(door=spaces.Discrete(3, start=1), force=REAL)
    game = doors(acted=acted, info=lambda *_: {"action_mask": {"door": [1, 0, 1]}})
    actions = played(game)
    forces = np.array([action["force"] for action in actions])
    assert {action["door"] for action in actions} == {1, 3}
    assert forces.min() < 2.5 and forces.max() > 3.5
    env = add_channel(doors(acted=spaces.Tuple([REAL, PAIRS]))(), Channel.off())
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, np.float32([2.5, 0, 1, 0, -1, 0.5])))
    assert data_equivalence(env.env.played[0]["scout_0"], (np.float32([2.5]), np.array([1, 2])))


def test_discrete_and_continuous_agents_play_together():
    game = doors(action_space=lambda env, agent: REAL if agent == "scout_0" else env.acted)
    assert set(played(game)[1::2]) == {0, 1, 2, 3}


def test_spaces_and_a_roster_that_exist_only_after_a_reset():
    def reset(env, seed=None, options=None):
        env.possible_agents, env.late = Doors.possible_agents, Doors.acted
        return Doors.reset(env, seed)

    game = doors(reset=reset, possible_agents=None, action_space=lambda env, _: env.late)
    assert score(game)[1]["length"].tolist() == [2] * 8
    assert add_channel(game(), WORDS).action_space("scout_0").n == 4 * 3


@pytest.mark.parametrize("form", [lambda x: np.array([x]), lambda x: [x], np.float32, np.array])
def test_a_reward_may_be_an_array_of_one_for_some_agents(form):
    game = doors(pay=lambda env: {"scout_0": form(2.0), "runner_0": 2})
    assert score(game)[1]["return"].tolist() == [4] * 8
    env = add_channel(game(), WORDS)
    env.reset(seed=0)
    assert data_equivalence(env.step(env.env.each(0))[1], env.env.each(2.0))


class TwoAims(Maskable):
    def step(self, action):
        return np.zeros(1, np.float32), np.ones(2), True, False, {}


@pytest.mark.parametrize(
    ("game", "reason"),
    [
        (doors(pay=lambda env: env.each(np.ones(3))), "3 objectives.*weighted sum"),
        (doors(pay=lambda env: env.each({"fuel": 1, "time": 2})), "2 objectives"),
        (TwoAims, "2 objectives"),
        (doors(pay=lambda env: env.each(None)), "must be a number"),
        (doors(pay=lambda env: env.each(np.nan)), "rewards finite"),
        (doors(view=lambda *_: {"a": 1, "b": 2}), "does not fit its space .*dict of a, b"),
        (doors(acted=PAIRS, info=lambda *_: {"action_mask": [1] * 4}), r"4 entries for 2 \+ 3"),
        (doors(action_space=lambda env, _: env.never), "no spaces, even after a reset"),
    ],
)
def test_what_cannot_be_read_is_refused_in_one_line(game, reason):
    with pytest.raises((TypeError, ValueError), match=reason) as caught:
        foreign_worlds(game)
    assert "\n" not in str(caught.value)


class Careless(Doors):
    def __init__(self):
        super().__init__()
        self.built = random.random()

    def view(self, agent):
        return np.float32([self.built, random.random(), np.random.rand(), np.random.normal()])


def test_a_seed_decides_what_global_generators_draw_and_the_callers_are_left_alone(caplog):
    def views(seed, worlds):
        first = worlds.reset(seed).vector.copy()
        random.random(), np.random.normal()
        return np.array([first, worlds.step(np.zeros((2, 2), int)).vector])[..., :4]

    random.seed(0), np.random.seed(0)
    expected = [(random.random(), np.random.normal()) for _ in range(4)][-1]
    random.seed(0), np.random.seed(0)
    one, same, other = (views(seed, foreign_worlds(Careless, 2)) for seed in (1, 1, 2))
    assert (random.random(), np.random.normal()) == expected
    assert np.array_equal(one, same) and (one[..., 1:] != other[..., 1:]).all()
    assert (one[:, 0] != one[:, 1]).all() and not caplog.text
    envs = foreign_env(Careless), foreign_env(Careless)
    assert data_equivalence(*(env.reset(seed=3) for env in envs), exact=True)


def test_a_seed_that_decides_nothing_is_reported(caplog):
    foreign_worlds(doors(view=lambda *_: np.random.default_rng().random(4)))
    assert caplog.text.count("other episodes for the same seed") == 1


def test_the_last_infos_are_scored():
    def info(env, agent):
        results = {"is_success": np.bool_(env.won), "steps": env.t, "note": "text"}
        results |= {"stats": {"load": np.array([agent == "scout_0"], float)}}
        return results | ({"cheered": True, "prize": 3.0} if env.won else {}) if env.over else {}

    worlds, scores = score(doors(info=info), 16)
    assert worlds.spec.headline == "success" and 0 < scores["success"].sum() < 16
    assert set(scores) == {"return", "length", "success", "cheered", "info/steps", "stats/load"}
    assert scores["success"].tolist() == scores["return"].tolist() == scores["cheered"].tolist()
    assert set(scores["info/steps"]) == {2} and set(scores["stats/load"]) == {0.5}
    prizes = score(doors(info=info), 16, read_metrics="is_success,prize")[1]["prize"]
    np.testing.assert_equal(prizes, np.where(scores["success"], 3, np.nan))
    assert set(score(doors(info=info), read_metrics=False)[1]) == {"return", "length"}


def test_a_success_that_random_play_never_meets_is_not_dropped_in_silence():
    def info(env, agent):
        lock = [step["runner_0"] for step in env.played[-env.steps :]]
        return {"success": 1.0} if env.over and lock == [0] * 12 else {}

    def open_the_lock(**keywords):
        worlds = foreign_worlds(doors(info=info), steps=12, **keywords)
        worlds.reset(seed=0)
        return [worlds.step([[0, 0]]) for _ in range(12)][-1].metrics

    with pytest.warns(UserWarning, match="read_metrics to 'success'"):
        open_the_lock()
    assert open_the_lock(read_metrics="success")["success"] == 1


def in_a_row(env, agent):
    """At 0, 1, 3 and 7 steps along a line, where the last agent walks to 1.5."""
    place = [0, 1, 3, 7 if env.t < 2 else 1.5][env.possible_agents.index(agent)]
    return {} if env.over else {"position": np.array([place, 0])}


@pytest.mark.parametrize(
    ("fields", "teams", "first", "second"),
    [
        (
            {"radius": 2},
            "together",
            [{1}, {0, 2}, {1}, set()],
            [{1, 3}, {0, 2, 3}, {1, 3}, {0, 1, 2}],
        ),
        ({"nearest": 1}, "together", [{1}, {0}, {1}, {2}], [{1}, {3}, {3}, {1}]),
        ({"nearest": 1}, "a,b", [{2}, {3}, {0}, {1}], [{2}, {3}, {0}, {1}]),
    ],
)
def test_positions_in_the_infos_limit_who_hears(fields, teams, first, second):
    game = doors(possible_agents=["a_0", "b_0", "a_1", "b_1"], info=in_a_row)
    channel = Channel(symbols=4, **fields)
    worlds = foreign_worlds(game, channel=channel, teams=teams, steps=3)
    env = add_channel(game(steps=3), channel, teams=teams)
    worlds.reset(seed=0), env.reset(seed=0)
    for heard in (first, second, second):
        step = worlds.step([[0] * 4], [[1, 2, 3, 4]])
        assert [set(row) - {-1} for row in step.routing.origin[0].tolist()] == heard
        obs = env.step({a: env.codec.to_action(a, 0, 1 + n) for n, a in enumerate(env.agents)})[0]
        inboxes = [seen[env.layout["inbox"]].reshape(-1, 5) for seen in obs.values()]
        assert [set(np.nonzero(inbox[:, 1:])[1]) for inbox in inboxes] == heard


def test_facts_in_the_infos_are_what_messages_may_be_about():
    def info(env, agent):
        later = {"late": True} if env.t else {"safe": env.safe}
        return {"facts": later | {"seat": len(agent)}}

    worlds = foreign_worlds(doors(info=info), 8, steps=3)
    safe = worlds.reset(seed=0).vector[:, 0, :4].argmax(1).tolist()
    for late in (-1, 1):
        facts = {name: values.tolist() for name, values in hidden_facts(worlds).items()}
        seats = {"seat/scout_0": [7] * 8, "seat/runner_0": [8] * 8}
        assert facts == {"safe": safe, "late": [late] * 8} | seats
        worlds.step(np.zeros((8, 2), int))
