"""Where a team trains: one task, several at once, or somebody else's environment."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from marl_comm.adapters.codec import Codec
from marl_comm.adapters.foreign.given import env_name
from marl_comm.adapters.foreign.names import is_foreign
from marl_comm.baselines.config.files import content_digest
from marl_comm.core.channel import Channel
from marl_comm.core.play.mixing import MixedWorlds, joint_spec
from marl_comm.core.spec import task_spec
from marl_comm.core.support.settings import Settings
from marl_comm.core.task import Task
from marl_comm.core.worlds import Spec, Worlds
from marl_comm.envs import batch_env, full_id, make_task
from marl_comm.envs.registry import task_class


@dataclass(frozen=True)
class EnvConfig:
    """All that it takes to make a run's environment again. `env_config` picks the subclass."""

    task: str
    options: Mapping[str, Any] = field(default_factory=dict)
    channel: Channel = field(default_factory=Channel.off)
    max_cycles: int | None = None

    implied_settings: ClassVar[Mapping[str, Any]] = {}

    @property
    def tasks(self) -> list[str]:
        """The ids in a mix, or the one task."""
        return [self.task]

    @property
    def trust_name(self) -> str | None:
        """What a user must name again before a stored run may import it, if anything."""
        return None

    @property
    def options_class(self) -> type[Settings] | None:
        """What declares the options, if the task is one of ours and has been registered."""
        with contextlib.suppress(ValueError):
            return task_class(self.tasks[0]).Options
        return None

    def make_task(self) -> Task | None:
        """The description of a single task of ours."""
        return None

    def maker(self) -> object:
        """What the task's name stands for now."""
        return [task_class(task) for task in self.tasks]

    def only(self, task: str) -> EnvConfig:
        """One of `tasks`."""
        return self

    def aids(self) -> dict[str, Any]:
        """The training aids that are in use: options that change training, and never scoring."""
        unaided = self.unaided()
        return {n: v for n, v in self.options.items() if n in unaided and v != unaided[n]}

    def unaided(self) -> dict[str, Any]:
        """Each training aid that the task takes, with the value that turns it off."""
        return {}

    def reads_file(self, file: Path) -> bool:
        """Whether this file counts, of a folder that an option names."""
        return not self.options_class or any(task_class(t).reads_file(file) for t in self.tasks)

    def comparable(self, value: Any) -> Any:
        """An option's value, to tell if two are the same: a file counts by what it holds."""
        if isinstance(value, list | tuple):  # a flag can give only a list
            return tuple(map(self.comparable, value))
        return content_digest(value, self.reads_file) if isinstance(value, Path) else value

    def without_aids(self) -> Self:
        """Without any training aid, as a team is scored."""
        return self.changed(**self.unaided())

    def changed(self, **keywords: Any) -> Self:
        """With another `channel`, `max_cycles` or task options."""
        fields = {
            name: keywords.pop(name) for name in ("channel", "max_cycles") if name in keywords
        }
        return replace(self, options={**self.options, **keywords}, **fields)

    def spec(self) -> Spec:
        """The worlds' spec. For our own tasks this compiles nothing."""
        return self._spec

    def spelt_out(self) -> Self:
        """As a new run stores it, so that a later change of default cannot change the run."""
        raise NotImplementedError

    def own_channel(self, words: bool) -> Channel:
        """The channel that the task comes with. With `words`, the learner can use no vectors."""
        raise NotImplementedError

    def worlds(self, num_envs: int, *, autoreset: bool = True) -> Worlds:
        """`num_envs` worlds."""
        raise NotImplementedError

    def parallel_env(self) -> Any:
        """One world, as a PettingZoo parallel environment."""
        raise NotImplementedError

    def codec(self) -> Codec:
        """The spaces of `parallel_env`."""
        return Codec(self.spec(), self._encoding().get("actions"))

    @functools.cached_property
    def _spec(self) -> Spec:
        return self._make_spec()

    def _make_spec(self) -> Spec:
        raise NotImplementedError

    def _encoding(self) -> dict[str, Any]:
        """The plainest encoding rounds a priority, so an agent would not play as it trained."""
        return {"actions": "dict"} if self.channel.capacity else {}

    def _keywords(self) -> dict[str, Any]:
        limit = {} if self.max_cycles is None else {"max_cycles": self.max_cycles}
        return {**self.options, **limit, "channel": self.channel}


