"""A foreign agent's action space as one choice or some axes, with its masks."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.codec import fit_move
from marl_comm.core.support.errors import MAX_JOINT_ACTIONS

_CHOICES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_VAST = 1e9  # a range of reals this wide stands for one with no bounds


class Moves:
    """Turns elements of `space` into the environment's own actions.

    Actions that are all choices make one `Discrete` move, in row-major order. With any reals among
    them, or `as_axes`, they make a `Box`, where a choice is a score for each option, and the
    highest that its mask allows wins.
    """

    def __init__(self, agent: Any, acted: spaces.Space, as_axes: bool = False) -> None:
        self._agent, self.acted = agent, acted
        self._parts = [part for part, _ in leaves(acted)]
        self.counts = [self._options(part) for part in self._parts]  # none for reals
        self._flat = [count for counts in self.counts for count in counts]
        self._is_one_choice = isinstance(acted, spaces.Discrete)
        self.space: Any
        if as_axes or not all(self.counts):
            self.space = self._axes()
        else:
            self.space = spaces.Discrete(self._within_limit(math.prod(self._flat), "moves"))

    @functools.cached_property
    def is_vast(self) -> bool:
        """Whether an axis is too long for a policy, which spreads [-1, 1] over it, to aim in."""
        space = self.space
        return isinstance(space, spaces.Box) and (space.high / 2 - space.low / 2).max() >= _VAST / 2

    def allowed(self, mask: Any) -> np.ndarray | None:
        """The `Discrete` moves that a mask allows; None without a mask, or for a `Box`."""
        if mask is None or isinstance(self.space, spaces.Box):
            return None
        if self._is_joint(mask):
            return np.asarray(mask, bool).ravel()
        return functools.reduce(np.multiply.outer, self._by_choice(mask)).ravel()

    def action(self, move: Any, mask: Any = None) -> Any:
        """The environment's own action. `mask` matters only where choices are scores."""
        if isinstance(self.space, spaces.Box):
            values = self._from_axes(np.asarray(move), mask)
        elif isinstance(self.acted, spaces.Discrete):
            return int(self.acted.start + move)
        else:
            digits = iter(np.unravel_index(move, self._flat))
            parts = zip(self._parts, self.counts, strict=True)
            values = (_chosen(part, [next(digits) for _ in counts]) for part, counts in parts)
        return _assembled(self.acted, values)

    def menu(self) -> tuple[list[str], np.ndarray | None]:
        """Moves for a person: their names and, for a `Box`, their axes in [-1, 1]."""
        if isinstance(self.space, spaces.Discrete):
            return [_text(self.action(move)) for move in range(self.space.n)], None
        axes = np.eye(len(self.space.low), dtype=np.float32)
        rows = np.concatenate([0 * axes[:1], axes, -axes])
        named: dict[str, np.ndarray] = {}
        for row in rows:
            named.setdefault(_text(self.action(fit_move(self.space, row))), row)
        return list(named), np.array(list(named.values()))

    def _options(self, part: Any) -> list[int]:
        """For each choice in one part, how many options it has."""
        if isinstance(part, spaces.Box):
            if not part.is_bounded():
                raise ValueError(
                    f"{self._agent}'s actions are unbounded; give their Box finite bounds"
                )
            if np.issubdtype(part.dtype, np.floating):
                return []
            edges = zip(part.low.ravel().tolist(), part.high.ravel().tolist(), strict=True)
            return [high - low + 1 for low, high in edges]
        if not isinstance(part, _CHOICES):
            raise ValueError(
                f"{self._agent}'s actions are a {type(part).__name__}; wrap the environment to "
                "take Discrete, MultiDiscrete, MultiBinary or Box, or a Dict or Tuple of those"
            )
        if isinstance(part, spaces.MultiBinary):
            return [2] * math.prod(part.shape)
        return np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec).tolist()

    def _within_limit(self, count: int, what: str) -> int:
        if count > MAX_JOINT_ACTIONS:
            raise ValueError(
                f"{self._agent} has {count:,} {what}, over the limit of {MAX_JOINT_ACTIONS:,}; "
                "wrap the environment to offer fewer"
            )
        return count

    def _axes(self) -> spaces.Box:
        self._within_limit(sum(self._flat), "options")
        boxes: list[Any] = [
            spaces.Box(-1, 1, (sum(counts),)) if counts else part
            for part, counts in zip(self._parts, self.counts, strict=True)
        ]
        most = np.finfo(np.float32).max
        low = np.concatenate([box.low.ravel() for box in boxes], dtype=float).clip(-most, most)
        high = np.concatenate([box.high.ravel() for box in boxes], dtype=float).clip(-most, most)
        return spaces.Box(np.float32(low), np.float32(high))

    def _from_axes(self, axes: np.ndarray, mask: Any) -> Iterator[Any]:
        masks = iter(self._by_choice(mask) if self._flat else ())
        for part, counts in zip(self._parts, self.counts, strict=True):
            if not counts:
                reals, axes = axes[: part.low.size], axes[part.low.size :]
                yield np.clip(reals.astype(part.dtype).reshape(part.shape), part.low, part.high)
                continue
            digits = []
            for count in counts:
                scores, axes = axes[:count], axes[count:]
                digits.append(np.where(next(masks), scores, -np.inf).argmax())
            yield _chosen(part, digits)

    def _is_joint(self, mask: Any) -> bool:
        """Whether it has an entry for each move. For 2 x 2, the joined form goes first."""
        if isinstance(mask, Mapping) or _is_nested(mask):
            return False
        size = math.prod(np.shape(mask))
        return size == self.space.n and (size != sum(self._flat) or self._is_one_choice)

    def _by_choice(self, mask: Any) -> list[np.ndarray]:
        """The options of each choice that are allowed."""
        composite = isinstance(self.acted, spaces.Dict | spaces.Tuple)
        if not (composite and (isinstance(mask, Mapping) or _is_nested(mask))):
            if isinstance(self.acted, spaces.MultiBinary):
                return self._of_part(self.acted, self._flat, mask)
            return self._split(mask, self._flat)
        try:
            given = [own for _, own in leaves(self.acted, mask)]
        except (IndexError, KeyError, TypeError):
            raise self._unfit("other parts than its space") from None
        parts = zip(self._parts, self.counts, given, strict=True)
        return [one for part in parts if part[1] for one in self._of_part(*part)]

    def _of_part(self, part: spaces.Space, counts: list[int], mask: Any) -> list[np.ndarray]:
        if (
            isinstance(part, spaces.MultiBinary)
            and np.size(mask) == len(counts)
            and mask is not None
        ):
            # Gymnasium's form: 0 or 1 fixes a bit, and 2 leaves it free.
            return [np.array([bit != 1, bit != 0]) for bit in np.ravel(mask)]
        return self._split(mask, counts)

    def _split(self, mask: Any, counts: list[int]) -> list[np.ndarray]:
        """From one mask for each choice, joined end to end or not."""
        joined = np.ones(sum(counts), bool) if mask is None else _joined(mask)
        if len(joined) != sum(counts):
            raise self._unfit(f"{len(joined)} entries for {' + '.join(map(str, counts))} options")
        return np.split(joined, np.cumsum(counts)[:-1])

    def _unfit(self, has: str) -> ValueError:
        return ValueError(
            f"{self._agent}'s action mask has {has}; give it the form that its space's sample() "
            "takes, or one entry for each option, joined end to end"
        )


