"""Multi-agent reinforcement learning in which agents learn to talk."""

from pathlib import Path
from typing import TYPE_CHECKING

# A clone without symlinks, as on Windows, has small files in place of envs/ and baselines/ here.
if (_LINK := Path(__file__).with_name("envs")).is_file():
    __path__.append(str(_LINK.parents[1]))

from marl_comm.adapters.registration import register_all
from marl_comm.core.support.lazy import lazy_names

if TYPE_CHECKING:
    from marl_comm.adapters.foreign import add_channel
    from marl_comm.adapters.gym import gym_env
    from marl_comm.adapters.parallel import aec_env, parallel_env
    from marl_comm.baselines import load_policy
    from marl_comm.core.channel import Channel
    from marl_comm.envs import batch_env, register_task, task_ids

__version__ = "0.1.0"
__all__ = [
    "Channel",
    "add_channel",
    "aec_env",
    "batch_env",
    "gym_env",
    "load_policy",
    "parallel_env",
    "register_task",
    "task_ids",
]

_HOMES = {
    "Channel": "core.channel",
    "add_channel": "adapters.foreign",
    "aec_env": "adapters.parallel",
    "batch_env": "envs",
    "gym_env": "adapters.gym",
    "load_policy": "baselines",
    "parallel_env": "adapters.parallel",
    "register_task": "envs",
    "task_ids": "envs",
}
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__


register_all()
