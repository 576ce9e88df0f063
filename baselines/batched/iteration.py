"""Tracing one iteration of one run: a rollout, and the update from it."""

import math
import random
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.batched.border import TracedWorlds
from marl_comm.baselines.batched.objects import attributes, change_attributes, mapped, tensors_in
from marl_comm.baselines.batched.operations import TraceError
from marl_comm.baselines.batched.program import Program
from marl_comm.baselines.batched.recorder import Recorder
from marl_comm.baselines.models.noise import Mode, Noise
from marl_comm.baselines.rollout.collector import Collector, each_call
from marl_comm.baselines.rollout.metrics import message_metrics
from marl_comm.baselines.rollout.rewards import Rewards
from marl_comm.core.support.task_errors import innermost

END = "end"  # the reason for the last pause, whose results are the next state and the "metrics"


class Trace(NamedTuple):
    """The inputs are "progress", "state/", "setting/", "noise/", "draw/" and "worlds/"."""

    program: Program
    draws: Sequence[Callable[[], Tensor]]
    metrics: Sequence[str]  # the first two are finite unless the logits, or the weights, are not


class UntraceableError(Exception):
    """Why an iteration does not trace, and where if that is one line."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(f"at {file}:{line} {cause}" if file else cause)
        self.cause, self.file, self.line = cause, file, line


def state_of(algorithm: Algorithm, collector: Collector) -> dict[str, Any]:
    """All that an iteration changes, but for the worlds."""
    return {"state": {"algorithm": algorithm.state_dict(), "team": collector.team_state()}}


def load_state(algorithm: Algorithm, collector: Collector, state: Mapping[str, Any]) -> None:
    """The inverse of `state_of`."""
    algorithm.load_state_dict(state["state"]["algorithm"])
    collector.load_team_state(state["state"]["team"])


def trace(algorithm: Algorithm, collector: Collector, settings: Mapping[str, Any]) -> Trace:
    """It leaves both unfit for use. `settings` are the attributes that differ, as [run, ...]."""
    try:
        with torch.random.fork_rng(devices=[]):
            return _trace(algorithm, collector, settings)
    except UntraceableError:
        raise
    except Exception as error:  # a user's part may raise anything
        first = str(error).partition("\n")[0]
        cause = first if isinstance(error, TraceError) else f"it fails under a trace ({first})"
        raise UntraceableError(cause, *_place(error)) from error


def _trace(algorithm: Algorithm, collector: Collector, settings: Mapping[str, Any]) -> Trace:
    steps, recorder = algorithm.config.rollout, Recorder(algorithm.optimiser.weights)
    collector.settle()
    drawn, state = collector.draw(steps, Mode(True)), state_of(algorithm, collector)

    def taken(path: str, leaf: Any) -> Any:
        return recorder.take(path, leaf) if isinstance(leaf, Tensor) else leaf

    def setting(path: str, leaf: Any) -> Any:
        if path not in settings:
            return leaf
        values = settings[path]
        own = recorder.take(f"setting/{path}", values[0], bool(values.all() == values.any()))
        return leaf.detach().copy_(own) if isinstance(leaf, Tensor) else own

    with recorder.recording():
        change_attributes(algorithm, setting)
        state = mapped(state, taken)
        border: Any = TracedWorlds(recorder, collector.border)
        collector.border = border
        collector.rewards = Rewards.of(algorithm.spec, algorithm.config, algorithm.device)
        load_state(algorithm, collector, state)
        noise = [
            Noise(*[taken(f"noise/{call}/{n}", part) for n, part in enumerate(own[:-1])])._replace(
                rng=own.rng and _NO_DRAWS
            )
            for call, own in enumerate(each_call(drawn, steps))
        ]
        algorithm.set_progress(progress := recorder.take("progress", torch.zeros(())))
        with _nothing_frozen(algorithm, recorder):
            mode = Mode(True, False, algorithm.epsilon(progress))
            rollout = collector.play(steps, iter(noise), mode)
            variety = message_metrics(rollout.with_next.inbox[1:], algorithm.spec.channel)
            with algorithm.training(progress):
                stats = algorithm.learn(algorithm.prepare(rollout, progress), progress)
            if collector.sums:
                algorithm.update_norms(collector.sums)
        checks = {" logits": border.logits_sum, " weights": algorithm.optimiser.weights.sum()}
        metrics = checks | variety | dict(stats or {})
        numbers = [
            torch.as_tensor(value).detach().float().reshape(()) for value in metrics.values()
        ]
        after = tensors_in(state_of(algorithm, collector))
        after = {path: own for path, own in after.items() if own.numel()}
        recorder.pause(END, after | {"metrics": torch.stack(numbers)})
    return Trace(recorder.program(), recorder.draws, list(metrics))


class _NoDraws:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise TraceError("it draws from NumPy's generator, on the host")


_NO_DRAWS: Any = _NoDraws()


@contextmanager
def _nothing_frozen(algorithm: Algorithm, recorder: Recorder) -> Iterator[None]:
    """Refuse what changes within this where a replay would not change it."""

    def generators() -> str:
        of_numpy: Any = np.random.get_state()  # noqa: NPY002
        own = [x.bit_generator.state for x in before.values() if isinstance(x, np.random.Generator)]
        return repr((own, hash(random.getstate()), of_numpy[1].tobytes(), of_numpy[2]))

    before, rng = attributes(algorithm), algorithm.rng
    algorithm.rng, states = _NO_DRAWS, generators()
    yield
    algorithm.rng = rng
    if generators() != states:
        raise UntraceableError("it draws from a generator of NumPy's or Python's, on the host")
    for path, now in attributes(algorithm).items():
        was, name = before.get(path, math.nan), path.rpartition("/")[2]
        if isinstance(now, int | float) and now is not was and now != was and name.isidentifier():
            raise UntraceableError(f"its {name!r} is a Python number, which a trace freezes")
        if isinstance(was, Tensor) and now is not was and recorder.was_constant(was):
            raise UntraceableError(f"it changes {name!r}, which its state_dict leaves out")


def _place(error: Exception) -> tuple[str, int | None]:
    """The last line of the user's code that led here, or else of the method's in this package."""
    frames = [*traceback.walk_tb(error.__traceback__)][::-1]
    if users := innermost(entry for entry in frames if not _is_in(entry[0], "torch")):
        return users[:2]
    ours = [entry for entry in frames if _is_in(entry[0], "marl_comm")]
    frame, line = next((entry for entry in ours if not _is_in(entry[0], __package__)), ours[0])
    return frame.f_code.co_filename, line


def _is_in(frame: FrameType, package: str | None) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(f"{package}.")
