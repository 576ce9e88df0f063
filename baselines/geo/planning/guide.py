"""Playing beside someone who follows no plan of ours: the network drives, and a plan guides it."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from marl_comm.baselines.geo.base import HIGH_FIRST
from marl_comm.baselines.geo.planning.belief import LISTENS, Belief, Place
from marl_comm.baselines.geo.planning.model import AS_SOON, HORIZON, gaps, ground, poses
from marl_comm.baselines.geo.planning.search import Logits, Plan, Search
from marl_comm.baselines.geo.planning.solo import Solo
from marl_comm.envs.geo.physics import CIRCLE, FLOOR
from marl_comm.envs.geo.rules import GO_LEFT, GO_RIGHT, IDLE, UP

_ROUNDS, _STALE = 12, 40  # the most of one search, and the steps from its end to the next
_STUCK = 80  # steps without a diamond, after which it risks a fall that no whole plan backs
_BETWEEN = 30  # steps from one search for a way of its own to the next
_STEP_DOWN = 20.0  # px that are no fall
_WAITED = 6  # steps for which the other has not moved, after which it is waiting
_FUTURES, _ASTIR = 8, 40.0  # that it then imagines, and the px that are more than shuffling


class Duty(NamedTuple):
    """A diamond that a body takes in a plan, or lifts the other toward."""

    place: Place
    low: float  # the y of the lowest ground that it stands on until then


class Guide:
    """It searches on the move, a round a step."""

    def __init__(self, belief: Belief, logits: Logits) -> None:
        self._belief, self._logits = belief, logits
        self._search: Search | None = None
        self._rounds, self._due = 0, 0
        self._searched: list[Place] = []  # the search's diamonds
        self._planned: set[Place] = set()  # those that the last plan takes
        self._duties: list[Duty] = []
        self._calm_since: int | None = None
        self._solo: Solo | None = None
        self._solo_due = 0

    def move(self, unplanned: int, rng: np.random.Generator) -> int:
        """The network's move toward its next duty, of those that lead no lower than the plan."""
        belief = self._belief
        self._think()
        duty = next((duty for duty in self._duties if duty.place in belief.places), None)
        low = max(self._lowest(duty), belief.ground)
        if (move := self._solo_move(low)) is not None:
            return move
        leads = duty if belief.stalled < HIGH_FIRST else None
        order = _order(belief, leads.place if leads else None)
        moves = [IDLE] if self._waits(order, rng) else [] if leads else [unplanned]
        logits = self._logits(belief.model, belief.world, order)[0, belief.body]
        moves += np.argsort(-logits - rng.gumbel(size=len(logits))).tolist()
        if low + _STEP_DOWN >= FLOOR or not belief.ground:
            return moves[0]
        return next((move for move in moves if _stays_above(belief, move, low)), moves[0])

    def _solo_move(self, low: float) -> int | None:
        """In a stall, it tries now and then to take a diamond without the other."""
        belief = self._belief
        due = belief.stalled >= HIGH_FIRST and belief.clock >= self._solo_due
        if due and not self._solo and not belief.world["riding"][0]:
            self._solo = Solo(belief, self._logits, low + _STEP_DOWN)
        if self._solo and (move := self._solo.move()) is None:
            self._solo, self._solo_due = None, belief.clock + _BETWEEN
        return move if self._solo else None

    def _lowest(self, duty: Duty | None) -> float:
        """It keeps its height while a diamond may yet be shown, or one has no place in the plan."""
        belief = self._belief
        unsure = not set(belief.places) <= self._planned and belief.stalled < _STUCK
        return 0.0 if unsure or belief.clock < LISTENS else duty.low if duty else FLOOR

    def _think(self) -> None:
        """One round of search, if there is a new diamond or the plan is old."""
        belief = self._belief
        news = not set(belief.places) <= set(self._searched)
        if news or not (self._search or belief.clock < self._due):
            self._search, self._rounds = Search(belief.model, belief.world, self._logits), 0
            self._searched = [*belief.places]
            self._calm_since = None if news else self._calm_since
        if self._search:
            self._rounds += 1
            plan = self._search.after(self._rounds)
            if not plan.missed or self._rounds >= _ROUNDS:
                self._duties = [*_duties(plan, self._searched, belief.body)]
                self._planned = {*itertools.compress(self._searched, plan.worlds["taken"][-1])}
                self._search, self._due = None, belief.clock + _STALE

    def _waits(self, order: np.ndarray, rng: np.random.Generator) -> bool:
        """Beside one who waits, it rests where it would only shuffle, unless it sees a chance."""
        clock, since = self._belief.clock, self._calm_since
        if self._belief.other_still < _WAITED:
            self._calm_since = None
        elif since is None or not (clock - since) % _WAITED:
            takes, shift = self._imagine(order, rng)
            stirs = takes or (since is None and shift > _ASTIR)
            self._calm_since = None if stirs else clock
        return self._calm_since is not None

    def _imagine(self, order: np.ndarray, rng: np.random.Generator) -> tuple[bool, float]:
        """If the other went on waiting: whether it may take a diamond, and how far it goes."""
        belief, body = self._belief, self._belief.body
        worlds, orders = belief.world.repeat(_FUTURES), order.repeat(_FUTURES, 0)
        moves, passed = np.zeros((_FUTURES, 1, 2), np.int8), []
        for _ in range(HORIZON):
            logits = self._logits(belief.model, worlds, orders)[:, body]
            moves[:, 0, body] = (logits + rng.gumbel(size=logits.shape)).argmax(-1)
            passed.append(poses(worlds := belief.model.play(worlds, moves)[:, 0], body))
        shift = np.median(passed[HORIZON // 2 :], (0, 1)) - poses(belief.world, body)[0]
        takes = belief.model.left(worlds).min() < len(belief.places)
        return bool(takes), abs(shift).max()


def _duties(plan: Plan, places: list[Place], body: int) -> Iterator[Duty]:
    worlds = plan.worlds
    lows, rides, before = ground(worlds, body), np.flatnonzero(worlds["riding"]), 0
    taken = worlds["taken"][:, : len(places)]
    for step, diamond in sorted((x.argmax(), n) for n, x in enumerate(taken.T) if x[-1]):
        taker = np.argmin(gaps(worlds[step], plan.model.diamonds[diamond]))
        lifts = rides[(before <= rides) & (rides <= step)]
        before = step if taker == CIRCLE else before
        if taker == body:
            landed = step + (lows[step:] > 0).argmax()
            yield Duty(places[diamond], lows[: landed + 1].max() if lows[landed] else FLOOR)
        elif taker == CIRCLE and len(lifts):
            yield Duty(places[diamond], lows[: lifts[-1] + 1].max())


def _order(belief: Belief, first: Place | None) -> np.ndarray:
    """For `Model.views`: that place before the others, or else all at once."""
    order = np.zeros((1, 2, len(belief.places), 3))
    order[..., 0] = [AS_SOON * (place is not first) for place in belief.places]
    return order


def _escapes() -> np.ndarray:
    """Ways to stay up, as [way, step]: one move for a while, then another, and then none."""
    ways: list[list[int]] = [[]] + [
        [first] * wait + [second] * hold
        for wait, hold in itertools.product((0, 1, 2, 4), (2, 5))
        for first, second in itertools.product((GO_LEFT, GO_RIGHT), (GO_LEFT, GO_RIGHT, UP))
    ]
    padded = dict.fromkeys((*way, *[IDLE] * (HORIZON - len(way))) for way in ways)
    return np.array(list(padded), np.int8)


_ESCAPES = _escapes()


def _stays_above(belief: Belief, move: int, low: float) -> bool:
    """Whether the body can still land above `low` after this move, if the other waits."""
    for ways in _ESCAPES[:1], _ESCAPES[1:]:
        moves = np.zeros((len(ways), 1 + HORIZON, 2), np.int8)
        moves[:, 0, belief.body], moves[:, 1:, belief.body] = move, ways
        lows = ground(belief.model.play(belief.world, moves), belief.body).max(-1)
        if ((lows > 0) & (lows <= low + _STEP_DOWN)).any():
            return True
    return False
