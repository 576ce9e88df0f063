"""Frames of any layout as one image, and the numbers that come with them."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.foreign.moves import leaves

_LEAST_SIDE, _LEAST_SIDE_OF_REALS = 8, 32  # smaller arrays are boards or tables
_PATCH = 4  # the side of the first convolution's patches


class ImageReader:
    """Turns an observation into uint8 [height, width, channel], and the numbers beside that.

    Grey, stacked and channel-first frames keep their planes as channels. The frames in a `Dict`
    or a `Tuple` are sampled at the size of the largest, and follow one another. If `painted`, its
    other numbers are rounded to bytes in further channels, 16 to each, in every 4 x 4 patch.
    """

    def __init__(self, space: spaces.Space, painted: bool = False) -> None:
        self._space = space
        parts = [part for part, _ in leaves(space)]
        self.axes = [_height_axis(part) for part in parts]
        frames = [(p.shape, at) for p, at in zip(parts, self.axes, strict=True) if at is not None]
        self.size = max((shape[at : at + 2] for shape, at in frames), key=math.prod)
        planes = sum(math.prod(shape) // math.prod(shape[at : at + 2]) for shape, at in frames)
        others = [p for p, at in zip(parts, self.axes, strict=True) if at is None]
        self._numbers: Any = spaces.flatten_space(spaces.Tuple(others)) if others else None
        self.paints = painted and bool(others)
        self.channels = planes + painted * math.ceil(sum(map(spaces.flatdim, others)) / _PATCH**2)
        self.beside = None if painted else self._numbers  # the flat space of the numbers

    def read(self, obs: Any) -> tuple[np.ndarray, np.ndarray]:
        """The image and the numbers of one observation."""
        planes = []
        numbers: list[Any] = [np.zeros(0)]
        for (part, value), axis in zip(leaves(self._space, obs), self.axes, strict=True):
            if axis is None:
                numbers.append(flatten(part, value))
            else:
                planes.append(self._planes(part, np.asarray(value), axis))
        beside = np.concatenate(numbers, dtype=float)
        if self.paints:
            return np.concatenate([*planes, self._painted(beside)], axis=-1), beside[:0]
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1), beside

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the numbers, kept small enough to subtract."""
        low, high = self._numbers.low, self._numbers.high
        return np.clip(low.astype(float), -1e30, 1e30), np.clip(high.astype(float), -1e30, 1e30)

    def _planes(self, space: Any, frame: np.ndarray, axis: int) -> np.ndarray:
        if frame.shape != space.shape:
            raise ValueError(f"a frame has the shape {frame.shape}, and its space {space.shape}")
        if scale := frame_scale(space):
            frame = np.rint(np.clip(frame * scale, 0, 255))
        frame = np.moveaxis(frame.astype(np.uint8, copy=False), (axis, axis + 1), (0, 1))
        frame = frame.reshape(*frame.shape[:2], -1)
        if frame.shape[:2] == self.size:
            return frame
        rows, columns = (
            np.arange(to) * of // to for to, of in zip(self.size, frame.shape, strict=False)
        )
        return frame[rows[:, None], columns]

    def _painted(self, numbers: np.ndarray) -> np.ndarray:
        low, high = self.bounds()
        bounded = (high - low < 1e6) & (high > low)
        squashed = 0.5 + 0.5 * numbers / (1 + np.abs(numbers))
        shares = np.divide(numbers - low, high - low, out=squashed, where=bounded)
        levels = np.rint(255 * np.clip(shares, 0, 1)).astype(np.uint8)
        patch = np.resize(levels, (math.ceil(len(levels) / _PATCH**2), _PATCH, _PATCH))
        rows, columns = (np.arange(side) % _PATCH for side in self.size)
        return patch.transpose(1, 2, 0)[rows[:, None], columns]


def frame_scale(space: Any) -> float | None:
    """What brings a frame's values to 0 to 255; None if they are bytes already."""
    return None if space.dtype == np.uint8 else 255 / float(space.high.max())


def has_frames(space: spaces.Space) -> bool:
    """Whether an `ImageReader` can read this space."""
    return any(_height_axis(part) is not None for part, _ in leaves(space))


def is_colour_frame(space: Any) -> bool:
    """Whether it is H x W x 3 bytes, which is an image at any size."""
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.shape[2:] == (3,)


def flatten(space: spaces.Space, value: Any) -> np.ndarray:
    """As Gymnasium's, which wants an array where many environments give a tuple or a list."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return np.concatenate([flatten(*leaf) for leaf in leaves(space, value)])
    if value is None:
        raise KeyError(f"a part for {space}")
    if isinstance(space, spaces.MultiDiscrete):
        value = np.asarray(value, space.dtype)
    return np.asarray(spaces.flatten(space, value))


def _height_axis(space: spaces.Space) -> int | None:
    """Of a frame, the first of the two longest neighbouring axes; None for anything else."""
    if not (isinstance(space, spaces.Box) and 2 <= len(space.shape) <= 4 and space.low.size):
        return None
    sides = [min(space.shape[axis : axis + 2]) for axis in range(len(space.shape) - 1)]
    if space.dtype == np.uint8:
        frame = space.high.max() == 255 and max(sides) >= _LEAST_SIDE
    else:
        ranged = (space.low == 0).all() and ((space.high == 1).all() or (space.high == 255).all())
        frame = ranged and max(sides) >= _LEAST_SIDE_OF_REALS
    return sides.index(max(sides)) if frame else None
