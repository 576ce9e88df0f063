"""Making a foreign environment from its name, its class or a function."""

import logging
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import gymnasium
from pettingzoo import ParallelEnv

from marl_comm.adapters.foreign.agent_spaces import AgentSpaces, ReadImages
from marl_comm.adapters.foreign.env_copy import EnvCopy
from marl_comm.adapters.foreign.from_gymnasium import MASK_METHOD, as_parallel
from marl_comm.adapters.foreign.given import Factory, env_name
from marl_comm.adapters.foreign.infos import ReadMetrics
from marl_comm.adapters.foreign.loading import first_line, load_factory
from marl_comm.adapters.foreign.probe import EnvProbe, probe_env
from marl_comm.adapters.foreign.random_play import RandomPlay, repeats
from marl_comm.adapters.foreign.teams import Teams
from marl_comm.adapters.foreign.worlds import ForeignWorlds
from marl_comm.adapters.foreign.wrapper import ChannelEnv
from marl_comm.core.channel import Channel
from marl_comm.core.support.errors import whole_number

_KEPT_TRIALS = 8  # each holds an environment
_trials: dict[Hashable, RandomPlay] = {}

_log = logging.getLogger("marl_comm")


def foreign_worlds(
    target: str | Factory, num_envs: int = 1, *, autoreset: bool = True, **keywords: Any
) -> ForeignWorlds:
    """Copies of the parallel environment that `target` makes, for training.

    The keywords are `channel`, `max_cycles`, `teams`, `hearing`, `read_images`, `read_metrics`
    and `mask_method`; any others go to `target`. `teams` is "auto" by default. The default channel
    has 4 symbols, or is off if nobody could hear.
    """
    make, found, trial = _prepare(target, **keywords)
    limit = keywords.get("max_cycles")
    return ForeignWorlds(make, found, trial, num_envs, autoreset=autoreset, max_cycles=limit)


def foreign_env(
    target: str | Factory,
    *,
    actions: str | None = None,
    render_mode: str | None = None,
    **keywords: Any,
) -> ChannelEnv:
    """One world of `foreign_worlds`, with the same spec, as a parallel environment."""
    make, found, _ = _prepare(target, **keywords)
    copy = EnvCopy.made(partial(make, render_mode=render_mode) if render_mode else make)
    env = ChannelEnv(copy, found, actions)
    env.max_cycles = keywords.get("max_cycles")
    return env


def _prepare(
    target: str | Factory,
    /,
    *,
    channel: Channel | None = None,
    max_cycles: int | None = None,
    teams: Teams | None = None,
    hearing: Teams | None = None,
    read_images: ReadImages = True,
    read_metrics: ReadMetrics = True,
    mask_method: str = MASK_METHOD,
    **options: Any,
) -> tuple[Callable[..., ParallelEnv], EnvProbe, Callable[[], RandomPlay]]:
    name = env_name(target)
    factory = load_factory(name)
    make = _limited(partial(_call, name, factory, mask_method, **options), max_cycles)
    # Worlds are made for every score, and the same environment need be tried only once.
    key: Hashable = (name, getattr(factory, "func", factory), max_cycles, read_images, mask_method)
    key = (key, repr(options) if _is_plain(options) else object())

    def trial(seats: Sequence[AgentSpaces]) -> RandomPlay:
        if key not in _trials:
            if not repeats(partial(EnvCopy.made, make), seats):
                _log.warning(
                    "%s gives other episodes for the same seed, so runs on it cannot be repeated; "
                    "seed its generator in reset(seed=...).",
                    name,
                )
            if len(_trials) == _KEPT_TRIALS:
                del _trials[next(iter(_trials))]
            _trials[key] = RandomPlay(EnvCopy.made(make), seats, max_cycles)
        return _trials[key]

    found = probe_env(
        EnvCopy.made(make),
        name,
        channel,
        trial=trial,
        probe=True,
        teams=teams or "auto",
        hearing=hearing,
        read_images=read_images,
        read_metrics=read_metrics,
    )
    return make, found, partial(trial, found.seats)


def _limited(make: partial[ParallelEnv], max_cycles: int | None) -> partial[ParallelEnv]:
    """An environment with a limit of its own must be told of ours, which may be the longer one."""
    if max_cycles is None:
        return make
    limited = partial(make, max_cycles=whole_number("max_cycles", max_cycles, 1))
    try:
        EnvCopy.made(limited)
    except TypeError:
        return make
    return limited


def _call(target: str, factory: Factory, mask_method: str, /, **options: Any) -> ParallelEnv:
    try:
        return as_parallel(factory(**options), mask_method)
    except (ImportError, gymnasium.error.Error) as error:
        raise ValueError(f"cannot make {target}: {first_line(error)}") from error
    except (TypeError, ValueError, AssertionError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{target} refused the options {options}: {first_line(error)}") from error


def _is_plain(value: Any) -> bool:
    """Whether its `repr` tells it from every other value."""
    if isinstance(value, dict):
        return all(map(_is_plain, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | float | int | None)
