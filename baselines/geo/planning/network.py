"""The pointing network, with a planner that chooses its moves in play."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from marl_comm import parts
from marl_comm.baselines.geo.planning.model import Model, compile_model, measures
from marl_comm.baselines.geo.planning.search import Search
from marl_comm.baselines.geo.planning.seat import Seat
from marl_comm.baselines.geo.pointing import PointingNetwork
from marl_comm.baselines.models.agent import Planner
from marl_comm.baselines.models.inputs import Observation
from marl_comm.core.worlds import Action
from marl_comm.envs.geo.any_level import view
from marl_comm.envs.geo.rules import DOWN
from marl_comm.envs.geo.solver.planner import TICKS
from marl_comm.parts import Spec


class PlanningNetwork(PointingNetwork):
    """It learns and points as the pointing network does."""

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        super().check(spec, config)
        if config.previous_action or config.agent_ids:
            raise ValueError("the planning network takes no previous_action or agent_ids")

    @classmethod
    def planner(cls, networks: Sequence[Any], spec: Spec) -> Planner | None:
        return None if spec.controls or spec.ticks != TICKS else _Seats(networks, spec)


class _Seats:
    """Each agent has its own `Seat`. Those that ask the same question share a search."""

    def __init__(self, networks: Sequence[PlanningNetwork], spec: Spec) -> None:
        self._networks, self._slots = networks, spec.view["diamonds"] // view.DIAMOND_SIZE
        self._seats: dict[tuple[int, ...], Seat] = {}
        self._searches: WeakValueDictionary[Any, Search] = WeakValueDictionary()
        compile_model()

    def __call__(
        self, seen: Observation, playing: np.ndarray, action: Action, rng: np.random.Generator
    ) -> None:
        views, inboxes, (moves, said, *_) = seen.view.numpy(), seen.inbox.numpy(), action
        assert said is not None
        for at in () if seen.entered is None else map(tuple, seen.entered.nonzero().tolist()):
            self._seats.pop(at, None)
        for at in map(tuple, np.argwhere(playing & views[..., :2].any(-1)).tolist()):
            if at not in self._seats:
                self._seats[at] = Seat(views[at], self._logits, self._search)
            moves[at] = self._seats[at].move(views[at], inboxes[at][0], said[at], moves[at], rng)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_searches": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _searches=WeakValueDictionary())

    def _search(self, model: Model, start: np.ndarray) -> Search:
        key = model, measures(start).tobytes()
        return self._searches.setdefault(key, Search(model, start, self._logits))

    @torch.no_grad()
    def _logits(self, model: Model, worlds: np.ndarray, orders: np.ndarray) -> np.ndarray:
        views = torch.from_numpy(model.views(worlds, orders, self._slots))
        logits = np.zeros((len(worlds), 2, DOWN + 1), np.float32)
        for body in model.bodies:
            network = self._networks[body]
            own = views[body].to(network.logits.weight.device)
            logits[:, body] = network.trunk.then(network.logits, own, outputs=1)[0].numpy(
                force=True
            )
        return logits


parts.register_network("planning", PlanningNetwork)
