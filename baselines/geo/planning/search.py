"""Finding a plan: the networks play many futures, and the most promising are played on.

As in Go-Explore (Ecoffet et al., 2019), an archive keeps the quickest way to each coarse kind of
world. Each round goes back to some of those, and shows the networks the diamonds in a random order.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marl_comm.baselines.geo.planning.model import AS_SOON, WORLD, Model, measures
from marl_comm.envs.geo.rules import IDLE

FUTURES, STEPS = 48, 32  # of a round, which is one move's thought

_EVERY = 8  # steps between two worlds that are offered to the archive
_CELL = 120.0  # px
_DIAMOND_WORTH, _HASTE = 2.0, 0.02
_IDLES, _STRAYS, _FUMBLES = 0.12, 0.15, 0.25  # the chances for a body in a future
_STRAY, _FUMBLE = 250.0, 2.5  # px by which its diamonds are moved; its temperature

Logits = Callable[[Model, np.ndarray, np.ndarray], np.ndarray]
"""From worlds and orders, as for `Model.views`, to each body's logits [world, body, move]."""


class Plan(NamedTuple):
    """Moves [step, body], and the worlds before each step and after the last."""

    model: Model
    moves: np.ndarray
    worlds: np.ndarray

    @classmethod
    def of(cls, model: Model, start: np.ndarray, moves: np.ndarray) -> "Plan":
        """It ends with the last diamond that it takes."""
        worlds = np.concatenate([start, model.play(start, moves[None])[0]])
        length = model.left(worlds).argmin()
        return cls(model, moves[:length], worlds[: length + 1])

    @property
    def missed(self) -> int:
        """How many diamonds it leaves."""
        return int(self.model.left(self.worlds[-1]))


class Search:
    """All that it finds follows from the model and the start, so two agents find the same."""

    def __init__(self, model: Model, start: np.ndarray, logits: Logits) -> None:
        self.model, self.start, self._logits = model, start, logits
        self._rng = np.random.default_rng(zlib.crc32(measures(start).tobytes()))
        self._worlds, self._steps = start, np.zeros(1, np.int64)
        self._picks, self._kinds = np.zeros(1), _kinds(start)
        self._links: list[tuple[int, np.ndarray]] = [(0, np.zeros((0, 2), np.int8))]
        self._cells: dict[bytes, int] = {}
        self._best: list[int] = []  # the archive's best world, after each round

    def after(self, rounds: int) -> Plan:
        """The best plan of so many rounds."""
        while len(self._best) < rounds:
            self._play_round()
            self._best.append(int(np.lexsort((self._steps, self.model.left(self._worlds)))[0]))
        parts, node = [self._links[0][1]], self._best[rounds - 1]
        while node:
            node, moves = self._links[node]
            parts.append(moves)
        return Plan.of(self.model, self.start, np.concatenate(parts[::-1]))

    def _play_round(self) -> None:
        rng, origins, orders = self._rng, self._choose(), self._orders()
        idles = rng.random((FUTURES, 2)) < _IDLES
        heat = np.where(rng.random((FUTURES, 2, 1)) < _FUMBLES, _FUMBLE, 1.0)
        moves, traces = np.zeros((FUTURES, STEPS, 2), np.int8), np.empty((FUTURES, STEPS), WORLD)
        worlds = self._worlds[origins]
        for step in range(STEPS):
            logits = self._logits(self.model, worlds, orders)
            drawn = (logits + heat * rng.gumbel(size=logits.shape)).argmax(-1)
            moves[:, step] = np.where(idles, IDLE, drawn)
            worlds = traces[:, step] = self.model.play(worlds, moves[:, step, None])[:, 0]
        self._archive(origins, moves, traces)

    def _choose(self) -> np.ndarray:
        """A kind of world that has been tried little, and then such a world of that kind."""
        _, kind = np.unique(self._kinds, return_inverse=True)
        weights = np.zeros(len(kind))
        current = [0, *self._cells.values()]
        weights[current] = 1 / ((1 + self._picks) * (1 + _HASTE * self._steps) ** 2)[current]
        weights /= np.bincount(kind, weights)[kind] + 1e-12
        weights *= self.model.left(self._worlds) > 0
        weights *= _DIAMOND_WORTH ** self._worlds["diamonds"].astype(float)
        weights /= 1 + np.bincount(kind, self._picks)[kind] / FUTURES
        origins = self._rng.choice(len(weights), FUTURES, p=weights / weights.sum())
        np.add.at(self._picks, origins, 1)
        return origins

    def _orders(self) -> np.ndarray:
        """All diamonds at once, the highest first, or one by one: for both bodies, or for each."""
        rng, count = self._rng, len(self.model.diamonds)
        shuffled = AS_SOON * rng.random((FUTURES, 2, count)).argsort()
        heights = np.array([y for _, y in self.model.diamonds])
        ways = np.broadcast_arrays(0.0, heights, shuffled[:, :1], shuffled)
        orders = np.zeros((FUTURES, 2, count, 3), np.float32)
        orders[..., 0] = np.choose(rng.integers(len(ways), size=(FUTURES, 1, 1)), ways)
        strays = rng.random((FUTURES, 2, 1, 1)) < _STRAYS
        orders[..., 1:] = strays * rng.normal(0, _STRAY, (FUTURES, 2, 1, 2))
        return orders

    def _archive(self, origins: np.ndarray, moves: np.ndarray, traces: np.ndarray) -> None:
        ends = np.tile(np.arange(_EVERY, STEPS + 1, _EVERY), FUTURES)
        futures = np.arange(FUTURES).repeat(STEPS // _EVERY)
        worlds = traces[futures, ends - 1]
        steps = self._steps[origins[futures]] + ends
        kinds, cells = _kinds(worlds), _cells(worlds)
        known, soonest, kept = len(self._steps), self._steps.tolist(), list[int]()
        picks = self._picks.tolist()
        for index in steps.argsort(kind="stable").tolist():
            held = self._cells.get(cell := cells[index].tobytes())
            if held is None or steps[index] < soonest[held]:
                self._cells[cell] = known + len(kept)
                kept.append(index)
                soonest.append(steps[index])
                picks.append(0.0)
                future = futures[index]
                self._links.append((origins[future], moves[future, : ends[index]]))
        self._worlds = np.concatenate([self._worlds, worlds[kept]])
        self._kinds = np.concatenate([self._kinds, kinds[kept]])
        self._steps, self._picks = np.array(soonest), np.array(picks)


def _kinds(worlds: np.ndarray) -> np.ndarray:
    """By the diamonds taken and the square's height, which it can never win back alone."""
    taken = worlds["taken"] @ (1 << np.arange(worlds["taken"].shape[-1]))
    return taken * 16 + (worlds["square_foot"].clip(0) // _CELL).astype(np.int64)


def _cells(worlds: np.ndarray) -> np.ndarray:
    places = (worlds[name] // _CELL for name in ("circle_x", "circle_y", "square_x"))
    return np.stack([_kinds(worlds), *places, worlds["riding"]], -1)
