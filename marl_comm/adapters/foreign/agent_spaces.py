"""One foreign agent's spaces, as a flat view or an image, and a choice or some axes."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.foreign.images import ImageReader, has_frames
from marl_comm.core.errors import MAX_JOINT_ACTIONS

MASK = "action_mask"


class AgentSpaces:
    """Reads one agent's observations and masks, and writes its actions."""

    def __init__(
        self, agent: Any, observed: spaces.Space, acted: spaces.Space, read_images: bool = False
    ) -> None:
        self.agent = agent
        self.has_mask = isinstance(observed, spaces.Dict) and MASK in observed.spaces
        self._seen = _without_mask(observed) if self.has_mask else observed
        self._acted: Any = acted
        self.image_shape = _image_shape(self._seen)
        self.has_other_frames = self.image_shape is None and has_frames(self._seen)
        self._reader = ImageReader(self._seen) if read_images and self.has_other_frames else None
        if self._reader:
            self.image_shape = self._reader.size
        self.image_channels = self._reader.channels if self._reader else 3
        self.view = _view_space(agent, self._seen, self.image_shape is not None)
        self.move = _move_space(agent, acted)

    def see(self, obs: Any) -> np.ndarray:
        """The image, or else the flat view."""
        seen = _without_mask(obs) if self.has_mask else obs
        if self._reader:
            return self._reader.read(seen)
        return seen if self.image_shape else np.asarray(spaces.flatten(self._seen, seen))

    def allowed(self, obs: Any, info: Mapping[str, Any]) -> np.ndarray | None:
        """The moves that the observation's or the info's mask allows, if there is a mask."""
        mask = obs[MASK] if self.has_mask else info.get(MASK)
        if mask is None or isinstance(self.move, spaces.Box):
            return None
        if isinstance(self._acted, spaces.MultiDiscrete) and isinstance(mask, tuple):
            mask = functools.reduce(np.multiply.outer, mask)
        allowed = np.asarray(mask, bool).ravel()
        if len(allowed) != self.move.n:
            raise ValueError(
                f"{self.agent}'s action mask has {len(allowed)} entries for {self.move.n} moves; "
                "give it the form that its space's sample() takes"
            )
        return allowed

    def act(self, move: Any) -> Any:
        """The environment's own action for an element of `self.move`."""
        space = self._acted
        if isinstance(space, spaces.Discrete):
            return int(space.start + move)
        if isinstance(space, spaces.Box):
            return np.clip(
                np.asarray(move, space.dtype).reshape(space.shape), space.low, space.high
            )
        digits = np.reshape(np.unravel_index(move, _counts(space)), space.shape)
        return (digits + getattr(space, "start", 0)).astype(space.dtype)


def _without_mask(whole: Any) -> Any:
    """A Dict space, or one of its elements, less the mask; a lone remaining part is unwrapped."""
    rest = {name: part for name, part in whole.items() if name != MASK}
    if len(rest) == 1:
        return next(iter(rest.values()))
    return spaces.Dict(rest) if isinstance(whole, spaces.Dict) else rest


def _image_shape(space: spaces.Space) -> tuple[int, int] | None:
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.shape[2:] == (3,):
        return space.shape[0], space.shape[1]
    return None


def _view_space(agent: Any, space: spaces.Space, pixels: bool) -> spaces.Box:
    if pixels:
        return spaces.Box(0, 0, (0,))
    if not space.is_np_flattenable:
        raise ValueError(
            f"{agent}'s observations ({type(space).__name__}) have no fixed size; "
            "wrap the environment so that they do"
        )
    flat: Any = spaces.flatten_space(space)
    with np.errstate(over="ignore"):
        return spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32))


def _move_space(agent: Any, space: spaces.Space) -> spaces.Discrete | spaces.Box:
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        if not space.is_bounded():
            raise ValueError(f"{agent}'s actions are unbounded; give their Box finite bounds")
        low, high = (edge.ravel().astype(np.float32) for edge in (space.low, space.high))
        return spaces.Box(low, high)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise ValueError(
            f"{agent}'s actions are a {type(space).__name__} of {space.dtype or 'parts'}; wrap the "
            "environment to take Discrete, MultiDiscrete, MultiBinary or a Box of real numbers"
        )
    if (count := math.prod(_counts(space))) > MAX_JOINT_ACTIONS:
        raise ValueError(
            f"{agent} has {count:,} moves, over the limit of {MAX_JOINT_ACTIONS:,}; "
            "wrap the environment to offer fewer"
        )
    return spaces.Discrete(count)


def _counts(space: Any) -> list[int]:
    if isinstance(space, spaces.MultiBinary):
        return [2] * math.prod(space.shape)
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
