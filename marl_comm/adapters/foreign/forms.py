"""How an agent's observations and actions are encoded, as JSON, for programs that play exports."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.foreign.agent_spaces import AgentSpaces
from marl_comm.adapters.foreign.images import frame_scale

Form = dict[str, Any]


def observation_form(seat: AgentSpaces) -> Form:
    """The parts of an observation, in the order in which they are joined."""
    parts = list(_paths(seat.seen, [] if seat.key is None else [seat.key]))
    reader, form = seat.reader, Form()
    axes = reader.axes if reader else [0 if seat.frame else None] * len(parts)
    form["parts"] = [
        {"path": path} | (_numbers(part) if axis is None else _frame(part, axis))
        for (path, part), axis in zip(parts, axes, strict=True)
    ]
    if seat.frame:
        form["image_size"] = list(seat.frame[:2])
    if reader and reader.paints:
        low, high = reader.bounds()
        form["painted"] = {"low": low.tolist(), "high": high.tolist()}
    return form


def action_form(seat: AgentSpaces) -> Form:
    """The parts of an action, in the order in which a move holds them, and how they nest."""
    acted, parts = seat.moves.acted, []
    for (path, part), counts in zip(_paths(acted, []), seat.moves.counts, strict=True):
        form: Form = {"path": path, "type": str(part.dtype)}
        if counts:
            first = part.low if isinstance(part, spaces.Box) else getattr(part, "start", 0)
            form |= {"options": counts, "first": np.broadcast_to(first, part.shape).tolist()}
        else:
            form |= {"low": part.low.tolist(), "high": part.high.tolist()}
        parts.append(form | {"bits": True} if isinstance(part, spaces.MultiBinary) else form)
    return {"space": str(acted), "parts": parts, "layout": _layout(acted)}


def _paths(space: Any, path: list[Any]) -> Iterator[tuple[list[Any], Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, space
        return
    parts: Any = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    for key, part in parts:
        if not isinstance(key, str | int):
            raise ValueError(f"team.json cannot hold the key {key!r} of a space; make it text")
        yield from _paths(part, [*path, key])


def _layout(space: Any) -> Form | None:
    if isinstance(space, spaces.Dict):
        return {"dict": [[key, _layout(part)] for key, part in space.items()]}
    return {"tuple": list(map(_layout, space))} if isinstance(space, spaces.Tuple) else None


def _frame(space: Any, axis: int) -> Form:
    shape, scale = list(space.shape), frame_scale(space)
    return {"kind": "frame", "shape": shape, "height_axis": axis, "scale": scale}


def _numbers(space: Any) -> Form:
    size = int(spaces.flatdim(space))
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return {"kind": "numbers", "size": size, "type": str(space.dtype)}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        options = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        return {"kind": "one_hot", "size": size, "options": options, "first": space.start.tolist()}
    if isinstance(space, spaces.Text):
        return {"kind": "text", "size": size, "characters": "".join(space.character_list)}
    if isinstance(space, spaces.OneOf):
        each = [[{"path": p} | _numbers(s) for p, s in _paths(own, [])] for own in space.spaces]
        return {"kind": "one_of", "size": size, "options": each}
    raise ValueError(
        f"team.json cannot say how a {type(space).__name__} is flattened; "
        "wrap the environment to give that part as a Box, and train on that"
    )
