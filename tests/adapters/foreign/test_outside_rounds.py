"""Rounds, addresses, a capacity and a topology on outside environments."""

import copy

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo import test as zoo

from marl_comm import Channel, add_channel
from marl_comm.adapters.foreign import foreign_env, foreign_worlds
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam

from ..doors import Doors, doors


class Crowd(Doors):
    """Four agents with unequal views, masks and positions, of whom one leaves after a move."""

    possible_agents = ["scout_0", "runner_0", "runner_1", "runner_2"]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (4 if agent == "scout_0" else 2,))

    def view(self, agent):
        return super().view(agent)[: self.observation_space(agent).shape[0]]

    def info(self, agent):
        return {"position": self.rng.random(2), "action_mask": np.int8(np.arange(4) != self.t)}

    def step(self, actions):
        shown = self.agents
        obs, rewards, terminated, truncated, infos = super().step(actions)
        terminated["runner_0"] = True
        self.agents = [agent for agent in self.agents if agent != "runner_0"]
        results = obs, rewards, terminated, truncated, infos
        return tuple({agent: part[agent] for agent in shown} for part in results)


PICTURES = doors(
    seen=spaces.Dict(camera=spaces.Box(0, 255, (8, 8), np.uint8), dial=spaces.Box(0, 4, (1,))),
    view=lambda env, _: {"camera": np.full((8, 8), env.t, np.uint8), "dial": [env.safe]},
)
CASES = [
    (Crowd, Channel(symbols=2, rounds=2, loss=0.3, burst=2, flip=0.2, delay=1, cost=0.25)),
    (Crowd, Channel(symbols=2, rounds=1, addressed=True, budget=5, jumble=0.3, radius=0.6)),
    (Crowd, Channel(vector=2, rounds=1, capacity=2, noise=0.1, bits=3, nearest=2)),
    (Crowd, Channel(vector=2, addressed=True, capacity=1, nearest=1)),
    (Crowd, Channel(vector=1, rounds=1, topology="exponential")),
    (PICTURES, Channel(symbols=2, rounds=1)),
]


def test_a_listener_acts_on_what_was_said_in_the_same_move():
    channel = Channel(symbols=4, rounds=1, cost=0.25)
    worlds = foreign_worlds(Doors, 8, channel=channel, steps=1, autoreset=False)
    step, layout = worlds.reset(seed=0), worlds.spec.layout
    assert (step.vector[..., layout["round"]] == [1, 0]).all()
    step = worlds.step(None, np.outer(1 + step.vector[:, 0, :4].argmax(1), [1, 0]))
    assert (step.reward == [-0.25, 0]).all() and (step.vector[..., layout["round"]] == [0, 1]).all()
    assert not any(one.env.played for one in worlds._bridge.envs)
    step = worlds.step(step.vector[..., layout["inbox"]][..., 1:].argmax(-1))
    assert step.ended.all() and (step.metrics["length"] == 1).all()
    assert (step.metrics["return"] == 1 - 0.25 / 2).all()


def test_each_listener_gets_its_own_message_and_the_highest_priority_wins():
    env = add_channel(Crowd(), Channel(symbols=3, rounds=1, addressed=True, capacity=1))
    env.reset(seed=0)
    actions = {a: env.codec.to_action(a, None, [1, 2, 3], a == "runner_0") for a in env.agents}
    obs, _, _, _, infos = env.step(actions)
    heard = {
        a: seen[env.layout["inbox"]].reshape(3, 4)[:, 1:] @ [1, 2, 3] for a, seen in obs.items()
    }
    assert np.array_equal(list(heard.values()), [[1, 0, 0], [0, 0, 0], [0, 2, 0], [0, 3, 0]])
    assert all(seen[env.layout["round"]].tolist() == [0, 1] for seen in obs.values())
    assert not env.env.played and list(infos["scout_0"]) == ["action_mask"]


def test_the_limit_counts_moves():
    keywords = {"channel": Channel(symbols=2, rounds=2), "max_cycles": 3, "autoreset": False}
    worlds, calls = foreign_worlds(Doors, steps=9, **keywords), []
    scores = play_episodes(worlds, RandomTeam(0), 1, 0, lambda: calls.append(1))
    assert scores["length"] == 3 and len(calls) == 9 and worlds.last.truncated.all()


@pytest.mark.parametrize(("game", "channel"), CASES)
def test_the_wrapper_plays_as_the_worlds_do(game, channel):
    keywords = {"channel": channel, "steps": 4}
    worlds, env = foreign_worlds(game, autoreset=False, **keywords), foreign_env(game, **keywords)
    step, team, heard = worlds.reset(seed=0), RandomTeam(0), False
    env.reset(seed=worlds._seed(0))
    env._bridge.link.seed(0)
    while env.agents:
        action = team.act(step)
        parts = zip(env.possible_agents, *(part[0] for part in action), strict=True)
        actions = {a: env.codec.to_action(a, *own) for a, *own in parts if a in env.agents}
        (obs, rewards, *_), step = env.step(actions), worlds.step(*action)
        for agent, seen in obs.items():
            index = env.possible_agents.index(agent)
            assert env.observation_space(agent).contains(seen)
            assert np.array_equal(env.codec.to_arrays(agent, seen)[0], step.vector[0, index])
            assert rewards[agent] == step.reward[0, index]
        heard |= (step.routing.origin >= 0).any()
    assert step.ended.all() and heard
    zoo.parallel_api_test(add_channel(game(4), channel), 20)


@pytest.mark.parametrize(("game", "channel"), CASES)
def test_worlds_saved_between_exchanges_go_on_identically(game, channel):
    def play(worlds, calls):
        team = RandomTeam(1)
        return [copy.deepcopy(worlds.step(*team.act(worlds.last)).arrays()) for _ in range(calls)]

    worlds, twin = (foreign_worlds(game, 2, channel=channel, steps=3) for _ in range(2))
    worlds.reset(seed=0)
    play(worlds, 13)
    twin.load_state_dict(worlds.state_dict())
    assert data_equivalence(play(worlds, 12), play(twin, 12), exact=True)
