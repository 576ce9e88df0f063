"""The problem that a run is set: the task and its options, who hears whom, and with what faults.

The task and the user decide it. A start on the same task brings its own, since its weights are for
that. A method can only ask for the fields in `ASKABLE`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from marl_comm.baselines.config.catalog import ASKABLE, SHAPE
from marl_comm.baselines.config.environment import EnvConfig, env_config
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.config.saved import FindPartners, Partner, SavedTeam, TeamRef
from marl_comm.baselines.config.sources import BASELINE, PARTNER, START, TASK, USERS, Layers
from marl_comm.core.channel import Channel
from marl_comm.core.play.partners import by_seat
from marl_comm.core.support.errors import whole_number

# The faults that act on one kind of message only, and what that kind is called.
_NEEDS = {"flip": "symbols", "noise": "vector", "bits": "vector"}
_KINDS = {"symbols": "words", "vector": "vectors"}


@dataclass(frozen=True)
class Experiment:
    """All but the shape of a message, which a method has yet to choose."""

    env: EnvConfig  # with no channel yet
    options: Layers  # those that are not the task's defaults
    links: Layers  # the channel's fields, but for its shape
    partners: dict[str, tuple[Partner, ...]]
    sources: dict[str, str]

    @property
    def has_rounds(self) -> bool:
        """Whether agents that talk do so before they move."""
        return bool(self.links.values.get("rounds"))

    def carrying(self, shape: Layers, algo: str) -> tuple[Channel, dict[str, str]]:
        """The channel for messages of this shape, and its fields' sources."""
        fields = Layers(shape.values | self.links.values, shape.sources | self.links.sources)
        if not (kind := next((kind for kind in _KINDS if shape.values.get(kind)), None)):
            fields.drop([name for name, source in fields.sources.items() if source not in USERS])
        for fault, needs in _NEEDS.items():
            unasked = fields.values.get(fault) and fields.sources[fault] not in USERS
            if unasked and kind not in (None, needs):
                raise ValueError(
                    f"the experiment has channel.{fault} = {fields.values[fault]}, which acts only "
                    f"on {_KINDS[needs]}, so {algo}'s {_KINDS[kind]} would escape it; pass "
                    f"--channel.{needs} N, or --channel.{fault} "
                    f"{str(getattr(Channel, fault)).lower()} to do without"
                )
        return Channel(**fields.values), fields.flat_sources("channel.")


def resolve_experiment(
    request: Request,
    task: str,
    start: SavedTeam | None,
    asks: Mapping[str, Any],
    find: FindPartners,
) -> Experiment:
    """`asks` are the baseline's."""
    earlier = start.env if start and start.env.task == task else None
    options, limit = _options(request, task, earlier), Layers()
    if earlier and earlier.max_cycles is not None:
        limit.lay({"max_cycles": earlier.max_cycles}, START)
    if request.max_cycles is not None:
        limit.lay({"max_cycles": whole_number("max_cycles", request.max_cycles, 1)}, request.source)
    env = env_config(task, options.values, **limit.values).spelt_out()
    partners = seated(request.partner, env, find)

    given, links = request.channel_fields(), Layers()
    own = _own_links(env, given, settled=bool(request.silent or earlier))
    if earlier:
        theirs = {name: getattr(earlier.channel, name) for name in own} | _links(earlier.channel)
        links.lay(theirs, lambda name: TASK if own.get(name) == theirs[name] else START)
    else:
        if team := start or first_trained(partners):
            links.lay(_askable(team.env.channel), START if start else PARTNER)
        else:
            links.lay(_served(env, asks), BASELINE)
        links.lay(own, TASK)
    mine = {name: value for name, value in given.items() if name not in SHAPE}
    links.lay(mine, lambda name: request.source(f"channel.{name}"))

    sources = limit.sources | options.flat_sources("task.")
    sources |= {f"partner.{agent}": request.source("partner") for agent in partners}
    return Experiment(env, options, links, partners, sources)


def seated(
    given: Mapping[str, Any], env: EnvConfig, find: FindPartners
) -> dict[str, tuple[Partner, ...]]:
    """Who may fill each agent's seat, from the user's names of agents, roles and teams."""
    if not given:
        return {}
    if len(env.tasks) > 1:
        raise ValueError("the tasks of a mix have different agents, so it takes no partner")
    spec = env.spec()
    pools = {spec.agents[seat]: pool for seat, pool in by_seat(spec, given).items()}
    return {agent: tuple(find(pool, agent)) for agent, pool in pools.items()}


def first_trained(partners: Mapping[str, tuple[Partner, ...]]) -> SavedTeam | None:
    """The partner whose way of talking a run takes on."""
    refs = (one for pool in partners.values() for one in pool if isinstance(one, TeamRef))
    return next((ref.load() for ref in refs), None)


def yielding(env: EnvConfig, options: Layers) -> list[str]:
    """The training aids that would override an option that the user has given."""
    if (kind := env.options_class) is None:
        return []
    asked = {name for name, source in options.sources.items() if source in USERS}
    return [name for name in kind.docs() if name not in asked and kind.yields_to(name) in asked]


def _options(request: Request, task: str, earlier: EnvConfig | None) -> Layers:
    options, bare = Layers(), env_config(task)
    if earlier:
        theirs, kind = earlier.options, bare.options_class
        usual = {name for name in theirs if kind and getattr(kind, name, None) == theirs[name]}
        options.lay(theirs, lambda name: TASK if name in usual else START)
    options.lay(request.options, lambda name: request.source(f"task.{name}"))
    options.drop(yielding(bare, options))
    return options


def _own_links(env: EnvConfig, given: Mapping[str, Any], settled: bool) -> dict[str, Any]:
    """The tasks of a mix share a channel, so they must agree on whatever the user leaves open."""
    channels = {task: env.only(task).own_channel(words=False) for task in env.tasks}
    (first, links), *others = [(t, _links(c)) for t, c in channels.items() if c.on] or [("", {})]
    for task, theirs in () if settled else others:
        for name in sorted((links.keys() | theirs.keys()) - given.keys()):
            if links.get(name) != theirs.get(name):
                raise ValueError(
                    f"{first} and {task} differ in their channels' {name}, and a mix has one "
                    f"channel; choose its value with --channel.{name}"
                )
    return links


def _links(channel: Channel) -> dict[str, Any]:
    return {name: value for name, value in channel.changed().items() if name not in SHAPE}


def _served(env: EnvConfig, asks: Mapping[str, Any]) -> dict[str, Any]:
    """What a baseline asks for, less what the rules of a task cannot serve."""
    tasks = [env.only(task).make_task() for task in env.tasks] if asks else []
    return {n: v for n, v in asks.items() if not any(t and n in t.refuses for t in tasks)}


def _askable(channel: Channel) -> dict[str, Any]:
    return {name: value for name, value in channel.changed().items() if name in ASKABLE}
