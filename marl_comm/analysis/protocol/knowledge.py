"""What a listener knew without a message, and so what the message adds."""

from collections.abc import Hashable

import numpy as np

from marl_comm.analysis.protocol.information import renumber
from marl_comm.core.worlds import Step, Worlds

_MOST_ROWS = 8000  # kept for each speaker; up to twice as many in between
_MOST_COLUMNS = 256  # of a view or a message; wider ones are projected at random
_LEAST_ROWS = 4  # in each half
_RIDGE = 1e-3  # of a feature's variance
_PRIORS = (0.1, 1.0, 10.0, 100.0, 1e9)  # how many samples a coarser estimate counts for


class Knowledge:
    """Follows what every agent has seen and said, and keeps samples of it for each corpus.

    A sample is of one agent that is linked to the speaker, at the moment that it speaks: the
    listener's view and its own message, their means over its episode so far, and its steps.
    Its inbox is no part of this.
    """

    def __init__(self, worlds: Worlds, rng: np.random.Generator) -> None:
        spec = worlds.spec
        self._channel, self._rng = spec.channel, rng
        self._squeeze_view = _projection(spec.view_size, rng)
        self._squeeze_message = _projection(spec.channel.width, rng)
        team = (worlds.num_envs, len(spec.agents))
        self._view = np.zeros((*team, self._squeeze_view.shape[1]), np.float32)
        width = self._view.shape[-1] + self._squeeze_message.shape[1] + 1
        self._totals = np.zeros((*team, width), np.float32)
        self._steps = np.zeros((*team, 1), np.float32)
        self._now = self._totals.copy()
        self._kept: dict[Hashable, _Reservoir] = {}

    def see(self, step: Step) -> None:
        """Before a call is made."""
        self._totals[step.entered] = self._steps[step.entered] = 0
        self._view = step.vector[..., : len(self._squeeze_view)] @ self._squeeze_view

    def hear_own(self, message: np.ndarray, vector: np.ndarray) -> None:
        """After it, with what each agent said to each address."""
        said = (part.mean(2) for part in self._said(message[..., None], vector))
        self._now = np.concatenate([self._view, *said], -1, dtype=np.float32)
        self._totals += self._now
        self._steps += 1

    def keep(
        self, corpus: Hashable, samples: np.ndarray, envs: np.ndarray, listeners: np.ndarray
    ) -> None:
        """Offer what one listener knows in each of these worlds, under those samples' numbers."""
        steps = self._steps[envs, listeners]
        rows = np.hstack([self._now[envs, listeners], self._totals[envs, listeners] / steps, steps])
        self._kept.setdefault(corpus, _Reservoir(rows.shape[1], self._rng)).offer(samples, rows)

    def of_listeners(self, corpus: Hashable) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the samples that were kept, and their features."""
        return self._kept[corpus].taken()

    def _said(self, message: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The message as an inbox would hold it, and whether there was one."""
        channel = self._channel
        if channel.vector:
            return vector @ self._squeeze_message, message > 0
        places = np.arange(channel.length)
        words = (message - 1) // channel.symbols**places % channel.symbols
        hot = self._squeeze_message[places * channel.symbols + words].sum(-2)
        return hot * (message > 0), message > 0


def _projection(width: int, rng: np.random.Generator) -> np.ndarray:
    if width <= _MOST_COLUMNS:
        return np.eye(width, dtype=np.float32)
    return rng.standard_normal((width, _MOST_COLUMNS), np.float32)


