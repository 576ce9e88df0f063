"""One run of a batch. Its folder, log, scores and checkpoint are those of any run."""

from __future__ import annotations

import copy
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from marl_comm.baselines.algorithms.base import make_algorithm
from marl_comm.baselines.batched.objects import change_attributes
from marl_comm.baselines.batched.processes import Helpers
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.distributed.data_parallel import resharded
from marl_comm.baselines.models.loading import load_network
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.policy import Policy
from marl_comm.baselines.rollout.batch import Rollout
from marl_comm.baselines.runner.loop import Loop, scores_of
from marl_comm.baselines.runner.sources import LocalSource
from marl_comm.baselines.runner.warm_start import checkpoint_or_start
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import Row, write_curves


class Member(Loop):
    """It holds the run on the CPU, as of the batch's last `fetch`."""

    source: LocalSource

    def __init__(self, folder: RunFolder, plan: Plan, helpers: Helpers) -> None:
        # Copies, since a trace puts tensors into these.
        spec, config = copy.deepcopy(plan.env.spec()), copy.copy(plan.config)
        algorithm = make_algorithm(spec, config, plan.seed)
        source = LocalSource(plan, plan.env.worlds(config.num_envs), algorithm, plan.seed)
        super().__init__(plan, folder, algorithm, source)
        self.collector, self._helpers = source.collector, helpers

    def open(self) -> None:
        """Go on from the folder's checkpoint, or begin."""
        if saved := checkpoint_or_start(self.plan, self.folder, self.algorithm):
            self.restore(resharded(saved, self.algorithm, 1))
        self.settle()

    def settle(self) -> None:
        """Give its state the shapes that it has under a trace."""
        self.algorithm.set_progress(self.progress())
        with self.own_torch_rng():
            self.collector.settle()
        if self.status.steps:
            change_attributes(self.algorithm, _with_every_final)

    def twin(self) -> Member:
        """A copy to try things on, which must save nothing."""
        twin = Member(self.folder, self.plan, self._helpers)
        twin.algorithm.load_state_dict(copy.deepcopy(self.algorithm.state_dict()))
        twin.source.load_state_dict(copy.deepcopy(self.source.state_dict()))
        twin.status.steps, twin.torch_rng = self.status.steps, self.torch_rng
        twin.settle()
        return twin

    def _scores(self) -> Row:
        if not self._helpers:
            return super()._scores()
        weights = {name: own.numpy() for name, own in self.algorithm.net.state_dict().items()}
        return self._helpers.call(_scores, self.folder.path, weights)

    def _have_done(self, function: Callable[..., object], *args: Any) -> None:
        self._helpers.call(function, *args)


def rehearse(path: Path) -> None:
    """Import and compile what a helper will need for runs like this one."""
    torch.set_num_threads(1)
    plan = RunFolder(path).plan()
    with tempfile.TemporaryDirectory() as scratch:
        write_curves(Path(scratch, "curve.png"), "", {"": [{"steps": 0, "return": 0}]}, ["return"])
    if plan.config.evaluations:
        Policy(plan, TeamNetwork(plan.env.spec(), plan.config).eval(), path).score(1)


def _with_every_final(_: str, held: Any) -> Any:
    return held.with_every_final() if isinstance(held, Rollout) else held


def _scores(path: Path, weights: Mapping[str, np.ndarray]) -> Row:
    torch.set_num_threads(1)
    plan, tensors = RunFolder(path).plan(), {n: torch.tensor(own) for n, own in weights.items()}
    return scores_of(Policy(plan, load_network(plan.env.spec(), plan.config, tensors), path))
