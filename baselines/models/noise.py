"""The random draws of acting. The host makes them ahead, so that a step draws nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.scalars import Scalar

if TYPE_CHECKING:
    from marl_comm.baselines.models.team import TeamNetwork

_LEAST = np.array(1e-12, np.float32)  # keeps a uniform draw of 0 from giving an infinity


class Mode(NamedTuple):
    """How agents choose."""

    training: bool
    greedy: bool = False
    epsilon: Scalar = 0.0  # the chance of a random choice, in Q-learning


class Noise(NamedTuple):
    """For one call, as [env, agent, column]. What the call has no use for is None."""

    network: Tensor | None = None  # `turn.noise` for all exchanges, in a move's first call
    move: Tensor | None = None
    speech: Tensor | None = None  # of the gate, or of the word where words are actions
    message: Tensor | None = None  # the message head's, for each address
    rng: np.random.Generator | None = None  # for an action head that makes its own draws

    def split(self, count: int) -> list[Noise]:
        """Into so many equal runs of rows."""
        parts: Any = [
            part.tensor_split(count) if isinstance(part, Tensor) else [part] * count
            for part in self
        ]
        return list(map(Noise, *parts))


def gumbel(rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
    """Standard Gumbel noise: the argmax of logits plus this is a sample of their softmax."""
    uniform = rng.random(shape, np.float32) + _LEAST
    return torch.from_numpy(-np.log(-np.log(uniform)))


def draw_noise(
    net: TeamNetwork, rng: np.random.Generator, team: tuple[int, ...], call: int, mode: Mode
) -> Noise:
    """What `step` needs for this call of a move, on the CPU."""
    head, rounds = net.action_head, net.spec.channel.rounds
    network = move = speech = message = None
    if net.own_noise_size and not call:
        each = [net.networks[0].sample_noise(rng, team) for _ in range(net.exchanges)]
        network = None if mode.greedy else torch.cat(each, -1)
    if call == rounds and head.draws_ahead:
        move = head.move_noise(rng, team, mode)
    if call < rounds or not rounds:
        if head.speeches and (rounds or head.draws_ahead):
            speech = head.choice_noise(rng, (*team, head.speech_choices), mode)
        if net.head_noise_size:
            draws: Any = net.networks[0].message_head
            message = draws.sample_noise(rng, (*team, net.addresses) if net.addresses > 1 else team)
            # A copy, since a head may draw into one buffer each time.
            message = (message * 0 if mode.greedy else message.clone()).flatten(2)
    return Noise(network, move, speech, message, None if head.draws_ahead else rng)
