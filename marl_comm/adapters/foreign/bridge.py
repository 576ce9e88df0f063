"""Copies of a foreign environment behind one `Step` and one `Link`."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from marl_comm.adapters.foreign.env_copy import EnvCopy, Outcome
from marl_comm.adapters.foreign.image_codec import read_numbers, write_image
from marl_comm.adapters.foreign.infos import POSITION, read_position
from marl_comm.adapters.foreign.probe import THUMBNAIL, EnvProbe
from marl_comm.core.batch import restore_arrays
from marl_comm.core.link.state import Link
from marl_comm.core.worlds import Step

_LARGEST = np.finfo(np.float32).max

_log = logging.getLogger("marl_comm")


class Bridge:
    """Plays the copies, writes what they show into `last`, and carries their messages."""

    def __init__(self, envs: list[EnvCopy], probe: EnvProbe, *, autoreset: bool) -> None:
        self.envs, self.probe, self._autoreset = envs, probe, autoreset
        self.last = Step.blank(probe.spec, len(envs), autoreset)
        channel = probe.spec.channel
        self.link = Link(
            self.last, slots=channel.nearest or probe.spec.slots, nearest=bool(channel.nearest)
        )
        self.steps = np.zeros(len(envs), np.int64)  # of each copy's episode
        self.max_cycles: int | None = None
        self.only_finite = False  # whether a learner is to read the observations
        self._state_has_failed = False

    def begin(self, env: int, seed: int | None, options: Any = None) -> None:
        """Reset one copy. The end flags are left alone."""
        self.envs[env].reset(seed, options)
        self.show(env)
        self.last.active[env] = self.last.entered[env] = self._present(env)
        self.link.clear(slice(env, env + 1))
        self.steps[env] = 0
        self._place(env, ~self.last.active[env])

    def step(self, actions: Mapping[int, dict[Any, Any]]) -> list[Outcome]:
        """Move each copy that `actions` names, with its agents' own actions, after `link.take`."""
        step, talking = self.last, self.link.channel.on
        if talking:
            self.link.send()
        step.reward[:] = 0
        outcomes = [self._move(env, own) for env, own in actions.items()]
        if talking:
            self.link.deliver()
        step.active &= ~step.cut | step.ended[:, None]
        if self._autoreset and (last := step.ended | step.cut.any(1)).any():
            step.final_vector[last], step.final_image[last] = step.vector[last], step.image[last]
            step.final_state[last], step.final_mask[last] = step.state[last], step.mask[last]
        return outcomes

    def show(self, env: int) -> None:
        """Write one copy's views, masks and state. Inboxes and absent agents get zeros."""
        step, spec, copy = self.last, self.probe.spec, self.envs[env]
        step.vector[env], step.image[env], step.mask[env] = 0, 0, False
        for index, seat in enumerate(self.probe.seats):
            allowed = None
            if seat.agent in copy.obs:
                frame, numbers = seat.see(copy)
                if len(numbers) > (
                    spec.image_numbers if spec.image_shape else spec.world_view_size
                ):
                    raise ValueError(
                        f"{seat.agent}'s observation has {len(numbers)} numbers, and its space "
                        f"{spaces.flatdim(seat.view)}; correct {spec.name}'s observation_space"
                    )
                if self.only_finite and not np.abs(numbers).max(initial=0) <= _LARGEST:
                    numbers = self._finite(copy, seat.agent, numbers)
                if spec.image_shape:
                    write_image(spec, step.image[env, index], frame, numbers)
                else:
                    step.vector[env, index, : len(numbers)] = numbers
                allowed = seat.allowed(copy)
            # A mask that allows nothing, as for an agent that is done, would leave no policy.
            usable = allowed is not None and allowed.any()
            step.mask[env, index, : spaces.flatdim(seat.move)] = allowed if usable else True
        step.state[env] = np.ravel(self._state(env))

    def arrays(self) -> dict[str, np.ndarray]:
        """All that changes, but for the copies themselves."""
        return self.last.arrays() | self.link.arrays() | {"steps": self.steps}

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.envs, self.probe, self._autoreset, self.max_cycles, self.arrays())

    def _move(self, env: int, actions: dict[Any, Any]) -> Outcome:
        step, copy = self.last, self.envs[env]
        acted, mask = step.active[env].copy(), step.mask[env].copy()
        outcome = copy.step(actions)
        self.show(env)
        self.steps[env] += 1
        present = self._present(env)
        stopped = self._row(outcome.terminated).astype(bool)
        timed_out = self._row(outcome.truncated).astype(bool)
        # One who goes without a flag has finished, unless the whole episode goes with it.
        finished = acted & (stopped | ~present & ~timed_out & present.any())
        if self.max_cycles is not None and self.steps[env] >= self.max_cycles:
            present[:] = False
        ended, cut = not present.any(), acted & ~present & ~finished
        step.terminated[env] = ended and stopped[acted].all()
        step.truncated[env], step.ended[env] = ended and not step.terminated[env], ended
        step.finished[env], step.cut[env] = step.terminated[env] | finished, cut
        for index in np.flatnonzero(cut).tolist():
            allowed = self.probe.seats[index].allowed(copy)
            if allowed is None or not allowed.any():
                step.mask[env, index] = mask[index]
        # Those who are cut stay until they have their last inbox, for a value to bootstrap from.
        step.active[env], step.entered[env] = acted if ended else present | cut, present & ~acted
        step.reward[env] = self._row(outcome.rewards) - self.link.wires.charge[env]
        self._place(env, acted & ~present)
        return outcome

    def _finite(self, copy: EnvCopy, agent: Any, numbers: np.ndarray) -> np.ndarray:
        """Nothing is read of an agent that the rules have stopped, as after a blow-up."""
        if agent not in copy.agents and agent not in copy.timed_out:
            return np.zeros_like(numbers)
        worst = numbers[~(np.abs(numbers) <= _LARGEST)][0]
        raise ValueError(
            f"{agent}'s observation holds {worst}, which no network can read; "
            f"clip {self.probe.spec.name}'s observations to finite float32 numbers"
        )

    def _place(self, env: int, leaving: np.ndarray) -> None:
        """Tell the link where the agents are."""
        spec, wires, copy = self.probe.spec, self.link.wires, self.envs[env]
        if not (spec.channel.radius or spec.channel.nearest):
            return
        for index in np.flatnonzero(self.last.active[env]).tolist():
            agent = self.probe.seats[index].agent
            # An agent's last info often holds only its results.
            if not leaving[index] or POSITION in copy.infos.get(agent, ()):
                wires.position[env, index] = read_position(copy.infos, agent, spec.name)

    def _state(self, env: int) -> np.ndarray:
        spec = self.probe.spec
        if self.probe.own_state:
            return self._own_state(env)
        if spec.image_shape is None:
            return self.last.vector[env, :, : spec.world_view_size]
        rows, columns = (np.linspace(0, n - 1, THUMBNAIL).astype(int) for n in spec.image_shape)
        images = self.last.image[env]
        samples = images[:, rows[:, None], columns, : spec.frame_channels] / 255
        numbers = [read_numbers(spec, image) for image in images]
        return np.hstack([samples.reshape(len(images), -1), numbers])

    def _own_state(self, env: int) -> np.ndarray:
        """Some have no state once an agent has left, as multiwalker. The last one then stands."""
        copy = self.envs[env]
        try:
            if (state := copy.env.state()) is None:
                raise TypeError("it gave None")
            if self.only_finite and not np.abs(state).max() <= _LARGEST:
                raise ValueError("it is not finite")
            return np.reshape(state, self.probe.spec.state_size)
        except Exception as error:
            if copy.agents and not self._state_has_failed:
                self._state_has_failed = True
                message = "%s's state() failed in mid-episode (%s); critics get the last good one."
                _log.warning(message, self.probe.spec.name, error)
            return self.last.state[env]

    def _present(self, env: int) -> np.ndarray:
        agents = set(self.envs[env].agents)
        present = [seat.agent in agents for seat in self.probe.seats]
        if sum(present) < len(agents):
            stranger = min(map(str, agents - {seat.agent for seat in self.probe.seats}))
            raise ValueError(
                f"{stranger} has joined {self.probe.spec.name}, but is not among its "
                "possible_agents; list every agent there from the start"
            )
        return np.array(present)

    def _row(self, by_agent: Mapping[Any, Any]) -> np.ndarray:
        return np.array([by_agent.get(seat.agent, 0) for seat in self.probe.seats])


def _rebuild(
    envs: list[EnvCopy],
    probe: EnvProbe,
    autoreset: bool,
    max_cycles: int | None,
    saved: Mapping[str, np.ndarray],
) -> Bridge:
    """A link's compiled functions cannot be copied, so a copy of a bridge makes its own."""
    bridge = Bridge(envs, probe, autoreset=autoreset)
    bridge.max_cycles = max_cycles
    restore_arrays(bridge.arrays(), saved)
    return bridge
