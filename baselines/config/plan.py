"""From what a user asks for to a full, checked plan of a run. Imports no torch."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from marl_comm.baselines.config.catalog import Preset, preset_for
from marl_comm.baselines.config.environment import EnvConfig, full_name, is_foreign
from marl_comm.baselines.config.files import read_toml
from marl_comm.baselines.config.settings import CONFIGS, Config, RuntimeConfig
from marl_comm.baselines.config.validate import validate
from marl_comm.core.channel import Channel
from marl_comm.core.errors import unknown, whole_number
from marl_comm.envs import make_task

_FOREIGN_CHANNEL = Channel(vector=4)
# Foreign environments step slowly.
_FOREIGN_SETTINGS: dict[str, Any] = {"num_envs": 32, "steps": 200_000, "eval_episodes": 32}


@dataclass(frozen=True)
class Plan:
    """All that decides a run's result."""

    env: EnvConfig
    algo: str
    config: Config
    seed: int

    def flat(self) -> dict[str, Any]:
        """Every value, by the name of its flag."""
        env = self.env
        return (
            {"task": env.task, "algo": self.algo, "seed": self.seed}
            | {"max_cycles": env.max_cycles}
            | {f"task.{name}": value for name, value in env.options.items()}
            | {f"channel.{name}": value for name, value in env.channel.as_dict().items()}
            | self.config.as_dict()
        )


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a user has asked for. What is left out comes from the preset, or from the run."""

    task: str | None = None
    algo: str | None = None
    seed: int | None = None
    silent: bool = False
    max_cycles: int | None = None
    channel: Channel | Mapping[str, Any] = field(default_factory=dict)  # whole, or changes
    options: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("channel", "options", "settings"):
            if not isinstance(value := getattr(self, name), Mapping | Channel):
                raise TypeError(f"{name} must be a table of names and values, not {value!r}")
        if not isinstance(self.silent, bool):
            raise TypeError(f"silent must be true or false, not {self.silent!r}")

    @classmethod
    def from_file(cls, path: Path | str) -> Request:
        """A TOML file with this class's fields as its keys."""
        table = read_toml(path)
        if "grid" in table or any(isinstance(value, list) for value in table.values()):
            raise ValueError(f"{path} has lists of values, so it is for `marl-comm sweep`")
        try:
            return cls.from_table(table)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Request:
        """A file's keys and tables. TOML has no None, so in a table "none" stands for it."""
        cls.check_keys(table)
        fields = dict(table)
        for key, values in table.items():
            if isinstance(values, dict):
                fields[key] = {n: None if v == "none" else v for n, v in values.items()}
        return cls(**fields)

    @classmethod
    def check_keys(cls, table: Mapping[str, Any]) -> None:
        """Refuse a key of a file that is unknown, or in the wrong place."""
        names = [f.name for f in dataclasses.fields(cls)]
        for key, value in table.items():
            inner = list(value) if key == "settings" and isinstance(value, dict) else []
            for name in RuntimeConfig.docs().keys() & {key, *inner}:
                raise ValueError(f"{name} is of the machine, not the run; give it as a flag")
            for name in set(names) & set(inner):
                raise ValueError(f"{name} is not a setting; move it above [settings]")
            if any(key in kind.docs() for kind in CONFIGS.values()):
                raise ValueError(f"{key} is a setting; move it under [settings]")
            if key not in names:
                raise ValueError(unknown("key", key, names))

    def over(self, base: Request) -> Request:
        """This request, with its gaps filled from `base`."""
        given = {n: v for n, v in vars(self).items() if v is not None and v is not False}
        for name in ("channel", "options", "settings"):
            mine, theirs = getattr(self, name), getattr(base, name)
            if isinstance(mine, Mapping):
                whole = isinstance(theirs, Channel)
                given[name] = theirs.adjusted(**mine) if whole else {**theirs, **mine}
        if self.silent and not self.channel:
            given["channel"] = {}
        return replace(base, **given)


