"""Describing a foreign environment as a `Spec`, or refusing it with the reason."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pettingzoo import AECEnv, ParallelEnv

from marl_comm.adapters.foreign.agent_spaces import AgentSpaces, ReadImages
from marl_comm.adapters.foreign.env_copy import EnvCopy
from marl_comm.adapters.foreign.infos import (
    Metric,
    ReadMetrics,
    find_metrics,
    read_position,
)
from marl_comm.adapters.foreign.random_play import RandomPlay
from marl_comm.adapters.foreign.teams import Teams, assign_roles, assign_teams, team_names
from marl_comm.core.channel import Channel
from marl_comm.core.spec import with_channel
from marl_comm.core.support.errors import MAX_AGENTS
from marl_comm.core.worlds import Spec

DEFAULT_CHANNEL = Channel(symbols=4)
THUMBNAIL = 16  # pixels a side of each agent's image, in a state that is made of images


@dataclass(frozen=True)
class EnvProbe:
    """What is known of a foreign environment before it is played."""

    spec: Spec
    seats: Sequence[AgentSpaces]
    own_state: bool  # whether a `Step` holds its `state()`, and not what all its agents see
    reported: tuple[Metric, ...] | None  # the metrics in its infos; None if none are looked for


def probe_env(
    copy: EnvCopy,
    seats: Sequence[AgentSpaces],
    name: str,
    channel: Channel | None,
    *,
    trial: RandomPlay,
    probe: bool,
    teams: Teams,
    hearing: Teams | None,
    read_metrics: ReadMetrics = False,
) -> EnvProbe:
    """Describe an environment. With `probe`, reset it to find its state and its masks.

    `trial` is played only where teams or metrics must be found by playing.
    """
    if not isinstance(channel, Channel | None):
        raise TypeError(f"channel must be a Channel, such as Channel(symbols=4), not {channel!r}")
    masked, state_size = _probe(copy, seats) if probe else (False, 0)
    agents = tuple(str(seat.agent) for seat in seats)
    assign = partial(assign_teams, name=name, agents=agents, rewards=trial.rewards)
    sides = assign(teams)
    heard = sides if hearing is None else assign(hearing)
    mates = max(Counter(heard).values()) - 1
    if channel is None:
        channel = DEFAULT_CHANNEL if mates else Channel.off()
    _check_channel(copy, name, channel, mates)
    reported = None
    if read_metrics is not False:
        reported = find_metrics(trial.episodes(), read_metrics)
        masked = masked or trial.has_masks()

    sizes = [(spaces.flatdim(seat.view), spaces.flatdim(seat.move)) for seat in seats]
    view_size, move_size = np.max(sizes, axis=0).tolist()
    continuous = isinstance(seats[0].move, spaces.Box)
    masked = masked or any(s.has_mask or spaces.flatdim(s.move) < move_size for s in seats)
    returns = [f"return/{team}" for team in team_names(agents, sides)] if max(sides) else []
    metrics = [metric.name for metric in reported or ()]
    kinds = [(*kind, seat.frame) for *kind, seat in zip(sides, sizes, seats, strict=True)]
    sight, state_of_one = _sight(seats, view_size)
    spec = Spec(
        name=name,
        agents=agents,
        roles=assign_roles(agents, kinds),
        teams=sides,
        hearing=None if heard == sides else heard,
        state_size=state_size or len(seats) * state_of_one,
        num_moves=1 if continuous else move_size,
        controls=move_size if continuous else 0,
        masked=masked and not continuous,
        bound=max(float(np.abs([s.view.low, s.view.high]).max(initial=1)) for s in seats),
        metrics=("return", "length", *returns, *metrics),
        headline="success" if "success" in metrics else "return",
        **sight,
    )
    spec = with_channel(spec, channel, channel.nearest)
    return EnvProbe(spec, seats, bool(state_size), reported)


def agent_spaces(copy: EnvCopy, name: str, read_images: ReadImages) -> list[AgentSpaces]:
    """Each agent's spaces, if the environment is of a kind that we can play."""
    if not isinstance(read_images, bool) and read_images != "painted":
        raise TypeError(f"read_images must be true, false or 'painted', not {read_images!r}")
    _check_kind(copy.env, name)
    try:
        declared = _declared(copy.env, name)
    except (AttributeError, LookupError, TypeError, ValueError, AssertionError):
        copy.reset(0)  # some have no spaces, or no roster, until then
        try:
            declared = _declared(copy.env, name)
        except (AttributeError, LookupError) as error:
            raise ValueError(
                f"{name} gives no spaces, even after a reset ({error}); give it the methods "
                "observation_space(agent) and action_space(agent)"
            ) from error
    seats = [AgentSpaces(*each, read_images) for each in declared]
    if len({type(seat.move) for seat in seats}) > 1:
        return [AgentSpaces(*each, read_images, as_axes=True) for each in declared]
    return seats


