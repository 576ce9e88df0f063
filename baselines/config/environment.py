"""Where a team trains: one task, several at once, or somebody else's environment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from marl_comm.core.channel import Channel
from marl_comm.core.spec import task_spec
from marl_comm.core.worlds import Spec, Worlds
from marl_comm.envs import batch_env, full_id, make_task


def is_foreign(task: str) -> bool:
    """Whether this names a function that makes a PettingZoo environment, as "module:function"."""
    return ":" in task


def full_name(task: str) -> str:
    """With each id's version spelt out. Several tasks are joined by "+"."""
    if not isinstance(task, str):
        raise TypeError(f"a task is text, such as 'geo_guide-v0', not {task!r}")
    return task if is_foreign(task) else "+".join(map(full_id, task.split("+")))


@dataclass(frozen=True)
class EnvConfig:
    """All that it takes to make a run's environment again."""

    task: str
    options: Mapping[str, Any] = field(default_factory=dict)  # for several tasks: those they share
    channel: Channel = field(default_factory=Channel.off)
    max_cycles: int | None = None

    @property
    def tasks(self) -> list[str]:
        """The ids in a mix, or the one task."""
        return [self.task] if is_foreign(self.task) else self.task.split("+")

    def only(self, task: str) -> EnvConfig:
        """One task of a mix. A lone agent has nobody to talk to."""
        alone = len(make_task(task, **self.options).roles) == 1
        return replace(self, task=task, channel=Channel.off() if alone else self.channel)

    def true_starts(self) -> EnvConfig:
        """Without the curriculum."""
        eased = not is_foreign(self.task) and "curriculum" in self.options
        return replace(self, options={**self.options, "curriculum": 0.0}) if eased else self

    def changed(self, **keywords: Any) -> EnvConfig:
        """With another `channel`, `max_cycles` or task options."""
        own = {name: keywords.pop(name) for name in ("channel", "max_cycles") if name in keywords}
        return replace(self, options={**self.options, **keywords}, **own)

    def spec(self) -> Spec:
        """The worlds' spec. For our own tasks this compiles nothing."""
        if is_foreign(self.task):
            return self.worlds(1).spec
        if len(self.tasks) > 1:
            from marl_comm.core.mixing import joint_spec

            return joint_spec([self.only(task).spec() for task in self.tasks])
        return task_spec(make_task(self.task, **self.options), self.task, self.channel)

    def worlds(self, num_envs: int, *, autoreset: bool = True) -> Worlds:
        """`num_envs` worlds; in a mix, shared evenly between the tasks."""
        if len(self.tasks) > 1:
            from marl_comm.core.mixing import MixedWorlds

            count = len(self.tasks)
            shares = [len(range(index, num_envs, count)) for index in range(count)]
            parts = zip(self.tasks, shares, strict=True)
            return MixedWorlds([self.only(t).worlds(n, autoreset=autoreset) for t, n in parts])
        if is_foreign(self.task):
            from marl_comm.adapters.foreign import foreign_worlds

            return foreign_worlds(self.task, num_envs, autoreset=autoreset, **self._keywords())
        return batch_env(self.task, num_envs, autoreset=autoreset, **self._keywords())

    def parallel_env(self) -> Any:
        """One world, as a PettingZoo parallel environment."""
        from marl_comm.adapters.foreign import foreign_env
        from marl_comm.adapters.parallel import parallel_env

        make: Any = foreign_env if is_foreign(self.task) else parallel_env
        return make(self.task, **self._keywords())

    def _keywords(self) -> dict[str, Any]:
        limit = {} if self.max_cycles is None else {"max_cycles": self.max_cycles}
        return {**self.options, **limit, "channel": self.channel}
