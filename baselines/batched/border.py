"""The border of `rollout/border.py` under a trace, where the worlds' arrays are inputs."""

from typing import Any

import torch
from torch import Tensor

from marl_comm.baselines.batched.recorder import Recorder
from marl_comm.baselines.models.step import Decision
from marl_comm.baselines.rollout.border import Shown, TensorWorlds, observation
from marl_comm.core.worlds import Spec, Step

STEP = "step"  # the reason for a pause whose results are the arguments of the worlds' next call

_SEEN = ("vector", "image", "mask")
_FINAL = tuple(f"final_{name}" for name in (*_SEEN, "state"))
_FLAGS = ("reward", "finished", "cut", "ended")


def arrays_of(step: Step, origin: Any, summed: Any) -> dict[str, Any]:
    """All that the border reads, by name."""
    names = (*_SEEN, *_FINAL, *_FLAGS, "state", "active", "entered")
    return {name: getattr(step, name) for name in names} | {"origin": origin, "summed": summed}


class TracedWorlds:
    """Each step is a pause of the recording. While it records, the worlds stand still."""

    def __init__(self, recorder: Recorder, like: TensorWorlds) -> None:
        self._recorder, self.spec, self.learns = recorder, like.spec, like.learns
        arrays = arrays_of(like.worlds.last, like.shown.origin, like.shown.summed)
        own = {n: recorder.take(f"worlds/{n}", torch.as_tensor(a)) for n, a in arrays.items()}
        self._origin, routes = own["origin"], (own["origin"].clone(), own["summed"])
        team = own["state"], own["active"], own["entered"]
        self.shown = Shown(*team, *routes, *[own[name] for name in _FLAGS])
        seen = observation(self.spec, own["vector"], own["image"], own["mask"], None)
        self.seen = seen._replace(entered=own["entered"], present=own["active"])
        vector, image, mask, state = (own[name] for name in _FINAL)
        self.final = [*observation(self.spec, vector, image, mask, None)[:3], state]
        self.logits_sum = 0 * own["reward"].sum()
        """Finite unless the networks have given NaN."""
        self._refresh()

    def step(self, decision: Decision) -> None:
        """One call."""
        self.logits_sum = self.logits_sum + decision.logits.sum()
        self._recorder.pause(STEP, _action(self.spec, decision))
        self._refresh()

    def _refresh(self) -> None:
        origin = self._origin
        if self.spec.opponents_hear:
            teams = torch.tensor(self.spec.teams)
            origin = origin.masked_fill(teams[origin.long().clamp(min=0)] != teams[:, None], -1)
        self.shown.origin.copy_(origin)


def _action(spec: Spec, decision: Decision) -> dict[str, Tensor]:
    """As `worlds_action`, without what the call has no use for."""
    action = {} if decision.action is None else {"moves": decision.action}
    if (sends := decision.sends) is None:
        return action
    channel, shape = spec.channel, (*decision.logits.shape[:2], *spec.message_shape)
    if sends.message is None:  # words are actions
        assert sends.speech is not None
        messages = sends.speech.reshape(*shape[:2], *[1] * len(shape[2:])).expand(shape)
    elif channel.vector:
        messages = sends.message.reshape(shape)
    else:
        words = sends.message.reshape(*shape, channel.length, channel.symbols)
        digits = channel.symbols ** torch.arange(channel.length).flip(0)
        messages = (1 + (words.argmax(-1) * digits).sum(-1)) * (words != 0).flatten(-2).any(-1)
    action["messages"] = messages
    if channel.capacity and sends.priority is not None:
        action["priorities"] = sends.priority[..., 0]
    return action
