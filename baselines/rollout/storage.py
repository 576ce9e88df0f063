"""The room for a rollout, which is made before it is played."""

import sys
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.plain import is_eager
from marl_comm.baselines.models.layers import side_by_side
from marl_comm.baselines.models.step import Decision, Spoken
from marl_comm.baselines.rollout.border import Shown

_HELD_HERE = sys.getrefcount((_ := {"": np.empty(0)})[""])  # of an array that only a dict holds

Frame = Mapping[str, Tensor | None]  # fields of one step of `Batch`; None leaves a field blank


class Storage:
    """Tensors [time, env, ...] of fixed shape, for one rollout at a time."""

    def __init__(self, blank: Mapping[str, Tensor], length: int) -> None:
        """`blank` has each field for one step, as it is where nothing is written."""
        self._blank, self.length = blank, length
        self._arrays: dict[str, np.ndarray] = {}

    def begin(self) -> None:
        """Make room. The last rollout's memory is used again, unless an update has kept it."""
        self.fields: dict[str, Tensor] = {}
        filled = [name for name, field in self._blank.items() if field.numel()]
        self._unwritten = {name: set(range(self.length)) for name in filled}
        self._by_numpy = self._blank["reward"].is_cpu and is_eager()  # it copies with less overhead
        self._steps = {name: [field] * self.length for name, field in self._blank.items()}
        for name, field in self._blank.items() if self._by_numpy else ():
            if name not in self._arrays or sys.getrefcount(self._arrays[name]) > _HELD_HERE:
                self._arrays[name] = np.empty((self.length, *field.shape), field.numpy().dtype)
            self.fields[name] = torch.from_numpy(self._arrays[name])

    def write(self, t: int, frame: Frame) -> None:
        """Copy these fields into step `t`."""
        for name, value in frame.items():
            if value is not None and name in self._unwritten:
                self._unwritten[name].discard(t)
                if self._by_numpy:
                    self._arrays[name][t] = value.numpy()
                else:
                    blank = self._blank[name]
                    self._steps[name][t] = blank.new_empty(blank.shape).copy_(value)

    def read(self, t: int) -> dict[str, Tensor]:
        """A copy of step `t`."""
        if self._by_numpy:
            return {n: torch.from_numpy(self._arrays[n][t].copy()) for n in self._unwritten}
        return {name: self._steps[name][t].clone() for name in self._unwritten}

    def finished(self) -> dict[str, Tensor]:
        """The fields, with blanks where nothing was written."""
        if not self._by_numpy:  # under a trace, each write into one tensor would copy all of it
            return {name: torch.stack(steps) for name, steps in self._steps.items()}
        for name, steps in self._unwritten.items():
            for t in [slice(None)] if len(steps) == self.length else steps:
                self.fields[name][t] = self._blank[name]
        return self.fields


def action_fields(decision: Decision) -> dict[str, Tensor | None]:
    """What agents did in a move, as fields of `Batch`, with its exchanges side by side."""
    speech, log_probs, noise, message, priority = (
        [part for part in parts if part is not None]
        for parts in zip(Spoken(), *decision.spoken, strict=True)
    )
    noise += [] if decision.noise is None else [decision.noise]
    log_probs += [] if decision.log_prob is None else [decision.log_prob]
    fields = {
        "move": decision.move,
        "log_prob": sum(log_probs[1:], log_probs[0]) if log_probs else None,
    }
    fields["speech"] = torch.stack(speech, -1) if speech[1:] else speech[0] if speech else None
    for name, parts in (("noise", noise), ("message", message), ("priority", priority)):
        fields[name] = side_by_side(*parts) if parts else None
    return fields


def blank_frame(frame: Frame, shown: Shown, exchanges: int) -> dict[str, Tensor]:
    """Each field of a `Batch` but `active`, for one step in which nothing happens."""
    reward, speeches = shown.reward, [exchanges] * (exchanges > 1)
    examples = dict.fromkeys(("noise", "message", "priority"), reward.new_empty(*reward.shape, 0))
    examples |= {"log_prob": reward} | shown._asdict()
    examples |= {name: field for name, field in frame.items() if field is not None}
    blank = {name: field.new_zeros(()).expand(field.shape) for name, field in examples.items()}
    return blank | {"speech": reward.new_ones(*reward.shape, *speeches, dtype=torch.int64)}
