"""Describing a foreign environment as a `Spec`, or refusing it with the reason."""

import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pettingzoo import AECEnv, ParallelEnv

from marl_comm.adapters.foreign.agent_spaces import AgentSpaces
from marl_comm.adapters.foreign.teams import Teams, assign_roles, assign_teams, team_names
from marl_comm.core.channel import Channel
from marl_comm.core.errors import MAX_AGENTS
from marl_comm.core.worlds import Spec

DEFAULT_CHANNEL = Channel(symbols=4)
TRIAL_STEPS = 200  # of random play, from which teams="auto" judges the rewards
THUMBNAIL = 16  # pixels a side of each agent's image, in a state that is made of images
_RESULTS = {
    "reset": ("observations", "infos"),
    "step": ("observations", "rewards", "terminations", "truncations", "infos"),
}
_trials: dict[Hashable, np.ndarray] = {}


@dataclass(frozen=True)
class Survey:
    """What is known of a foreign environment before it is played."""

    spec: Spec
    seats: Sequence[AgentSpaces]
    own_state: bool  # whether a `Step` holds its `state()`, and not what all its agents see


def survey(
    env: Any,
    name: str,
    channel: Channel | None,
    teams: Teams,
    *,
    probe: bool,
    read_images: bool | None = None,
    made_from: Hashable = None,
) -> Survey:
    """Describe `env`. With `probe`, reset it to find its state and the masks in its infos.

    Environments that are `made_from` the same are played only once to judge their teams.
    """
    if not isinstance(channel, Channel | None):
        raise TypeError(f"channel must be a Channel, such as Channel(symbols=4), not {channel!r}")
    if not isinstance(read_images, bool | None):
        raise TypeError(f"read_images must be true or false, not {read_images!r}")
    seats = agent_spaces(env, name, bool(read_images))
    if read_images is None and any(seat.has_other_frames for seat in seats):
        warnings.warn(
            f"{name} shows images that are not H x W x 3 bytes, so they are flattened; to keep "
            "them as images in a new run, pass read_images=True, or --task.read_images true",
            stacklevel=3,
        )
    agents = tuple(str(seat.agent) for seat in seats)
    sides = assign_teams(teams, agents, lambda: _rewards_of(env, seats, made_from))
    mates = max(Counter(sides).values()) - 1
    if channel is None:
        channel = DEFAULT_CHANNEL if mates else Channel.off()
    _check_channel(name, channel, mates)

    masks_seen, state_size = _probe(env, seats) if probe else (False, 0)
    sizes = [(spaces.flatdim(seat.view), spaces.flatdim(seat.move)) for seat in seats]
    view_size, move_size = np.max(sizes, axis=0).tolist()
    continuous, image_shape = isinstance(seats[0].move, spaces.Box), seats[0].image_shape
    channels = seats[0].image_channels
    masked = masks_seen or any(s.has_mask or spaces.flatdim(s.move) < move_size for s in seats)
    returns = [f"return/{team}" for team in team_names(agents, sides)] if max(sides) else []
    spec = Spec(
        name=name,
        agents=agents,
        roles=assign_roles(agents, list(zip(sides, sizes, strict=True))),
        teams=sides,
        view={} if image_shape else {"observation": view_size},
        state_size=state_size
        or len(seats) * (channels * THUMBNAIL**2 if image_shape else view_size),
        num_moves=1 if continuous else move_size,
        controls=move_size if continuous else 0,
        image_shape=image_shape,
        image_channels=channels,
        masked=masked and not continuous,
        bound=max(float(np.abs([s.view.low, s.view.high]).max(initial=1)) for s in seats),
        channel=channel,
        slots=mates if channel.on else 0,
        metrics=("return", "length", *returns),
    )
    return Survey(spec, seats, own_state=bool(state_size))


