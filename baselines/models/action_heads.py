"""Action heads: how a network's logits become a move and a choice of speech.

The first columns are for the move. The rest, if any, are for a gate or a word in each exchange.
"""

import copy
import math
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.models.sampling import evaluate_categorical, gumbel, sample_categorical
from marl_comm.core.worlds import Spec

FORBIDDEN = -1e9  # the logit of a masked move; finite, so that 0 times it is 0
_LEAST_LOG_STD, _MOST_LOG_STD = -3.0, 0.5


class Choice(NamedTuple):
    """What agents chose, as in `Batch`."""

    move: Tensor
    speech: Tensor
    log_prob: Tensor


class ActionHead:
    """Chooses among `moves` columns, and then among `speeches` columns."""

    def __init__(self, spec: Spec, moves: int, speeches: int, gate_entropy: bool = False) -> None:
        self.spec, self.moves, self.speeches = spec, moves, speeches
        self.size = moves + speeches
        self._gate_entropy = gate_entropy  # whether the policy's entropy counts the gate's

    def sample(
        self, logits: Tensor, mask: Tensor, rng: np.random.Generator, greedy: bool, epsilon: float
    ) -> Choice:
        """What each agent does, from logits [env, agent, size] and masks [env, agent, move]."""
        raise NotImplementedError

    def evaluate_actions(
        self, logits: Tensor, mask: Tensor, move: Tensor, speech: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The log-probability of a choice, and the policy's entropy."""
        raise NotImplementedError

    def sample_speech(
        self, logits: Tensor, rng: np.random.Generator, greedy: bool, epsilon: float
    ) -> tuple[Tensor, Tensor]:
        """With rounds: the speech of one exchange, and its log-probability."""
        return sample_categorical(logits, rng, greedy)

    def without_speech(self) -> Self:
        """With rounds: the head that chooses the move, once the speech has been chosen."""
        head = copy.copy(self)
        head.speeches, head.size = 0, self.moves
        return head

    def entropy_range(self, mask: Tensor) -> tuple[float, Tensor]:
        """The least entropy that an agent's policy can have, and the most, as [..., agent]."""
        allowed = (
            mask.sum(-1)
            if self.spec.masked
            else mask.new_full(mask.shape[:-1], self.moves, dtype=torch.long)
        )
        return 0.0, allowed.clamp(min=1).log() + self._most_of_speech()

    def _most_of_speech(self) -> float:
        exchanges = (self.spec.channel.rounds or 1) * self._gate_entropy
        return exchanges * math.log(max(1, self.speeches))

    def probabilities(self, of_move: Tensor, epsilon: float) -> Tensor:
        """The probability of each discrete move, from its masked logits."""
        return of_move.softmax(-1)

    def parts(self, logits: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The move's logits, masked, and any of speech: [..., exchange, speech] if several."""
        move = speech = logits
        if self.speeches:
            move, speech = logits.tensor_split([self.moves], -1)
            if speech.shape[-1] > self.speeches:
                speech = speech.unflatten(-1, (-1, self.speeches))
        if self.spec.masked and not self.spec.controls:
            move = move.masked_fill(~mask, FORBIDDEN)
        return move, speech


class Categorical(ActionHead):
    """A softmax over the moves, and another over the gate."""

    def sample(
        self, logits: Tensor, mask: Tensor, rng: np.random.Generator, greedy: bool, epsilon: float
    ) -> Choice:
        of_move, of_gate = self.parts(logits, mask)
        move, log_prob = self._sample_move(of_move, rng, greedy)
        if not self.speeches:
            return Choice(move, _always_speak(logits), log_prob)
        speech, of_speech = sample_categorical(of_gate, rng, greedy)
        return Choice(move, speech, log_prob + of_speech)

    def evaluate_actions(
        self, logits: Tensor, mask: Tensor, move: Tensor, speech: Tensor
    ) -> tuple[Tensor, Tensor]:
        of_move, of_gate = self.parts(logits, mask)
        log_prob, entropy = self._evaluate_move(of_move, move)
        if self.speeches:
            gate_log_prob, gate_entropy = evaluate_categorical(of_gate, speech)
            if speech.dim() > log_prob.dim():
                gate_log_prob, gate_entropy = gate_log_prob.sum(-1), gate_entropy.sum(-1)
            return log_prob + gate_log_prob, entropy + gate_entropy * self._gate_entropy
        return log_prob, entropy

    def _sample_move(
        self, logits: Tensor, rng: np.random.Generator, greedy: bool
    ) -> tuple[Tensor, Tensor]:
        return sample_categorical(logits, rng, greedy)

    def _evaluate_move(self, logits: Tensor, move: Tensor) -> tuple[Tensor, Tensor]:
        return evaluate_categorical(logits, move)


class SquashedGaussian(Categorical):
    """A Gaussian for each axis, through tanh. The entropy is the Gaussian's."""

    def _sample_move(
        self, logits: Tensor, rng: np.random.Generator, greedy: bool
    ) -> tuple[Tensor, Tensor]:
        mean, log_std = self.mean_and_log_std(logits)
        move = mean
        if not greedy:
            noise = torch.from_numpy(rng.standard_normal(mean.shape, np.float32)).to(mean.device)
            move = mean + log_std.exp() * noise
        return move, self._evaluate_move(logits, move)[0]

    def _evaluate_move(self, logits: Tensor, move: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.mean_and_log_std(logits)
        spread = log_std + 0.5 * math.log(2 * math.pi)
        squash = 2 * (math.log(2) - move - F.softplus(-2 * move))  # log(1 - tanh(move)^2)
        log_prob = -0.5 * ((move - mean) / log_std.exp()).square() - spread - squash
        return log_prob.sum(-1), (spread + 0.5).sum(-1)

    def entropy_range(self, mask: Tensor) -> tuple[float, Tensor]:
        axes, of_unit = self.moves // 2, 0.5 * math.log(2 * math.pi * math.e)
        least, most = (axes * (log_std + of_unit) for log_std in (_LEAST_LOG_STD, _MOST_LOG_STD))
        most += self._most_of_speech()
        return least, torch.full(mask.shape[:-1], most, device=mask.device)

    @staticmethod
    def mean_and_log_std(logits: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw = logits.chunk(2, -1)
        span = _MOST_LOG_STD - _LEAST_LOG_STD
        return mean, _MOST_LOG_STD - span * torch.sigmoid(-raw - 1.5)  # near 0 at first


class Exploration(float):
    """An epsilon that also carries temperatures [agent], for the choices not made at random.

    These are drawn from the softmax of the values (Boltzmann exploration).
    """

    temperatures: Tensor

    @classmethod
    def of(cls, epsilon: float, temperatures: Tensor) -> Self:
        exploration = cls(epsilon)
        exploration.temperatures = temperatures
        return exploration


class QValues(ActionHead):
    """Chooses by a value for each move and, apart, for each word (RIAL)."""

    def sample(
        self, logits: Tensor, mask: Tensor, rng: np.random.Generator, greedy: bool, epsilon: float
    ) -> Choice:
        of_move, of_word = self.parts(logits, mask)
        move = _explore(of_move, rng, epsilon)
        speech = _explore(of_word, rng, epsilon) if self.speeches else _always_speak(logits)
        return Choice(move, speech, logits.new_zeros(move.shape))

    def sample_speech(
        self, logits: Tensor, rng: np.random.Generator, greedy: bool, epsilon: float
    ) -> tuple[Tensor, Tensor]:
        return _explore(logits, rng, epsilon), logits.new_zeros(logits.shape[:-1])

    def probabilities(self, of_move: Tensor, epsilon: float) -> Tensor:
        allowed = of_move > FORBIDDEN
        greedy = F.one_hot(of_move.argmax(-1), self.moves)
        return (1 - epsilon) * greedy + epsilon * allowed / allowed.sum(-1, keepdim=True)

    def best(self, logits: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The greedy move and word."""
        of_move, of_word = self.parts(logits, mask)
        return of_move.argmax(-1), of_word.argmax(-1) if self.speeches else _always_speak(logits)

    def values(self, logits: Tensor, move: Tensor, speech: Tensor) -> Tensor:
        """The value of a move, and of each exchange's word where there are any: [..., 1 + word]."""
        columns = [move]
        if self.speeches:
            words = speech.reshape(*move.shape, self.spec.channel.rounds or 1).unbind(-1)
            columns += [self.moves + n * self.speeches + word for n, word in enumerate(words)]
        return logits.gather(-1, torch.stack(columns, -1))


def _always_speak(logits: Tensor) -> Tensor:
    ones = torch.from_numpy(np.ones(logits.shape[:-1], np.int64))
    return ones if logits.is_cpu else ones.to(logits.device)


def _explore(values: Tensor, rng: np.random.Generator, epsilon: float) -> Tensor:
    """A choice for each row of masked values [env, agent, choice]."""
    allowed = values > FORBIDDEN
    if isinstance(epsilon, Exploration):
        noise = gumbel(rng, values.shape).to(values.device)
        values = values + epsilon.temperatures.to(values.device)[:, None] * noise
    explores = torch.from_numpy(rng.random((*values.shape[:-1], 1)) < epsilon).to(values.device)
    anything = torch.from_numpy(rng.random(values.shape, np.float32)).to(values.device)
    return torch.where(explores & allowed, anything, values).argmax(-1)