def leaves(space: Any, value: Any = None) -> Iterator[tuple[Any, Any]]:
    """The spaces within nested `Dict`s and `Tuple`s, each with its part of `value`, or None."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield space, value
        return
    parts: Any = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    for key, part in parts:
        if value is None or (isinstance(value, Mapping) and _is_real(part) and key not in value):
            yield from leaves(part)  # a mask need not mention the reals
        else:
            yield from leaves(part, value[key])


def _text(action: Any) -> str:
    if isinstance(action, dict):
        return ", ".join(f"{key} {_text(part)}" for key, part in action.items())
    if isinstance(action, tuple):
        return ", ".join(map(_text, action))
    return " ".join(f"{number:g}" for number in np.ravel(action))


def _is_real(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def _is_nested(mask: Any) -> bool:
    kinds = (tuple, list, np.ndarray, Mapping, type(None))
    return isinstance(mask, tuple | list) and any(isinstance(part, kinds) for part in mask)


def _joined(mask: Any) -> np.ndarray:
    if isinstance(mask, Mapping):
        return _joined(list(mask.values()))
    if _is_nested(mask):
        return np.concatenate([_joined(part) for part in mask])
    return np.asarray(mask, bool).ravel()


def _chosen(part: Any, digits: list[Any]) -> Any:
    if isinstance(part, spaces.Discrete):
        return int(part.start + digits[0])
    first = part.low if isinstance(part, spaces.Box) else getattr(part, "start", 0)
    return (np.reshape(digits, part.shape) + first).astype(part.dtype)


def _assembled(space: spaces.Space, values: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assembled(part, values) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple([_assembled(part, values) for part in space])
    return next(values)
