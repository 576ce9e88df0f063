"""The random numbers of a batch. Each run draws on the host just what it would draw alone."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from marl_comm.baselines.batched import card
from marl_comm.baselines.batched.member import Member
from marl_comm.baselines.models.noise import Mode, Noise
from marl_comm.baselines.rollout.collector import each_call
from marl_comm.core.support.processes import usable_cores

_RUNS_A_THREAD = 16


class Draws:
    """The inputs "progress", "noise/" and "draw/". They are drawn ahead while the device works."""

    def __init__(
        self,
        members: Sequence[Member],
        of_torch: Sequence[Callable[[], Tensor]],
        device: torch.device,
    ) -> None:
        self._members, self._of_torch, first = members, of_torch, members[0]
        self._marks = {0: _mark(first)}  # of the generators, from before the draws in hand
        with first.own_torch_rng():
            drawn = self._of(first, 0)
        # There is one generator of torch's in a process, so runs that use it take turns.
        self._takes_turns = not torch.equal(first.torch_rng, self._marks[0][1])
        self.take_back()
        self._staged = [card.staging(one, len(members), device) for one in drawn]
        self._rows = [staged.numpy() for staged in self._staged]
        self._there = [torch.zeros_like(staged, device=device) for staged in self._staged]
        self._threads = 1 if self._takes_turns else -(-len(members) // _RUNS_A_THREAD)
        self._pool = ThreadPoolExecutor(min(self._threads, usable_cores()))
        there = iter(self._there)
        self.inputs = {"progress": next(there)}
        self.inputs |= {f"draw/{number}": next(there) for number in range(len(of_torch))}
        noise = [
            Noise._make([next(there).transpose(0, 1) if given else None for given in parts])
            for parts in self._has
        ]
        for call, parts in enumerate(each_call(noise, first.plan.config.rollout)):
            named = {f"noise/{call}/{n}": part for n, part in enumerate(parts[:-1])}
            self.inputs |= {n: p.transpose(0, 1) for n, p in named.items() if isinstance(p, Tensor)}

    def draw(self, runs: Collection[int], ahead: int = 0) -> None:
        """For the iteration that these runs begin after so many more steps."""

        def fill(some: Sequence[int]) -> None:
            for run in some:
                member = self._members[run]
                with member.own_torch_rng() if self._takes_turns else nullcontext():
                    for rows, drawn in zip(self._rows, self._of(member, ahead), strict=True):
                        rows[run] = drawn.numpy()

        self._marks, listed = {run: _mark(self._members[run]) for run in runs}, list(runs)
        if self._threads == 1:
            fill(listed)
        else:
            list(self._pool.map(fill, [listed[n :: self._threads] for n in range(self._threads)]))

    def send(self, runs: Collection[int]) -> None:
        """Make `inputs` those of the coming iteration."""
        if not self._marks:
            self.draw(runs)
        for there, staged in zip(self._there, self._staged, strict=True):
            there.copy_(staged)

    def take_back(self) -> None:
        """Undo what has been drawn ahead, as a checkpoint needs."""
        for run, (of_numpy, of_torch) in self._marks.items():
            self._members[run].collector.rng.bit_generator.state = of_numpy
            self._members[run].torch_rng = of_torch
        self._marks = {}

    def close(self) -> None:
        self._pool.shutdown()

    def _of(self, member: Member, ahead: int) -> list[Tensor]:
        member.algorithm.set_progress(progress := member.progress(ahead))
        noise = member.collector.draw(member.plan.config.rollout, Mode(training=True))
        self._has = [[isinstance(part, Tensor) for part in parts] for parts in noise]
        tensors = [part for parts in noise for part in parts if isinstance(part, Tensor)]
        return [torch.tensor(progress), *[draw() for draw in self._of_torch], *tensors]


def _mark(member: Member) -> tuple[Any, Tensor]:
    return member.collector.rng.bit_generator.state, member.torch_rng
