"""Which agents share a network."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from marl_comm.core.worlds import Spec

_ID_BASE = 8
ID_SIZE = 2 * _ID_BASE


class Sharing:
    """Cuts tensors along their agent axis into one part a network, and joins the results."""

    def __init__(self, members: Sequence[Sequence[int]]) -> None:
        self.members = members
        order = [agent for group in members for agent in group]
        self._sizes = [len(group) for group in members]
        self._order = None if order == sorted(order) else torch.tensor(order)

    @classmethod
    def of(cls, spec: Spec, sharing: str, apart: Collection[int] = ()) -> "Sharing":
        """Opponents never share, whatever `sharing` says, nor do those `apart` with the rest."""
        names = {"role": spec.roles, "none": spec.agents, "all": [""] * len(spec.agents)}[sharing]
        members: dict[tuple[int, str, bool], list[int]] = {}
        for agent, key in enumerate(zip(spec.teams, names, strict=True)):
            members.setdefault((*key, agent in apart), []).append(agent)
        return cls(list(members.values()))

    def __iter__(self) -> Iterator[Sequence[int]]:
        return iter(self.members)

    def holding(self, agent: int) -> int:
        """The group that an agent is in."""
        return next(index for index, group in enumerate(self.members) if agent in group)

    def ids(self) -> np.ndarray:
        """float32 [agent, ID_SIZE]: each agent's place in its group, as two one-hot digits.

        The size is the same for any team, so the weights fit a team of another size.
        """
        places = {agent: place for group in self.members for place, agent in enumerate(group)}
        high, low = np.divmod([places[agent] for agent in sorted(places)], _ID_BASE)
        digits = np.eye(_ID_BASE, dtype=np.float32)
        return np.concatenate([digits[low], digits[high % _ID_BASE]], -1)

    def split(self, tensor: Tensor, axis: int) -> Sequence[Tensor]:
        if len(self.members) == 1:
            return (tensor,)
        if self._order is not None:
            tensor = tensor.index_select(axis, self._order.to(tensor.device))
        return tensor.split_with_sizes(self._sizes, axis)

    def each(self, axis: int, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
        """For each group, its part of every tensor."""
        if len(self.members) == 1:
            return [tensors]
        return list(zip(*(self.split(tensor, axis) for tensor in tensors), strict=True))

    def join(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(self.members) == 1:
            return parts[0]
        joined = torch.cat(list(parts), axis)
        if self._order is None:
            return joined
        return joined.index_select(axis, self._order.argsort().to(joined.device))
