"""Several tasks as one, for one learner.

Teams, views and moves are padded to the largest. A view starts with which task it is of, the
moves that a task lacks are masked, and the agents that it lacks are inactive.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from marl_comm.core.link.state import Link
from marl_comm.core.scene import Scene
from marl_comm.core.worlds import ROUND, Spec, Step, Worlds


def joint_spec(specs: Sequence[Spec]) -> Spec:
    """The spec that holds each of these."""
    names = [spec.name for spec in specs]
    if len(set(names)) < len(names):
        raise ValueError(f"{'+'.join(names)} names a task twice; name each once")
    if len({(spec.controls, spec.image_shape) for spec in specs}) > 1:
        raise ValueError("tasks that train together need one kind of control and of observation")
    for spec in specs:
        if spec.largest_team < len(spec.agents):
            raise ValueError(f"{spec.name} has several teams; train it apart from other tasks")
    ways = [(c.rounds, c.addressed, c.capacity) for spec in specs if (c := spec.channel).on]
    if len(set(ways)) > 1:
        raise ValueError("tasks that train together need the same rounds, addressed and capacity")
    agents = max(len(spec.agents) for spec in specs)
    talker = max(specs, key=lambda spec: spec.slots)
    own = [f"{name}/{s.name}" for s in specs for name in dict.fromkeys(("return", s.headline))]
    view = {"task": len(specs), "own": max(spec.world_view_size for spec in specs)}
    return Spec(
        name="+".join(names),
        agents=tuple(f"agent_{index}" for index in range(agents)),
        roles=("agent",) * agents,
        teams=(0,) * agents,
        view=view | {ROUND: talker.round_size} if talker.round_size else view,
        state_size=len(specs) + max(spec.state_size for spec in specs),
        num_moves=max(spec.num_moves for spec in specs),
        controls=specs[0].controls,
        image_shape=specs[0].image_shape,
        masked=True,
        trips=all(spec.trips for spec in specs),
        channel=talker.channel,
        slots=talker.slots,
        listed=any(spec.listed for spec in specs),
        metrics=("return", "length", "eased", *own),
    )


def widen_vector(vector: np.ndarray, spec: Spec, joint: Spec) -> np.ndarray:
    """One task's [..., view + inbox] in the joint layout."""
    wide = np.zeros((*vector.shape[:-1], joint.view_size + joint.inbox_size), np.float32)
    wide[..., joint.name.split("+").index(spec.name)] = 1
    seen = spec.world_view_size
    wide[..., joint.layout["own"]][..., :seen] = vector[..., :seen]
    if spec.round_size:
        wide[..., joint.layout[ROUND]] = vector[..., spec.layout[ROUND]]
    elif joint.round_size:
        wide[..., joint.world_view_size] = 1
    wide[..., joint.layout["inbox"]][..., : spec.inbox_size] = vector[..., spec.view_size :]
    return wide


def widen_mask(mask: np.ndarray, joint: Spec) -> np.ndarray:
    """One task's [..., move] in the joint layout."""
    return np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(0, joint.num_moves - mask.shape[-1])])


def widen(step: Step, joint: Step, envs: slice = slice(None)) -> None:
    """Write one task's step into its worlds of a joint one."""
    spec, team = step.spec, (envs, slice(len(step.spec.agents)))
    tasks = joint.spec.name.split("+")
    joint.active[envs] = False
    for name in ("image", "final_image", "active", "entered", "reward", "finished", "cut"):
        getattr(joint, name)[team] = getattr(step, name)
    for name in ("terminated", "truncated", "ended", "round"):
        getattr(joint, name)[envs] = getattr(step, name)
    for name in ("vector", "final_vector"):
        getattr(joint, name)[team] = widen_vector(getattr(step, name), spec, joint.spec)
    for name in ("state", "final_state"):
        getattr(joint, name)[envs, tasks.index(spec.name)] = 1
        getattr(joint, name)[envs, len(tasks) : len(tasks) + spec.state_size] = getattr(step, name)
    for name in ("mask", "final_mask"):
        getattr(joint, name)[team] = widen_mask(getattr(step, name), joint.spec)
    for wide, own in zip(joint.routing, step.routing, strict=True):
        wide[(*team, slice(spec.slots))] = own
    for name, values in joint.metrics.items():
        absent = 0 if name == "eased" else np.nan
        values[envs] = step.metrics.get(name.removesuffix(f"/{spec.name}"), absent)


def narrow(spec: Spec, moves: Any, messages: Any = None, priorities: Any = None) -> Any:
    """The part of a joint `Action` that one task takes."""
    team = np.s_[:, : len(spec.agents)]
    moves = None if moves is None else moves[team]
    if messages is None or not spec.channel.on:
        messages = None
    else:
        messages = messages[team][:, :, : spec.addresses] if spec.addresses else messages[team]
    if priorities is None or not spec.channel.capacity:
        return moves, messages
    return moves, messages, priorities[team]


class MixedWorlds:
    """The worlds of several tasks, one after another."""

    def __init__(self, parts: Sequence[Worlds]) -> None:
        self.spec = joint_spec([part.spec for part in parts])
        edges = [0, *accumulate(part.num_envs for part in parts)]
        self._parts = list(zip(parts, (slice(*edge) for edge in pairwise(edges)), strict=True))
        self.num_envs = edges[-1]
        self.last = Step.blank(self.spec, self.num_envs)
        self.link = Link(self.last, slots=self.spec.slots)  # only holds the parts' records

    def reset(self, seed: int | None = None) -> Step:
        for part, _ in self._parts:
            part.reset(seed)
        return self._gather()

    def step(self, moves: Any, messages: Any = None, priorities: Any = None) -> Step:
        exchanging = self.link.exchanging
        for part, envs in self._parts:
            if part.spec.channel.on or not exchanging:
                own = (None if a is None else a[envs] for a in (moves, messages, priorities))
                part.step(*narrow(part.spec, *own))
        return self._gather()

    def scene(self, env: int = 0, agent: int | None = None) -> Scene:
        part, envs = next(entry for entry in self._parts if env < entry[1].stop)
        return part.scene(env - envs.start, agent)

    def state_dict(self) -> dict[str, np.ndarray]:
        states = [(part.spec.name, part.state_dict()) for part, _ in self._parts]
        return {f"{task}:{name}": array for task, state in states for name, array in state.items()}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        for part, _ in self._parts:
            prefix = f"{part.spec.name}:"
            part.load_state_dict({n.removeprefix(prefix): array for n, array in state.items()})
        self._gather()

    def close(self) -> None:
        for part, _ in self._parts:
            part.close()

    def _gather(self) -> Step:
        for part, envs in self._parts:
            widen(part.last, self.last, envs)
        call = max(int(part.last.round[0]) for part, _ in self._parts)
        for part, envs in self._parts:
            if call and not part.spec.channel.on:
                self._wait(envs, len(part.spec.agents), call)
        return self.last

    def _wait(self, envs: slice, agents: int, call: int) -> None:
        """Show the worlds of a task with no channel as standing still through an exchange."""
        step = self.last
        step.clear_results(envs)
        step.entered[envs], step.round[envs] = False, call
        step.vector[envs, :agents, self.spec.layout[ROUND]] = np.eye(self.spec.round_size)[call]
