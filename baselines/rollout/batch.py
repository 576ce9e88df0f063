"""Experience as tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor


@dataclass
class Tensors:
    """Tensors that share their leading axes, and are indexed and joined together."""

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(**{name: change(value) for name, value in vars(self).items()})

    def replace(self, **changes: Tensor) -> Self:
        return dataclasses.replace(self, **changes)

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda tensor: tensor[index])

    @classmethod
    def stack(cls, items: Sequence[Self]) -> Self:
        return cls(**{n: torch.stack([vars(item)[n] for item in items]) for n in vars(items[0])})

    @classmethod
    def cat(cls, items: Sequence[Self], axis: int = 0) -> Self:
        return cls(
            **{n: torch.cat([vars(item)[n] for item in items], axis) for n in vars(items[0])}
        )


@dataclass
class Inputs(Tensors):
    """All that an actor knows, as [..., agent, ...]. None of it comes from another agent."""

    obs: Tensor  # [column], or uint8 [height, width, channel]; a stack lies along the last axis
    inbox: Tensor  # [slot, flag + message]
    previous: Tensor  # [column]: its own last action, or no columns
    hidden: Tensor  # [column]: the recurrent state before this step, or no columns
    mask: Tensor  # bool [move]


@dataclass
class Batch(Inputs):
    """One moment of play, or many: what the agents knew and did, and what came of it."""

    state: Tensor  # [..., column], with no agent axis
    active: Tensor  # bool
    entered: Tensor  # bool
    origin: Tensor  # [slot]: whose message filled the slot, or -1
    summed: Tensor  # bool [slot]: a jumble put the sum of all received vectors there
    noise: Tensor  # [column]: what the speaker drew to make its message
    move: Tensor  # whole; or [axis], before the squash, under continuous control
    speech: Tensor  # whole: the gate (0 silent, 1 speak), or the word where words are actions
    log_prob: Tensor  # of the move and the speech
    reward: Tensor
    finished: Tensor  # bool: nothing more is to come for this agent
    ended: Tensor  # bool [...], with no agent axis


@dataclass
class Rollout:
    """Consecutive frames of many worlds, as [time, env, ...].

    The first `lag` frames repeat the end of the last rollout, since messages sent in them arrive
    in this one. The last frame is only there to bootstrap from: its action was not played.
    """

    frames: Batch
    lag: int
    finals: Batch  # [cut, ...]: the last sight of each episode that max_cycles cut short
    truncations: Tensor  # [cut, 2]: the time, counted from `lag`, and the env of the step before it

    @property
    def played(self) -> Batch:
        """The frames to learn from."""
        return self.frames[self.lag : -1]

    def to(self, device: torch.device | str) -> Rollout:
        frames, finals = (part.map(lambda t: t.to(device)) for part in (self.frames, self.finals))
        return Rollout(frames, self.lag, finals, self.truncations.to(device))

    @staticmethod
    def join(parts: Sequence[Rollout]) -> Rollout:
        """Rollouts of the same length, side by side."""
        truncations, envs = [], 0
        for part in parts:
            truncations.append(part.truncations + part.truncations.new_tensor([0, envs]))
            envs += part.frames.ended.shape[1]
        frames = Batch.cat([part.frames for part in parts], axis=1)
        finals = Batch.cat([part.finals for part in parts])
        return Rollout(frames, parts[0].lag, finals, torch.cat(truncations))
