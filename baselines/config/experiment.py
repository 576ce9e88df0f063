"""The problem that a run is set: the task and its options, partners, and the channel's rules.

The task and the user decide it. A start on the same task brings its own, since its weights are for
that. A method can only ask for the fields in `ASKABLE`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from marl_comm.baselines.config.catalog import ASKABLE, SHAPE, baseline
from marl_comm.baselines.config.draft import BASELINE, PARTNER, START, TASK, USERS, Draft
from marl_comm.baselines.config.environment import EnvConfig, env_config
from marl_comm.baselines.config.settings import Config
from marl_comm.core.channel import Channel
from marl_comm.core.play.bystanders import unheard_seats
from marl_comm.core.play.partners import by_seat, seats_of
from marl_comm.core.support.errors import whole_number
from marl_comm.core.support.settings import validated
from marl_comm.core.support.wording import entry

if TYPE_CHECKING:
    from marl_comm.baselines.config.plan import FindPartners, Partner, Plan

_NOBODY = (None, "none", [None], ["none"])


def choose_task(draft: Draft) -> None:
    """Its options and time limit."""
    request, options, limit = draft.request, draft.options, None
    if start := draft.same_task:
        theirs, kind, limit = start.env.options, draft.env.options_class, start.env.max_cycles
        usual = {name for name in theirs if kind and getattr(kind, name, None) == theirs[name]}
        options.set(theirs, lambda name: TASK if name in usual else START)
    options.set(request.options, lambda name: request.source(f"task.{name}"))
    options.drop(yielding_aids(draft))
    if request.max_cycles is not None:
        limit = whole_number("max_cycles", request.max_cycles, 1)
        draft.sources["max_cycles"] = request.source("max_cycles")
    elif limit is not None:
        draft.sources["max_cycles"] = START
    draft.env = env_config(draft.env.task, dict(options.values), max_cycles=limit).spelt_out()


def yielding_aids(draft: Draft) -> list[str]:
    """The training aids that would override an option that the user has given."""
    if (kind := draft.env.options_class) is None:
        return []
    asked = {name for name, source in draft.options.sources.items() if source in USERS}
    return [name for name in kind.docs() if name not in asked and kind.yields_to(name) in asked]


def choose_partners(draft: Draft, find: FindPartners) -> None:
    """Those that the user names and, for other agents, those that the start trained beside."""
    given = partners_by_agent(draft.request.partner, draft.env, find)
    pools = given | _partners_of_start(draft, given)
    agents = draft.env.spec().agents if pools else ()
    draft.partners = {agent: pools[agent] for agent in agents if pools.get(agent)}
    source = draft.request.source("partner")
    draft.sources |= {f"partner.{agent}": source if agent in given else START for agent in pools}


def partners_by_agent(
    given: Mapping[str, Any], env: EnvConfig, find: FindPartners
) -> dict[str, tuple[Partner, ...]]:
    """From the user's names of agents, roles and teams. For "none", an agent has no partners."""
    if not given:
        return {}
    if len(env.tasks) > 1 and any(pool not in _NOBODY for pool in given.values()):
        raise ValueError("the tasks of a mix have different agents, so it takes no partner")
    pools = {env.spec().agents[slot]: pool for slot, pool in by_seat(env.spec(), given).items()}
    return {a: () if pool in _NOBODY else tuple(find(pool, a)) for a, pool in pools.items()}


def _partners_of_start(draft: Draft, given: Mapping[str, Any]) -> dict[str, tuple[Partner, ...]]:
    """An agent that partners played has a network that never learned, so they play on."""
    if not (start := draft.start) or not start.partners:
        return {}
    spec, pools = draft.env.spec(), dict(start.partners)
    if draft.same_task:  # a role that partners played alone may have gained agents
        before = start.env.spec()
        for agent, role in zip(spec.agents, spec.roles, strict=True):
            peers = [a for a, r in zip(before.agents, before.roles, strict=True) if r == role]
            if peers and all(peer in start.partners for peer in peers):
                pools.setdefault(agent, start.partners[peers[0]])
    pools = {agent: pools[agent] for agent in spec.agents if agent in pools and agent not in given}
    freeze: Any = validated(Config, "freeze", draft.request.settings.get("freeze", ()))
    frozen = {spec.agents[slot] for who in freeze for slot in seats_of(spec, who)}
    if {*pools, *frozen, *filter(given.get, given)} == set(spec.agents):
        # Nobody else could learn, so the run is meant to train these agents from scratch.
        pools = {agent: pool for agent, pool in pools.items() if agent in frozen}
    if pools and not draft.same_task:
        agent, name = next(iter(pools)), draft.request.init.name
        raise ValueError(
            f"partners played {agent} in {name}, which trained on another task; keep them with "
            f"{entry('partner', agent, name)}, or train {agent} with "
            f"{entry('partner', agent, 'none')}"
        )
    return pools


def first_trained(draft: Draft) -> Plan | None:
    """The partner whose way of talking a run takes on. Silent opponents do not silence it."""
    if not draft.partners:
        return None
    pools = by_seat(draft.env.spec(), draft.partners)
    unheard = unheard_seats(draft.env.spec(), pools)
    teams = ((slot, x) for slot, pool in pools.items() for x in pool if not isinstance(x, str))
    return next((x.plan for slot, x in teams if slot not in unheard or x.channel.on), None)


def choose_channel_rules(draft: Draft) -> None:
    """Who hears whom, how often and with what faults: all of a channel but a message's shape."""
    request, channel, env = draft.request, draft.channel, draft.env
    given = {name: value for name, value in request.channel_fields().items() if name not in SHAPE}
    of_task = _rules_of_task(env, given, settled=bool(request.silent or draft.same_task))
    if start := draft.same_task:
        theirs = {n: getattr(start.env.channel, n) for n in of_task} | _rules(start.env.channel)
        channel.set(theirs, lambda name: TASK if of_task.get(name) == theirs[name] else START)
    else:
        if team := draft.start or first_trained(draft):
            asked = {n: value for n, value in team.env.channel.changed().items() if n in ASKABLE}
            channel.set(asked, START if draft.start else PARTNER)
        else:
            channel.set(_served(env, baseline(draft.algo).asks), BASELINE)
        channel.set(of_task, TASK)
    channel.set(given, lambda name: request.source(f"channel.{name}"))


def _rules_of_task(env: EnvConfig, given: Mapping[str, Any], settled: bool) -> dict[str, Any]:
    """The tasks of a mix share a channel, so they must agree on whatever the user leaves open."""
    channels = {task: env.only(task).own_channel(words=False) for task in env.tasks}
    (first, rules), *others = [(t, _rules(c)) for t, c in channels.items() if c.on] or [("", {})]
    for task, theirs in () if settled else others:
        for name in sorted((rules.keys() | theirs.keys()) - given.keys()):
            if rules.get(name) != theirs.get(name):
                raise ValueError(
                    f"{first} and {task} differ in their channels' {name}, and a mix has one "
                    f"channel; choose its value with {entry('channel', name)}"
                )
    return rules


def _rules(channel: Channel) -> dict[str, Any]:
    return {name: value for name, value in channel.changed().items() if name not in SHAPE}


def _served(env: EnvConfig, asks: Mapping[str, Any]) -> dict[str, Any]:
    """What a baseline asks for, less what the rules of a task cannot serve."""
    tasks = [env.only(task).make_task() for task in env.tasks] if asks else []
    return {n: v for n, v in asks.items() if not any(t and n in t.refuses for t in tasks)}
