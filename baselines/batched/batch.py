"""The state of many runs as tensors [run, ...], and one iteration of them all."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.batched import card
from marl_comm.baselines.batched.border import STEP, arrays_of
from marl_comm.baselines.batched.draws import Draws
from marl_comm.baselines.batched.iteration import UntraceableError, load_state, state_of, trace
from marl_comm.baselines.batched.member import Member
from marl_comm.baselines.batched.objects import attributes, mapped, tensors_in
from marl_comm.baselines.kernels.support import subnormals_flushed
from marl_comm.baselines.rollout.batch import Rollout
from marl_comm.baselines.rollout.metrics import MetricAccumulator, episode_totals
from marl_comm.baselines.runner.sources import Outcome
from marl_comm.core.cuda.joined import JoinedWorlds

_WEIGHTS = "state/algorithm/optimiser/weights"
# Of the length of the weights' first change. Rounding tips a few choices, and steps widen the gap.
# Two seeds differ by about 1.4.
_MOST_GAP = 0.5


class ChangingShapesError(UntraceableError):
    """An iteration leaves a state of other shapes than it found, as a replay's first does."""


class RunBatch:
    """Making one traces it, and holds its first iteration against the CPU's. No run is advanced."""

    def __init__(self, members: Sequence[Member], device: str, compiles: bool = False) -> None:
        self._members, self._device, config = members, torch.device(device), members[0].plan.config
        self.steps = config.rollout * config.num_envs
        """Of each run, in an iteration."""
        expected = _next_weights(members)
        template = members[0].twin()
        settings = _settings(template.algorithm, [member.algorithm for member in members])
        program, of_torch, self._names = trace(template.algorithm, template.collector, settings)
        envs: Any = [member.collector.worlds for member in members]
        self._worlds = worlds = JoinedWorlds(envs, device)
        self._draws, self._latest = (
            Draws(members, of_torch, self._device),
            self._shared(worlds.last.metrics),
        )
        self._state = {path: own.to(device) for path, own in self._stacked().items()}
        self._actions = self._shared(
            {n: getattr(worlds, n) for n in ("moves", "messages", "priorities")}
        )
        self._metrics = torch.zeros(len(members), len(self._names), device=device)
        self._teams = [tensors_in(_team_of(member.algorithm)) for member in members]
        shown = self._shared(arrays_of(worlds.last, worlds.origin, worlds.summed))
        inputs = self._state | self._draws.inputs | {f"worlds/{n}": own for n, own in shown.items()}
        inputs |= {f"setting/{path}": values.to(device) for path, values in settings.items()}
        run = program.batched(self._device, card.compiled if compiles else lambda piece, _: piece)
        self._iterate: Any = lambda: run(inputs, self._on_pause)  # which holds what a graph reads
        self._draws.send(range(len(members)))
        self._launch = card.captured(self._iterate, self._device)
        self._check(*expected)

    def iterate(self, runs: Collection[int]) -> dict[int, Outcome | Exception]:
        """One iteration. The other runs go on too, to no purpose, and must not be fetched again."""
        self._draws.send(runs)
        with subnormals_flushed():
            self._launch()
        self._draws.draw(runs, ahead=self.steps)
        numbers, errors = self._metrics.tolist(), self._worlds.between_rollouts()
        totals = episode_totals(self._episodes())
        episodes = [
            (name, sums.tolist(), counts.tolist()) for name, (sums, counts) in totals.items()
        ]
        outcomes: dict[int, Outcome | Exception] = {}
        for run in runs:
            logits, weights, *values = numbers[run]
            sums = {name: [total[run], count[run]] for name, total, count in episodes}
            sums |= {n: [x, 1] for n, x in zip(self._names[2:], values, strict=True) if x == x}
            outcomes[run] = errors.get(run) or Outcome(self.steps, MetricAccumulator(sums))
            if not math.isfinite(logits + weights):
                what = (
                    "loss or its gradient is" if math.isfinite(logits) else "networks' outputs are"
                )
                outcomes[run] = FloatingPointError(f"the {what} NaN or infinite")
        return outcomes

    def fetch_teams(self, runs: Collection[int]) -> None:
        """Bring these members' weights and buffers up to date."""
        for path in self._teams[0].keys() & self._state.keys() if runs else ():
            rows = self._state[path].cpu()
            for run in runs:
                self._teams[run][path].copy_(rows[run])

    def fetch(self, runs: Collection[int]) -> None:
        """Bring these members wholly up to date."""
        self._draws.take_back()
        self._worlds.write_back()
        state = {path: own.to("cpu", copy=True) for path, own in self._state.items()}
        episodes = self._episodes()
        for run in runs:
            algorithm, collector = self._members[run].algorithm, self._members[run].collector
            rows = {path: own[run] for path, own in state.items()}
            load_state(algorithm, collector, mapped(state_of(algorithm, collector), rows.get))
            collector.border.episodes.values.update({n: own[run] for n, own in episodes.items()})

    def close(self) -> None:
        self._draws.close()
        vars(self).clear()  # the device's memory is free at once, for the next batch

    def _on_pause(self, reason: str, results: Mapping[str, Tensor]) -> None:
        if reason != STEP:
            for path, result in results.items():
                self._state.get(path, self._metrics).copy_(result)
            return
        for name, room in self._actions.items():
            room.copy_(results[name]) if name in results else room.zero_()
        self._worlds.step(card.stream_of(self._device))

    def _check(self, run: int, expected: Tensor) -> None:
        self._load()
        before = self._state[_WEIGHTS][run].to("cpu", copy=True)
        self._launch()
        gap, change = (
            (own - expected).norm() for own in (self._state[_WEIGHTS][run].cpu(), before)
        )
        if not gap <= _MOST_GAP * change:
            raise UntraceableError(f"its first update is {gap / change:.0%} off the CPU's")
        self._load()

    def _load(self) -> None:
        self._worlds.load()
        self._worlds.errors()
        for path, rows in self._stacked().items():
            self._state[path].copy_(rows)

    def _stacked(self) -> dict[str, Tensor]:
        states = list(map(_tensors, self._members))
        return {path: torch.stack([state[path] for state in states]) for path in states[0]}

    def _shared(self, arrays: Mapping[str, Any]) -> dict[str, Tensor]:
        given = {name: array for name, array in arrays.items() if array is not None}
        return {n: card.shared(own, len(self._members), self._device) for n, own in given.items()}

    def _episodes(self) -> dict[str, np.ndarray]:
        """As `LatestEpisodes.values`, but [run, env]."""
        latest = dict(
            zip(self._latest, torch.stack([*self._latest.values()]).cpu().numpy(), strict=True)
        )
        return {name: np.where(latest["length"] > 0, own, np.nan) for name, own in latest.items()}


