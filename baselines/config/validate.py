"""The pairs of task and baseline that cannot work, refused before anything starts."""

import math

from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.settings import Config, DQNConfig, QConfig
from marl_comm.core.errors import MAX_JOINT_ACTIONS, require_memory
from marl_comm.core.worlds import Spec


def validate(env: EnvConfig, config: Config, algo: str) -> None:
    """Raise `ValueError`, with the reason, unless this config can train on this env."""
    spec = env.spec()
    channel = spec.channel
    if isinstance(config, QConfig) and spec.controls:
        raise ValueError(f"{algo} needs discrete moves; use discrete control, or choose mappo")
    if config.update == "dqn" and channel.vector:
        raise ValueError(f"{algo} takes words as actions, not vectors; set the channel's symbols")
    if config.update == "dqn" and channel.num_messages >= MAX_JOINT_ACTIONS:
        raise ValueError(
            f"{algo} needs fewer than {MAX_JOINT_ACTIONS:,} messages; use fewer symbols"
        )
    if (config.dru_sigma is not None or config.update == "dial") and channel.symbols:
        raise ValueError(
            f"{algo}'s soft bits cannot cross a symbol channel; set the channel's vector"
        )
    if config.reader == "attention" and channel.on and channel.vector <= config.key_size:
        raise ValueError(
            f"attention reads a key of {config.key_size} numbers and then a value; set the "
            f"channel's vector above {config.key_size}, or lower key_size"
        )
    if config.num_envs < len(env.tasks):
        raise ValueError(f"num_envs must be at least {len(env.tasks)}, one for each task")
    _check_memory(spec, config)


def _check_memory(spec: Spec, config: Config) -> None:
    agents = len(spec.agents)
    frame = 3 * math.prod(spec.image_shape) if spec.image_shape else 4 * spec.view_size
    inbox = 4 * spec.inbox_size
    activations = 4 * (sum(config.hidden) + config.memory_size)
    steps = config.num_envs * (config.rollout + 2 + spec.channel.delay)
    size = 3 * steps * agents * (frame * config.stack + inbox + activations)
    require_memory(size, "a rollout", "lower num_envs or rollout")
    if isinstance(config, DQNConfig):
        size = config.replay_size * agents * (frame + inbox + spec.num_moves + 24)
        require_memory(size, "the replay", "lower replay_size")
