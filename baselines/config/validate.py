"""The runs that cannot work, refused before anything starts."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from marl_comm.baselines.config.compose import chosen_parts
from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.registry import COMMUNICATORS, HEADS, READERS
from marl_comm.baselines.config.settings import Config
from marl_comm.core.link.state import link_bytes
from marl_comm.core.play.partners import by_seat, check_scripts, seats_of
from marl_comm.core.support.errors import require_memory
from marl_comm.core.support.omissions import refusing_omissions
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.config.plan import Plan

# Weights, gradients, two moments, a step's temporaries, the best team and a checkpoint's bytes
_COPIES_OF_WEIGHTS = 12
_GATES = {"after_talk": 2, "none": 0, "gru": 3, "lstm": 4}


def validate(env: EnvConfig, config: Config, partnered: Collection[str] = ()) -> None:
    """Raise `ValueError`, with the reason, unless this config can train in this environment."""
    spec = env.spec()
    for registry, _, part in chosen_parts(config):
        if spec.channel.on or registry not in (HEADS, READERS, COMMUNICATORS):
            part.check(spec, config)
    if config.num_envs < len(env.tasks):
        raise ValueError(f"num_envs must be at least {len(env.tasks)}, one for each task")
    still = {slot for who in (*config.freeze, *partnered) for slot in seats_of(spec, who)}
    if len(still) == len(spec.agents):
        raise ValueError("every agent is frozen or a partner; leave one free to learn")
    _check_memory(spec, config)


def check_as_asked(plan: Plan) -> None:
    """No level is left out, and no script is struck mute. Stored runs are not held to this."""
    for env in map(plan.env.only, plan.env.tasks):
        with refusing_omissions():
            task = env.make_task()
        if plan.partners:
            check_scripts(by_seat(env.spec(), plan.partners), env.spec(), task)


def frame_bytes(spec: Spec) -> int:
    """The memory of one agent's view or image."""
    return spec.image_channels * math.prod(spec.image_shape or [0]) or 4 * spec.view_size


def _check_memory(spec: Spec, config: Config) -> None:
    agents, channel = len(spec.agents), spec.channel
    critic = getattr(config, "critic_hidden", ())
    units = sum(config.hidden) + sum(critic) + (1 + _GATES[config.memory]) * config.memory_size
    units += channel.on * (sum(config.message_hidden) + 3 * channel.width)
    units += 3 * channel.width * spec.addresses
    each = frame_bytes(spec) * config.stack + 4 * (channel.rounds or 1) * (spec.inbox_size + units)
    steps = config.rollout + 2 + channel.delay
    rollout = config.num_envs * (
        3 * steps * agents * each + link_bytes(channel, agents, spec.slots)
    )
    require_memory(rollout, "a rollout", "lower num_envs or rollout, or the sizes of what it holds")
    scores = 16 * config.eval_episodes * len(spec.metrics) * bool(config.evaluations)
    require_memory(scores, f"{config.eval_episodes:,} episodes", "lower eval_episodes")

    seen = spec.view_size * config.stack
    trunk = (seen + spec.inbox_size * (config.reader == "concat"), *config.hidden)
    actor = _dense(trunk) + channel.on * _dense((seen, *config.message_hidden, channel.width))
    actor += _GATES[config.memory] * config.memory_size * (trunk[-1] + config.memory_size)
    if spec.image_shape:
        cells = math.prod(spec.image_shape) // 16
        maps = [channels * max(1, cells // 4**depth) for depth, channels in enumerate(config.conv)]
        actor += 9 * _dense(config.conv) + 128 * maps[-1]
        played = config.num_envs * config.rollout // getattr(config, "minibatches", 1)
        rollout += 2 * 4 * getattr(config, "batch_size", played) * agents * sum(maps)
        require_memory(rollout, "an update's feature maps", "lower conv, num_envs or rollout")
    networks = {"all": len(set(spec.teams)), "role": len(set(spec.roles)), "none": agents}
    weights = networks[config.sharing] * actor + _dense((spec.state_size, *critic))
    size = rollout + 4 * _COPIES_OF_WEIGHTS * weights
    require_memory(size, "the networks and their optimiser", "use smaller layers or memory_size")


def _dense(sizes: Sequence[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(sizes))