class _Reservoir:
    """A uniform sample of a stream of rows, thinned by half whenever it grows too large."""

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self._parts = [(np.zeros(0, int), np.zeros((0, width), np.float32))]
        self._rng, self._share, self._count = rng, 1.0, 0

    def offer(self, numbers: np.ndarray, rows: np.ndarray) -> None:
        chosen = self._rng.random(len(numbers)) < self._share
        self._parts.append((numbers[chosen], rows[chosen]))
        self._count += int(chosen.sum())
        if self._count > 2 * _MOST_ROWS:
            numbers, rows = self.taken()
            chosen = self._rng.random(len(numbers)) < 0.5
            self._parts, self._count = [(numbers[chosen], rows[chosen])], int(chosen.sum())
            self._share /= 2

    def taken(self) -> tuple[np.ndarray, np.ndarray]:
        numbers, rows = zip(*self._parts, strict=True)
        return np.concatenate(numbers), np.concatenate(rows)


class ListenerProbe:
    """Guesses a fact from what listeners knew, by linear discriminant analysis.

    All that is fitted to the even episodes is scored on the odd ones, and the reverse, so
    remembering the samples earns nothing.
    """

    def __init__(self, knowledge: np.ndarray, episode: np.ndarray) -> None:
        self._halves = episode % 2 == 0, episode % 2 == 1
        self.usable = all(half.sum() >= _LEAST_ROWS for half in self._halves)
        if self.usable:
            varied = knowledge[:, np.ptp(knowledge, axis=0) > 1e-6].astype(np.float64)
            self._features = (varied - varied.mean(0)) / varied.std(0)
            self._grams = [self._features[half].T @ self._features[half] for half in self._halves]

    def split(self, fact: np.ndarray, message: np.ndarray) -> tuple[float, float]:
        """The bits of `fact` that listeners knew, and those that `message` adds to them."""
        fact, message = renumber(fact), renumber(message)
        guess = self._guess(fact)
        both = renumber(guess * (message.max() + 1) + message)
        prior = np.tile(np.bincount(fact) / len(fact), (len(fact), 1)).astype(np.float32)
        without, told = self._refine(prior, guess, fact), self._refine(prior, message, fact)
        # Most pairs of guess and message are rare, so begin from the better of two coarser models.
        independent = without * told / prior
        independent /= independent.sum(1, keepdims=True)
        start = min(without, independent, key=lambda chances: _surprise(chances, fact))
        start = (1 - 1e-4) * start + 1e-4 * without  # neither may rule a value out
        ignorant, before, after = (
            _surprise(chances, fact)
            for chances in (prior, without, self._refine(start, both, fact))
        )
        return max(0.0, ignorant - before), max(0.0, before - after)

    def _guess(self, fact: np.ndarray) -> np.ndarray:
        guess = np.zeros_like(fact)
        for half, gram in zip(self._halves, self._grams, strict=True):
            values, which, counts = np.unique(fact[half], return_inverse=True, return_counts=True)
            means = np.zeros((len(values), len(gram)))
            np.add.at(means, which, self._features[half])
            means /= counts[:, None]
            within = (gram - (counts * means.T) @ means) / len(which) + _RIDGE * np.eye(len(gram))
            weights = np.linalg.solve(within, means.T)
            offsets = np.log(counts) - (means.T * weights).sum(0) / 2
            guess[~half] = values[(self._features[~half] @ weights + offsets).argmax(1)]
        return guess

    def _refine(self, coarse: np.ndarray, given: np.ndarray, fact: np.ndarray) -> np.ndarray:
        """Chances as [sample, value], from counts among the samples that are alike in `given`."""
        counts = np.zeros_like(coarse)
        for half in self._halves:
            table = np.zeros((given.max() + 1, coarse.shape[1]), np.float32)
            np.add.at(table, (given[half], fact[half]), 1)
            counts[~half] = table[given[~half]]
        total = counts.sum(1, keepdims=True)
        smoothed = ((counts + weight * coarse) / (total + weight) for weight in _PRIORS)
        return min(smoothed, key=lambda chances: _surprise(chances, fact))


def _surprise(chances: np.ndarray, fact: np.ndarray) -> float:
    """The cross-entropy, in bits."""
    return float(-np.log2(chances[np.arange(len(fact)), fact]).mean())