class OneTask(EnvConfig):
    """A built-in or a registered task."""

    def make_task(self) -> Task:
        return make_task(self.task, **self.options)

    def spelt_out(self) -> Self:
        return replace(self, options=self.make_task().options.as_dict())

    def own_channel(self, words: bool) -> Channel:
        return self.make_task().channel

    def worlds(self, num_envs: int, *, autoreset: bool = True) -> Worlds:
        return batch_env(self.task, num_envs, autoreset=autoreset, **self._keywords())

    def parallel_env(self) -> Any:
        from marl_comm.adapters.parallel import parallel_env

        return parallel_env(self.task, **self._encoding() | self._keywords())

    def _make_spec(self) -> Spec:
        return task_spec(self.make_task(), self.task, self.channel)

    def unaided(self) -> dict[str, Any]:
        return task_class(self.task).Options.marked("training_aid")


class TaskMix(EnvConfig):
    """Tasks joined by "+", which share their options and, evenly, the worlds."""

    @property
    def tasks(self) -> list[str]:
        return self.task.split("+")

    def only(self, task: str) -> OneTask:
        """A lone agent has nobody to talk to."""
        alone = len(make_task(task, **self.options).roles) == 1
        return OneTask(
            task, self.options, Channel.off() if alone else self.channel, self.max_cycles
        )

    def spelt_out(self) -> Self:
        first, *_ = [self.only(task).spelt_out().options for task in self.tasks]
        return replace(self, options={name: first[name] for name in self.options})

    def own_channel(self, words: bool) -> Channel:
        channels = [self.only(task).own_channel(words) for task in self.tasks]
        return max(channels, key=lambda channel: channel.width)

    def worlds(self, num_envs: int, *, autoreset: bool = True) -> Worlds:
        count = len(self.tasks)
        shares = zip(
            self.tasks, (len(range(n, num_envs, count)) for n in range(count)), strict=True
        )
        return MixedWorlds([self.only(task).worlds(n, autoreset=autoreset) for task, n in shares])

    def _make_spec(self) -> Spec:
        return joint_spec([self.only(task).spec() for task in self.tasks])

    def unaided(self) -> dict[str, Any]:
        first = OneTask(self.tasks[0]).unaided()
        return {name: value for name, value in first.items() if name in self.options}


class ForeignEnv(EnvConfig):
    """Somebody else's PettingZoo or Gymnasium environment."""

    implied_settings = {"normalise": True}  # their readings come in any units

    @property
    def trust_name(self) -> str:
        return self.task

    @property
    def options_class(self) -> None:
        return None

    def maker(self) -> object:
        from marl_comm.adapters.foreign.loading import load_factory

        factory = load_factory(self.task)
        return getattr(factory, "func", factory)

    def spelt_out(self) -> Self:
        return self

    def own_channel(self, words: bool) -> Channel:
        return Channel(symbols=4) if words else Channel(vector=4)

    def worlds(self, num_envs: int, *, autoreset: bool = True) -> Worlds:
        from marl_comm.adapters.foreign import foreign_worlds

        return foreign_worlds(self.task, num_envs, autoreset=autoreset, **self._keywords())

    def parallel_env(self) -> Any:
        from marl_comm.adapters.foreign import foreign_env

        return foreign_env(self.task, **self._encoding() | self._keywords())

    def codec(self) -> Codec:
        return self.parallel_env().codec

    def _make_spec(self) -> Spec:
        return self.worlds(1).spec


def env_config(task: str, *fields: Any, **named: Any) -> EnvConfig:
    """The config for a name that `full_name` gave."""
    kind = ForeignEnv if is_foreign(task) else TaskMix if "+" in task else OneTask
    return kind(task, *fields, **named)


def full_name(task: Any) -> str:
    """With each id's version spelt out. Several tasks are joined by "+"."""
    task = env_name(task)
    return task if is_foreign(task) else "+".join(map(full_id, task.split("+")))
