"""Outside environments with the habits that real ones have."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo import test as zoo

from marl_comm import Channel, add_channel
from marl_comm.adapters.foreign import foreign_env, foreign_worlds, is_foreign
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam

from ..doors import doors

PAIR = "untidy:Pair"


def frame(*shape, high=255, dtype=np.uint8):
    return spaces.Box(0, high, shape, dtype)


class Pair(ParallelEnv):
    """Two agents that earn 1 a step. `habit` names what is untidy about it."""

    metadata = {"name": "pair"}
    possible_agents = ["a_0", "a_1"]

    def __init__(self, habit=None, seen=None):
        self.habit, self.seen = habit, seen or spaces.Box(-1, 1, (2,))

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return spaces.Discrete(2)

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, self.possible_agents[:]
        self.seen.seed(0)
        self.shown = np.ones(3, np.float32) if self.habit == "long views" else self.seen.sample()
        obs = self.each(self.shown)
        return obs if self.habit == "old reset" else (obs, self.each({}))

    def step(self, actions):
        self.t += 1
        over = self.t == 4 and self.habit != "endless"
        if over and self.habit != "agents stay":
            self.agents = []
        return self.each(self.shown), self.each(1), self.each(over), self.each(False), self.each({})

    def state(self):
        if self.t >= {"no last state": 4, "no late state": 2}.get(self.habit, np.inf):
            raise AttributeError("the bodies are gone")
        return np.array([self.t], np.float32)


class Foragers(gymnasium.Env):
    """A team as level-based foraging has it: `Tuple` spaces, and a list of rewards."""

    observation_space = spaces.Tuple([spaces.Box(0, 9, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def __init__(self, max_episode_steps=3):
        self.limit = max_episode_steps

    def reset(self, seed=None, options=None):
        self.t = 0
        return (np.zeros(1, np.float32), np.ones(1, np.float32)), {}

    def step(self, actions):
        self.t += 1
        obs = tuple(np.full(1, action, np.float32) for action in actions)
        return obs, [1, 3], self.t == self.limit, False, {}


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setitem(sys.modules, "untidy", sys.modules[__name__])
    keywords = {"max_episode_steps": 3}
    spec = gymnasium.envs.registration.EnvSpec("Foragers-v0", Foragers, kwargs=keywords)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)


def score(target, **keywords):
    worlds = foreign_worlds(target, 2, autoreset=False, **keywords)
    return worlds, play_episodes(worlds, RandomTeam(0), 2, seed=0)


@pytest.mark.parametrize(("habit", "last"), [("no last state", 3), ("no late state", 1)])
def test_the_last_good_state_stands_in_for_one_that_fails(habit, last, caplog):
    worlds, scores = score(PAIR, habit=habit)
    assert scores["length"].tolist() == [4, 4] and worlds.last.state.tolist() == [[last]] * 2
    assert caplog.text.count("mid-episode") == (habit == "no late state")


def test_an_episode_ends_when_every_flag_says_so():
    worlds, scores = score(PAIR, habit="agents stay")
    assert scores["length"].tolist() == [4, 4] and worlds.last.terminated.all()


def test_scoring_cuts_an_endless_episode_and_says_so(monkeypatch):
    monkeypatch.setattr("marl_comm.adapters.foreign.worlds.ENDLESS", 9)
    with pytest.warns(UserWarning, match="after 9 steps.*--max-cycles"):
        assert score(PAIR, habit="endless")[1]["length"].tolist() == [9, 9]
    assert score(PAIR, habit="endless", max_cycles=12)[1]["length"].tolist() == [12, 12]


@pytest.mark.parametrize(
    ("target", "options", "reason"),
    [
        (PAIR, {"habit": "old reset"}, r"reset\(\) must return \(observations, infos\)"),
        (PAIR, {"habit": "long views"}, "has 3 numbers, and its space 2"),
        ("pettingzoo.classic.tictactoe_v3:env", {}, "no parallel form.*turn_based_aec_to_parallel"),
        ("Cartpole-v1", {}, "did you mean CartPole-v1"),
        ("Maze-v0", {}, "package:Id-v0"),
        ("CartPole-v1", {"gravity": 1}, "refused the options"),
    ],
)
def test_a_refusal_gives_the_next_step(target, options, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        score(target, **options)


def test_a_turn_based_game_plays_as_its_refusal_advises(monkeypatch):
    from pettingzoo.classic import tictactoe_v3
    from pettingzoo.utils import turn_based_aec_to_parallel

    def game():
        return turn_based_aec_to_parallel(tictactoe_v3.env())

    monkeypatch.setattr(sys.modules[__name__], "game", game, raising=False)
    scores = score("untidy:game")[1]
    assert set(scores["length"]) <= {5, 6, 7, 8, 9} and not scores["return"].any()


@pytest.mark.parametrize(
    ("seen", "shape", "arrange"),
    [
        (frame(10, 12), (10, 12, 1), lambda x: x[..., None]),
        (frame(10, 12, 1), (10, 12, 1), lambda x: x),
        (frame(10, 12, 4), (10, 12, 4), lambda x: x),
        (frame(3, 10, 12), (10, 12, 3), lambda x: x.transpose(1, 2, 0)),
        (frame(2, 10, 12, 3), (10, 12, 6), lambda x: np.concatenate(x, -1)),
        (frame(32, 32, high=1, dtype="f4"), (32, 32, 1), lambda x: np.rint(255 * x[..., None])),
        (spaces.Dict(camera=frame(10, 12, 3)), (10, 12, 3), lambda x: x["camera"]),
    ],
)
def test_frames_of_every_layout_are_images_unless_asked_flat(seen, shape, arrange):
    keywords = {"seen": seen, "teams": "together", "read_metrics": False}
    worlds, env = foreign_worlds(PAIR, **keywords), add_channel(Pair(seen=seen), Channel(symbols=2))
    image, obs = worlds.reset(seed=0).image[0, 0], env.reset(seed=0)[0]["a_0"]
    assert image.shape == shape and np.array_equal(image, arrange(env.env.shown))
    assert env.observation_space("a_0").contains(obs) and np.array_equal(obs["image"], image)
    assert worlds.scene(0, 0).shapes[0].pixels.shape == (*shape[:2], 3)
    old = foreign_worlds(PAIR, read_images=False, **keywords).reset(seed=0)
    assert np.array_equal(
        old.vector[0, 0, : old.spec.view_size], spaces.flatten(seen, env.env.shown)
    )


def test_painted_numbers_are_in_every_patch():
    seen = spaces.Dict(camera=frame(8, 12), compass=spaces.Box(-2, 2, (2,)))
    env = add_channel(Pair(seen=seen), Channel.off(), read_images="painted")
    image, shown = env.reset(seed=0)[0]["a_0"], env.env.shown
    assert image.shape == (8, 12, 2) and np.array_equal(image[..., 0], shown["camera"])
    for patch in (image[:4, :4, 1], image[4:, 8:, 1]):
        assert patch[0, :2] / 255 * 4 - 2 == pytest.approx(shown["compass"], abs=0.01)


@pytest.mark.parametrize("seen", [frame(8, 8, high=1), frame(7, 7, 3, dtype="f4")])
def test_boards_are_not_images(seen):
    assert add_channel(Pair(seen=seen), Channel.off()).codec.spec.image_shape is None


@pytest.mark.parametrize("channel", [Channel.off(), Channel(symbols=2)])
def test_each_agent_keeps_its_own_frames_and_its_exact_numbers(channel):
    seen = {
        "gauge_0": spaces.Dict(camera=frame(8, 9), dials=spaces.Box(-1e4, 1e4, (30,))),
        "camera_0": frame(10, 8, 3),
        "blind_0": spaces.Box(0, 1, (2,)),
    }
    shown = {agent: space.sample() for agent, space in seen.items()}
    game = doors(
        possible_agents=list(seen),
        observation_space=lambda _, agent: seen[agent],
        view=lambda _, agent: shown[agent],
    )
    env, step = foreign_env(game, channel=channel), foreign_worlds(game, channel=channel).reset(0)
    obs, _ = env.reset(seed=0)
    assert np.array_equal(obs["gauge_0"]["view"], shown["gauge_0"]["dials"])
    assert np.array_equal(obs["gauge_0"]["image"][..., 0], shown["gauge_0"]["camera"])
    assert np.array_equal(obs["blind_0"]["view"], shown["blind_0"])
    camera = obs["camera_0"]["image"] if channel.on else obs["camera_0"]
    assert np.array_equal(camera, shown["camera_0"])
    assert np.isin(shown["gauge_0"]["dials"], step.state).all()
    for index, agent in enumerate(seen):
        assert env.observation_space(agent).contains(obs[agent])
        assert np.array_equal(env.codec.to_arrays(agent, obs[agent])[1], step.image[0, index])


@pytest.mark.parametrize(
    "target", ["Foragers-v0", "Foragers", "untidy:Foragers-v0", "untidy:Foragers"]
)
def test_a_gymnasium_environment_with_tuple_spaces_is_a_team(target):
    worlds, scores = score(target)
    assert worlds.spec.agents == ("agent_0", "agent_1") and worlds.spec.channel.on
    assert scores["return"].tolist() == [6, 6] and worlds.last.reward.tolist() == [[1, 3]] * 2
    zoo.parallel_api_test(add_channel(Foragers(), Channel(symbols=2)), 10)


def test_our_limit_replaces_a_gymnasium_environments_own():
    assert score("Foragers-v0", max_cycles=7)[1]["length"].tolist() == [7, 7]


def test_one_agent_plays_as_in_gymnasium():
    env, bare = foreign_env("CartPole-v1"), gymnasium.make("CartPole-v1")
    env.reset(seed=3), bare.reset(seed=3)
    while env.agents:
        ours, theirs = env.step({"agent_0": 1}), bare.step(1)
        assert np.array_equal(ours[0]["agent_0"], theirs[0])
        assert [part["agent_0"] for part in ours[1:4]] == list(theirs[1:4])


def test_which_names_are_of_outside_environments():
    outside = "a.b:c a:Id-v0 CartPole-v1 CartPole Foraging-8x8-2p-1f-v3 rware-tiny-2ag-v2 Maze-v0"
    ours = "signal signal-v0 signal+lever signl signal-v7 Signal-v0 geo-guide-v0 my_task-v0"
    assert all(map(is_foreign, outside.split())) and not any(map(is_foreign, ours.split()))
