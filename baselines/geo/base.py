"""What the networks for `geo_any` share."""

from typing import Any

import torch
from torch import Tensor

from marl_comm import parts
from marl_comm.envs.geo.any_level import view
from marl_comm.envs.geo.physics import HEIGHT
from marl_comm.parts import Spec, Turn

HIGH_FIRST, AS_HIGH = 70, 100.0  # steps for which only the highest count, and those within these px

_CHANGED = 1e-3


class DiamondNetwork(parts.AgentNetwork):
    """A fixed rule with a memory says which diamonds there are. Only the moves are learned.

    A fall often cannot be undone, so for a while after each diamond it shows only the highest.
    Its layers are those of a silent agent's usual network, so it can begin with their weights.
    """

    own_size: int  # of the memory that `known` keeps
    unrolls = True  # no gradient passes through its memory, so the recorded one serves

    def __init__(self, spec: Spec, config: Any, action_head: Any, speaks: bool) -> None:
        super().__init__(spec, config, action_head, speaks)
        self.hidden_size = 4 + self.own_size
        inputs = spec.view_size + self.previous_size
        self.trunk = parts.MLP(inputs, config.hidden, config.activation, config.layer_norm)
        self.size = self.trunk.size
        self.logits = parts.linear(self.size, action_head.moves, gain=0.01)

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        slots, name = spec.view.get("diamonds", 0) // view.DIAMOND_SIZE, config.network
        if spec.image_shape or dict(spec.view) != view.view_parts(slots):
            raise ValueError(f"the {name} network reads the vector view of geo_any, without rounds")
        if config.stack > 1 or config.normalise or config.gate or config.memory != "none":
            raise ValueError(f"the {name} network takes no stack, normalise, gate or memory")

    def known(self, inbox: Tensor, turn: Turn, waited: Tensor) -> Tensor:
        """The diamonds to act on, as `diamonds_in` gives the view's. It may set `turn.memory`.

        `waited` is the steps since the diamonds in the view last changed.
        """
        raise NotImplementedError

    def begin(self, turn: Turn) -> Tensor:
        return turn.previous

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        clock, before, waited, turn.memory = turn.hidden.split((1, 2, 1, self.own_size), -1)
        now = diamonds_in(turn.obs)[..., 1:3].sum(-2)
        waited = (waited + 1) * ((now - before).abs().sum(-1, keepdim=True) < _CHANGED)
        known = _highest(self.known(inbox, turn, waited), waited >= HIGH_FIRST)
        turn.hidden = torch.cat([clock + 1, now, waited, turn.memory], -1)
        seen = turn.obs[..., : view.DIAMONDS_AT], known.flatten(-2)
        features, turn.notes["logits"] = self.trunk.then(self.logits, *seen, turn.previous)
        return features

    def finish(self, state: Tensor, turn: Turn) -> tuple[Tensor, Tensor]:
        return turn.notes["logits"], state


def diamonds_in(obs: Tensor) -> Tensor:
    """A view's slots for diamonds, as [..., slot, column]."""
    return obs[..., view.DIAMONDS_AT :].unflatten(-1, (-1, view.DIAMOND_SIZE))


def clock_of(turn: Turn) -> Tensor:
    """The steps of the episode so far."""
    return turn.hidden[..., :1]


def nearest(diamonds: Tensor, slots: int) -> Tensor:
    """So many of them, in the view's order."""
    order = diamonds[..., view.NEARNESS].topk(slots).indices.unsqueeze(-1)
    return diamonds.gather(-2, order.expand(*order.shape[:-1], diamonds.shape[-1]))


def _highest(diamonds: Tensor, or_all: Tensor) -> Tensor:
    depth = torch.where(diamonds[..., view.NEARNESS] > 0, diamonds[..., 2] * (HEIGHT / 2), HEIGHT)
    kept = or_all | (depth <= depth.amin(-1, keepdim=True) + AS_HIGH)
    return nearest(diamonds * kept.unsqueeze(-1), diamonds.shape[-2])
