"""One agent through one episode: when it thinks, and what it does with a plan."""

from collections.abc import Callable

import numpy as np

from marl_comm.baselines.geo.planning.belief import LISTENS, SAME, Belief, is_local, point_of
from marl_comm.baselines.geo.planning.guide import Guide
from marl_comm.baselines.geo.planning.model import Model, measures
from marl_comm.baselines.geo.planning.search import Logits, Plan, Search
from marl_comm.baselines.geo.pointing import DWELL
from marl_comm.envs.geo.levels.shapes import Point
from marl_comm.envs.geo.rules import IDLE

_PATIENCE = 64  # steps for which it stands still, to search or for the bodies to come to rest
_OVERRULED = 12  # steps for which it does not think, when someone else has moved its body
_SETTLES = 64  # steps, in which bodies that do nothing come to rest

Searches = Callable[[Model, np.ndarray], Search]


class Seat:
    """It first takes the other for a copy of itself, which waits and finds the same plan."""

    def __init__(self, obs: np.ndarray, logits: Logits, searches: Searches) -> None:
        self._belief, self._searches = Belief(obs), searches
        self._guide = Guide(self._belief, logits)
        self._moves = [IDLE, IDLE]  # by body: its last move, and what it expected
        self._overruled_at = -_OVERRULED
        self._blind = False  # it sees too little of the level to plan
        self._said: Point | None = None
        self._mentioned: set[Point | None] = {None}
        self._quiet = 1  # the step from which all diamonds have probably been pointed out
        self._in_step = True  # with the other, which has so far done as expected
        self._search: Search | None = None
        self._rounds = self._began = 0
        self._plan: Plan | None = None  # what is left of it

    def move(
        self,
        obs: np.ndarray,
        heard: np.ndarray,
        said: np.ndarray,
        unplanned: int,
        rng: np.random.Generator,
    ) -> int:
        """`heard` is the inbox's one slot. `said` and `unplanned` are the network's own action."""
        self._blind |= is_local(obs)
        if self._blind:
            return unplanned
        belief, body = self._belief, self._belief.body
        shown = point_of(heard[1:]) if heard[0] else None
        belief.update(obs, shown, rough=not self._in_step)
        self._in_step &= bool(belief.explained[*self._moves])
        if not belief.explained.take(self._moves[body], body).any():
            self._overruled_at = belief.clock
        self._listen(shown)
        self._said, self._moves = point_of(said) if said.any() else None, [IDLE, IDLE]
        self._keep_plan()
        if belief.places and not self._plan and self._in_step and belief.clock >= self._quiet:
            self._think_at_rest()
        if self._plan:
            self._moves = self._plan.moves[0].tolist()
        elif belief.clock - self._overruled_at < _OVERRULED:
            self._moves[body] = unplanned
        elif belief.places and not self._in_step:
            self._moves[body] = self._guide.move(unplanned, rng)
        return self._moves[body]

    def _listen(self, shown: Point | None) -> None:
        """Both know when either has pointed out something new, so both begin their search anew."""
        belief, both = self._belief, {shown, self._said}
        if not self._in_step or belief.clock >= LISTENS or len(belief.model.bodies) == 1:
            return
        if len(both) > 1 and not both <= self._mentioned and not self._plan:
            self._quiet, self._search = belief.clock + DWELL, None
        self._mentioned |= both

    def _keep_plan(self) -> None:
        """What is left of the plan, if it still takes every diamond that is known."""
        if not (plan := self._plan):
            return
        belief, self._plan = self._belief, Plan(plan.model, plan.moves[1:], plan.worlds[1:])
        foreseen = abs(measures(plan.worlds[1:2]) - measures(belief.world)).max() < SAME
        if not (foreseen and set(belief.model.diamonds) <= set(plan.model.diamonds)):
            self._plan = Plan.of(belief.model, belief.world, plan.moves[1:])
        if self._plan.missed or not len(self._plan.moves):
            self._plan = None

    def _think_at_rest(self) -> None:
        """Search from where the bodies will come to rest, and set out once they are there."""
        model, world = self._belief.model, self._belief.world
        if not self._search or self._search.model != model:
            rest = model.play(world, np.zeros((1, _SETTLES, 2)))[:, -1]
            self._search, self._rounds = self._searches(model, model.fresh(rest)), 0
            self._began = self._belief.clock
        self._rounds += not self._rounds or bool(self._search.after(self._rounds).missed)
        plan = self._search.after(self._rounds)
        if not plan.missed and not (now := Plan.of(model, world, plan.moves)).missed:
            self._plan, self._search = now, None
        elif self._belief.clock - self._began >= _PATIENCE:
            self._in_step, self._search = False, None
