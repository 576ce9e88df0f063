"""Whether an iteration can be traced: played and learned from on tensors that hold no values."""

import traceback
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.kernels.plain import without_values
from marl_comm.baselines.models.noise import Mode
from marl_comm.baselines.rollout.collector import Collector
from marl_comm.core.support.task_errors import innermost

_READS = {"item", "tolist", "numpy", "data_ptr", "__array__", "__bool__", "__float__"}
_READS |= {"__int__", "__index__"}
_CAUSES = {
    "DataDependentOutputException": "it reads a tensor on the host",
    "DynamicOutputShapeException": "it makes a tensor whose shape follows the data",
}


class Tracing(NamedTuple):
    """Whether a method traces. If not, `cause` says why, and where if that is one line."""

    traces: bool
    cause: str = ""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        if self.traces:
            return "traces: an iteration reads nothing on the host, and its shapes are fixed"
        place = f"at {self.file}:{self.line} " if self.file else ""
        return f"does not trace, though it trains: {place}{self.cause}"


class _HostError(Exception):
    """Something that a trace would freeze."""


class _NoReads(TorchFunctionMode):
    """The weights and buffers are real, and torch would let these reads of them pass."""

    def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(call, "__name__", "") in _READS:
            raise _HostError("it reads a tensor on the host")
        return call(*args, **kwargs or {})


class _NoDraws:
    def __getattr__(self, name: str) -> Any:
        raise _HostError("it draws from NumPy's generator, on the host")


def try_tracing(algorithm: Algorithm, collector: Collector) -> Tracing:
    """Go through one iteration with the worlds standing still. It leaves both unfit for use."""
    steps, numbers, rng = algorithm.config.rollout, _numbers(algorithm.state_dict()), algorithm.rng
    refusing: Any = _NoDraws()
    noise = [
        drawn._replace(rng=drawn.rng and refusing) for drawn in collector.draw(steps, Mode(True))
    ]
    vars(collector.border)["step"], algorithm.rng = lambda _: None, refusing
    try:
        with torch.random.fork_rng(devices=[]), without_values(), _NoReads():
            algorithm.set_progress(progress := torch.rand(()))
            rollout = collector.play(
                steps, iter(noise), Mode(True, False, algorithm.epsilon(progress))
            )
            with algorithm.training(progress):
                algorithm.learn(algorithm.prepare(rollout, progress), progress)
            if collector.sums:
                algorithm.update_norms(collector.sums)
    except Exception as error:  # a user's part may raise anything
        return Tracing(False, _cause(error), *_place(error))
    algorithm.rng = rng
    for name, value in _numbers(algorithm.state_dict()).items():
        if numbers.get(name) != value:
            return Tracing(False, f"its state {name!r} is a Python number, which a trace freezes")
    return Tracing(True)


def _numbers(state: Any, path: str = "") -> dict[str, float]:
    """The Python numbers in a `state_dict`, at any depth."""
    if isinstance(state, dict | list | tuple):
        items = state.items() if isinstance(state, dict) else enumerate(state)
        return {n: v for key, item in items for n, v in _numbers(item, f"{path}/{key}").items()}
    return {path[1:]: state} if isinstance(state, int | float) else {}


def _cause(error: Exception) -> str:
    if isinstance(error, _HostError):
        return str(error)
    first = str(error).partition("\n")[0]
    return _CAUSES.get(type(error).__name__, f"it fails on tensors without values ({first})")


def _place(error: Exception) -> tuple[str, int | None]:
    """The last line of the user's code that led here, or else of this package's."""
    frames = [*traceback.walk_tb(error.__traceback__)][::-1]
    if users := innermost(entry for entry in frames if _package(entry[0]) != "torch"):
        return users[:2]
    ours = [entry for entry in frames if _package(entry[0]) == "marl_comm"]
    frame, line = next((entry for entry in ours if entry[0].f_globals is not globals()), ours[0])
    return frame.f_code.co_filename, line


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
