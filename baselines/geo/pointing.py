"""Talk by a fixed rule: a message is a place, and a listener takes it for a diamond."""

from typing import Any

import torch
from torch import Tensor

from marl_comm import parts
from marl_comm.baselines.geo.base import DiamondNetwork, clock_of, diamonds_in, nearest
from marl_comm.baselines.geo.surroundings import Surroundings, distance, in_pixels
from marl_comm.envs.geo.any_level import view
from marl_comm.parts import Spec, Turn

DWELL = 6  # steps for which a speaker points at one diamond
PLACES, REMEMBERED = 4, 100  # that a listener keeps, and for how many steps

_SAME, _OWN = 110.0, 70.0  # px within which a place is one that it keeps, or a diamond that it sees
_REACHED = 40.0  # px from a body, within which a diamond has probably been taken
_HEED = 0.4  # of the way that a kept place moves to where it is pointed at again
_OFF_CENTRE = 1e-4  # all zeros would be silence


class PlaceHead(parts.MessageHead):
    """Sends the speaker's place as it is. There is nothing in it to learn."""

    def forward(self, logits: Tensor, noise: Tensor) -> Tensor:
        return logits

    def log_prob(self, logits: Tensor, message: Tensor) -> Tensor:
        return torch.zeros_like(logits[..., 0])


class PointingNetwork(DiamondNetwork):
    """An agent points at each diamond that it sees, in turn from left to right.

    It keeps the places that it is shown until a body reaches them, and sorts them into its view's
    diamonds.
    """

    own_size = 3 * PLACES  # each place's x, y and steps left

    def __init__(self, spec: Spec, config: Any, action_head: Any, speaks: bool) -> None:
        super().__init__(spec, config, action_head, speaks)
        self.message_head = PlaceHead(spec, config)

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if spec.channel.vector != 2:
            raise ValueError("a place is two numbers; add --channel.vector 2")

    def speak(self, state: Tensor, turn: Turn) -> parts.Utterance:
        diamonds = diamonds_in(turn.obs)
        seen, places = diamonds[..., view.NEARNESS] > 0, diamonds[..., 1:3]
        across = places[..., 0] + 1e-3 * places[..., 1]
        rank = (seen.unsqueeze(-2) & (across.unsqueeze(-2) < across.unsqueeze(-1))).sum(-1)
        count = seen.sum(-1, keepdim=True)
        due = seen & (rank == clock_of(turn).long() // DWELL % count.clamp(min=1))
        chosen = due.float().argmax(-1, keepdim=True).unsqueeze(-1)
        place = places.gather(-2, chosen.expand(*chosen.shape[:-1], 2)).squeeze(-2)
        return parts.Utterance(torch.where(place == 0, _OFF_CENTRE, place), (count > 0).float())

    def known(self, inbox: Tensor, turn: Turn, waited: Tensor) -> Tensor:
        around, diamonds = Surroundings(turn.obs), diamonds_in(turn.obs)
        x, y, left = _noted(turn.memory, inbox[..., 0, :], diamonds)
        both = torch.cat([diamonds, around.as_diamonds(x, y) * (left > 0).unsqueeze(-1)], -2)
        left = (left - 1).relu() * (around.gap_to_a_body(x, y) > _REACHED)
        turn.memory = torch.cat([x, y, left], -1)
        return nearest(both, diamonds.shape[-2])


def _noted(memory: Tensor, message: Tensor, diamonds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The kept places, with this one in place of the same, or else of the oldest."""
    x, y, left = memory.split(PLACES, -1)
    arrived, *place = message.split(1, -1)
    new_x, new_y = in_pixels(*place)
    own_x, own_y = in_pixels(diamonds[..., 1], diamonds[..., 2])
    its_own = diamonds[..., view.NEARNESS] * (distance(own_x - new_x, own_y - new_y) < _OWN)
    apart = distance(x - new_x, y - new_y)
    same = (left > 0) & (apart < _SAME)
    slot = torch.where(same, apart - _SAME, left).argmin(-1, keepdim=True)
    chosen = (slot == torch.arange(PLACES, device=slot.device)) & (arrived > 0)
    chosen = chosen & (its_own.amax(-1, keepdim=True) == 0)
    share = torch.where(same, _HEED, 1.0) * chosen
    return x + share * (new_x - x), y + share * (new_y - y), torch.where(chosen, REMEMBERED, left)


parts.register_network("pointing", PointingNetwork)
