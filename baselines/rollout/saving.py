"""A team's `State` and generator, as a checkpoint keeps them."""

from typing import Any

import numpy as np
import torch

from marl_comm.baselines.models.inputs import Inputs
from marl_comm.baselines.models.step import Spoken, State, Talk
from marl_comm.baselines.models.team import TeamNetwork

_KEPT = ("older", "previous", "hidden")


def saved_state(state: State, rng: np.random.Generator) -> dict[str, Any]:
    """Copies, since a move that is under way shares memory with the worlds."""
    saved = {name: getattr(state.kept, name) for name in _KEPT} | {"rng": rng.bit_generator.state}
    if not (talk := state.talk):
        return saved
    begun = vars(talk.inputs) | {"own_noise": talk.noise, "present": talk.present}
    begun = {name: tensor.clone() for name, tensor in begun.items() if tensor is not None}
    return saved | {"begun": begun, "spoken": [spoken._asdict() for spoken in talk.spoken]}


def restored_state(
    net: TeamNetwork, like: State, rng: np.random.Generator, saved: dict[str, Any]
) -> State:
    """The inverse, for a team of the size of `like`. It also sets `rng`."""

    def tensors(named: dict[str, Any]) -> dict[str, Any]:
        return {n: torch.as_tensor(v, device=net.device) for n, v in named.items() if v is not None}

    rng.bit_generator.state = saved["rng"]
    kept = like.kept._replace(**tensors({name: saved[name] for name in _KEPT}))
    if not saved.get("spoken"):
        return State(kept)
    begun, spoken = tensors(saved["begun"]), tuple(Spoken(**tensors(s)) for s in saved["spoken"])
    noise, present = begun.pop("own_noise", None), begun.pop("present", None)
    return State(kept, Talk(Inputs(**begun), noise, present, spoken))
