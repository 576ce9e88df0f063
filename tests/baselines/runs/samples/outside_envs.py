"""The outside environments of the sample runs. Their rules must never change."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

GREY = spaces.Box(0, 255, (12, 10), np.uint8)
SPACES = {
    "colour": spaces.Box(0, 255, (8, 8, 3), np.uint8),
    "grey": GREY,
    "gauge": spaces.Dict(frame=GREY, level=spaces.Box(0, 1000, (2,), np.float32)),
    "numbers": spaces.Box(0, 255, (3,), np.float32),
}


class Lamps(ParallelEnv):
    """Each agent is paid for naming how bright its mate's lamp is. `fee` is the second's."""

    metadata = {"name": "lamps"}
    possible_agents = ["left_0", "right_0"]
    render_mode = None

    def __init__(self, sight="colour", fee=0.0, shades=(40, 120, 200)):
        self.sight, self.fee, self.shades = sight, fee, shades
        self.moves, self.rng = spaces.Discrete(len(shades)), np.random.default_rng(0)

    def observation_space(self, agent):
        return SPACES[self.sight]

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.t = list(self.possible_agents), 0
        return self._light(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, self.t = self.agents, self.t + 1
        right = sum(
            int(actions[a] == lamp) for a, lamp in zip(agents, self.lamps[::-1], strict=True)
        )
        pay, ended = {agents[0]: right / 2, agents[1]: right / 2 - self.fee}, self.t == 5
        seen, self.agents = self._light(), [] if ended else agents
        flags = dict.fromkeys(agents, ended), dict.fromkeys(agents, False)
        return seen, pay, *flags, {agent: {} for agent in agents}

    def _light(self):
        self.lamps = self.rng.integers(len(self.shades), size=2)
        return {a: self._view(self.shades[n]) for a, n in zip(self.agents, self.lamps, strict=True)}

    def _view(self, shade):
        space = GREY if self.sight == "gauge" else SPACES[self.sight]
        frame = (shade + np.arange(space.low.size) % 37).reshape(space.shape).astype(space.dtype)
        level = np.array([shade, 100 * self.t], np.float32)
        return {"frame": frame, "level": level} if self.sight == "gauge" else frame