def _tensors(member: Member) -> dict[str, Tensor]:
    found = tensors_in(state_of(member.algorithm, member.collector))
    return {path: tensor.detach() for path, tensor in found.items() if tensor.numel()}


def _team_of(algorithm: Algorithm) -> dict[str, Any]:
    own = Algorithm.state_dict(algorithm)
    team = {"optimiser": {"weights": own["optimiser"]["weights"]}, "buffers": own["buffers"]}
    return {"state": {"algorithm": team}}


def _next_weights(members: Sequence[Member]) -> tuple[int, Tensor]:
    """A run, and its weights after an iteration by itself, which must keep its state's shapes.

    It is the last that does not diverge, and so the least like the first, which is traced.
    """
    for run in reversed(range(len(members))):
        with suppress(FloatingPointError), (twin := members[run].twin()).own_torch_rng():
            twin.source.iterate(twin.progress())
            break
    else:
        raise UntraceableError("it diverges at once")
    twin.status.steps += 1
    twin.settle()
    shapes = [
        {n: (own.shape, own.dtype) for n, own in _tensors(m).items()} for m in (twin, *members)
    ]
    if any(own != shapes[0] for own in shapes):
        raise ChangingShapesError("the shapes in its state_dict change as it trains")
    return run, twin.algorithm.optimiser.weights


def _settings(template: Algorithm, algorithms: Sequence[Algorithm]) -> dict[str, Tensor]:
    """The attributes in which the runs differ, outside their state, as [run, ...]."""
    if not algorithms[1:]:
        return {}
    kept = {own.untyped_storage().data_ptr() for own in tensors_in(template.state_dict()).values()}
    each, settings = list(map(attributes, algorithms)), {}
    for path, first in attributes(template).items():
        if isinstance(first, np.random.Generator | Rollout):
            continue
        if isinstance(first, Tensor) and first.untyped_storage().data_ptr() in kept:
            continue
        values = [own.get(path) for own in each]
        if all(_same(first, value) for value in values):
            continue
        if isinstance(first, bool) or not all(isinstance(v, Tensor | float | int) for v in values):
            raise UntraceableError(f"the runs differ in {path.rpartition('/')[2]!r}")
        settings[path] = torch.stack([torch.as_tensor(value).detach() for value in values])
    return settings


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, Tensor):
        return isinstance(other, Tensor) and torch.equal(one, other)
    return one is other or (
        np.array_equal(one, other) if isinstance(one, np.ndarray) else one == other
    )
