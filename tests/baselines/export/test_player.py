"""The example's player reads a plain environment, and passes messages, as training does."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm import Channel
from marl_comm.adapters.codec import fit_move
from marl_comm.adapters.foreign import foreign_worlds
from marl_comm.adapters.foreign.agent_spaces import AgentSpaces
from marl_comm.adapters.foreign.forms import action_form, observation_form
from marl_comm.baselines.export.description import _hearing, _slots
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam

from ...adapters.doors import Doors, doors
from .test_export import EXAMPLE, lively

player = SimpleNamespace(**runpy.run_path(str(EXAMPLE)))

COIN = spaces.Discrete(2)
CHOICES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 2]),
    spaces.MultiDiscrete([[2], [3]], start=[[4], [0]]),
    spaces.MultiBinary(2),
]
REALS = spaces.Box(np.float32([[0, -4]]), np.float32([[10, 4]]))
FRAMES = [spaces.Box(0, 255, shape, np.uint8) for shape in [(9, 8), (3, 8, 12), (2, 8, 8, 3)]]
FRAMES += [spaces.Box(0, 255, (4, 5, 3), np.uint8), spaces.Box(0, 1, (2, 32, 32))]
OTHERS = [spaces.Text(3), spaces.OneOf([COIN, REALS, CHOICES[1]]), spaces.Box(-np.inf, np.inf)]


def nested(leaves):
    def joined(parts):
        lists = st.lists(parts, min_size=1, max_size=3)
        keyed = lists.map(lambda own: spaces.Dict(list(zip(["z", 0, "a"], own, strict=False))))
        return keyed | lists.map(spaces.Tuple)

    return st.recursive(st.sampled_from(leaves), joined, max_leaves=4)


def stored(form):
    return json.loads(json.dumps(form, allow_nan=False))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    nested([*CHOICES, REALS, *FRAMES, *OTHERS]),
    st.sampled_from([True, False, "painted"]),
    st.sampled_from(["none", "declared", "undeclared"]),
)
def test_any_observation_is_encoded_alike(space, read_images, mask):
    space.seed(0)
    obs = space.sample()
    if mask != "none":
        obs = {"observation": obs, "action_mask": [1, 1]}
    if mask == "declared":
        space = spaces.Dict(observation=space, action_mask=spaces.MultiBinary(2))
    seat = AgentSpaces("a", space, COIN, read_images)
    image, numbers = seat.see(SimpleNamespace(obs={"a": obs}))
    seen = player.encoded(stored(observation_form(seat)), obs)
    assert np.array_equal(seen.get("image"), image)
    assert np.array_equal(np.float32(seen.get("observation", [])), np.float32(numbers))


def sample_mask(space, rng):
    """In the form that the space's `sample` takes."""
    if isinstance(space, spaces.Dict):
        return {key: sample_mask(part, rng) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(sample_mask(part, rng) for part in space)
    if isinstance(space, spaces.Box):
        return None
    if isinstance(space, spaces.MultiBinary):
        return rng.integers(3, size=space.shape)
    if isinstance(space, spaces.Discrete):
        return np.int8(np.arange(space.n) != rng.integers(space.n))
    return tuple(sample_mask(spaces.Discrete(n), rng) for n in space.nvec.ravel())


@settings(max_examples=200, deadline=None, derandomize=True)
@given(nested([*CHOICES, REALS]), st.sampled_from(["none", "parts", "joined", "joint"]))
def test_any_action_and_mask_are_decoded_alike(space, kind):
    seat, rng = AgentSpaces("a", COIN, space), np.random.default_rng(0)
    form, discrete = stored(action_form(seat)), isinstance(seat.move, spaces.Discrete)
    options = sum(map(sum, seat.moves.counts))
    size = seat.move.n if discrete and kind == "joint" else options
    masks = {"none": None, "parts": sample_mask(space, rng)}
    mask = masks.get(kind, rng.integers(2, size=size))
    if discrete:
        allowed = np.ones(seat.move.n, bool) if mask is None else seat.moves.allowed(mask)
        expected = allowed if allowed.any() else ~allowed
        assert np.array_equal(player.allowed_moves(form["parts"], mask), expected)
        move = rng.integers(seat.move.n)
    else:
        move = rng.integers(-8, 9, size=seat.move.shape[0] + 2).astype(np.float32) / 8
    action = player.assembled(form["layout"], player.decoded(form["parts"], move, mask))
    expected = seat.moves.action(fit_move(seat.move, move), mask)
    assert space.contains(action)
    assert data_equivalence(spaces.flatten(space, action), spaces.flatten(space, expected))


def scattered(env, agent):
    return {"position": env.rng.random(2), "action_mask": env.rng.permutation([0, 1, 1, 1])}


FIVE = doors(possible_agents=[f"a_{n}" for n in range(5)], info=scattered)


def both_inboxes(channel, moves):
    """What the package's channel and the player's make of the same random messages."""
    options = {"teams": "a_0+a_2+a_3+a_4,a_1", "steps": moves + 1}
    worlds, team = foreign_worlds(FIVE, channel=channel, **options), RandomTeam(0)
    step, spec, found = worlds.reset(0), worlds.spec, []
    agents = {name: {"slots": _slots(spec, n)} for n, name in enumerate(spec.agents)}
    about = {"channel": channel.as_dict(), "agents": agents, "hearing": _hearing(spec)}
    link = player.Link(about, np.random.default_rng(0))
    for _ in range(moves * channel.calls):
        moved, said, *priorities = team.act(step)
        said = np.reshape(said, (5, max(spec.addresses, 1), -1))
        said = said * (np.arange(5) != len(found) % 5)[:, None, None]
        words = said if channel.vector else np.eye(1 + channel.symbols)[said[..., 0]][..., 1:]
        slots = np.float32(np.concatenate([said.any(-1, keepdims=True), words], -1))
        outputs = {name: {"messages": slots[None, None, n]} for n, name in enumerate(agents)}
        for n, own in enumerate(outputs.values() if priorities else ()):
            own["priority"] = priorities[0][:, n, None]
        step = worlds.step(moved, said.reshape(1, 5, *spec.message_shape), *priorities)
        inboxes = np.zeros((5, spec.slots, 1 + channel.width), np.float32)
        places = dict(zip(agents, worlds.link.wires.position[0], strict=True))
        link.send(outputs, 0)
        link.deliver(dict(zip(agents, inboxes, strict=True)), places)
        found.append([step.vector[0, :, spec.view_size :].reshape(inboxes.shape).copy(), inboxes])
    return np.moveaxis(np.array(found), 1, 0)


@pytest.mark.parametrize(
    "fields",
    [
        {"vector": 3, "bits": 2},
        {"vector": 2, "budget": 4, "addressed": True},
        {"symbols": 3, "budget": 3, "capacity": 2},
        {"symbols": 3, "delay": 2},
        {"vector": 2, "delay": 1, "rounds": 2, "capacity": 1},
        {"vector": 2, "topology": "exponential"},
        {"vector": 2, "topology": "exponential", "rounds": 3},
        {"vector": 2, "topology": "exponential", "nearest": 2},
        {"symbols": 3, "nearest": 2, "addressed": True, "delay": 1},
        {"vector": 2, "radius": 0.5},
        {"vector": 2, "jumble": 1},
    ],
    ids=str,
)
def test_the_channel_delivers_the_same(fields):
    ours, theirs = both_inboxes(Channel(**fields), 12)
    assert ours.any() and theirs == pytest.approx(ours, abs=1e-6)


@pytest.mark.parametrize(
    "fields",
    [
        {"vector": 2, "loss": 0.4},
        {"vector": 2, "loss": 0.3, "burst": 4},
        {"vector": 2, "noise": 0.3},
        {"symbols": 3, "flip": 0.5},
        {"symbols": 3, "jumble": 0.5},
    ],
    ids=str,
)
def test_its_faults_are_as_large_and_last_as_long(fields):
    clean = both_inboxes(Channel(**dict([next(iter(fields.items()))])), 400)[0]
    ours, theirs = (np.abs(own - clean) for own in both_inboxes(Channel(**fields), 400))
    assert theirs.mean() == pytest.approx(ours.mean(), rel=0.15) and ours.any()
    assert (theirs[1:] * theirs[:-1]).mean() == pytest.approx(
        (ours[1:] * ours[:-1]).mean(), rel=0.25
    )


@pytest.mark.parametrize("version", [1, 2])
def test_a_team_of_each_format_still_plays(version):
    team = player.ExportedTeam(Path(__file__).parent / f"samples/format_{version}", greedy=True)
    assert team.about["format"] == version and player.mean_return(team, Doors(), 20) == 1


class Motley(Doors):
    """Unlike agents, which leave in each way. The reward tells any two actions apart, of those
    that are in play."""

    possible_agents = ["camera_0", "dial_0", "dial_1"]

    def observation_space(self, agent):
        if agent == "camera_0":
            return spaces.Dict(frame=FRAMES[1], kind=CHOICES[0])
        return spaces.Tuple([CHOICES[2], REALS])

    def action_space(self, agent):
        return spaces.Discrete(4) if agent == "camera_0" else spaces.Dict(a=COIN, b=COIN)

    def view(self, agent):
        space = self.observation_space(agent)
        space.seed(int(self.rng.integers(2**31)))
        return space.sample()

    def info(self, agent):
        mask = self.rng.permutation([0, 1, 1, 1])
        return {"position": self.rng.random(2), "action_mask": mask}

    def step(self, actions):
        obs, _, terminated, truncated, infos = super().step(actions)
        flat = {a: spaces.flatten(self.action_space(a), own) for a, own in actions.items()}
        for agent in ["dial_0"] * (self.t in (3, 4)) + ["dial_1"] * (self.t > 5):
            flat[agent] = np.ones(4)
        rewards = {agent: float(row @ self.rng.random(4)) for agent, row in flat.items()}
        terminated["dial_0"], truncated["dial_1"] = self.over or self.t in (2, 3), self.t >= 5
        return obs, rewards, terminated, truncated, infos


class Crew(gymnasium.Env):
    observation_space = spaces.Tuple([spaces.MultiDiscrete([3, 4])] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(3, size=(2, 2)), {}

    def action_masks(self):
        return [1, 1, 0, 0, 1, 1]

    def step(self, actions):
        seen = self.np_random.integers(3, size=(2, 2))
        return seen, list(actions * self.np_random.random(2)), False, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "options", "channel"),
    [
        (Motley, {"steps": 8}, {"vector": 3, "bits": 1, "cost": 0.1, "budget": 5, "radius": 0.7}),
        (Motley, {"steps": 8}, {"vector": 3, "rounds": 2, "delay": 1, "nearest": 1}),
        (Crew, {}, {"vector": 2}),
    ],
)
def test_an_export_earns_in_the_plain_environment_what_its_team_does(
    game, options, channel, tmp_path
):
    given = {"options": options | {"teams": "together"}, "channel": channel, "max_cycles": 7}
    policy, exported = lively(tmp_path, game, memory="gru", **given)
    worlds = policy.make_worlds(6, autoreset=False)
    expected = play_episodes(worlds, policy.team(worlds, greedy=True), 6, 0)["return"]
    env = game(**options) if game is Motley else player.Parallel(game(), exported.about)
    earned = [player.play_episode(exported, env, worlds._seed(n)) for n in range(6)]
    assert earned == pytest.approx(expected, abs=1e-4)
