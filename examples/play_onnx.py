"""Plays a team that `marl-comm export` wrote, with onnxruntime and NumPy alone.

python examples/play_onnx.py EXPORT FILE.py:NAME

NAME makes a PettingZoo parallel environment whose observations are arrays. The agents talk here,
over a channel with no faults. Copy `ExportedTeam` into your own program.
"""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import onnxruntime


class ExportedTeam:
    """Call `reset` at each episode's start, and `act` in each step."""

    def __init__(self, folder: Path | str, seed: int | None = None, greedy: bool = False) -> None:
        self.about = json.loads(Path(folder, "team.json").read_bytes())
        self.agents, self.inputs = self.about["agents"], self.about["inputs"]
        self.greedy, self.rng = greedy or self.about["greedy"], np.random.default_rng(seed)
        files = {agent["file"] for agent in self.agents.values()}
        self.sessions = {file: onnxruntime.InferenceSession(Path(folder, file)) for file in files}
        self.reset()

    def reset(self) -> None:
        self.memories, self.said = {}, {}

    def act(self, observations: dict, masks: dict | None = None) -> dict:
        """An action for each agent that has an observation."""
        channel, masks = self.about["channel"], masks or {}
        if channel["capacity"] or channel["delay"]:
            raise ValueError("this example has no capacity or delay; fill the inboxes yourself")
        fed = {name: self.begin(name, obs, masks.get(name)) for name, obs in observations.items()}
        if "inbox" in self.inputs and not channel["rounds"]:  # what was said with the last move
            self.deliver(self.said, fed, 0)
        for exchange in range(channel["rounds"]):
            self.deliver({name: self.run(name, fed[name]) for name in fed}, fed, exchange)
        self.said = {name: self.run(name, fed[name]) for name in fed}
        self.memories = {name: outputs.get("next_memory") for name, outputs in self.said.items()}
        return {name: self.action(name, outputs["move"][0]) for name, outputs in self.said.items()}

    def begin(self, name: str, observation: np.ndarray, mask: np.ndarray | None) -> dict:
        """One agent's inputs for a move, as a batch of one, with an empty inbox."""
        fed = {}
        for key, port in self.inputs.items():
            fed[key] = np.zeros((1, *port["shape"]), port["type"])
            if port.get("distribution") and not self.greedy:
                fed[key][:] = getattr(self.rng, port["distribution"])(size=port["shape"])
        if "image" in fed:
            fed["image"][0] = np.atleast_3d(observation)
        else:
            fed["observation"][0, : np.size(observation)] = np.ravel(observation)
        if "mask" in fed:
            mask = np.ones(self.moves(name)) if mask is None else mask
            fed["mask"][0, : len(mask)] = mask
        if "agent" in fed:
            fed["agent"][0] = self.agents[name]["index"]
        if self.memories.get(name) is not None:
            fed["memory"] = self.memories[name]
        return fed

    def run(self, name: str, fed: dict) -> dict:
        session = self.sessions[self.agents[name]["file"]]
        return dict(zip(self.about["outputs"], session.run(None, fed), strict=True))

    def deliver(self, said: dict, fed: dict, exchange: int) -> None:
        for name, inputs in fed.items():
            if (slots := self.agents[name]["slots"]) is None:
                raise ValueError("who hears whom changes in this task; fill the inboxes yourself")
            for slot, link in enumerate(slots):
                if link["from"] in said:
                    message = said[link["from"]]["messages"][0, exchange, link["address"]]
                    inputs["inbox"][0, exchange, slot] = message

    def moves(self, name: str) -> int:
        if "action" not in self.agents[name]:
            return self.inputs["mask"]["shape"][0]
        return int(np.prod(self.agents[name]["action"]["parts"][0]["options"]))

    def action(self, name: str, move: np.ndarray) -> np.ndarray:
        """A move as the environment's own action: a Box, a Discrete or a MultiDiscrete."""
        if "action" not in self.agents[name]:  # a task of marl-comm takes the move as it is
            return move
        [part] = self.agents[name]["action"]["parts"]
        if "options" in part:
            digits = np.unravel_index(move, part["options"])
            return (np.reshape(digits, np.shape(part["first"])) + part["first"])[()]
        low, high = np.array(part["low"], np.float32), np.array(part["high"], np.float32)
        return low + (high - low) * (move[: low.size].reshape(low.shape) + 1) / 2


def mean_return(team: ExportedTeam, env, episodes: int = 100) -> float:
    total = 0.0
    for episode in range(episodes):
        observations, infos = env.reset(seed=episode)
        team.reset()
        while env.agents:
            masks = {name: infos.get(name, {}).get("action_mask") for name in env.agents}
            actions = team.act({name: observations[name] for name in env.agents}, masks)
            observations, rewards, _, _, infos = env.step(actions)
            total += sum(rewards.values()) / len(env.possible_agents)
    return total / episodes


if __name__ == "__main__":
    file, _, maker = sys.argv[2].rpartition(":")
    print(f"return {mean_return(ExportedTeam(sys.argv[1]), runpy.run_path(file)[maker]()):.3f}")
