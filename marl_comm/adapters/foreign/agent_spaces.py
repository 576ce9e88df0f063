"""One foreign agent's spaces, as a flat view and an image, and a choice or some axes."""

from collections.abc import Mapping
from typing import Any, Literal, cast

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.foreign.env_copy import EnvCopy
from marl_comm.adapters.foreign.images import ImageReader, flatten, has_frames, is_colour_frame
from marl_comm.adapters.foreign.moves import Moves

MASK = "action_mask"
ReadImages = bool | Literal["painted"]

_NO_NUMBERS = np.zeros(0)
_MOST_OPTIONS = 2**24  # of a one-hot, which is then 64 MiB for each agent in each step


class AgentSpaces:
    """Reads one agent's observations and masks, and writes its actions."""

    def __init__(
        self,
        agent: Any,
        observed: spaces.Space,
        acted: spaces.Space,
        read_images: ReadImages = True,
        as_axes: bool = False,
    ) -> None:
        self.agent = agent
        self.has_mask = isinstance(observed, spaces.Dict) and MASK in observed.spaces
        self.seen = cast(Any, observed)
        self.key = None  # of the one part that is left beside the mask
        if self.has_mask:
            rest = {name: part for name, part in self.seen.items() if name != MASK}
            self.key = next(iter(rest)) if len(rest) == 1 else None
            self.seen = spaces.Dict(rest) if self.key is None else rest[self.key]
        _check_parts(agent, self.seen)
        self.frame: tuple[int, ...] | None = None  # height, width and channels
        self.reader: ImageReader | None = None  # of an image from anything but H x W x 3 bytes
        numbers = self.seen
        if is_colour_frame(self.seen):
            self.frame, numbers = self.seen.shape, None
        elif read_images and has_frames(self.seen):
            self.reader = ImageReader(self.seen, painted=read_images == "painted")
            self.frame, numbers = (*self.reader.size, self.reader.channels), self.reader.beside
        self.view = _view_space(numbers)
        self.moves = Moves(agent, acted, as_axes)
        self.move = self.moves.space

    def see(self, copy: EnvCopy) -> tuple[np.ndarray | None, np.ndarray]:
        """Its image, if it has one, and its numbers."""
        try:
            seen = self._without_mask(copy.obs[self.agent])
            if self.reader:
                return self.reader.read(seen)
            if not self.frame:
                return None, flatten(self.seen, seen)
            if np.shape(seen) != self.frame:
                raise ValueError(f"a frame has the shape {np.shape(seen)}, not {self.frame}")
            return seen, _NO_NUMBERS
        except (IndexError, KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise ValueError(
                f"{self.agent}'s observation does not fit its space ({cause.splitlines()[0]}); "
                "correct the environment's observation_space"
            ) from error

    def mask(self, copy: EnvCopy) -> Any:
        """The mask in its observation, declared or not, or else that in its info; or None."""
        obs = copy.obs.get(self.agent)
        if isinstance(obs, Mapping) and MASK in obs:
            return obs[MASK]
        return copy.infos.get(self.agent, {}).get(MASK)

    def allowed(self, copy: EnvCopy) -> np.ndarray | None:
        """The discrete moves that its mask allows, if it has one."""
        return self.moves.allowed(self.mask(copy))

    def act(self, move: Any, copy: EnvCopy) -> Any:
        """The environment's own action for an element of `self.move`."""
        scored = isinstance(self.move, spaces.Box)
        return self.moves.action(move, self.mask(copy) if scored else None)

    def idle(self, copy: EnvCopy) -> Any:
        """A move for when nobody chooses one: the first that is allowed, or the axes' middle."""
        if isinstance(self.move, spaces.Box):
            return np.zeros(self.move.shape, np.float32)
        allowed = self.allowed(copy)
        return 0 if allowed is None else int(allowed.argmax())

    def _without_mask(self, obs: Any) -> Any:
        if self.key is not None:
            return obs[self.key]
        if not isinstance(obs, Mapping) or (
            isinstance(self.seen, spaces.Tuple) and MASK not in obs
        ):
            return obs
        if isinstance(self.seen, spaces.Dict) and obs.keys() >= self.seen.keys():
            return obs
        rest = [name for name in obs if name != MASK]  # the space describes one of these
        if len(rest) != 1 or MASK not in obs:
            if isinstance(self.seen, spaces.Dict):
                return obs
            raise ValueError(f"it is a dict of {', '.join(map(str, obs))}")
        return obs[rest[0]]


def _check_parts(agent: Any, space: spaces.Space, path: str = "") -> None:
    """Refuse a part of an observation that does not come to a fixed row of numbers."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts: Any = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            _check_parts(agent, part, f"{path}[{key!r}]")
        return
    what = f"{agent}'s observation{path} ({type(space).__name__})"
    try:
        size = spaces.flatdim(space) if space.is_np_flattenable else None
    except (NotImplementedError, ValueError):
        size = None
    if size is None:
        drop = ", or to leave it out, as gymnasium.wrappers.FilterObservation does" * bool(path)
        raise ValueError(
            f"{what} has no fixed size in numbers; wrap the environment to give it as a Box{drop}"
        )
    if size > _MOST_OPTIONS and isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise ValueError(
            f"{what} has {size:,} values, too many for a one-hot; declare it as a Box, "
            "or narrow its bounds"
        )


def _view_space(space: spaces.Space | None) -> spaces.Box:
    if space is None:
        return spaces.Box(0, 0, (0,))
    flat: Any = spaces.flatten_space(space)
    with np.errstate(over="ignore"):
        return spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32))
