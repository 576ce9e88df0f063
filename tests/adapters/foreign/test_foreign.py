"""Other people's environments: `add_channel`, and the worlds that the trainer sees."""

import copy
import itertools
import pickle
import sys

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo import ParallelEnv
from pettingzoo import test as zoo
from pettingzoo.utils.conversions import parallel_to_aec

from marl_comm import Channel, add_channel
from marl_comm.adapters.foreign import foreign_env, foreign_worlds
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam

mpe2 = pytest.importorskip("mpe2")
from mpe2 import simple_speaker_listener_v4, simple_tag_v4  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TAG = "mpe2.simple_tag_v4:parallel_env"
RELAY = "relay_race:Relay"
WORDS = Channel(symbols=3)


class Relay(ParallelEnv):
    """Unequal spaces, masks and no state. `runner_0` leaves at step 2; `runner_1` joins at 1."""

    metadata = {"name": "relay", "render_modes": []}
    render_mode = None
    possible_agents = ["runner_0", "runner_1", "coach_0"]
    unseeded = itertools.count()

    def __init__(self, masks="obs", repeatable=True, moves=None):
        self.masks, self.repeatable, self.received = masks, repeatable, []
        self.action_spaces = {a: spaces.Discrete(3, start=1) for a in self.possible_agents}
        self.action_spaces["coach_0"] = moves or spaces.MultiDiscrete([2, 2])
        self.observation_spaces = {}
        for agent, size in zip(self.possible_agents, (2, 2, 4), strict=True):
            view = spaces.Box(0, 1000, (size,))
            mask = spaces.MultiBinary(4 if agent == "coach_0" else 3)
            whole = spaces.Dict({"observation": view, "action_mask": mask})
            self.observation_spaces[agent] = whole if masks == "obs" else view

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.draw = np.random.default_rng(seed)
        self.t, self.agents = 0, ["runner_0", "coach_0"]
        self.secret = self.draw.random() if self.repeatable else next(self.unseeded)
        return self.show(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.action_space(a).contains(action) for a, action in actions.items())
        self.received.append(actions)
        self.t += 1
        shown = self.possible_agents if self.t == 1 else self.agents
        over = {a: self.t == (2 if a == "runner_0" else 4) for a in shown}
        self.agents = [a for a in shown if not over[a]]
        obs, infos = self.show(shown)
        return obs, dict.fromkeys(shown, 1.0), over, dict.fromkeys(shown, False), infos

    def show(self, agents):
        obs, infos = {}, {}
        for agent in agents:
            size, moves = (4, 4) if agent == "coach_0" else (2, 3)
            view = np.full(size, self.secret + self.t, np.float32)
            mask = {"action_mask": (np.arange(moves) != self.t % 2).astype(np.int8)}
            obs[agent] = {"observation": view} | mask if self.masks == "obs" else view
            infos[agent] = {} if self.masks == "obs" else mask
        return obs, infos


@pytest.fixture(autouse=True)
def relay_is_importable(monkeypatch):
    monkeypatch.setitem(sys.modules, "relay_race", sys.modules[__name__])


def play(worlds, steps, seed=0):
    team, seen = RandomTeam(seed), []
    for _ in range(steps):
        step = worlds.step(*team.act(worlds.last))
        seen.append({name: array.copy() for name, array in step.arrays().items()})
    return seen


@pytest.mark.parametrize(
    ("make", "channel"),
    [
        (simple_tag_v4.parallel_env, Channel(symbols=3, loss=0.3, delay=1)),
        (simple_speaker_listener_v4.parallel_env, Channel(vector=2, noise=0.1)),
        (lambda: simple_tag_v4.parallel_env(continuous_actions=True), WORDS),
        (simple_tag_v4.parallel_env, Channel.off()),
    ],
)
def test_a_wrapped_environment_passes_pettingzoos_tests(make, channel):
    def wrapped():
        return add_channel(make(), channel)

    zoo.parallel_api_test(wrapped(), 30)
    zoo.parallel_seed_test(wrapped, 10)
    zoo.api_test(parallel_to_aec(wrapped()), 10)
    zoo.state_test(parallel_to_aec(wrapped()), wrapped())


@pytest.mark.parametrize("masks", ["obs", "info"])
def test_masks_cover_the_whole_action_wherever_they_came_from(masks):
    zoo.parallel_api_test(add_channel(Relay(masks), WORDS), 10)
    env = add_channel(Relay(masks), WORDS)
    _, infos = env.reset(seed=0)
    mask = infos["runner_0"]["action_mask"]
    assert mask.dtype == np.int8 and mask.tolist() == [0, 1, 1] * 4
    assert env.codec.to_move_mask("runner_0", mask).tolist() == [False, True, True, False]
    assert env.state_space.contains(env.state())
    env.step({"runner_0": 2 + 3 * 1, "coach_0": 2})
    assert data_equivalence(env.env.received[0], {"runner_0": 3, "coach_0": np.array([1, 0])})


