"""What a network is told during one move, and what it says."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from torch import Tensor


@dataclass
class Turn:
    """One move of the agents that share a network. Each tensor is [..., column].

    The leading axes are any: worlds and agents, steps too, or only the agents that are in play.
    No row may read another.
    """

    obs: Tensor
    previous: Tensor  # the agent's last action and its id, as far as the run has them
    hidden: Tensor  # the recurrent state; a network puts the next one here
    noise: Tensor  # what `sample_noise` drew for this exchange; zeros in greedy play
    memory: Tensor  # the communicator's own part of the recurrent state; it puts the next here
    entered: Tensor | None = None  # [time, ...], only for a network that `unrolls` many steps
    training: bool = True  # false in play, where a method may drop its noise or cut its messages
    round: int = 0  # the exchange within the move
    notes: dict[str, Tensor] = field(default_factory=dict)  # kept until the move is made
    extras: dict[str, Tensor] = field(default_factory=dict)  # become `NetworkOutput.extras`
    lookup: Callable[[str], Tensor] | None = None  # makes `agent` or `senders`, if a part asks

    @cached_property
    def agent(self) -> Tensor:
        """int64 [...], with no column: the agent's index in `spec.agents`."""
        return self._looked_up("agent")

    @cached_property
    def senders(self) -> Tensor:
        """int64 [..., slot]: whose slot each is, or -1 where the wiring does not tell."""
        return self._looked_up("senders")

    def _looked_up(self, name: str) -> Tensor:
        if self.lookup is None:
            raise ValueError(f"this turn was made by hand and has no {name}; assign turn.{name}")
        return self.lookup(name)

    def map(self, change: Callable[[Tensor], Tensor]) -> Turn:
        """The same turn with each tensor changed."""
        changed: dict[int, Tensor] = {}  # fields with no columns are often one tensor

        def new(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: change(tensor) for name, tensor in value.items()}
            if isinstance(value, Tensor) and id(value) not in changed:
                changed[id(value)] = change(value)
            return changed.get(id(value), value)

        turn = Turn(*[new(getattr(self, name)) for name in self.__dataclass_fields__])
        turn.lookup = lambda name: change(getattr(self, name))
        return turn


class Utterance(NamedTuple):
    """What agents say in one exchange, to whom, and how urgently."""

    logits: Tensor  # [..., head's size] for all listeners, or one for each address, side by side
    audience: Tensor | None = None  # [..., 1 or address]: 0 for silence, else 1
    priority: Tensor | None = None  # [..., 1], in [-1, 1], for a channel with a capacity
    speech: Tensor | None = None  # [..., choice]: the logits of the gate, or the words' values
