"""Translating between an environment's spaces and the arrays of its `Spec`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.encodings import Encoding, make_encoding
from marl_comm.core.support.errors import require_memory, unknown
from marl_comm.core.worlds import ROUND, Spec

_BOX_BYTES = 14  # for each number: two bounds, whether each is finite, and one observation


class Codec:
    """Each agent's spaces, and the way between them and the arrays that a `Step` holds.

    By default every agent has the spec's view and moves. A foreign environment gives each
    agent's own `views` and `moves`, which may be smaller than the spec's, and its own `agents`.
    The round and the inbox follow an agent's own view.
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
        views = views or [spaces.Box(-spec.bound, spec.bound, (spec.world_view_size,))] * count
        moves = moves or [_move_space(spec) for _ in range(count)]
        self.observation_spaces = {
            agent: _observation_space(spec, view)
            for agent, view in zip(self.agents, views, strict=True)
        }
        self.encodings = {
            agent: make_encoding(move, spec.channel, actions, spec.addresses)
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
                keys = " and ".join(space.keys())
                raise TypeError(f"{agent}'s observation must be a dict of {keys}")
            for part in _beside_pixels(spec):
                vector[spec.layout[part]] = _shaped(agent, obs[part], space[part])
            return vector, _shaped(agent, obs["image"], space["image"])
        obs = _shaped(agent, obs, space)
        if spec.image_shape:
            return vector, obs
        seen = len(obs) - spec.round_size - spec.inbox_size
        vector[:seen], vector[spec.world_view_size :] = obs[:seen], obs[seen:]
        return vector, None

    def to_observation(self, agent: Any, vector: np.ndarray, image: np.ndarray) -> Any:
        """The inverse of `to_arrays`, in fresh arrays."""
        spec, of_channel = self.spec, vector[self.spec.world_view_size :]
        if spec.image_shape is None:
            seen = spaces.flatdim(self.observation_spaces[agent]) - len(of_channel)
            return np.concatenate([vector[:seen], of_channel])
        beside = {part: vector[spec.layout[part]].copy() for part in _beside_pixels(spec)}
        return {"image": image.copy()} | beside if beside else image.copy()

    def to_move_mask(self, agent: Any, mask: Any) -> np.ndarray:
        """An `info["action_mask"]`, or None, as bool [move]. Moves that the agent lacks are off."""
        encoding = self.encoding(agent)
        move = encoding.parts["move"]
        allowed = np.arange(self.spec.num_moves) < getattr(move, "n", self.spec.num_moves)
        if mask is not None and encoding.maskable:
            allowed[: move.n] = encoding.allowed(mask)
        return allowed

    def to_action(self, agent: Any, move: Any, message: Any = None, priority: Any = None) -> Any:
        """The action for one agent's part of what `Worlds.step` takes.

        A message of None is silence, and a move of None, for an exchange, is zeros.
        """
        encoding = self.encoding(agent)
        if move is None:
            move = np.zeros(self.spec.controls) if self.spec.controls else 0
        if self.spec.controls or 0 <= move < self.spec.num_moves:  # or else `join` refuses it
            move = fit_move(encoding.parts["move"], move)
        return encoding.join(move, message, priority)


def fit_move(space: spaces.Discrete | spaces.Box, move: Any) -> Any:
    """A spec's move in one agent's own space: axes are rescaled, and a move it lacks is 0."""
    if isinstance(space, spaces.Discrete):
        return move if move < space.n else 0
    middle, reach = space.high / 2 + space.low / 2, space.high / 2 - space.low / 2
    axes = np.asarray(move, np.float32)[: len(middle)]
    return np.clip(middle + reach * axes, space.low, space.high)


def _move_space(spec: Spec) -> spaces.Discrete | spaces.Box:
    return spaces.Box(-1, 1, (spec.controls,)) if spec.controls else spaces.Discrete(spec.num_moves)


def _observation_space(spec: Spec, view: spaces.Box) -> spaces.Space:
    edge = np.ones(spec.inbox_size, np.float32)
    if spec.image_shape is None:
        call = np.ones(spec.round_size, np.float32)
        return spaces.Box(
            np.hstack([view.low, 0 * call, -edge]), np.hstack([view.high, call, edge])
        )
    image = spaces.Box(0, 255, (*spec.image_shape, spec.image_channels), np.uint8)
    if not spec.channel.on:
        return image
    parts: dict[str, spaces.Space[Any]] = {"image": image, "inbox": spaces.Box(-edge, edge)}
    if spec.channel.rounds:
        parts[ROUND] = spaces.Box(0, 1, (spec.round_size,))
    return spaces.Dict(parts)


def _beside_pixels(spec: Spec) -> list[str]:
    return [part for part, size in (("inbox", spec.inbox_size), (ROUND, spec.round_size)) if size]


def _shaped(agent: Any, value: Any, space: spaces.Space) -> np.ndarray:
    array = np.asarray(value, space.dtype)
    if array.shape != space.shape:
        raise ValueError(f"{agent}'s observation must have shape {space.shape}, not {array.shape}")
    return array
