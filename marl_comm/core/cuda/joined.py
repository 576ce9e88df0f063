"""The worlds of several runs as one set of arrays, on a card or, for tests, on the CPU."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.cuda import body
from marl_comm.core.cuda.body import OUTCOMES, TROUBLE_KINDS, Trouble, leaves, map_arrays
from marl_comm.core.cuda.layout import distinct
from marl_comm.core.cuda.on_cpu import CpuStepper
from marl_comm.core.cuda.trial import compare_with_cpu
from marl_comm.core.support.errors import require_extra
from marl_comm.core.support.task_errors import place_of
from marl_comm.core.worlds import Routing, Step


class JoinedWorlds:
    """Steps the worlds of several `BatchEnv`s, one for each run, as one batch [run * env, ...].

    The environments must have been reset, and have the same rules and shapes. They may differ in
    seed, time limit, the values of their params, their curriculum and their channel's faults.
    Each run goes on exactly as its environment would have, but for the last bits of sines and
    logarithms, and for when adaptive levels are dealt.

    On "cuda" or "cuda:N" the arrays are `DeviceArray`s, and on "cpu" they are NumPy's. Either
    way `torch.from_dlpack(array)` shares their memory, and they stay in place for as long as
    this object lives. Only `step` may be captured in a CUDA graph. The other methods wait for
    the card, and for every stream of it.

    The environments stand still meanwhile. `write_back` brings them up to date, and `load` takes
    their state anew, as after their `load_state_dict`.
    """

    moves: Any
    """Write the next moves here: int64 [run * env, agent], or float32 with an axis more."""
    messages: Any
    """And the messages, shaped as for `BatchEnv.step`: int64 words, or float32 vectors. Zeros are
    silence. None without a channel."""
    priorities: Any
    """And the priorities: float32 [run * env, agent]. None unless the channel has a capacity."""
    last: Step
    """What the worlds show. `metrics` keep the last episode that each world finished, so one whose
    "length" is 0 has finished none."""
    origin: Any
    """int32 [run * env, agent, slot]: `last.routing.origin`, but -1 in a world that has ended."""
    summed: Any
    """bool, like `origin`: a jumble has put the sum of the vectors that arrived into the slot."""

    def __init__(
        self, envs: Sequence[BatchEnv], device: str = "cuda", *, trial: bool = True
    ) -> None:
        """Without `trial`, `compare_with_cpu` is left to the caller."""
        self.envs, self.device, first = tuple(envs), device, envs[0]
        index = card_index(device)
        require_portable(first)
        self.spec, self.num_envs = first.spec, first.num_envs * len(envs)
        own = [body.world_arrays(env) for env in envs]
        _require_alike(envs, own)
        if index is None:
            self._stepper: Any = CpuStepper(first)
        else:
            require_extra("cuda", "running worlds on a GPU")
            from marl_comm.core.cuda.on_card import CardStepper

            self._stepper = CardStepper(first, index)
        zeros = self._stepper.zeros
        joined = {
            id(array): zeros((self.num_envs, *array.shape[1:]), array.dtype, of_worlds=True)
            for array in distinct(own[0])
        }
        self._arrays = map_arrays(lambda array: joined[id(array)], own[0])
        self._trouble = zeros((len(envs),), np.int64, of_worlds=False)
        self._expose()
        self.load()
        if trial and not all(env.begun for env in envs):
            raise ValueError("reset every environment before its worlds are joined")
        if trial and index is not None:
            self.compare_with_cpu()

    def compare_with_cpu(self) -> None:
        """Raise `TaskError` unless a copy of the first worlds plays here as it does on the CPU."""
        compare_with_cpu(self.envs[0], lambda twin: JoinedWorlds([twin], self.device, trial=False))

    def step(self, stream: int = 0) -> None:
        """One call in every world: an exchange or a move, as `last.round` says.

        It reads `moves`, `messages` and `priorities`, and clips their real numbers in place. On a
        card it is one launch on `stream`, such as `torch.cuda.current_stream().cuda_stream`, which
        allocates nothing and waits for nothing. So it cannot raise: an action that is out of range
        or not finite is played as 0, and `errors` reports it.
        """
        self._stepper.step(stream)

    def between_rollouts(self) -> dict[int, Exception]:
        """The host's part, due at least every 256 episodes of a world. Returns `errors()`.

        Levels that adapt count the episodes that have ended, and are dealt anew when it is time.
        A curriculum needs nothing, since its starts are on the card.
        """
        if self.envs[0].replay:
            self._note_outcomes()
        return self.errors()

    def errors(self) -> dict[int, Exception]:
        """What has gone wrong since the last look, by run. The other runs are unharmed."""
        troubles = np.array(self._trouble).tolist()
        if any(troubles):
            self._trouble[...] = np.zeros(len(troubles), np.int64)
        return {run: self._error(trouble) for run, trouble in enumerate(troubles) if trouble}

    def write_back(self) -> None:
        """Give each environment its worlds' state, to be saved or to go on alone."""
        if self.envs[0].replay:
            self._note_outcomes()
        own = [leaves(body.world_arrays(env)) for env in self.envs]
        for joined, *arrays in zip(leaves(self._arrays), *own, strict=True):
            for array, part in zip(arrays, self._by_run(joined), strict=True):
                array[...] = part

    def load(self) -> None:
        """Take the environments' state and settings as they now are. The actions become zeros."""
        own = [leaves(body.world_arrays(env)) for env in self.envs]
        for joined, *arrays in zip(leaves(self._arrays), *own, strict=True):
            joined[...] = np.concatenate(arrays, out=np.zeros(joined.shape, joined.dtype))
        self.moves[...] = np.zeros(self.moves.shape, self.moves.dtype)
        self._runs = self._place_constants()
        self._stepper.bind(self._arrays, self._runs, self._trouble)

    def _expose(self) -> None:
        io, wires, said, books = self._arrays
        spec, team = self.spec, (self.num_envs, len(self.spec.agents))
        outbox = said.vectors if spec.channel.vector else said.words
        self.moves, self.origin, self.summed = io.moves, books.origin, books.summed
        self.messages = outbox.reshape(*team, *spec.message_shape) if spec.channel.on else None
        self.priorities = said.priorities if spec.channel.capacity else None
        shown = {f.name for f in dataclasses.fields(Step)}.intersection(io._fields)
        metrics = dict(zip(body.metric_order(self.envs[0]), books.metrics, strict=True))
        links = (wires.origin, wires.fate) if spec.slots else (books.origin, books.summed)
        self.last = Step(
            spec,
            **{name: getattr(io, name) for name in shown},
            round=books.round,
            metrics={name: metrics[name] for name in spec.metrics},
            routing=Routing(*links),
        )

    def _place_constants(self) -> list[body.RunArrays]:
        """Runs share an array where they agree on it, since a task's levels can be large."""
        placed: list[body.RunArrays] = []
        sources = [body.run_arrays(env) for env in self.envs]

        def place(array: np.ndarray, before: Any = None, there: Any = None) -> Any:
            dealt = self.envs[0].replay and array.dtype == sources[0].constants.params.dtype
            if there is not None and not dealt and array.tobytes() == before.tobytes():
                return there
            copy = self._stepper.zeros(array.shape, array.dtype, of_worlds=False)
            copy[...] = array
            return copy

        for run, source in enumerate(sources):
            earlier = (sources[run - 1], placed[-1]) if run else ()
            placed.append(map_arrays(place, source, *earlier))
        return placed

    def _note_outcomes(self) -> None:
        books = self._arrays.books
        counts = self._by_run(books.logged)
        if not (most := counts.max()):
            return
        if most > OUTCOMES:
            raise ValueError(
                f"a world of {self.spec.name} played {most} episodes in one rollout, and its "
                f"adaptive levels can count {OUTCOMES}; use shorter rollouts"
            )
        logs, worlds = self._by_run(books.outcomes), self._by_run(self._arrays.io.worlds)
        for run, env in enumerate(self.envs):
            assert env.replay
            outcomes = logs[run].T[np.arange(OUTCOMES)[:, None] < counts[run]]
            if env.replay.note(outcomes // 2, outcomes % 2, worlds[run][env.replay.pool.field]):
                self._runs[run].constants.params[...] = body.run_arrays(env).constants.params
        books.logged[...] = np.zeros(self.num_envs, np.int64)

    def _by_run(self, joined: Any) -> np.ndarray:
        """On the host, as [run, env, ...]."""
        return np.asarray(joined).reshape(len(self.envs), self.envs[0].num_envs, *joined.shape[1:])

    def _error(self, trouble: int) -> Exception:
        (world, kind), spec = divmod(trouble, TROUBLE_KINDS), self.spec
        if kind == Trouble.RAISED:
            return place_of(self.envs[0].task.rules.step).error(
                f"on the GPU, some rule raised an error in world {world}, or observe wrote past "
                "the end of a view",
                "A GPU gives no message or line; play the task on the CPU to see them.",
            )
        most = {
            Trouble.MOVES: 0 if spec.controls else spec.num_moves,
            Trouble.MESSAGES: 0 if spec.channel.vector else 1 + spec.channel.num_messages,
        }.get(Trouble(kind))
        wanted = f"from 0 to {most - 1}" if most else "finite"
        name = Trouble(kind).name.lower()
        return ValueError(f"{name} must be {wanted}; one in world {world} was not, and played as 0")


def card_index(device: object) -> int | None:
    """None for "cpu", N for "cuda:N", and -1 for "cuda", which is the thread's current card."""
    if not (found := re.fullmatch(r"cpu|cuda(?::(\d{1,4}))?", str(device))):
        raise ValueError(f"device must be 'cpu', 'cuda' or such as 'cuda:1', not {device!r}")
    return None if found[0] == "cpu" else int(found[1] or -1)


def require_portable(env: object) -> None:
    """Refuse, with `ValueError`, the worlds that cannot go to a card."""
    if not isinstance(env, BatchEnv):
        raise ValueError(
            "only the worlds of one compiled task can go to a GPU, and not a mix of tasks or an "
            "outside environment; keep these on the CPU"
        )
    if env.spec.image_shape:
        raise ValueError(
            f"{env.spec.name} shows pixels, which are drawn only on the CPU; "
            "use its vector view, or device='cpu'"
        )


def world_bytes(env: BatchEnv) -> int:
    """The most memory that this environment's worlds and constants take once they are joined."""
    return sum(array.nbytes for array in distinct((body.world_arrays(env), body.run_arrays(env))))


def _require_alike(envs: Sequence[BatchEnv], own: Sequence[body.WorldArrays]) -> None:
    def form(env: BatchEnv, world: body.WorldArrays) -> object:
        run = body.run_arrays(env)
        run = run._replace(constants=run.constants._replace(starts=run.constants.starts[:1]))
        shapes = [(array.dtype, array.shape) for array in leaves((world, run))]
        channel = (env.channel.shape(), env.channel.rounds, bool(env.channel.capacity))
        return body.body_of(env), shapes, channel, env.autoreset

    first = form(envs[0], own[0])
    for run, (env, world) in enumerate(zip(envs, own, strict=True)):
        if form(env, world) != first:
            raise ValueError(
                f"the worlds of run {run} differ from the first run's in their rules or shapes; "
                "join only runs of one task, with the same sizes and kind of channel"
            )
