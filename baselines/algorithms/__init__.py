"""The updates. Each owns its settings, action head, optimiser, minibatches and schedules."""

from marl_comm.baselines.algorithms.a2c import A2C
from marl_comm.baselines.algorithms.dial import DIAL
from marl_comm.baselines.algorithms.dqn import DQN
from marl_comm.baselines.algorithms.ppo import PPO
from marl_comm.baselines.algorithms.qmix import QMIX
from marl_comm.baselines.algorithms.vtrace import VTrace
from marl_comm.baselines.config.registry import register_algorithm

register_algorithm("ppo", PPO)
register_algorithm("a2c", A2C)
register_algorithm("vtrace", VTrace)
register_algorithm("dqn", DQN)
register_algorithm("dial", DIAL)
register_algorithm("qmix", QMIX)
