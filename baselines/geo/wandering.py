"""A way out of a dead end: an agent that gets nowhere heads for some other place for a while."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm import parts
from marl_comm.baselines.geo.base import DiamondNetwork, clock_of, diamonds_in
from marl_comm.baselines.geo.surroundings import Surroundings, in_pixels
from marl_comm.parts import Spec, Turn

PATIENCE, AWAY, BACK = 130, 35, 45  # steps: before the first outing, of each, and between two

_STRIDE = (0.7548777, 0.5698403)  # of Roberts' sequence, whose points spread evenly over a square
_WITHIN = 0.88  # of the way from the middle of the world to its edges


class WanderingNetwork(DiamondNetwork):
    """Once its diamonds have long been the same, it is shown one elsewhere, on and off.

    A network with no memory tries the same thing for ever. From another place it may try another.
    """

    own_size = 0

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if spec.channel.on:
            raise ValueError("the wandering network does not talk; add --silent")

    def known(self, inbox: Tensor, turn: Turn, waited: Tensor) -> Tensor:
        diamonds, clock = diamonds_in(turn.obs), clock_of(turn)
        into = (waited - PATIENCE) % (AWAY + BACK)
        outing = ((clock - into) * clock.new_tensor(_STRIDE)) % 1  # by the step at which it began
        place = in_pixels(*(_WITHIN * (2 * outing - 1)).split(1, -1))
        lure = F.pad(Surroundings(turn.obs).as_diamonds(*place), (0, 0, 0, diamonds.shape[-2] - 1))
        return torch.where(((waited >= PATIENCE) & (into < AWAY)).unsqueeze(-1), lure, diamonds)


parts.register_network("wandering", WanderingNetwork)
