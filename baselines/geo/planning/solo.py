"""A way out of a stall: one body searches for a diamond that it can take without the other."""

import dataclasses

import numpy as np

from marl_comm.baselines.geo.planning.belief import Belief
from marl_comm.baselines.geo.planning.model import HORIZON, ground, poses
from marl_comm.baselines.geo.planning.search import Logits, Plan, Search
from marl_comm.envs.geo.physics import AWAY, CIRCLE
from marl_comm.envs.geo.rules import IDLE

_ROUNDS = 10  # of search, for which it does nothing
_OFF = 5.0  # px from its way, at which it gives up


class Solo:
    """It searches from where its body will be when the rounds are over."""

    def __init__(self, belief: Belief, logits: Logits, low: float) -> None:
        """It takes no way that leads onto ground below `low`."""
        self._belief, self._low, self._began = belief, low, belief.clock
        model, world = dataclasses.replace(belief.model, bodies=(belief.body,)), belief.world.copy()
        other = ("square_x", "square_foot") if belief.body == CIRCLE else ("circle_x", "circle_y")
        world[other[0]] = world[other[1]] = AWAY
        self._wait = model.play(world, np.zeros((1, _ROUNDS, 2)))[0]
        self._search = Search(model, model.fresh(self._wait[-1:]), logits)
        self._plan: Plan | None = None

    def move(self) -> int | None:
        """None once it has found no way, come to the diamond, or been knocked off its way."""
        belief, step = self._belief, self._belief.clock - self._began - _ROUNDS
        if step < 0:
            if not self._plan:
                self._plan = self._to_first_diamond(self._search.after(1 + _ROUNDS + step))
            return IDLE
        if not self._plan or step >= len(self._plan.moves):
            return None
        off = poses(self._plan.worlds[step], belief.body) - poses(belief.world, belief.body)
        return int(self._plan.moves[step, belief.body]) if abs(off).max() < _OFF else None

    def _to_first_diamond(self, plan: Plan) -> Plan | None:
        left = plan.model.left(plan.worlds)
        moves = plan.moves[: (left < left[0]).argmax()]
        if not len(moves):
            return None
        landed = plan.model.play(plan.worlds[:1], np.pad(moves, ((0, HORIZON), (0, 0)))[None])
        if ground(landed, self._belief.body).max() > self._low:
            return None
        return Plan(plan.model, moves, plan.worlds)
