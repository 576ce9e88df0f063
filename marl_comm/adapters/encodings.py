"""The ways of writing a move, a message and a priority as one action."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_comm.core.channel import Channel
from marl_comm.core.jit.actions import as_array
from marl_comm.core.support.errors import MAX_JOINT_ACTIONS, unknown

Shape = tuple[int, ...]

PRIORITIES = np.linspace(-1, 1, 5, dtype=np.float32)  # those of an action of whole numbers


class Encoding(ABC):
    """One agent's action space.

    Its parts are "move"; with a channel, "message"; and with a capacity, "priority".
    """

    space: spaces.Space
    whole = False  # whether it holds only whole numbers

    def __init__(
        self, move: spaces.Discrete | spaces.Box, channel: Channel, addresses: int = 0
    ) -> None:
        self.parts: dict[str, Any] = {"move": move}
        if channel.vector:
            shape = (addresses, channel.vector) if addresses else (channel.vector,)
            self.parts["message"] = spaces.Box(-1, 1, shape, np.float32)
        elif channel.symbols and addresses:
            self.parts["message"] = spaces.MultiDiscrete([1 + channel.num_messages] * addresses)
        elif channel.symbols:
            self.parts["message"] = spaces.Discrete(1 + channel.num_messages)
        if channel.capacity:
            levels = spaces.Discrete(len(PRIORITIES))
            self.parts["priority"] = levels if self.whole else spaces.Box(-1, 1, (1,), np.float32)
        self.maskable = isinstance(move, spaces.Discrete)
        self.space = self._make_space()

    def split(self, action: Any, batch: Shape = ()) -> tuple[Any, ...]:
        """A `batch` of actions, checked, as `Worlds.step` takes them.

        That is the move, the message (None without a channel) and, with a capacity, the priority.
        """
        move, *rest = self._split(action, batch)
        if len(rest) == 2:
            rest[1] = PRIORITIES[rest[1]] if self.whole else rest[1][..., 0]
        return move, *(rest or [None])

    def join(self, move: Any, message: Any = None, priority: Any = None) -> Any:
        """The action that makes this move and sends this message. None is silence, or priority 0.

        On an addressed channel, a single message goes to every address.
        """
        values = [move]
        if (part := self.parts.get("message")) is not None:
            values.append(_for_every_address(part, 0 if message is None else as_array(message)))
        if "priority" in self.parts:
            claim = np.reshape(0 if priority is None else as_array(priority), 1)
            values.append(np.abs(PRIORITIES - claim).argmin() if self.whole else claim.clip(-1, 1))
        elif priority is not None:
            raise ValueError("a priority was given, but the channel has no capacity; set one")
        parts = zip(self.parts.items(), values, strict=True)
        return self._join([_element(name, part, value) for (name, part), value in parts])

    def mask(self, allowed: np.ndarray) -> Any:
        """What `space.sample` takes to keep to the `allowed` moves, [..., move]."""
        _, *free = self.parts.values()
        masks = [_anything(part, allowed.shape[:-1]) for part in free]
        return self._mask([allowed.astype(np.int8), *masks])

    def allowed(self, mask: Any) -> np.ndarray:
        """The inverse of `mask`."""
        return np.asarray(mask[0], bool)

    def _mask(self, masks: list[Any]) -> Any:
        return tuple(masks)

    @abstractmethod
    def _make_space(self) -> spaces.Space: ...

    @abstractmethod
    def _split(self, action: Any, batch: Shape) -> list[Any]: ...

    @abstractmethod
    def _join(self, values: list[Any]) -> Any: ...


class Factored(Encoding):
    """`MultiDiscrete`: the move, the message or one for each address, and the priority."""

    whole = True
    name = "multi_discrete"

    def _make_space(self) -> spaces.Space:
        if any(isinstance(part, spaces.Box) for part in self.parts.values()):
            raise ValueError(
                f"actions={self.name!r} cannot hold continuous moves or a vector message; "
                "use actions='dict' or actions='box'"
            )
        self.factors: dict[str, int] = {}  # each number's name, and how many values it has
        for name, part in self.parts.items():
            if part.shape:
                self.factors |= {f"{name}_{at}": int(n) for at, n in enumerate(part.nvec)}
            else:
                self.factors[name] = int(part.n)
        return spaces.MultiDiscrete(list(self.factors.values()))

    def _split(self, action: Any, batch: Shape) -> list[Any]:
        return self._grouped(_checked("action", self.space, action, batch))

    def _grouped(self, numbers: np.ndarray) -> list[Any]:
        parts, at = [], 0
        for part in self.parts.values():
            size = math.prod(part.shape)
            parts.append(numbers[..., at : at + size] if part.shape else numbers[..., at][()])
            at += size
        return parts

    def _join(self, values: list[Any]) -> Any:
        return np.hstack(values).astype(np.int64)

    def _mask(self, masks: list[Any]) -> Any:
        return tuple(one for mask in masks for one in (mask if type(mask) is tuple else [mask]))


class Joint(Factored):
    """`Discrete`: move + num_moves * message. Further numbers of `Factored` are further digits."""

    name = "discrete"

    def split(self, action: Any, batch: Shape = ()) -> tuple[Any, ...]:
        # The commonest case, kept clear of NumPy for speed.
        if type(action) in _INTEGERS and not batch and 0 <= (number := int(action)) < self._plain:
            return number % self._moves, number // self._moves if self._talks else None
        return super().split(action, batch)

    def allowed(self, mask: Any) -> np.ndarray:
        return np.asarray(mask[: self._moves], bool)

    def _make_space(self) -> spaces.Space:
        super()._make_space()
        counts = list(self.factors.values())
        self._moves, self._size, self._talks = counts[0], math.prod(counts), len(counts) > 1
        if self._size > MAX_JOINT_ACTIONS:
            size = f"{self._size:,}" if self._size < 10**12 else "over 10^12"
            raise ValueError(
                f"moves and messages make {size} joint actions, over the limit of "
                f"{MAX_JOINT_ACTIONS:,}; use actions='multi_discrete', or fewer symbols"
            )
        self._counts, self._places = np.array(counts), np.cumprod([1, *counts[:-1]])
        self._plain = self._size if self.factors.keys() <= {"move", "message"} else 0
        return spaces.Discrete(self._size)

    def _split(self, action: Any, batch: Shape) -> list[Any]:
        number = _checked("action", self.space, action, batch)
        return self._grouped(number[..., None] // self._places % self._counts)

    def _join(self, values: list[Any]) -> int:
        return int(values[0] if len(values) == 1 else np.hstack(values) @ self._places)

    def _mask(self, masks: list[Any]) -> np.ndarray:
        return np.tile(masks[0], self._size // self._moves)


class Flat(Encoding):
    """`Box`: its parts one after another. A choice is a score for each option; the highest wins."""

    def _make_space(self) -> spaces.Space:
        if sum(map(spaces.flatdim, self.parts.values())) > MAX_JOINT_ACTIONS:
            raise ValueError(
                f"actions='box' would take more than {MAX_JOINT_ACTIONS:,} numbers; "
                "use actions='dict', or fewer symbols"
            )
        self.maskable = False  # Box.sample takes no mask
        boxes = [
            part if isinstance(part, spaces.Box) else spaces.Box(-1, 1, (spaces.flatdim(part),))
            for part in self.parts.values()
        ]
        self._edges = np.cumsum([box.low.size for box in boxes])[:-1]
        low, high = (np.hstack([getattr(b, end).flat for b in boxes]) for end in ("low", "high"))
        return spaces.Box(low, high, dtype=np.float32)

    def _split(self, action: Any, batch: Shape) -> list[Any]:
        pieces = np.split(_checked("action", self.space, action, batch), self._edges, axis=-1)
        parts = zip(self.parts.values(), pieces, strict=True)
        return [
            piece.reshape(batch + part.shape)
            if isinstance(part, spaces.Box)
            else piece.reshape(*batch, *part.shape, -1).argmax(-1)
            for part, piece in parts
        ]

    def _join(self, values: list[Any]) -> np.ndarray:
        pieces: Any = map(spaces.flatten, self.parts.values(), values)
        return np.concatenate(list(pieces), dtype=np.float32)


class Named(Encoding):
    """`Dict`: each part under its name."""

    def allowed(self, mask: Any) -> np.ndarray:
        return np.asarray(mask["move"], bool)

    def _make_space(self) -> spaces.Space:
        return spaces.Dict(self.parts)

    def _split(self, action: Any, batch: Shape) -> list[Any]:
        if not isinstance(action, Mapping) or action.keys() != self.parts.keys():
            raise TypeError(f"an action must be a dict with the keys {' and '.join(self.parts)}")
        return [_checked(name, part, action[name], batch) for name, part in self.parts.items()]

    def _join(self, values: list[Any]) -> dict[str, Any]:
        return dict(zip(self.parts, values, strict=True))

    def _mask(self, masks: list[Any]) -> dict[str, Any]:
        return self._join(masks)


ENCODINGS: dict[str, type[Encoding]] = {
    "discrete": Joint,
    "multi_discrete": Factored,
    "box": Flat,
    "dict": Named,
}
_INTEGERS = frozenset({int, np.int64, np.int32})


def make_encoding(
    move: spaces.Discrete | spaces.Box,
    channel: Channel,
    name: str | None = None,
    addresses: int = 0,
) -> Encoding:
    """The encoding of this name, or else the plainest that fits."""
    if name is None:
        if isinstance(move, spaces.Discrete) and not channel.vector:
            name = "multi_discrete" if addresses > 1 else "discrete"
        else:
            name = "dict" if channel.on else "box"
    if not isinstance(name, str) or name not in ENCODINGS:
        raise ValueError(unknown("action encoding", name, ENCODINGS))
    return ENCODINGS[name](move, channel, addresses)


def _for_every_address(part: Any, message: Any) -> np.ndarray:
    if getattr(message, "shape", None) == part.shape:
        return message
    if np.ndim(message) and np.shape(message) not in (part.shape, part.shape[1:]):
        raise ValueError(f"the message must have shape {part.shape}, not {np.shape(message)}")
    return np.broadcast_to(message, part.shape)


def _element(name: str, part: Any, value: Any) -> Any:
    """A whole number that is out of range would otherwise spill into another part."""
    if isinstance(part, spaces.Box):
        return as_array(value).astype(part.dtype)[()]
    if type(value) in _INTEGERS and not part.shape and 0 <= value < part.n:  # as usual, and quick
        return np.int64(value)
    return _checked(name, part, value, ())[()]


def _anything(part: Any, batch: Shape) -> Any:
    """The mask that allows every value of a part."""
    if isinstance(part, spaces.MultiDiscrete):
        return tuple(np.ones((*batch, count), np.int8) for count in part.nvec)
    return np.ones((*batch, part.n), np.int8) if isinstance(part, spaces.Discrete) else None


def _checked(name: str, space: Any, value: Any, batch: Shape) -> np.ndarray:
    """`value` as an array, if it is a batch of elements of `space`. Reals are clipped into it."""
    array, real = as_array(value), isinstance(space, spaces.Box)
    if array.dtype.kind not in ("iuf" if real else "iu"):
        wanted = "real" if real else "whole"
        raise TypeError(f"the {name} must be made of {wanted} numbers, not {array.dtype}")
    if array.shape != batch + space.shape:
        raise ValueError(f"the {name} must have shape {batch + space.shape}, not {array.shape}")
    if real:
        if not np.isfinite(array).all():
            raise ValueError(f"the {name} must be finite, not {array[~np.isfinite(array)][0]}")
        return np.clip(array, space.low, space.high).astype(np.float32)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    if (outside := (array < 0) | (array >= counts)).any():
        raise ValueError(f"the {name} must be from 0 to {counts - 1}, not {array[outside][0]}")
    return array.astype(np.int64)
