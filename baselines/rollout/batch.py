"""Experience as tensors."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.group import current_group
from marl_comm.baselines.models.rows import has_empty_seats


@dataclass
class Tensors:
    """Tensors that share their leading axes, and are indexed and joined together."""

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*map(change, vars(self).values()))

    def replace(self, **changes: Tensor) -> Self:
        return dataclasses.replace(self, **changes)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*[tensor[index] for tensor in vars(self).values()])

    @classmethod
    def cat(cls, items: Sequence[Self], axis: int = 0) -> Self:
        return cls(
            **{n: torch.cat([vars(item)[n] for item in items], axis) for n in vars(items[0])}
        )


@dataclass
class Inputs(Tensors):
    """All that an actor knows, as [..., agent, ...]. None of it comes from another agent."""

    obs: Tensor  # [column], or uint8 [height, width, channel]; a stack lies along the last axis
    inbox: Tensor  # [slot, flag + message]; with rounds, the slots of each exchange in turn
    previous: Tensor  # [column]: its own last action and its id, as far as the run has them
    hidden: Tensor  # [column]: the recurrent state before this step, or no columns
    mask: Tensor  # bool [move]


@dataclass
class Batch(Inputs):
    """One moment of play, or many: what the agents knew and did, and what came of it."""

    state: Tensor  # [..., column], with no agent axis
    present: Tensor  # bool: in play
    active: Tensor  # bool: in play and not a partner, so it counts in a loss
    entered: Tensor  # bool
    origin: Tensor  # [slot]: which learner's message filled the slot, or -1
    summed: Tensor  # bool [slot]: a jumble put the sum of all received vectors there
    noise: Tensor  # [column]: what the speaker drew to make its message
    move: Tensor  # whole; or [axis], before the squash, under continuous control
    speech: Tensor  # whole: the gate (0 silent, 1 speak), or the word where words are actions
    # With several exchanges, `speech` is [exchange], and the others hold each in turn.
    message: Tensor  # [column]: what the message head sent; zeros for silence
    log_prob: Tensor  # of the move and the speech
    reward: Tensor
    finished: Tensor  # bool: nothing more is to come for this agent
    ended: Tensor  # bool [...], with no agent axis
    priority: Tensor = None  # type: ignore[assignment]  # [exchange], or no columns

    def __post_init__(self) -> None:
        if self.priority is None:
            self.priority = self.previous[..., :0]


@dataclass
class Rollout:
    """Consecutive steps of many worlds, as [time, env, ...]. An update reads `played`.

    `frames` begins with the last `lag` frames of the rollout before, since messages sent in them
    arrive in this one. Only `TeamNetwork.unroll` needs to know.
    """

    frames: Batch
    lag: int
    finals: Batch  # [cut, ...]: the last observation of each episode that max_cycles cut short
    truncations: Tensor  # [cut, 2]: the time in `played`, and the env, of the step before it

    @functools.cached_property
    def played(self) -> Batch:
        """The steps to learn from."""
        return self.frames[self.lag : -1]

    @functools.cached_property
    def with_next(self) -> Batch:
        """`played`, and then the moment after it, to bootstrap from. Its action was not played."""
        return self.frames[self.lag :]

    def bootstrap(self, values: Tensor, final_values: Tensor) -> tuple[Tensor, Tensor]:
        """`next_values` and `not_done`, as `gae` takes them, from the values of `with_next`
        [time + 1, env, agent] and of `finals` [cut, agent]."""
        frames, lag = self.frames, self.lag
        finished, ended = frames.finished[lag:-1], frames.ended[lag:-1]
        next_values = values[1:].clone()
        next_values[self.truncations[:, 0], self.truncations[:, 1]] = final_values
        stays = frames.present[lag + 1 :] & ~ended.unsqueeze(-1)
        return next_values.masked_fill_(finished, 0), stays & ~finished

    def worlds(self, envs: slice) -> Rollout:
        """A run of whole worlds as a minibatch."""
        first, stop, _ = envs.indices(self.frames.ended.shape[1])
        if not (count := max(0, stop - first)) and current_group():
            return self.idle()
        window = self.frames.map(lambda tensor: tensor.narrow(1, first, count))
        # Inboxes are most of a rollout, and the networks read none of an empty seat.
        inbox = window.inbox if has_empty_seats(window.present) else window.inbox.contiguous()
        frames = window.map(lambda tensor: inbox if tensor is window.inbox else tensor.contiguous())
        if not len(self.truncations):
            return Rollout(frames, self.lag, self.finals, self.truncations)
        [kept] = torch.where((self.truncations[:, 1] >= first) & (self.truncations[:, 1] < stop))
        truncations = self.truncations[kept] - self.truncations.new_tensor([0, first])
        finals = self.finals.map(lambda tensor: tensor.index_select(0, kept))
        return Rollout(frames, self.lag, finals, truncations)

    def idle(self) -> Rollout:
        """One world in which nobody learns, for a worker that has no part in a minibatch."""
        one = self.worlds(slice(0, 1))
        frames = one.frames.replace(active=torch.zeros_like(one.frames.active))
        return dataclasses.replace(one, frames=frames)

    def minibatches(self, count: int) -> list[Rollout]:
        """Worlds are independent, so runs of them are as good as a shuffle."""
        return [self.worlds(part) for part in self.shares(count)] if count > 1 else [self]

    def shares(self, count: int) -> list[slice]:
        """The worlds of each of `minibatches`. A worker gets those that are its own, if any."""
        envs, group = self.frames.ended.shape[1], current_group()
        each = group.counts(envs) if group else [envs]
        edges = np.linspace(0, sum(each), 1 + min(sum(each), count)).astype(int)
        if group:  # the whole batch has the first world of each worker, then the second, and so on
            owners = (np.arange(max(each))[:, None] < each).nonzero()[1]
            edges = np.flatnonzero(owners == group.rank).searchsorted(edges)
        return list(map(slice, edges[:-1].tolist(), edges[1:].tolist()))

    def to(self, device: torch.device) -> Rollout:
        if self.truncations.device == device:
            return self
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
