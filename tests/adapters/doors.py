"""A small outside game, which tests vary by subclassing."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Doors(ParallelEnv):
    """A scout sees which door is safe. All earn 1 if the last agent opens it in the last step."""

    metadata = {"name": "doors", "render_modes": ["rgb_array"]}
    possible_agents = ["scout_0", "runner_0"]
    seen, acted = spaces.Box(0, 1, (4,)), spaces.Discrete(4)

    def __init__(self, steps=2, render_mode=None):
        self.steps, self.render_mode, self.played = steps, render_mode, []

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.acted

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def view(self, agent):
        return np.float32(np.arange(4) == self.safe) * (agent == "scout_0")

    def info(self, agent):
        return {}

    def pay(self):
        return self.each(float(self.won))

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.t, self.safe, self.agents = 0, int(self.rng.integers(4)), self.possible_agents[:]
        self.over = self.won = False
        return self.show(self.view), self.show(self.info)

    def step(self, actions):
        assert all(self.action_space(a).contains(action) for a, action in actions.items())
        self.played.append(actions)
        self.t += 1
        self.over = self.t == self.steps
        self.won = self.over and np.array_equal(actions[self.agents[-1]], self.safe)
        self.agents = [] if self.over else self.agents
        ends = self.each(self.over), self.each(False)
        return self.show(self.view), self.pay(), *ends, self.show(self.info)

    def show(self, part):
        return {agent: part(agent) for agent in self.possible_agents}

    def render(self):
        return np.full((8, 8, 3), 40 * self.t * (self.render_mode == "rgb_array"), np.uint8)


def doors(**parts):
    """A subclass with these methods and attributes."""
    return type("Variant", (Doors,), parts)


class WideDoors(Doors):
    def __init__(self, width=4):
        super().__init__()
        self.seen = spaces.Box(0, 1, (width,))

    def view(self, agent):
        return np.resize(super().view(agent), self.seen.shape)