def _declared(env: ParallelEnv, name: str) -> list[tuple[Any, spaces.Space, spaces.Space]]:
    agents = getattr(env, "possible_agents", None)
    if not agents:
        raise ValueError(f"{name} lists no possible_agents, and an inbox needs a fixed roster")
    if len(agents) > MAX_AGENTS:
        raise ValueError(f"{len(agents):,} agents are over the limit of {MAX_AGENTS:,}")
    declared = [
        (agent, _space(env.observation_space, agent), _space(env.action_space, agent))
        for agent in agents
    ]
    for agent, *both in declared:
        if strays := [space for space in both if not isinstance(space, spaces.Space)]:
            kind = type(strays[0]).__name__
            raise TypeError(f"{agent}'s spaces in {name} must be of gymnasium.spaces, not {kind}")
    return declared


def _space(given: Any, agent: Any) -> Any:
    """From the method, or from the one space or the dict that some have in its place."""
    if callable(given):
        return given(agent)
    by_agent = isinstance(given, dict) or (isinstance(given, spaces.Dict) and agent in given.spaces)
    return given[agent] if by_agent else given


def _check_kind(env: Any, name: str) -> None:
    if isinstance(env, AECEnv):
        if env.metadata.get("is_parallelizable"):
            raise TypeError(
                f"{name} is turn-based (AEC), and agents must act at once; use its parallel_env, "
                "or wrap it in pettingzoo.utils.aec_to_parallel"
            )
        raise TypeError(
            f"{name} is turn-based (AEC) and has no parallel form, but agents must act at once; "
            "name a function that wraps it in pettingzoo.utils.turn_based_aec_to_parallel"
        )
    if isinstance(env, VectorEnv):
        raise TypeError(f"{name} is a vector of environments; name one that makes a single one")
    if not isinstance(env, ParallelEnv):
        raise TypeError(
            f"{name} must be a PettingZoo ParallelEnv or a Gymnasium Env, not {type(env).__name__}"
        )


def _sight(seats: Sequence[AgentSpaces], numbers: int) -> tuple[dict[str, Any], int]:
    """The spec's fields for what agents see, and one agent's part of a state that is made of it."""
    frames = [seat.frame for seat in seats if seat.frame]
    if not frames:
        return {"view": {"observation": numbers}}, numbers
    height, width, channels = np.max(frames, axis=0).tolist()
    fields = {
        "view": {},
        "image_shape": (height, width),
        "image_channels": channels + math.ceil(4 * numbers / (height * width)),
        "image_numbers": numbers,
    }
    return fields, channels * THUMBNAIL**2 + numbers


def _check_channel(copy: EnvCopy, name: str, channel: Channel, mates: int) -> None:
    if channel.on and not mates:
        raise ValueError(
            f"no agent of {name} has a team-mate, so nobody could hear; "
            "turn the channel off, or set teams or hearing to 'together'"
        )
    if channel.radius or channel.nearest:
        copy.reset(0)
        for agent in copy.agents:
            read_position(copy.infos, agent, name)


def _probe(copy: EnvCopy, seats: Sequence[AgentSpaces]) -> tuple[bool, int]:
    """Whether there are masks, and the size of `state()`: 0 if it is missing or a picture."""
    copy.reset(0)
    masks = [seat.allowed(copy) for seat in seats if seat.agent in copy.obs]
    try:
        state = np.asarray(copy.env.state())
    except (NotImplementedError, AttributeError, TypeError):  # some shadow the method with data
        state = np.zeros(0)
    as_frames = seats[0].reader is not None
    picture = state.dtype == np.uint8 and (state.ndim == 3 or (as_frames and state.ndim > 1))
    usable = state.dtype.kind in "biuf" and not picture
    return any(mask is not None for mask in masks), state.size if usable else 0