def test_the_wrapper_changes_nothing_but_the_inbox_and_the_cost():
    bare = simple_tag_v4.parallel_env()
    env = add_channel(simple_tag_v4.parallel_env(), Channel(symbols=3, cost=0.5))
    bare.reset(seed=4), env.reset(seed=4)
    obs, rewards, *_ = env.step({a: 1 + 5 * 2 * (a == "agent_0") for a in env.agents})
    plain, earned, *_ = bare.step(dict.fromkeys(bare.agents, 1))
    for agent in env.agents:
        assert np.array_equal(obs[agent][env.layout["view"]], plain[agent])
        assert rewards[agent] == earned[agent] - 0.5 * (agent == "agent_0")
    assert obs["adversary_0"][env.layout["inbox"]].tolist() == [0] * 8 + [1, 0, 1, 0]


def test_a_wrapped_environment_is_copied_with_its_messages_in_flight():
    env = add_channel(Relay(), Channel(symbols=3, delay=1, loss=0.5))
    env.reset(seed=1)
    env.step(dict.fromkeys(env.agents, 5))
    twin, actions = copy.deepcopy(env), dict.fromkeys(env.agents, 7)
    assert data_equivalence(env.step(actions), twin.step(actions))


def test_copies_made_before_the_first_reset_play_different_episodes():
    frozen = pickle.dumps(foreign_env(TAG))
    first, second = (pickle.loads(frozen).reset()[0]["agent_0"] for _ in range(2))
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(
    ("module", "teams", "returns"),
    [
        ("mpe2.simple_tag_v4", (0, 0, 0, 1), ["adversary", "agent"]),
        ("mpe2.simple_adversary_v3", (0, 1, 1), ["adversary", "agent"]),
        ("mpe2.simple_speaker_listener_v4", (0, 0), []),
        ("mpe2.simple_spread_v4", (0, 0, 0), []),
        ("pettingzoo.classic.rps_v2", (0, 1), ["player_0", "player_1"]),
    ],
)
def test_teams_follow_from_the_rewards(module, teams, returns):
    spec = foreign_worlds(f"{module}:parallel_env").spec
    assert spec.teams == teams
    assert spec.metrics == ("return", "length", *(f"return/{name}" for name in returns))
    assert len(set(zip(spec.roles, teams, strict=True))) == len(set(spec.roles))


@pytest.mark.parametrize(
    "teams", ["runner_0+coach,runner_1", [["runner_0", "coach_0"], ["runner_1"]]]
)
def test_teams_can_be_listed(teams):
    spec = foreign_worlds(RELAY, teams=teams).spec
    assert spec.teams == (0, 1, 0)
    assert spec.roles == ("runner_0", "runner_1", "coach")


def test_opponents_do_not_overhear_and_have_returns_of_their_own():
    worlds = foreign_worlds(TAG, 2, channel=WORDS, autoreset=False, max_cycles=30)
    worlds.reset(seed=0)
    step = worlds.step(np.zeros((2, 4), int), np.array([[1, 1, 1, 2]] * 2))
    inboxes = step.vector[0, :, worlds.spec.layout["inbox"]]
    assert inboxes.tolist() == [[1, 1, 0, 0] * 2] * 3 + [[0] * 8]
    scores = play_episodes(worlds, RandomTeam(0), 4, seed=0)
    assert scores["length"].tolist() == [30] * 4 and worlds.last.truncated.all()
    mean = (3 * scores["return/adversary"] + scores["return/agent"]) / 4
    assert np.allclose(scores["return"], mean) and scores["return/agent"].any()


@pytest.mark.parametrize("masks", ["obs", "info"])
def test_agents_come_and_go(masks):
    worlds = foreign_worlds(RELAY, channel=WORDS, masks=masks)
    step = worlds.reset(seed=0)
    assert worlds.spec.masked and step.active.tolist() == [[True, False, True]]
    assert step.mask[0].astype(int).tolist() == [[0, 1, 1, 0], [1, 1, 1, 0], [0, 0, 1, 1]]
    assert np.array_equal(step.state[0], step.vector[0, :, :4].ravel())
    assert step.vector[0, 0, :4].astype(bool).tolist() == [True, True, False, False]

    def flags(name):
        return [seen[name][0].astype(int).tolist() for seen in steps]

    steps = play(worlds, 4)
    assert flags("active") == [[1, 1, 1], [0, 1, 1], [0, 1, 1], [1, 0, 1]]
    assert flags("entered") == [[0, 1, 0], [0, 0, 0], [0, 0, 0], [1, 0, 1]]
    assert flags("finished") == [[0, 0, 0], [1, 0, 0], [0, 0, 0], [1, 1, 1]]
    assert flags("terminated") == [0, 0, 0, 1] and not any(flags("truncated"))
    assert not steps[2]["vector"][0, 0].any()
    assert steps[3]["metrics.return"][0] == pytest.approx(10 / 3)
    assert steps[3]["final_vector"][0, 2, 0] > 4 > steps[3]["vector"][0, 2, 0]


