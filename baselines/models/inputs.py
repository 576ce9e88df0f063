"""From what agents see and remember to what their networks take."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor

from marl_comm.baselines.models.layers import one_hot, side_by_side
from marl_comm.baselines.models.normalising import normalised

if TYPE_CHECKING:
    from marl_comm.baselines.models.team import TeamNetwork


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


class Observation(NamedTuple):
    """What the worlds show in one call, as [env, agent, ...]. Their next step may overwrite it."""

    view: Tensor  # [column], or uint8 [height, width, channel]
    inbox: Tensor  # [slot, flag + message]
    mask: Tensor  # bool [move]
    entered: Tensor | None = None  # bool: it has just begun; None if nobody has
    present: Tensor | None = None  # bool: in play. If it is given, the others may be skipped


class Recollection(NamedTuple):
    """What agents keep from one move to the next, as [env, agent, ...]. Any may have no columns."""

    older: Tensor  # the earlier views of a stack
    previous: Tensor  # the last move and message
    hidden: Tensor
    ids: Tensor

    @classmethod
    def blank(cls, net: TeamNetwork, num_envs: int) -> Recollection:
        """Before the first move."""
        spec, older, ids = net.spec, net.config.stack - 1, net.ids
        team = (num_envs, len(ids))
        views = ids.new_zeros(*team, spec.view_size * older)
        if spec.image_shape:
            views = ids.new_zeros(*team, *spec.image_shape, spec.image_channels * older).byte()
        previous = ids.new_zeros(*team, net.previous_size - ids.shape[1])
        return cls(views, previous, ids.new_zeros(*team, net.hidden_size), ids.expand(*team, -1))


def network_inputs(net: TeamNetwork, kept: Recollection, seen: Observation) -> Inputs:
    """Normalise and stack the views. An agent that has just entered remembers nothing."""
    obs, (older, previous, hidden, ids) = seen.view, kept
    if net.config.normalise:
        obs = normalised(net, obs)
    if net.remembers and seen.entered is not None:
        stays = ~seen.entered
        older, previous, hidden = (_kept_where(stays, part) for part in (older, previous, hidden))
    if net.config.stack > 1:
        obs = torch.cat([older, obs], -1)
    if net.config.agent_ids:
        previous = side_by_side(previous, ids)
    return Inputs(obs, seen.inbox, previous, hidden, seen.mask)


def remembered(
    net: TeamNetwork, kept: Recollection, obs: Tensor, move: Tensor, said: Any, hidden: Tensor
) -> Recollection:
    """After a move on `obs`. Of what was `said`, an agent recalls the last message."""
    spec, (older, previous, _, ids) = net.spec, kept
    if net.config.stack > 1:
        older = obs[..., -older.shape[-1] :]
    if previous.shape[-1]:
        previous = move.clone() if spec.controls else one_hot(move, spec.num_moves)
        if net.recalls_message:
            last = said if net.addresses == 1 else said[..., -spec.channel.width :]
            previous = torch.cat([previous, last], -1)
    return Recollection(older, previous, hidden, ids)


def _kept_where(stays: Tensor, part: Tensor) -> Tensor:
    if not part.shape[-1]:
        return part
    return part * stays.to(part.dtype).view(*stays.shape, *[1] * (part.dim() - 2))
