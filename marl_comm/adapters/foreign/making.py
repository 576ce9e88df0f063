"""Making a foreign environment from its name, its class or a function."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from marl_comm.adapters.foreign.agent_spaces import AgentSpaces, ReadImages
from marl_comm.adapters.foreign.copies import is_one_object
from marl_comm.adapters.foreign.env_copy import EnvCopy, Handling
from marl_comm.adapters.foreign.from_gymnasium import MASK_METHOD, as_parallel
from marl_comm.adapters.foreign.given import Factory, env_name
from marl_comm.adapters.foreign.independence import Independence, examine
from marl_comm.adapters.foreign.infos import ReadMetrics
from marl_comm.adapters.foreign.loading import first_line, load_factory
from marl_comm.adapters.foreign.probe import EnvProbe, agent_spaces, probe_env
from marl_comm.adapters.foreign.random_play import RandomPlay
from marl_comm.adapters.foreign.teams import Teams
from marl_comm.adapters.foreign.worlds import ForeignWorlds
from marl_comm.adapters.foreign.wrapper import ChannelEnv
from marl_comm.core.channel import Channel
from marl_comm.core.support.errors import whole_number


class _Tried(NamedTuple):
    """What playing an environment has shown."""

    trial: RandomPlay
    independence: Independence


_KEPT_TRIALS = 8
_trials: dict[Hashable, _Tried] = {}


def foreign_worlds(
    target: str | Factory, num_envs: int = 1, *, autoreset: bool = True, **keywords: Any
) -> ForeignWorlds:
    """Copies of the parallel environment that `target` makes, for training.

    The keywords are `channel`, `max_cycles`, `teams`, `hearing`, `read_images`, `read_metrics`
    and `mask_method`; any others go to `target`. `teams` is "auto" by default. The default channel
    has 4 symbols, or is off if nobody could hear.

    **Teams.** "auto" plays 200 to 3,200 random steps, and compares how rewards change from step to
    step and how returns vary from episode to episode. It joins roles whose rewards move together,
    and parts those whose rewards oppose. The agents of one role are a team, unless one gains what
    the rest lose, and so are agents that all get the same constant reward. "equal" joins roles
    whose mean rewards are equal in each of 200 random steps, and parts agents whose rewards sum to
    zero.

    **Gymnasium teams.** The agents of `Tuple` spaces are agent_0, agent_1 and so on, and their
    rewards, end flags, masks and positions may be lists. A `Tuple` of actions that mixes choices
    and reals is one agent's, unless the environment's `n_agents` says otherwise.

    **Spaces.** Unequal views and images are padded with zeros, and the moves that an agent lacks
    are masked. An environment whose spaces exist only after `reset` is reset first. A reward is a
    number, or an array, a tensor or a list that holds one.

    **State.** The critic reads `state()` or, where that fails, the last good one. If it is missing
    or is a picture, the state is all the views, or 16 x 16 samples of all the images.

    **Images.** H x W x 3 bytes are always an image. So are bytes of 2 to 4 axes with sides of 8 or
    more, and reals from 0 to 1 or to 255 with sides of 32 or more, which are rounded to bytes. The
    two longest neighbouring axes are the sides, and the others become channels. The frames in a
    `Dict` or a `Tuple` follow one another as channels, at the size of the largest. In a batch, the
    numbers beside them travel as the raw bytes of float32 in the image's last channels.

    **Endings.** An agent that is terminated has finished, even if it stays in `agents`, and it
    plays again with a fresh memory once it is listed with false flags. "TimeLimit.truncated" in an
    info counts as truncation, and a flag under "__all__" is for every agent. An agent that leaves
    `agents` with no flag has finished, or was truncated if nobody is left. Its last observation is
    the info's "final_obs", "final_observation" or "terminal_observation", or else the latest that
    it was given.

    **Metrics.** Metrics and facts are found in 200 steps of random play, or up to 3,200 if no
    episode ends sooner. A flag counts if any of those episodes ends with it, and is 0 where it is
    missing. A number counts if all of them do, and is NaN where it is missing. A flag is the
    team's, and not a share of the agents, if the same agents or the survivors give it alike in
    every episode, also when it is false. "success" may be given in any step, and its last value
    counts. A key that a run's log has already, such as "steps", becomes "info/steps". A fact that
    differs between agents is named "fact/agent", and one that has not yet been given is -1. Entries
    of the infos that are under no agent's name go to every agent.

    **Seeds.** Each episode's seed is given to `reset`. It also seeds the copy's own state of
    `random`, `np.random` and torch's generator, so that the caller's are left alone, and any
    generator that the environment holds and seeds only when it is made. If the episodes still
    ignore it, an older `seed()` method is called. An environment without chance is played as it is.

    **Resuming.** Nothing is pickled. Each world's episode is played again from its seed and its
    moves. If that gives other observations, a warning says so and the episodes begin anew.

    **Closing.** The copies are closed by `close()`, or when the worlds are dropped.
    """
    make, found, tried = _prepare(target, **keywords)
    limit = keywords.get("max_cycles")
    return ForeignWorlds(make, found, *tried, num_envs, autoreset=autoreset, max_cycles=limit)


def foreign_env(
    target: str | Factory,
    *,
    actions: str | None = None,
    render_mode: str | None = None,
    **keywords: Any,
) -> ChannelEnv:
    """One world of `foreign_worlds`, with the same spec, as a parallel environment."""
    make, found, tried = _prepare(target, **keywords)
    make = partial(make, render_mode=render_mode) if render_mode else make
    env = ChannelEnv(EnvCopy.made(make, 0, tried.independence.handling), found, actions)
    env.max_cycles = keywords.get("max_cycles")
    return env


def own_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those keywords of `foreign_worlds` that go to the environment itself."""
    ours = _prepare.__kwdefaults__ or {}
    return {name: value for name, value in keywords.items() if name not in ours}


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
) -> tuple[Callable[..., ParallelEnv], EnvProbe, _Tried]:
    name = env_name(target)
    factory = load_factory(name)
    make = _limited(partial(_call, name, factory, mask_method, **options), max_cycles)
    # Worlds are made for every score, and the same environment need be tried only once.
    key: Hashable = (name, getattr(factory, "func", factory), max_cycles, read_images, mask_method)
    key = (key, repr(options) if _is_plain(options) else object())

    with ExitStack() as opened:
        copy = opened.enter_context(closing(EnvCopy.made(make)))
        seats = agent_spaces(copy, name, read_images)
        if key not in _trials:
            if len(_trials) == _KEPT_TRIALS:
                del _trials[next(iter(_trials))]
            _trials[key] = _try(copy, make, seats, name, max_cycles)
        tried = _trials[key]
        opened.callback(tried.trial.close)
        if not tried.independence.handling.closes:
            copy.disown()
        found = probe_env(
            copy,
            seats,
            name,
            channel,
            trial=tried.trial,
            probe=True,
            teams=teams or "auto",
            hearing=hearing,
            read_metrics=read_metrics,
        )
    return make, found, tried


