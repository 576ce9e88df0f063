"""What each data-parallel worker does, and how all but the first follow the first one's orders."""

import hmac
import logging
import traceback
import zlib
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import cloudpickle
import torch

from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.distributed.group import (
    Bytes,
    Collective,
    Group,
    Transport,
    WorkerFailedError,
)
from marl_comm.baselines.distributed.worker import decode, encode, set_up
from marl_comm.baselines.models.normalising import PowerSums
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.baselines.runner.sources import LocalSource, Outcome

_SIGNATURE = 32  # bytes

_log = logging.getLogger("marl_comm")


class Messenger:
    """Sends objects within a group. Where ports are open, a `key` signs them."""

    def __init__(self, transport: Transport, key: bytes) -> None:
        self.group, self._key = Group(transport), key

    def order(self, orders: Sequence[Any] = ()) -> Any:
        """The first worker gives one for each, and each gets its own."""
        packed = {id(order): self._signed(encode(order)) for order in orders}
        outgoing = [packed[id(order)] for order in orders] or [b""] * self.group.size
        mine = self.group.exchange(Collective.ORDER, outgoing)[0]
        return orders[0] if orders else self.opened(mine)

    def report(self, message: Any, *, to_all: bool = False) -> list[Any]:
        """Each worker's, for the first or for all."""
        group, packed = self.group, self._signed(encode(message))
        outgoing = [packed if to_all or not rank else b"" for rank in range(group.size)]
        return [self.opened(part) for part in group.exchange(Collective.REPORT, outgoing) if part]

    def fail(self, error: Exception) -> None:
        """Have the first worker raise this, or its text if it cannot travel."""
        error.add_note(f"In worker {self.group.rank}:\n{traceback.format_exc()}")
        try:
            decode(packed := cloudpickle.dumps(error))
        except Exception:  # a user's error may raise anything as it is rebuilt
            packed = encode(RuntimeError(f"worker {self.group.rank}: {error!r}"))
        self.group.fail(self._signed(packed))

    def opened(self, message: Bytes) -> Any:
        body = memoryview(message)[_SIGNATURE:]
        if not hmac.compare_digest(message[:_SIGNATURE], self._signature(body)):
            raise ConnectionError("a message between the workers was not from one of them")
        return decode(body)

    def _signed(self, body: bytes) -> bytes:
        return self._signature(body) + body

    def _signature(self, body: Bytes) -> bytes:
        return hmac.digest(self._key, body, "sha256") if self._key else bytes(_SIGNATURE)


class Share:
    """One worker's worlds, and its copy of the algorithm. All workers make each call together."""

    def __init__(self, messenger: Messenger, algorithm: Algorithm, source: LocalSource) -> None:
        self._messenger, self._algorithm, self.source = messenger, algorithm, source
        self._warned = False

    def iterate(self, progress: float) -> Outcome:
        """Play and learn. The outcome is that of all workers."""
        algorithm, group = self._algorithm, self._messenger.group
        with group.learning():
            result = self.source.collect(progress)
            with algorithm.training(progress):
                stats = algorithm.read(algorithm.learn(result.experience, progress))
        result.metrics.add("policy_lag", 0)
        learned = MetricAccumulator()
        learned.add_each(stats)
        result_here = result.steps, result.metrics, learned, result.sums, self._checksums()
        steps, played, logged, sums, checksums = zip(
            *self._messenger.report(result_here, to_all=True), strict=True
        )
        self._level([name for name in result_here[-1] if len({c.get(name) for c in checksums}) > 1])
        if (total := PowerSums.total(sums)) is not None:
            algorithm.update_norms(total)
        metrics, learned = MetricAccumulator(), MetricAccumulator()
        for of_play, of_learning in zip(played, logged, strict=True):
            metrics.merge(of_play)
            learned.merge(of_learning)
        metrics.add_each(learned.means())
        return Outcome(sum(steps), metrics)

    def save(self) -> list[Any]:
        """For the first worker, what the others need to resume. Its optimiser is then whole."""
        group, state = self._messenger.group, None
        self._algorithm.optimiser.gather(group)
        if group.rank:
            learner = self._algorithm.state_dict() | {"optimiser": None}  # as the first one's
            state = {"algorithm": learner, "torch_rng": torch.get_rng_state()}
            state |= self.source.state_dict()
        return self._messenger.report(state)[1:]

    def load(self, state: dict[str, Any] | None) -> None:
        """The first worker has loaded its own."""
        if state:
            self._algorithm.load_state_dict(state["algorithm"])
            self.source.load_state_dict(state)
            torch.set_rng_state(state.get("torch_rng", torch.get_rng_state()))
        self._messenger.report(None)

    def _held(self) -> dict[str, torch.Tensor]:
        algorithm = self._algorithm
        return {"": algorithm.optimiser.weights} | dict(algorithm.modules.named_buffers())

    def _checksums(self) -> dict[str, int]:
        held = self._held().items()
        return {
            name: zlib.crc32(tensor.contiguous().numpy(force=True).data) for name, tensor in held
        }

    @torch.no_grad()
    def _level(self, names: list[str]) -> None:
        """Average what a part has changed by its own worker's data, as batch norm does."""
        if not names:
            return
        if "" in names and not (self._warned or self._messenger.group.rank):
            self._warned = True
            _log.warning(
                "This update changes weights other than by Algorithm.update, so the workers' "
                "weights are averaged after each rollout, and the result depends on their number."
            )
        tensors = list(map(self._held().__getitem__, names))
        for tensor, *each in zip(
            tensors, *self._messenger.report(tensors, to_all=True), strict=True
        ):
            tensor.copy_(sum(each) / len(each) if tensor.is_floating_point() else each[0])


def follow(transport: Transport, key: bytes = b"") -> None:
    """Set up as the first order says, and then call what each names, until one is empty."""
    messenger = Messenger(transport, key)
    try:
        share = Share(messenger, *set_up(*messenger.order()))
        with closing(share.source):
            while order := messenger.order():
                getattr(share, order[0])(*order[1:])
    except Exception as error:  # a user's code may raise anything
        if not isinstance(error, WorkerFailedError):
            messenger.fail(error)
        messenger.order()  # so that no death hides the error, wait to be ended
