"""Copies of a foreign environment behind one `Step` and one `Link`."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_comm.adapters.foreign.survey import THUMBNAIL, Survey, all_done
from marl_comm.core.batch import restore_arrays
from marl_comm.core.link import Link
from marl_comm.core.worlds import Step

_log = logging.getLogger("marl_comm")


class Outcome(NamedTuple):
    """What a parallel environment's `step` returns, each by agent."""

    obs: dict[Any, Any]
    rewards: dict[Any, Any]
    terminated: dict[Any, bool]
    truncated: dict[Any, bool]
    infos: dict[Any, Any]


class Bridge:
    """Plays the copies, writes what they show into `last`, and carries their messages."""

    def __init__(self, envs: list[ParallelEnv], survey: Survey, *, autoreset: bool) -> None:
        self.envs, self.survey, self._autoreset = envs, survey, autoreset
        self.last = Step.blank(survey.spec, len(envs), autoreset)
        self.link = Link(self.last, slots=survey.spec.slots)
        self.steps = np.zeros(len(envs), np.int64)  # of each copy's episode
        self.max_cycles: int | None = None
        self._state_has_failed = False

    def begin(self, env: int, seed: int | None, options: Any = None) -> tuple[Any, Any]:
        """Reset one copy, and return its observations and infos. The end flags are left alone."""
        obs, infos = self.envs[env].reset(seed=seed, options=options)
        self.show(env, obs, infos)
        self.last.active[env] = self.last.entered[env] = self._present(env)
        self.link.clear(slice(env, env + 1))
        self.steps[env] = 0
        return obs, infos

    def clear_results(self) -> None:
        """Zero the rewards and the end flags of every copy."""
        step = self.last
        for array in (step.reward, step.finished, step.terminated, step.truncated, step.ended):
            array[:] = 0

    def step(self, actions: Mapping[int, dict[Any, Any]], messages: Any) -> list[Outcome]:
        """Move each copy that `actions` names, with its agents' own actions."""
        talking = self.link.channel.on
        self.link.take(messages)
        if talking:
            self.link.send()
        self.last.reward[:] = 0
        outcomes = [self._move(env, own) for env, own in actions.items()]
        if talking:
            self.link.deliver()
        return outcomes

    def show(self, env: int, obs: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        """Write one copy's views, masks and state. Inboxes and absent agents get zeros."""
        step, spec = self.last, self.survey.spec
        step.vector[env], step.image[env], step.mask[env] = 0, 0, False
        for index, seat in enumerate(self.survey.seats):
            allowed = None
            if seat.agent in obs:
                seen = seat.see(obs[seat.agent])
                if not spec.image_shape and len(seen) > spec.view_size:
                    raise ValueError(
                        f"{seat.agent}'s observation has {len(seen)} numbers, and its space "
                        f"{spaces.flatdim(seat.view)}; correct {spec.name}'s observation_space"
                    )
                (step.image if spec.image_shape else step.vector)[env, index, : len(seen)] = seen
                allowed = seat.allowed(obs[seat.agent], infos.get(seat.agent, {}))
            # A mask that allows nothing, as for an agent that is done, would leave no policy.
            usable = allowed is not None and allowed.any()
            step.mask[env, index, : spaces.flatdim(seat.move)] = allowed if usable else True
        step.state[env] = np.ravel(self._state(env))

    def arrays(self) -> dict[str, np.ndarray]:
        """All that changes, but for the copies themselves."""
        return self.last.arrays() | self.link.arrays() | {"steps": self.steps}

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.envs, self.survey, self._autoreset, self.max_cycles, self.arrays())

    def _move(self, env: int, actions: dict[Any, Any]) -> Outcome:
        outcome = Outcome(*map(dict, self.envs[env].step(actions)))
        self.show(env, outcome.obs, outcome.infos)
        self.steps[env] += 1
        step, acted, present = self.last, self.last.active[env].copy(), self._present(env)
        if all_done(self.envs[env], outcome.terminated, outcome.truncated):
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
        return outcome

    def _state(self, env: int) -> np.ndarray:
        spec = self.survey.spec
        if self.survey.own_state:
            return self._own_state(env)
        if spec.image_shape is None:
            return self.last.vector[env, :, : spec.view_size]
        rows, columns = (np.linspace(0, n - 1, THUMBNAIL).astype(int) for n in spec.image_shape)
        return self.last.image[env][:, rows[:, None], columns] / 255

    def _own_state(self, env: int) -> np.ndarray:
        """Some have no state once an agent has left, as multiwalker. The last one then stands."""
        copy = self.envs[env]
        try:
            return np.reshape(copy.state(), self.survey.spec.state_size)
        except Exception as error:
            if copy.agents and not self._state_has_failed:
                self._state_has_failed = True
                message = "%s's state() failed in mid-episode (%s); critics get the last good one."
                _log.warning(message, self.survey.spec.name, error)
            return self.last.state[env]

    def _present(self, env: int) -> np.ndarray:
        agents = set(self.envs[env].agents)
        return np.array([seat.agent in agents for seat in self.survey.seats])

    def _row(self, by_agent: Mapping[Any, Any]) -> np.ndarray:
        return np.hstack([by_agent.get(seat.agent, 0) for seat in self.survey.seats])


def _rebuild(
    envs: list[ParallelEnv],
    survey: Survey,
    autoreset: bool,
    max_cycles: int | None,
    saved: Mapping[str, np.ndarray],
) -> Bridge:
    """A link's compiled functions cannot be copied, so a copy of a bridge makes its own."""
    bridge = Bridge(envs, survey, autoreset=autoreset)
    bridge.max_cycles = max_cycles
    restore_arrays(bridge.arrays(), saved)
    return bridge
