"""Several tasks as one, for one learner.

Teams, views and moves are padded to the largest. A view starts with which task it is of, the
moves that a task lacks are masked, and the agents that it lacks are inactive.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from marl_comm.core.link import Link
from marl_comm.core.scene import Scene
from marl_comm.core.worlds import Spec, Step, Worlds


def joint_spec(specs: Sequence[Spec]) -> Spec:
    """The spec that holds each of these."""
    names = [spec.name for spec in specs]
    if len(set(names)) < len(names):
        raise ValueError(f"{'+'.join(names)} names a task twice; name each once")
    if len({(spec.controls, spec.image_shape) for spec in specs}) > 1:
        raise ValueError("tasks that train together need one kind of control and of observation")
    agents = max(len(spec.agents) for spec in specs)
    talker = max(specs, key=lambda spec: spec.slots)
    own = [f"{name}/{s.name}" for s in specs for name in dict.fromkeys(("return", s.headline))]
    return Spec(
        name="+".join(names),
        agents=tuple(f"agent_{index}" for index in range(agents)),
        roles=("agent",) * agents,
        teams=(0,) * agents,
        view={"task": len(specs), "own": max(spec.view_size for spec in specs)},
        state_size=len(specs) + max(spec.state_size for spec in specs),
        num_moves=max(spec.num_moves for spec in specs),
        controls=specs[0].controls,
        image_shape=specs[0].image_shape,
        masked=True,
        channel=talker.channel,
        slots=talker.slots,
        metrics=("return", "length", "eased", *own),
    )


def widen_vector(vector: np.ndarray, spec: Spec, joint: Spec) -> np.ndarray:
    """One task's [..., view + inbox] in the joint layout."""
    wide = np.zeros((*vector.shape[:-1], joint.view_size + joint.inbox_size), np.float32)
    wide[..., joint.name.split("+").index(spec.name)] = 1
    wide[..., joint.layout["own"]][..., : spec.view_size] = vector[..., : spec.view_size]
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
    for name in ("image", "final_image", "active", "entered", "reward", "finished"):
        getattr(joint, name)[team] = getattr(step, name)
    for name in ("terminated", "truncated", "ended"):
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


def narrow(
    moves: np.ndarray, messages: np.ndarray | None, spec: Spec
) -> tuple[np.ndarray, np.ndarray | None]:
    """The part of a joint action that one task takes."""
    team = slice(len(spec.agents))
    return moves[:, team], messages[:, team] if spec.channel.on and messages is not None else None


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

    def step(self, moves: np.ndarray, messages: np.ndarray | None = None) -> Step:
        for part, envs in self._parts:
            part.step(*narrow(moves[envs], None if messages is None else messages[envs], part.spec))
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

    def _gather(self) -> Step:
        for part, envs in self._parts:
            widen(part.last, self.last, envs)
        return self.last
