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
        self._state_has_failed = False

    def begin(self, env: int, seed: int | None, options: Any = None) -> None:
        """Reset one copy. The end flags are left alone."""
        self.envs[env].reset(seed, options)
        self.show(env)
        self.last.active[env] = self.last.entered[env] = self._present(env)
        self.link.clear(slice(env, env + 1))
        self.steps[env] = 0
        self._place(env)

    def clear_results(self) -> None:
        """Zero the rewards and the end flags of every copy."""
        step = self.last
        for array in (step.reward, step.finished, step.terminated, step.truncated, step.ended):
            array[:] = 0

    def step(self, actions: Mapping[int, dict[Any, Any]]) -> list[Outcome]:
        """Move each copy that `actions` names, with its agents' own actions, after `link.take`."""
        talking = self.link.channel.on
        if talking:
            self.link.send()
        self.last.reward[:] = 0
        outcomes = [self._move(env, own) for env, own in actions.items()]
        if talking:
            self.link.deliver()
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
        outcome = self.envs[env].step(actions)
        self.show(env)
        self.steps[env] += 1
        step, acted, present = self.last, self.last.active[env].copy(), self._present(env)
        if self.envs[env].is_over(outcome):
            present[:] = False
        elif self.max_cycles is not None and self.steps[env] >= self.max_cycles:
            outcome.truncated.update(dict.fromkeys(self.envs[env].agents, True))
            present[:] = False
        stopped = self._row(outcome.terminated).astype(bool)
        ended = not present.any()
        step.terminated[env] = ended and stopped[acted].all()
        step.truncated[env], step.ended[env] = ended and not step.terminated[env], ended
        step.finished[env] = step.terminated[env] | acted & (stopped if ended else ~present)
        # Those who play to the end still get their last inbox, for a value to bootstrap from.
        step.active[env], step.entered[env] = acted if ended else present, present & ~acted
        step.reward[env] = self._row(outcome.rewards) - self.link.wires.charge[env]
        self._place(env)
        return outcome

    def _place(self, env: int) -> None:
        """Tell the link where the agents are."""
        spec, wires, copy = self.probe.spec, self.link.wires, self.envs[env]
        if not (spec.channel.radius or spec.channel.nearest):
            return
        active, ended = self.last.active[env], self.last.ended[env] and self.steps[env]
        for index, seat in enumerate(self.probe.seats):
            # The last infos of an episode often hold only its results.
            if active[index] and (not ended or POSITION in copy.infos.get(seat.agent, ())):
                wires.position[env, index] = read_position(copy.infos, seat.agent, spec.name)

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
        copy = self.envs[env].env
        try:
            return np.reshape(copy.state(), self.probe.spec.state_size)
        except Exception as error:
            if copy.agents and not self._state_has_failed:
                self._state_has_failed = True
                message = "%s's state() failed in mid-episode (%s); critics get the last good one."
                _log.warning(message, self.probe.spec.name, error)
            return self.last.state[env]

    def _present(self, env: int) -> np.ndarray:
        agents = set(self.envs[env].agents)
        return np.array([seat.agent in agents for seat in self.probe.seats])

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
