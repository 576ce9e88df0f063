"""A circular replay that stores each frame once, and builds stacks and n-step returns on demand."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from marl_comm.core.support.errors import require_memory

Arrays = dict[str, np.ndarray]
SEEN = ("frame", "inbox", "mask", "previous", "hidden")  # what an actor reads, if it is stored


class Transitions(NamedTuple):
    """Sampled steps, as [sample, agent, ...]."""

    now: Arrays  # every field, with "frame" stacked
    later: Arrays  # the `SEEN` fields, up to n steps on
    reward: np.ndarray  # discounted, until then
    discount: np.ndarray  # on the value of `later`; 0 where the rules ended the agent's part


class Sequences(NamedTuple):
    """Sampled runs of steps, for agents with a memory, as [time, sample, ...]."""

    steps: Arrays  # every field, of each run and the n steps after it
    later: np.ndarray  # the time in `steps` to bootstrap from, for each step of a run
    truncated: np.ndarray  # bool: where that is an episode's last observation instead
    finals: Arrays  # the `SEEN` fields of those, as [truncated, agent, ...]
    reward: np.ndarray  # as in `Transitions`
    discount: np.ndarray


class Replay:
    """The last `length` steps of every world.

    A step has the fields `SEEN`, "entered", "reward" and "finished", each [env, agent, ...],
    "ended" [env], and any others. Steps are numbered from the first ever added.
    """

    def __init__(
        self, length: int, stack: int, n_step: int, gamma: float, shared: bool = False
    ) -> None:
        """Where rewards are `shared`, an agent that leaves still gets those of its team."""
        self.length, self.stack, self.n_step, self.gamma = length, stack, n_step, gamma
        self.added, self._shared = 0, shared
        self.fields: Arrays = {}
        # The sight after a truncated step, which the next row cannot hold: by (step, env).
        self.finals: dict[tuple[int, int], Arrays] = {}

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        held = [self.fields, *self.finals.values()]
        return sum(array.nbytes for arrays in held for array in arrays.values())

    @property
    def usable(self) -> range:
        """The steps whose stack and whose n next steps are all still, or already, held."""
        first = self.added - self.length + self.stack - 1 if self.added > self.length else 0
        return range(first, self.added - self.n_step)

    @property
    def _seen(self) -> list[str]:
        return [name for name in SEEN if name in self.fields]

    def add(self, step: Mapping[str, np.ndarray], finals: Mapping[int, Arrays]) -> None:
        """Add one step of every world. `finals` has the `SEEN` fields of each that was cut."""
        if not self.fields:
            size = self.length * sum(array.nbytes for array in step.values())
            require_memory(size, "the replay", "lower replay_size")
            self.fields = {n: np.zeros((self.length, *a.shape), a.dtype) for n, a in step.items()}
            self._cut = np.zeros_like(self.fields["ended"])  # where there is one of `finals`
        for name, array in step.items():
            self.fields[name][self.added % self.length] = array
        self._cut[self.added % self.length] = False
        self._cut[self.added % self.length, list(finals)] = True
        for env, final in finals.items():
            self.finals[self.added, env] = {name: final[name].copy() for name in self._seen}
        self.added += 1
        while self.finals and (oldest := next(iter(self.finals)))[0] < self.added - self.length:
            del self.finals[oldest]

    def sample(
        self,
        rng: np.random.Generator,
        count: int,
        envs: int | None = None,
        rank: int = 0,
        workers: int = 1,
    ) -> Transitions:
        """Steps drawn uniformly from the usable ones.

        Workers all draw the same, from all their `envs`, and each keeps those of its own worlds.
        One that gets none has a step in which nobody is active.
        """
        steps, worlds, idle = self._draw(rng, count, 1, envs, rank, workers)
        sample = self.transitions(steps, worlds)
        if idle:
            sample.now["active"][:] = False
        return sample

    def sample_sequences(
        self,
        rng: np.random.Generator,
        count: int,
        length: int,
        envs: int | None = None,
        rank: int = 0,
        workers: int = 1,
    ) -> Sequences:
        """As `sample`, with runs of `length` steps. A run may pass from one episode to the next."""
        starts, worlds, idle = self._draw(rng, count, length, envs, rank, workers)
        steps, worlds = np.broadcast_arrays(
            starts + np.arange(length + self.n_step)[:, None], worlds
        )
        rows = self._rows(steps, worlds, self.fields)
        if idle:
            rows["active"][:] = False
        steps, worlds = steps[:length], worlds[:length]
        reward, discount, last, going = self._returns(steps, worlds)
        truncated = self._cut[last % self.length, worlds]
        finals = self._after(last[truncated], worlds[truncated], going[truncated])
        return Sequences(rows, last + 1 - starts, truncated, finals, reward, discount)

    def transitions(self, steps: np.ndarray, envs: np.ndarray) -> Transitions:
        """These steps of these worlds."""
        reward, discount, last, going = self._returns(steps, envs)
        now = self._rows(steps, envs, self.fields)
        return Transitions(now, self._after(last, envs, going), reward, discount)

    def _draw(
        self,
        rng: np.random.Generator,
        count: int,
        length: int,
        envs: int | None,
        rank: int,
        workers: int,
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """This worker's first steps and worlds, and whether they only stand in for none."""
        steps = rng.integers(self.usable.start, self.usable.stop - length + 1, count)
        drawn = rng.integers(0, envs or self.fields["ended"].shape[1], count)
        if (mine := drawn % workers == rank).any():
            return steps[mine], drawn[mine] // workers, False
        return steps[:1], np.zeros(1, np.int64), True

    def _returns(self, steps: np.ndarray, envs: np.ndarray) -> tuple[np.ndarray, ...]:
        """The n-step reward and discount, its last step, and whether the next row follows on."""
        reward = np.zeros_like(self._at("reward", steps, envs))
        discount = np.ones_like(reward)
        last, going = steps.copy(), np.ones(steps.shape, bool)
        for ahead in range(self.n_step):
            last[going] = steps[going] + ahead
            weight = discount.max(-1, keepdims=True) if self._shared else discount
            reward[going] += (weight * self._at("reward", last, envs))[going]
            discount[going] *= self.gamma * ~self._at("finished", last, envs)[going]
            going &= ~(self._at("ended", last, envs) | self._cut[last % self.length, envs])
        return reward, discount, last, going

    def _rows(self, steps: np.ndarray, envs: np.ndarray, names: Iterable[str]) -> Arrays:
        rows = {name: self._at(name, steps, envs) for name in names if name != "frame"}
        return rows | {"frame": self._stacked(steps, envs)}

    def _after(self, last: np.ndarray, envs: np.ndarray, going: np.ndarray) -> Arrays:
        """What was seen after these steps."""
        later = self._rows(last + 1, envs, self._seen)
        for sample in np.flatnonzero(~going):
            if final := self.finals.get((last[sample], envs[sample])):
                before = self._stacked(last[[sample]], envs[[sample]])[0]
                frame = np.concatenate(
                    [before[..., final["frame"].shape[-1] :], final["frame"]], -1
                )
                for name, array in (final | {"frame": frame}).items():
                    later[name][sample] = array
        return later

    def state_dict(self) -> dict[str, Any]:
        finals = list(self.finals.values())
        return {
            "added": self.added,
            "fields": {name: array[: self.added] for name, array in self.fields.items()},
            "final_places": np.array(list(self.finals), np.int64),
            "finals": {name: np.array([final[name] for final in finals]) for name in self._seen},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        for name, saved in state["fields"].items():
            self.fields[name] = np.zeros((self.length, *saved.shape[1:]), saved.dtype)
            self.fields[name][: len(saved)] = saved
        self._cut = np.zeros_like(self.fields.get("ended", False))
        for index, (step, env) in enumerate(state["final_places"].tolist()):
            self._cut[step % self.length, env] = True
            self.finals[step, env] = {name: rows[index] for name, rows in state["finals"].items()}

    def _at(self, name: str, steps: np.ndarray, envs: np.ndarray) -> np.ndarray:
        return self.fields[name][steps % self.length, envs]

    def _stacked(self, steps: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """The frames up to each step, oldest first, with zeros from before an agent entered."""
        frames = [self._at("frame", steps, envs)]
        before_entry = self._at("entered", steps, envs)
        for back in range(1, self.stack):
            frames.insert(0, self._at("frame", steps - back, envs))
            frames[0][before_entry] = 0
            before_entry |= self._at("entered", steps - back, envs)
        return np.concatenate(frames, -1)


def redistributed(states: Sequence[Mapping[str, Any]], workers: int) -> list[dict[str, Any]]:
    """The `state_dict`s of some workers' replays, as those of another number of workers."""
    fields = {}
    for name, first in states[0]["fields"].items():
        envs = sum(state["fields"][name].shape[1] for state in states)
        fields[name] = np.empty((len(first), envs, *first.shape[2:]), first.dtype)
        for rank, state in enumerate(states):
            fields[name][:, rank :: len(states)] = state["fields"][name]
    finals = {
        (step, env * len(states) + rank): {n: rows[index] for n, rows in state["finals"].items()}
        for rank, state in enumerate(states)
        for index, (step, env) in enumerate(state["final_places"].tolist())
    }
    replays = [Replay(0, 0, 0, 0) for _ in range(workers)]
    for rank, replay in enumerate(replays):
        replay.added = states[0]["added"]
        replay.fields = {name: array[:, rank::workers] for name, array in fields.items()}
    for step, env in sorted(finals):
        replays[env % workers].finals[step, env // workers] = finals[step, env]
    return [replay.state_dict() for replay in replays]
