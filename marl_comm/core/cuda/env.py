"""The batched environment on a card."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from marl_comm.core.batch import NOT_BEGUN, BatchEnv
from marl_comm.core.cuda.arrays import is_on_card
from marl_comm.core.cuda.joined import JoinedWorlds
from marl_comm.core.jit.actions import ActionValidator, as_array
from marl_comm.core.scene import Scene
from marl_comm.core.worlds import Step

_DEALING = 32  # calls after which adaptive levels count their episodes
_NO_MOVE = 0xFF  # bytes that make -1 or NaN, which a move refuses and an exchange ignores


class CudaEnv:
    """A `BatchEnv` whose worlds are on a GPU. Make one with `batch_env(..., device="cuda")`.

    The arrays of its `Step` are `DeviceArray`s, which torch, CuPy and JAX share through
    `from_dlpack`. They stay in place, and each step overwrites them. Only `step` runs on the
    card: `reset`, `scene` and the state's methods copy all the worlds to the host.
    """

    def __init__(self, host: BatchEnv, device: str = "cuda") -> None:
        self._host, self._joined = host, JoinedWorlds([host], device, trial=False)
        self.task, self.spec, self.num_envs = host.task, host.spec, host.num_envs
        self.channel, self.layout, self.autoreset = host.channel, host.layout, host.autoreset
        self.device, self.last = str(device), self._joined.last
        self._validators = host.validators()
        self._trusted, self._calls = False, 0
        self._borrowed: dict[str, Any] = {}  # the last actions, which a launch may still be reading
        if host.begun:
            self._trust()

    @property
    def max_cycles(self) -> int:
        """The moves after which an episode is truncated. Can be set."""
        return self._host.max_cycles

    @max_cycles.setter
    def max_cycles(self, steps: int) -> None:
        self._fetch().max_cycles = steps
        self._joined.load()

    def reset(self, seed: int | Sequence[int | None] | None = None, *, where: Any = None) -> Step:
        """Begin a new episode in every world or, given bool [env], only `where` it says."""
        self._fetch().reset(seed, where=None if where is None else _on_host(where))
        self._joined.load()
        self._trust()
        return self.last

    def step(
        self, moves: Any, messages: Any = None, priorities: Any = None, *, stream: int | None = None
    ) -> Step:
        """As `BatchEnv.step`, from arrays on the card or on the host.

        It waits for the card before and after, so the arrays are safe to use in any library.
        Given a `stream`, such as `torch.cuda.current_stream().cuda_stream`, and actions on the
        card, it only queues its work there, and can be captured in a CUDA graph. Then call `wait`
        between rollouts.
        """
        if not self._trusted:
            raise ValueError(NOT_BEGUN)
        self._host.link.require_use(messages, priorities)
        if moves is not None and self.channel.rounds and not is_on_card(moves):
            moves = None if np.asarray(self.last.round)[0] < self.channel.rounds else moves
        if stream is None:
            self.last.ended.card.wait()  # type: ignore[attr-defined]
        elif not isinstance(stream, int):
            raise TypeError(f"stream must be a number, such as torch's cuda_stream, not {stream!r}")
        actions = {"moves": moves, "messages": messages, "priorities": priorities}
        for name, validator in self._validators.items():
            self._take(name, actions[name], validator, stream or 0)
        self._joined.step(stream or 0)
        if stream is None:
            self._calls += 1
            due = self._calls % _DEALING == 0
            _raise_any(self._joined.between_rollouts() if due else self._joined.errors())
        return self.last

    def wait(self) -> None:
        """After steps on a stream: wait for them, raise their errors, and let levels adapt."""
        _raise_any(self._joined.between_rollouts())

    def scene(self, env: int = 0, agent: int | None = None) -> Scene:
        """The picture of one world: all of it, or only what `agent` can see."""
        return self._fetch().scene(env, agent)

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of all that `load_state_dict` needs to go on, here or on a CPU."""
        return self._fetch().state_dict()

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from a `state_dict` of an environment that was made the same way, on any device."""
        self._host.load_state_dict(state)
        self._joined.load()
        self._trusted &= self._host.begun
        if self._host.begun:
            self._trust()

    def close(self) -> None:
        """Nothing: the card's memory is freed when the last array that shares it has gone."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._fetch(), self.device)

    def _fetch(self) -> BatchEnv:
        self._joined.write_back()
        return self._host

    def _trust(self) -> None:
        if not self._trusted:
            self._joined.compare_with_cpu()
        self._trusted = True

    def _take(self, name: str, given: Any, validator: ActionValidator, stream: int) -> None:
        target = getattr(self._joined, name)
        if given is None and (name != "moves" or self.channel.rounds):
            byte = _NO_MOVE if name == "moves" else 0
            target.card.fill(target.address, byte, target.nbytes, stream)
        elif is_on_card(given):
            from marl_comm.core.cuda.intake import gather  # which needs the extra

            self._borrowed[name] = gather(given, target, validator, stream)
        else:
            validator.take(given)
            target[...] = validator.values


def _on_host(array: Any) -> np.ndarray:
    return array.get() if hasattr(array, "get") else as_array(array)  # CuPy copies only if asked


def _raise_any(errors: Mapping[int, Exception]) -> None:
    for error in errors.values():
        raise error