def make_plan(request: Request) -> Plan:
    """The plan for a request, or a refusal with the reason. Compiles and writes nothing."""
    if request.task is None:
        raise ValueError("name a task to train on; `marl-comm list` shows them")
    task, algo = full_name(request.task), "mappo" if request.algo is None else request.algo
    preset = preset_for(algo, task)
    seed = whole_number("seed", 0 if request.seed is None else request.seed, 0)
    if seed >= 2**63:
        raise ValueError(f"seed must be below 2**63, not {seed}")
    if request.max_cycles is not None:
        whole_number("max_cycles", request.max_cycles, 1)
    env = EnvConfig(task, {**preset.options, **request.options}, max_cycles=request.max_cycles)
    env = replace(env, options=_all_options(env))
    env = replace(env, channel=_channel(request, env, preset, algo))
    config = _config(request.settings, preset, env)
    validate(env, config, algo)
    return Plan(env, algo, config, seed)


def check_agrees(request: Request, plan: Plan, folder: Path) -> None:
    """Refuse a request that contradicts the plan of the run that it would resume."""
    env = plan.env
    stored = Request(
        task=env.task,
        algo=plan.algo,
        seed=plan.seed,
        max_cycles=env.max_cycles,
        channel=Channel.off() if request.silent else env.channel,
        options=env.options,
        settings=plan.config.as_dict(),
    )
    named = {"task": request.task and full_name(request.task), "algo": request.algo}
    had = plan.flat()
    differing = {name: value for name, value in named.items() if value not in (None, had[name])}
    for name, value in (differing or make_plan(request.over(stored)).flat()).items():
        if _content(value) != _content(had.get(name)):
            raise ValueError(
                f"the run in {folder} has {name} = {had.get(name)}, not {value}; resume "
                "without changing it, or train into another folder"
            )


def _content(value: Any) -> Any:
    """A file counts by what it holds, since a run keeps a copy of its own."""
    return value.read_bytes() if isinstance(value, Path) else value


def _all_options(env: EnvConfig) -> Mapping[str, Any]:
    """With defaults spelt out, so that a later change of default cannot change a stored run."""
    if is_foreign(env.task):
        return env.options
    each = [make_task(task, **env.options).options.as_dict() for task in env.tasks]
    return each[0] if len(each) == 1 else {name: each[0][name] for name in env.options}


def _channel(request: Request, env: EnvConfig, preset: Preset, algo: str) -> Channel:
    given = request.channel
    if not isinstance(given, Channel):
        if request.silent and given:
            raise ValueError("silent turns the channel off, so it takes no channel fields")
        given = Channel.off() if request.silent else _usual_channel(env, preset).adjusted(**given)
    if given.on and request.silent:
        raise ValueError("silent turns the channel off, so it takes no channel")
    if given.on and preset.channel == "off":
        raise ValueError(f"{algo} sends no messages; drop the channel, or choose mappo or a3c3")
    return given


def _usual_channel(env: EnvConfig, preset: Preset) -> Channel:
    teams = env.spec().teams
    if preset.channel == "off" or len(set(teams)) == len(teams):
        return Channel.off()
    if not isinstance(preset.channel, str):
        return Channel(**preset.channel)
    if is_foreign(env.task):
        return Channel(symbols=4) if preset.settings["update"] == "dqn" else _FOREIGN_CHANNEL
    channels = [make_task(task, **env.options).channel for task in env.tasks]
    return max(channels, key=lambda channel: channel.width)


def _config(given: Mapping[str, Any], preset: Preset, env: EnvConfig) -> Config:
    update = given.get("update", preset.settings["update"])
    if not isinstance(update, str) or update not in CONFIGS:
        raise ValueError(unknown("update", update, CONFIGS))
    kind, channel = CONFIGS[update], env.channel
    for name in given.keys() - kind.docs().keys():
        if others := [other for other in CONFIGS if name in CONFIGS[other].docs()]:
            raise ValueError(
                f"setting {name} is for the {' or '.join(others)} update, not {update}"
            )
    usual = preset.settings | (_FOREIGN_SETTINGS if is_foreign(env.task) else {})
    # No gradient says whether to speak at all, so where that matters it is learned as an action.
    matters = channel.cost or channel.budget is not None or channel.symbols == 1
    if matters and "critic" in kind.docs():
        usual["gate"] = True
    return kind(**{name: value for name, value in usual.items() if name in kind.docs()} | {**given})
