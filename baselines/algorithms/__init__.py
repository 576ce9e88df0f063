"""The updates. Each owns its optimiser, minibatches, replay and schedules."""

import torch

from marl_comm.baselines.algorithms.a2c import A2C
from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.algorithms.dial import DIAL
from marl_comm.baselines.algorithms.dqn import DQN
from marl_comm.baselines.algorithms.ppo import PPO
from marl_comm.baselines.algorithms.vtrace import VTrace
from marl_comm.baselines.config.settings import Config
from marl_comm.core.worlds import Spec

ALGORITHMS: dict[str, type[Algorithm]] = {
    "ppo": PPO,
    "a2c": A2C,
    "vtrace": VTrace,
    "dqn": DQN,
    "dial": DIAL,
}


def make_algorithm(spec: Spec, config: Config, seed: int, device: str = "cpu") -> Algorithm:
    """The config's update, with fresh networks. Leaves torch's global generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return ALGORITHMS[config.update](spec, config, seed, torch.device(device))
