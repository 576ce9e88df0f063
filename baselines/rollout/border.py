"""The one border between the worlds, which are NumPy's, and the networks, which are torch's."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.support import kernel
from marl_comm.baselines.models.inputs import Observation
from marl_comm.baselines.models.step import Decision
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.metrics import LatestEpisodes
from marl_comm.core.link.faults import Fate
from marl_comm.core.play.partners import Partners
from marl_comm.core.worlds import Action, Spec, Worlds

_EDGE = 1 - 1e-6  # of tanh's range


def observation(
    spec: Spec, vector: Any, image: Any, mask: Any, entered: np.ndarray | None
) -> Observation:
    """From arrays as in `Step`, NumPy's or torch's, whose memory it shares."""
    view = image if spec.image_shape else vector[..., : spec.view_size]
    slots = (*vector.shape[:2], spec.slots, 1 + spec.channel.width)
    inbox = vector[..., spec.view_size :].reshape(slots)
    tensor: Any = torch.from_numpy if isinstance(vector, np.ndarray) else torch.as_tensor
    began = None if entered is None else tensor(entered)
    return Observation(tensor(view), tensor(inbox), tensor(mask), began)


def worlds_action(spec: Spec, decision: Decision) -> Action:
    """The arguments of `Worlds.step`. An exchange gets a move that is allowed, and is ignored."""
    _require_finite(_array(decision.logits))
    if decision.action is not None:
        moves = _array(decision.action)
    elif spec.controls:
        moves = np.zeros((*decision.logits.shape[:2], spec.controls), np.float32)
    else:
        moves = _array(decision.inputs.mask).argmax(-1)
    if (sends := decision.sends) is None:
        return moves, None
    team, channel = moves.shape[:2], spec.channel
    if sends.message is None:  # words are actions
        assert sends.speech is not None
        messages = _array(sends.speech)
        messages = messages[..., None].repeat(spec.addresses, -1) if spec.addresses else messages
    elif channel.vector:
        messages = _array(sends.message).reshape(*team, *spec.message_shape)
        _require_finite(messages)
    else:
        words = _array(sends.message).astype(np.float32, order="C", copy=False)
        messages = np.empty((*team, *spec.message_shape), np.int64)
        _number_messages(words.reshape(-1, channel.length, channel.symbols), messages.ravel())
    if channel.capacity and sends.priority is not None:
        return moves, messages, _array(sends.priority)[..., 0]
    return moves, messages


@kernel
def _number_messages(words: np.ndarray, numbers: np.ndarray) -> None:
    """A word is its largest column. Messages count from 1, and one of zeros is silence."""
    for row in range(len(words)):
        number, sent = 0, False
        for word in words[row]:
            best = 0
            for symbol in range(len(word)):
                best = symbol if word[symbol] > word[best] else best
                sent |= word[symbol] != 0
            number = number * len(word) + best
        numbers[row] = (1 + number) * sent


def on_device(named: Any, device: torch.device) -> Any:
    """A named tuple, with its tensors there."""
    if device.type == "cpu":
        return named
    return type(named)(*[part.to(device) if isinstance(part, Tensor) else part for part in named])


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.numpy(force=tensor.requires_grad or not tensor.is_cpu)


def _require_finite(array: np.ndarray) -> None:
    if not math.isfinite(np.vdot(array, array)):  # the quickest sum
        raise FloatingPointError("the networks' outputs are NaN or infinite")


class Shown(NamedTuple):
    """All that a rollout records of the worlds, beside an `Observation`. Most are as in `Batch`."""

    state: Tensor
    present: Tensor
    entered: Tensor
    origin: Tensor
    summed: Tensor
    reward: Tensor
    finished: Tensor
    cut: Tensor
    ended: Tensor


class TensorWorlds:
    """Worlds, with any partners in their places, as tensors on the networks' device.

    `seen`, `shown` and `final` keep their shapes, and each step overwrites them.
    """

    def __init__(self, worlds: Worlds, partners: Partners | None, net: TeamNetwork) -> None:
        self.worlds, self.partners, self.spec, device = worlds, partners, net.spec, net.device
        self.episodes = LatestEpisodes(step := worlds.last)
        self._origin = step.routing.origin.copy()
        self._summed = np.zeros(self._origin.shape, bool)
        self.learns = torch.ones(len(self.spec.agents), dtype=torch.bool)
        """[agent]: no partner plays it."""
        self.learns[partners.seats if partners else []] = False
        self.learns = self.learns.to(device)
        self._copies: list[tuple[Tensor, Tensor]] = []

        def mirrored(*tensors: Tensor) -> list[Tensor]:
            moved = [tensor.to(device) for tensor in tensors]
            self._copies += zip(moved, tensors, strict=True) if device.type != "cpu" else ()
            return moved

        flags = step.reward, step.finished, step.cut, step.ended
        arrays = step.state, step.active, step.entered, self._origin, self._summed, *flags
        self.shown = Shown(*mirrored(*map(torch.from_numpy, arrays)))
        seen = observation(self.spec, step.vector, step.image, step.mask, None)
        self._seen = Observation(*mirrored(*seen[:3]), *[self.shown.entered, self.shown.present])
        self._settled = self._seen._replace(entered=None)
        last = observation(self.spec, step.final_vector, step.final_image, step.final_mask, None)
        self.final = mirrored(*last[:3], torch.from_numpy(step.final_state))
        """The view, inbox, mask and state, which mean something where an agent was cut short."""
        self.refresh()

    def step(self, decision: Decision) -> Tensor | None:
        """One call. Returns the moves that were played, where partners have changed them."""
        step, action, played = self.worlds.last, worlds_action(self.spec, decision), None
        if self.partners:
            action = self.partners.take_seats(step, *action)
        if self.partners and decision.move is not None:
            moves = np.arctanh(action[0] * _EDGE) if self.spec.controls else action[0]
            learns = self.learns.view(-1, *[1] * (moves.ndim - 2))
            played = torch.where(learns, decision.move, torch.from_numpy(moves).to(decision.move))
        self.worlds.step(*action)
        if np.count_nonzero(step.ended):
            self.episodes.note(step)
        if np.count_nonzero(step.cut):  # in a world that goes on, a critic may read the others
            others = ~step.cut & (step.cut.any(1) & ~step.ended)[:, None]
            for name in ("vector", "image", "mask") if others.any() else ():
                getattr(step, f"final_{name}")[others] = getattr(step, name)[others]
        self.refresh()
        return played

    def refresh(self) -> None:
        """Show the worlds as they now are."""
        step, spec, origin = self.worlds.last, self.spec, self._origin
        if origin.size:
            origin[...] = step.routing.origin
            origin[step.ended] = -1  # in a world just begun, the routing is another episode's
        if self.partners:
            origin[np.isin(origin, self.partners.seats)] = -1
        if spec.opponents_hear:  # a speaker must not learn to serve an opponent
            teams = np.array(spec.teams)
            origin[teams[origin] != teams[:, None]] = -1
        if spec.channel.jumble and spec.channel.vector:
            np.logical_and(origin >= 0, step.routing.fate == Fate.JUMBLED, out=self._summed)
        for there, here in self._copies:
            there.copy_(here)
        self.seen = self._seen if np.count_nonzero(step.entered) else self._settled
