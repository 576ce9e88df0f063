"""What the networks for `geo_any` share."""

from typing import Any

from torch import Tensor

from marl_comm import parts
from marl_comm.envs.geo.any_level import view
from marl_comm.parts import Spec, Turn


class DiamondNetwork(parts.AgentNetwork):
    """A fixed rule with a memory says which diamonds there are. Only the moves are learned.

    Its layers are those of a silent agent's usual network, so it can begin with their weights.
    """

    unrolls = True  # no gradient passes through its memory, so the recorded one serves

    def __init__(self, spec: Spec, config: Any, action_head: Any, speaks: bool) -> None:
        super().__init__(spec, config, action_head, speaks)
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

    def known(self, inbox: Tensor, turn: Turn) -> Tensor:
        """The diamonds to act on, as `diamonds_in` gives the view's. It sets `turn.hidden`."""
        raise NotImplementedError

    def begin(self, turn: Turn) -> Tensor:
        return turn.previous

    def listen(self, state: Tensor, inbox: Tensor, turn: Turn) -> Tensor:
        seen = turn.obs[..., : view.DIAMONDS_AT], self.known(inbox, turn).flatten(-2)
        features, turn.notes["logits"] = self.trunk.then(self.logits, *seen, turn.previous)
        return features

    def finish(self, state: Tensor, turn: Turn) -> tuple[Tensor, Tensor]:
        return turn.notes["logits"], state


def diamonds_in(obs: Tensor) -> Tensor:
    """A view's slots for diamonds, as [..., slot, column]."""
    return obs[..., view.DIAMONDS_AT :].unflatten(-1, (-1, view.DIAMOND_SIZE))
