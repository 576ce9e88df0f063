"""Results by agent from Gymnasium classes, metrics that only some report, and odd spaces."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from marl_comm import Channel, add_channel
from marl_comm.adapters.foreign import foreign_worlds
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam

from ..doors import Doors, doors

CLOCK, COIN, LARGEST = spaces.Box(0, 9, (1,)), spaces.Discrete(2), np.finfo(np.float32).max


def score(game, **keywords):
    worlds = foreign_worlds(game, 2, autoreset=False, teams="together", **keywords)
    return worlds, play_episodes(worlds, RandomTeam(0), 8, seed=0)


class Named(gymnasium.Env):
    """`a` stops after 2 moves, and `b` after 4. Each earns 1 a move while it plays."""

    observation_space, action_space = spaces.Dict(a=CLOCK, b=CLOCK), spaces.Dict(a=COIN, b=COIN)

    def __init__(self, form="by agent"):
        self.form = form

    def reset(self, seed=None, options=None):
        self.t = 0
        return self.seen(), {}

    def seen(self):
        return dict.fromkeys("ab", np.float32([self.t]))

    def step(self, actions):
        assert self.action_space.contains(actions)
        self.t += 1
        pay, over = {"a": float(self.t <= 2), "b": 1.0}, {"a": self.t >= 2, "b": self.t >= 4}
        forms = {
            "by agent": (pay, over),
            "one reward": (1.0, over),
            "one flag": (pay, self.t >= 4),
            "whole": (pay, {"__all__": self.t >= 4}),
            "one agent": (1.0, self.t >= 4),
            "reasons": (1.0, {"fell": False, "won": self.t >= 4}),
        }
        return self.seen(), *forms[self.form], False, {}


@pytest.mark.parametrize(
    ("form", "agents", "earned"),
    [
        ("by agent", ("a", "b"), 3),
        ("one reward", ("a", "b"), 4),
        ("one flag", ("a", "b"), 3),
        ("whole", ("a", "b"), 3),
        ("one agent", ("agent_0",), 4),
    ],
)
def test_a_gymnasium_class_with_results_by_agent_is_a_team(form, agents, earned):
    worlds, scores = score(Named, form=form)
    assert worlds.spec.agents == agents and worlds.last.terminated.all()
    assert (set(scores["length"]), set(scores["return"])) == ({4}, {earned})


def test_a_flag_that_is_a_dict_of_other_things_is_refused():
    with pytest.raises(TypeError, match="dict of fell, won"):
        score(Named, form="reasons")


class Listed(Named):
    observation_space, action_space = spaces.Tuple([CLOCK] * 2), spaces.Tuple([COIN] * 2)

    def seen(self):
        return [np.float32([self.t])] * 2

    def step(self, actions):
        self.t += 1
        flags = [self.t >= 2, False], [False, self.t >= 3]
        if self.form == "numbered":
            flags = [dict(enumerate(own)) for own in flags]
        return self.seen(), 1.0, *flags, {}


@pytest.mark.parametrize("form", ["list", "numbered"])
def test_a_tuple_teams_agents_end_one_by_one(form):
    worlds = foreign_worlds(Listed, teams="together", form=form)
    worlds.reset(0)
    steps = (worlds.step([[0, 0]]) for _ in range(3))
    ends = [(2 * step.cut[0] + step.finished[0]).tolist() for step in steps]
    assert ends == [[0, 0], [1, 0], [0, 2]] and worlds.last.truncated.all()


class Converted(gymnasium.Env):
    """From Gym's API: a time limit is `terminated`, and the next episode has already begun."""

    observation_space, action_space = CLOCK, COIN

    def reset(self, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        info = {"TimeLimit.truncated": True, "terminal_observation": np.float32([7])}
        return np.float32([0]), 1.0, True, False, info


def test_a_time_limit_and_a_last_observation_in_the_info_are_read():
    worlds = foreign_worlds(Converted)
    worlds.reset(0)
    step = worlds.step([[0]])
    assert step.cut.all() and step.final_vector.item() == 7 and len(step.metrics) == 2


FOUR = ["a_0", "a_1", "a_2", "a_3"]


@pytest.mark.parametrize(
    ("info", "key", "mean"),
    [
        (lambda env, a: {"success": True} if env.over and a == "a_0" else {}, "success", 0.25),
        (lambda env, a: {"success": True} if env.t == 1 and a == "a_0" else {}, "success", 0.25),
        (lambda env, a: {"is_success": a == "a_0"} if a < "a_2" else {}, "success", 0.25),
        (lambda env, a: {"escaped": 1} if a < "a_2" else {}, "escaped", 0.5),
        (lambda env, a: {"seconds_out": 8.0} if a == "a_0" else {}, "seconds_out", 8),
    ],
)
def test_an_agent_that_leaves_a_flag_out_counts_as_false(info, key, mean):
    assert set(score(doors(possible_agents=FOUR, info=info))[1][key]) == {mean}


def test_a_flag_that_one_agent_always_reports_is_the_teams():
    game = doors(possible_agents=FOUR, info=lambda e, a: {"success": e.won} if a == "a_0" else {})
    scores = score(game)[1]
    assert scores["success"].tolist() == scores["return"].tolist() and scores["return"].any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "acted",
    [
        spaces.Box(-LARGEST, LARGEST, (1,)),
        spaces.Box(0, 1e12, (1,)),
        spaces.Box(np.finfo(float).min, np.finfo(float).max, (1,), float),
    ],
)
def test_a_huge_bound_of_actions_is_refused_for_a_learner_and_passed_on_by_the_wrapper(acted):
    with pytest.raises(ValueError, match=r"have a bound of .* range that is useful"):
        score(doors(acted=acted))
    env = add_channel(doors(acted=acted)(), Channel.off())
    env.reset(seed=0)
    env.step(env.env.each(np.float32([2])))
    assert env.env.played[0]["scout_0"] == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_huge_bound_of_observations_changes_nothing(kind):
    seen = spaces.Box(np.finfo(kind).min, np.finfo(kind).max, (4,), kind)
    assert np.array_equal(score(doors(seen=seen))[0].last.vector, score(Doors)[0].last.vector)


class Mission(spaces.Space):
    """As MiniGrid's, which does not say whether it can be flattened."""


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"seen": spaces.Dict(grid=CLOCK, mission=Mission())}, r"\['mission'\].*leave it out"),
        ({"seen": spaces.Tuple([CLOCK, spaces.Sequence(COIN)])}, r"\[1\] \(Sequence\)"),
        ({"seen": spaces.Discrete(2**31)}, "too many for a one-hot"),
        ({"view": lambda *_: np.float32([0, np.inf, 0, 0])}, "holds inf.*clip"),
    ],
)
def test_observations_that_no_network_can_read_are_refused(parts, reason):
    with pytest.raises(ValueError, match=reason):
        score(doors(**parts))


def test_nothing_is_read_of_an_agent_that_has_blown_up():
    game = doors(view=lambda env, _: np.full(4, np.nan if env.over else 1, np.float32))
    assert np.isfinite(score(game)[0].last.state).all()