def _try(
    copy: EnvCopy, make: Factory, seats: Sequence[AgentSpaces], name: str, max_cycles: int | None
) -> _Tried:
    """A fault is only noted here, so that a stored team on such an environment still opens."""
    if is_one_object(copy, make):
        fault = (
            f"{name} gives the same environment each time, and every world needs its own; "
            "make it inside the function, as in lambda: Game()"
        )
        independence = Independence(Handling(closes=False), fault)
    else:
        independence = examine(make, seats, name)
    for seat in seats:
        if seat.moves.is_vast and not independence.fault:
            bound = np.abs([seat.move.low, seat.move.high]).max()
            fault = (
                f"{seat.agent}'s actions have a bound of {bound:.3g}, too wide to aim within; "
                "give their Box the range that is useful, or rescale them in a wrapper"
            )
            independence = independence._replace(fault=fault)
    fresh = partial(EnvCopy.made, make, 0, Handling(closes=independence.handling.closes))
    return _Tried(RandomPlay(fresh, seats, max_cycles), independence)


def _limited(make: partial[ParallelEnv], max_cycles: int | None) -> partial[ParallelEnv]:
    """An environment with a limit of its own must be told of ours, which may be the longer one."""
    if max_cycles is None:
        return make
    limited = partial(make, max_cycles=whole_number("max_cycles", max_cycles, 1))
    try:
        EnvCopy.made(limited).close()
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
