"""Whether an iteration can be traced, as a batch of runs and a GPU need."""

from typing import NamedTuple

from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.batched.iteration import UntraceableError, trace
from marl_comm.baselines.rollout.collector import Collector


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


def try_tracing(algorithm: Algorithm, collector: Collector) -> Tracing:
    """Go through one iteration with the worlds standing still. It leaves both unfit for use."""
    try:
        trace(algorithm, collector, {})
    except UntraceableError as error:
        return Tracing(False, error.cause, error.file, error.line)
    return Tracing(True)