def agent_spaces(env: Any, name: str, read_images: bool) -> list[AgentSpaces]:
    """Each agent's spaces, if the environment is of a kind that we can play."""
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
    agents = getattr(env, "possible_agents", None)
    if not agents:
        raise ValueError(f"{name} lists no possible_agents, and an inbox needs a fixed roster")
    if len(agents) > MAX_AGENTS:
        raise ValueError(f"{len(agents):,} agents are over the limit of {MAX_AGENTS:,}")
    seats = [
        AgentSpaces(a, env.observation_space(a), env.action_space(a), read_images) for a in agents
    ]
    first = seats[0]
    for seat in seats:
        pair = f"{first.agent} and {seat.agent} of {name}"
        if type(seat.move) is not type(first.move):
            raise ValueError(f"{pair} mix discrete and continuous actions; wrap it to use one kind")
        if (seat.image_shape, seat.image_channels) != (first.image_shape, first.image_channels):
            raise ValueError(
                f"{pair} do not see images of one size; wrap it so that all or none do"
            )
    return seats


def all_done(env: ParallelEnv, terminated: Any, truncated: Any) -> bool:
    """Whether the episode is over. Some environments say so, and forget to empty `agents`."""
    return all(terminated.get(agent) or truncated.get(agent) for agent in env.agents)


def _returned(results: Any, method: str) -> Any:
    names = _RESULTS[method]
    if not isinstance(results, tuple | list) or len(results) != len(names):
        raise TypeError(
            f"the environment's {method}() must return ({', '.join(names)}), each a dict by agent; "
            "bring it up to today's PettingZoo API"
        )
    return results


def _check_channel(name: str, channel: Channel, mates: int) -> None:
    if channel.on and not mates:
        raise ValueError(
            f"no agent of {name} has a team-mate, so nobody could hear; "
            "turn the channel off, or set teams to 'together'"
        )
    for field in ("radius", "nearest"):
        if getattr(channel, field):
            raise ValueError(
                f"the agents of {name} have no positions; remove the channel's {field}"
            )


def _probe(env: ParallelEnv, seats: Sequence[AgentSpaces]) -> tuple[bool, int]:
    """Whether there are masks, and the size of `state()`: 0 if it is missing or a picture."""
    obs, infos = _returned(env.reset(seed=0), "reset")
    present = [seat for seat in seats if seat.agent in obs]
    masks = [seat.allowed(obs[seat.agent], infos.get(seat.agent, {})) for seat in present]
    try:
        state = np.asarray(env.state())
    except (NotImplementedError, AttributeError, TypeError):  # some shadow the method with data
        state = np.zeros(0)
    as_frames = seats[0].has_other_frames and seats[0].image_shape
    picture = state.dtype == np.uint8 and (state.ndim == 3 or (as_frames and state.ndim > 1))
    usable = state.dtype.kind in "biuf" and not picture
    return any(mask is not None for mask in masks), state.size if usable else 0


def _rewards_of(env: ParallelEnv, seats: Sequence[AgentSpaces], made_from: Hashable) -> np.ndarray:
    if made_from is None:
        return _random_rewards(env, seats)
    if made_from not in _trials:
        _trials[made_from] = _random_rewards(env, seats)
    return _trials[made_from]


def _random_rewards(env: ParallelEnv, seats: Sequence[AgentSpaces]) -> np.ndarray:
    """The rewards of seeded random play, [step, agent], while every agent is present."""
    draw, rows, over = np.random.default_rng(0), [], True
    for step in range(TRIAL_STEPS):
        if over:
            obs, infos = _returned(env.reset(seed=step), "reset")
        actions = {
            seat.agent: _random_action(seat, obs[seat.agent], infos.get(seat.agent, {}), draw)
            for seat in seats
            if seat.agent in env.agents
        }
        obs, rewards, terminated, truncated, infos = _returned(env.step(actions), "step")
        over = all_done(env, terminated, truncated)
        if len(actions) == len(seats):
            rows.append([rewards.get(seat.agent, 0) for seat in seats])
    return np.array(rows, float).reshape(-1, len(seats))


def _random_action(seat: AgentSpaces, obs: Any, info: Any, draw: np.random.Generator) -> Any:
    if isinstance(seat.move, spaces.Box):
        return seat.act(draw.uniform(seat.move.low, seat.move.high))
    allowed = seat.allowed(obs, info)
    return seat.act((draw.random(seat.move.n) + (0 if allowed is None else allowed)).argmax())