@pytest.mark.parametrize(
    ("target", "options"),
    [(RELAY, {}), (TAG, {}), (TAG, {"continuous_actions": True, "num_good": 2})],
)
def test_the_single_environment_is_one_of_the_worlds(target, options):
    worlds = foreign_worlds(target, channel=WORDS, autoreset=False, **options)
    env, team = foreign_env(target, channel=WORDS, **options), RandomTeam(0)
    assert env.codec.spec == worlds.spec
    step = worlds.reset(seed=0)
    env.reset(seed=worlds._seed(0))
    while env.agents:
        moves, messages = team.act(step)
        chosen = zip(env.possible_agents, moves[0], messages[0], strict=True)
        actions = {a: env.codec.to_action(a, *both) for a, *both in chosen if a in env.agents}
        obs, step = env.step(actions)[0], worlds.step(moves, messages)
        for agent, seen in obs.items():
            row = step.vector[0, env.possible_agents.index(agent)]
            assert np.array_equal(env.codec.to_arrays(agent, seen)[0], row)
    assert step.ended.all()


@pytest.mark.parametrize("target", [RELAY, TAG])
def test_saved_worlds_go_on_identically(target):
    channel = Channel(symbols=3, loss=0.3, delay=2)
    worlds, twin = (foreign_worlds(target, 2, channel=channel) for _ in range(2))
    worlds.reset(seed=3)
    play(worlds, 27)
    twin.load_state_dict(worlds.state_dict())
    assert data_equivalence(play(worlds, 27, seed=1), play(twin, 27, seed=1), exact=True)


def test_worlds_that_do_not_repeat_begin_anew_and_say_so(caplog):
    worlds = foreign_worlds(RELAY, repeatable=False)
    worlds.reset(seed=0)
    play(worlds, 1)
    worlds.load_state_dict(worlds.state_dict())
    assert "does not repeat" in caplog.text
    assert worlds.last.entered.tolist() == [[True, False, True]]


def test_drawing_leaves_the_episode_as_it_was():
    worlds, twin = (foreign_worlds(TAG) for _ in range(2))
    worlds.reset(seed=0), twin.reset(seed=0)
    play(worlds, 3), play(twin, 3)
    before = worlds.scene().shapes[0].pixels
    assert data_equivalence(play(worlds, 3), play(twin, 3), exact=True)
    assert before.shape[2] == 3 and not np.array_equal(before, worlds.scene().shapes[0].pixels)


def test_agents_that_see_pixels():
    env = foreign_env("pettingzoo.butterfly.cooperative_pong_v6:parallel_env", teams="together")
    obs, _ = env.reset(seed=0)
    assert env.observation_space("paddle_0").contains(obs["paddle_0"])
    vector, image = env.codec.to_arrays("paddle_0", obs["paddle_0"])
    assert vector.shape == (5,) and image.shape == (*env.codec.spec.image_shape, 3)


@pytest.mark.parametrize(
    ("target", "keywords", "reason"),
    [
        ("mpe2.simple_tag_v4", {}, "module:callable"),
        ("no_such_package.game:parallel_env", {}, "cannot import no_such_package"),
        ("mpe2.simple_tag_v4:paralel_env", {}, "offers .*parallel_env"),
        ("mpe2.simple_tag_v4:env", {}, "turn-based"),
        ("builtins:dict", {}, "must be a PettingZoo ParallelEnv"),
        (TAG, {"num_god": 2}, "refused the options .*num_god"),
        (TAG, {"max_cycles": 0}, "max_cycles must be at least 1"),
        (RELAY, {"channel": Channel(symbols=2, radius=1)}, "no positions"),
        (RELAY, {"channel": 4}, "must be a Channel"),
        (RELAY, {"teams": "role"}, "did you mean roles"),
        (RELAY, {"teams": "runner,couch"}, "did you mean coach"),
        (RELAY, {"teams": [["runner"]]}, "coach_0 is in no team"),
        (RELAY, {"teams": "runner,coach+runner_1"}, "runner_1 is in two teams"),
        (RELAY, {"teams": "runner_0,runner_1,coach", "channel": WORDS}, "nobody could hear"),
        (RELAY, {"moves": spaces.Box(0, np.inf)}, "unbounded"),
        (RELAY, {"moves": spaces.Text(4)}, "actions are a Text"),
        (RELAY, {"moves": spaces.MultiBinary(20)}, "over the limit"),
    ],
)
def test_what_cannot_be_supported_is_refused_up_front(target, keywords, reason):
    with pytest.raises((ValueError, TypeError), match=reason) as caught:
        foreign_worlds(target, **keywords)
    assert "\n" not in str(caught.value)
