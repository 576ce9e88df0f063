"""Translating between an environment's spaces and the arrays of its `Spec`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.encodings import Encoding, make_encoding
from marl_comm.core.errors import require_memory, unknown
from marl_comm.core.worlds import Spec

_BOX_BYTES = 14  # for each number: two bounds, whether each is finite, and one observation


class Codec:
    """Each agent's spaces, and the way between them and the arrays that a `Step` holds.

    By default every agent has the spec's view and moves. A foreign environment gives each
    agent's own `views` and `moves`, which may be smaller than the spec's, and its own `agents`.
    """

    def __init__(
        self,
        spec: Spec,
        actions: str | None = None,
        *,
        agents: Sequence[Any] | None = None,
        views: Sequence[spaces.Box] | None = None,
        moves: Sequence[spaces.Discrete | spaces.Box] | None = None,
    ) -> None:
        self.spec = spec
        self.agents = list(agents or spec.agents)
        count = len(self.agents)
        size = count * (spec.view_size + spec.inbox_size) * _BOX_BYTES
        require_memory(size, f"the spaces of {spec.name}", "use fewer agents or a smaller channel")
        views = views or [spaces.Box(-spec.bound, spec.bound, (spec.view_size,))] * count
        moves = moves or [_move_space(spec) for _ in range(count)]
        self.observation_spaces = {
            agent: _observation_space(spec, view)
            for agent, view in zip(self.agents, views, strict=True)
        }
        self.encodings = {
            agent: make_encoding(move, spec.channel, actions)
            for agent, move in zip(self.agents, moves, strict=True)
        }

    def encoding(self, agent: Any) -> Encoding:
        """How one agent's actions are written."""
        if agent not in self.encodings:
            raise ValueError(unknown("agent", agent, self.spec.agents))
        return self.encodings[agent]

    def to_arrays(self, agent: Any, obs: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """An observation as the spec's float32 [view + inbox] and uint8 image."""
        spec, space = self.spec, self.observation_spaces[agent]
        vector = np.zeros(spec.view_size + spec.inbox_size, np.float32)
        if isinstance(space, spaces.Dict):
            if not isinstance(obs, Mapping) or obs.keys() != space.keys():
                raise TypeError(f"{agent}'s observation must be a dict of image and inbox")
            vector[spec.view_size :] = _shaped(agent, obs["inbox"], space["inbox"])
            return vector, _shaped(agent, obs["image"], space["image"])
        obs = _shaped(agent, obs, space)
        if spec.image_shape:
            return vector, obs
        seen = len(obs) - spec.inbox_size
        vector[:seen], vector[spec.view_size :] = obs[:seen], obs[seen:]
        return vector, None

    def to_observation(self, agent: Any, vector: np.ndarray, image: np.ndarray) -> Any:
        """The inverse of `to_arrays`, in fresh arrays."""
        spec, inbox = self.spec, vector[self.spec.view_size :]
        if spec.image_shape is None:
            seen = spaces.flatdim(self.observation_spaces[agent]) - spec.inbox_size
            return np.concatenate([vector[:seen], inbox])
        return {"image": image.copy(), "inbox": inbox.copy()} if spec.channel.on else image.copy()

    def to_move_mask(self, agent: Any, mask: Any) -> np.ndarray:
        """An `info["action_mask"]`, or None, as bool [move]. Moves that the agent lacks are off."""
        encoding = self.encoding(agent)
        move = encoding.parts["move"]
        allowed = np.arange(self.spec.num_moves) < getattr(move, "n", self.spec.num_moves)
        if mask is not None and encoding.maskable:
            allowed[: move.n] = encoding.allowed(mask)
        return allowed

    def to_action(self, agent: Any, move: Any, message: Any = None) -> Any:
        """The action for a move and a message as `Worlds.step` takes them. None is silence."""
        encoding = self.encoding(agent)
        return encoding.join(fit_move(encoding.parts["move"], move), message)


def fit_move(space: spaces.Discrete | spaces.Box, move: Any) -> Any:
    """A spec's move in one agent's own space: axes are rescaled, and a move it lacks is 0."""
    if isinstance(space, spaces.Discrete):
        return move if move < space.n else 0
    middle, reach = (space.high + space.low) / 2, (space.high - space.low) / 2
    axes = np.asarray(move, np.float32)[: len(middle)]
    return np.clip(middle + reach * axes, space.low, space.high)


def _move_space(spec: Spec) -> spaces.Discrete | spaces.Box:
    return spaces.Box(-1, 1, (spec.controls,)) if spec.controls else spaces.Discrete(spec.num_moves)


def _observation_space(spec: Spec, view: spaces.Box) -> spaces.Space:
    edge = np.ones(spec.inbox_size, np.float32)
    if spec.image_shape is None:
        return spaces.Box(np.concatenate([view.low, -edge]), np.concatenate([view.high, edge]))
    image = spaces.Box(0, 255, (*spec.image_shape, spec.image_channels), np.uint8)
    if not spec.channel.on:
        return image
    return spaces.Dict({"image": image, "inbox": spaces.Box(-edge, edge)})


def _shaped(agent: Any, value: Any, space: spaces.Space) -> np.ndarray:
    array = np.asarray(value, space.dtype)
    if array.shape != space.shape:
        raise ValueError(f"{agent}'s observation must have shape {space.shape}, not {array.shape}")
    return array
