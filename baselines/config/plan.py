"""From a request to a full, checked plan of a run: first its experiment, and then its method."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from marl_comm.baselines.config import experiment, method
from marl_comm.baselines.config.catalog import baseline
from marl_comm.baselines.config.compose import make_config
from marl_comm.baselines.config.draft import DEFAULT, FILE, START, TASK, Draft
from marl_comm.baselines.config.environment import EnvConfig, env_config, full_name
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.config.validate import validate
from marl_comm.core.channel import Channel
from marl_comm.core.support.errors import whole_number
from marl_comm.core.support.settings import validated


@dataclass(frozen=True)
class Plan:
    """All that decides a run's result."""

    env: EnvConfig
    algo: str
    config: Config
    seed: int
    init: SavedTeam | None = None
    partners: Mapping[str, tuple[Partner, ...]] = field(default_factory=dict)  # by agent
    sources: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """Where each value of `flat` came from. Runs before format 3 did not keep this."""
    preset: str = field(default="task", compare=False)  # or "none", or "plain"

    def flat(self) -> dict[str, Any]:
        """Every value, by the name of its flag."""
        return (
            {"task": self.env.task, "algo": self.algo, "seed": self.seed}
            | _flat_env(self.env)
            | {"init": self.init}
            | {f"partner.{agent}": pool for agent, pool in self.partners.items()}
            | self.config.as_dict()
        )

    def trained_partners(self) -> set[SavedTeam]:
        """The saved teams that play some of its agents."""
        return {
            one for pool in self.partners.values() for one in pool if isinstance(one, SavedTeam)
        }

    def saved_teams(self) -> list[SavedTeam]:
        """Its start and its trained partners, in that order."""
        pools = [self.init], *self.partners.values()
        return [one for pool in pools for one in pool if isinstance(one, SavedTeam)]

    def with_sources(self, known: Mapping[str, str]) -> Plan:
        """With these sources. The other values are the task's own, or defaults."""
        of_task = _flat_env(self.env).keys() - {f"channel.{name}" for name in Channel.docs()}
        sources = {n: known.get(n, TASK if n in of_task else DEFAULT) for n in self.flat()}
        return replace(self, sources=sources)


@dataclass(frozen=True)
class SavedTeam:
    """Another run's team, to start from or to play beside. Its weights tell it from others."""

    digest: str
    name: str = field(compare=False)  # as the user gave it
    read: Callable[[], tuple[Plan, Mapping[str, Any]]] = field(compare=False, repr=False)
    """Gives its plan, and its state: the actors' "weights", and any "learner", such as a critic."""

    @functools.cached_property
    def plan(self) -> Plan:
        """That of its own run. A copy within another run keeps no seed, start or partners."""
        return self.read()[0]

    @property
    def state(self) -> Mapping[str, Any]:
        """Read anew each time, since it may be large."""
        return self.read()[1]

    @property
    def channel(self) -> Channel:
        """The one that it trained on."""
        return self.plan.env.channel

    def __str__(self) -> str:
        return f"{self.name} ({self.digest[:6]})"


Partner = SavedTeam | str  # or "scripted" or "random"
FindPartners = Callable[[Sequence[Any], str], Sequence[Partner]]  # from their names, for an agent


def make_plan(request: Request, find: FindPartners = lambda pool, _: pool) -> Plan:
    """The plan, or a refusal with the reason. `init` must have been found already."""
    start = request.init.plan if request.init else None
    if request.task is None and start is None:
        raise ValueError("name a task to train on; `marl-comm list` shows them")
    task = start.env.task if start and request.task is None else full_name(request.task)
    algo = request.algo if request.algo is not None else start.algo if start else "mappo"
    seed = whole_number("seed", 0 if request.seed is None else request.seed, 0)
    if seed >= 2**63:
        raise ValueError(f"seed must be below 2**63, not {seed}")
    baseline(algo)  # refuses an unknown name

    draft = Draft(request, algo, start, env_config(task))
    experiment.choose_task(draft)
    experiment.choose_partners(draft, find)
    experiment.choose_channel_rules(draft)
    method.choose_message(draft)
    method.choose_aids(draft)
    config = method.choose_settings(draft)
    validate(draft.env, config, draft.partners)

    named = [n for n in ("task", "algo", "seed", "init") if getattr(request, n) is not None]
    sources = dict.fromkeys(("task", "algo") if start else (), START) | draft.sources
    sources |= {name: request.source(name) for name in named} | draft.settings.sources
    for table, part in (("task", draft.options), ("channel", draft.channel)):
        sources |= {f"{table}.{name}": source for name, source in part.sources.items()}
    plan = Plan(draft.env, algo, config, seed, request.init, draft.partners)
    return replace(plan, preset=request.preset or "task").with_sources(sources)


def check_agrees(
    request: Request, plan: Plan, folder: Path, find: FindPartners = lambda pool, _: pool
) -> None:
    """Refuse a request that contradicts the plan of the run that it would resume."""
    had, env = plan.flat() | {"preset": plan.preset}, plan.env

    def compare(asked: Mapping[str, Any]) -> None:
        for name, value in asked.items():
            form = env.comparable if name.startswith("task.") else lambda value: value
            if form(value) != form(had.get(name)):
                raise ValueError(
                    f"the run in {folder} has {name} = {as_flag(had.get(name))}, not "
                    f"{as_flag(value)}; resume without changing it, or train into another folder"
                )

    named = {n: getattr(request, n) for n in ("algo", "seed", "init", "preset", "max_cycles")}
    named = {"task": request.task and full_name(request.task)} | named
    compare({name: value for name, value in named.items() if value is not None})
    if request.options:  # an option that the task gained since has its default in both
        had |= {f"task.{name}": value for name, value in env.spelt_out().options.items()}
        options = replace(env, options={**env.options, **request.options}).spelt_out().options
        compare({f"task.{name}": options[name] for name in request.options})
    channel = (Channel.off() if request.silent else env.channel).adjusted(
        **request.channel_fields()
    )
    compare({f"channel.{name}": value for name, value in channel.as_dict().items()})
    pools = experiment.partners_by_agent(request.partner, env, find)
    compare({f"partner.{agent}": pool or None for agent, pool in pools.items()})
    if "steps" in request.settings:  # by itself, since it may lie below an earlier end
        compare({"steps": validated(Config, "steps", request.settings["steps"])})
    optional = {n: v for n, v in request.optional.items() if n != "message_head"}
    compare(make_config(request.settings, plan.config.as_dict() | optional).as_dict())
    if request.from_config:
        _check_still_in_config(request, plan, folder)


def _check_still_in_config(request: Request, plan: Plan, folder: Path) -> None:
    """Deleting a line of the file asks for another run, as changing it does."""
    named = request.named()
    for name, value in plan.flat().items():
        key = "partner" if name.startswith("partner.") else name
        if plan.sources.get(name) == FILE and key not in named:
            raise ValueError(
                f"the run in {folder} has {name} = {as_flag(value)} from a config file, and this "
                "one leaves that out; put it back, or train into another folder"
            )


def _flat_env(env: EnvConfig) -> dict[str, Any]:
    return (
        {"max_cycles": env.max_cycles}
        | {f"task.{name}": value for name, value in env.options.items()}
        | {f"channel.{name}": value for name, value in env.channel.as_dict().items()}
    )


def as_flag(value: Any) -> str:
    """A value of a plan, as a flag takes it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_flag, value))}]"
    return str(value).lower() if isinstance(value, bool | None) else str(value)
