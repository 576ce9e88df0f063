"""Making a foreign environment from its name: "module:callable", or a registered id."""

import contextlib
import difflib
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import pettingzoo
from pettingzoo import ParallelEnv

from marl_comm.adapters.foreign.from_gymnasium import as_parallel, make_registered
from marl_comm.adapters.foreign.names import PACKAGES, gymnasium_id, pettingzoo_kind
from marl_comm.adapters.foreign.survey import Survey, agent_spaces, survey
from marl_comm.adapters.foreign.teams import Teams
from marl_comm.adapters.foreign.worlds import ForeignWorlds
from marl_comm.adapters.foreign.wrapper import ChannelEnv
from marl_comm.core.channel import Channel
from marl_comm.core.errors import whole_number

EXAMPLE = "mpe2.simple_tag_v4:parallel_env"


def foreign_worlds(
    target: str,
    num_envs: int = 1,
    *,
    channel: Channel | None = None,
    autoreset: bool = True,
    max_cycles: int | None = None,
    teams: Teams | None = None,
    read_images: bool | None = None,
    **options: Any,
) -> ForeignWorlds:
    """Copies of the parallel environment that `target` makes from `options`, for training.

    `teams` and `read_images` are as for `add_channel`, but `teams` is "auto" by default. The
    default channel has 4 symbols, or is off if nobody has a team-mate.
    """
    make = _maker(target, max_cycles, options)
    found = _survey(make, target, channel, teams, read_images)
    return ForeignWorlds(make, found, num_envs, autoreset=autoreset, max_cycles=max_cycles)


def foreign_env(
    target: str,
    *,
    channel: Channel | None = None,
    max_cycles: int | None = None,
    teams: Teams | None = None,
    actions: str | None = None,
    render_mode: str | None = None,
    read_images: bool | None = None,
    **options: Any,
) -> ChannelEnv:
    """One world of `foreign_worlds`, with the same spec, as a parallel environment."""
    make = _maker(target, max_cycles, options)
    found = _survey(make, target, channel, teams, read_images)
    env = ChannelEnv(make(render_mode=render_mode) if render_mode else make(), found, actions)
    env.max_cycles = max_cycles
    return env


def new_run_options(target: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options for a new run, which reads frames of any layout as images.

    Runs of the first release flattened them. So the choice is an option, which a run stores.
    """
    if "read_images" in options:
        return dict(options)
    own = {name: value for name, value in options.items() if name != "teams"}
    env = _maker(target, None, own)()
    if any(agent.has_other_frames for agent in agent_spaces(env, target, False)):
        with contextlib.suppress(ValueError):  # the agents do not see images of one size
            agent_spaces(env, target, True)
            return {**options, "read_images": True}
    return dict(options)


def _survey(
    make: partial[ParallelEnv],
    target: str,
    channel: Channel | None,
    teams: Teams | None,
    read_images: bool | None,
) -> Survey:
    factory, options = make.args[1], make.keywords
    plain = all(isinstance(value, str | float | int | None) for value in options.values())
    key = (target, getattr(factory, "func", factory), repr(options)) if plain else None
    return survey(
        make(), target, channel, teams or "auto", probe=True, read_images=read_images, made_from=key
    )


def _maker(target: str, max_cycles: int | None, options: dict[str, Any]) -> partial[ParallelEnv]:
    make = partial(_call, target, _load(target), **options)
    if max_cycles is None:
        return make
    # An environment with a limit of its own must be told of ours, which may be the longer one.
    limited = partial(make, max_cycles=whole_number("max_cycles", max_cycles, 1))
    try:
        limited()
    except TypeError:
        return make
    return limited


def _call(target: str, factory: Callable[..., Any], /, **options: Any) -> ParallelEnv:
    try:
        return as_parallel(factory(**options))
    except (ImportError, gymnasium.error.Error) as error:
        raise ValueError(f"cannot make {target}: {_first_line(error)}") from error
    except (TypeError, ValueError, AssertionError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{target} refused the options {options}: {_first_line(error)}") from error


def _load(target: str) -> Callable[..., Any]:
    name, colon, attribute = str(target).rpartition(":")
    if not colon:
        name = next((own for start, own in PACKAGES.items() if attribute.startswith(start)), "")
    module = _import(name, target) if name or colon else None
    if callable(factory := getattr(module, attribute, None)):
        return factory
    if registered := gymnasium_id(attribute):
        return partial(make_registered, registered)
    if kind := pettingzoo_kind(attribute):
        return partial(pettingzoo.make, kind, attribute)
    if colon and attribute.isidentifier():
        offered = inspect.getmembers(module, callable)
        names = ", ".join(known for known, _ in offered if not known.startswith("_")) or "nothing"
        raise ValueError(f"{name} has no callable {attribute}; it offers {names}")
    ids = [*gymnasium.registry, *getattr(pettingzoo, "parallel_registry", ())]
    if "." not in attribute and (near := difflib.get_close_matches(attribute, ids, 3, 0.8)):
        raise ValueError(f"unknown environment {attribute!r}; did you mean {' or '.join(near)}?")
    raise ValueError(
        f"unknown environment {attribute!r}; name one as module:callable, like {EXAMPLE}, or as "
        "package:Id-v0, with the package that registers the id"
    )


def _import(name: str, target: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"name an environment as module:callable, like {EXAMPLE}, not {target!r}")
    # Console scripts leave the working folder off the path. Last, it can shadow nothing.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ValueError(
            f"cannot import {name} ({_first_line(error)}); check the name, and install its package"
        ) from error


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
