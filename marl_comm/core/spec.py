"""Fitting a channel to a task, and refusing the pairs that mean nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from marl_comm.core.channel import MAX_ADDRESSED_TEAM, Channel
from marl_comm.core.support.errors import MAX_AGENTS
from marl_comm.core.support.task_errors import is_users
from marl_comm.core.task import Task
from marl_comm.core.worlds import ROUND, Spec


def task_spec(task: Task, name: str, channel: Channel | None = None) -> Spec:
    """The spec of `task` on `channel`, or on its own. Compiles nothing."""
    if is_users(type(task)):
        from marl_comm.core.checking.declaration import check_declaration  # which imports Numba

        check_declaration(task, name)
    if len(task.roles) > MAX_AGENTS:
        raise ValueError(f"{len(task.roles):,} agents are over the limit of {MAX_AGENTS:,}")
    if channel is None:
        channel = task.channel
    elif not isinstance(channel, Channel):
        raise TypeError(f"channel must be a Channel, such as Channel(symbols=4), not {channel!r}")
    eased = ("eased",) if task.options.curriculum else ()
    labels = (0,) * len(task.roles) if task.teams is None else task.teams
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    teams = tuple(numbers[label] for label in labels)
    spec = Spec(
        name=name,
        agents=task.agents,
        roles=task.roles,
        teams=teams,
        view=dict(task.view),
        state_size=task.state_size,
        num_moves=len(task.moves),
        controls=0 if task.controls is None else task.controls.shape[1],
        image_shape=task.image_shape,
        masked=task.masked,
        trips=task.trips,
        bound=task.bound,
        metrics=(
            "return",
            "length",
            *team_returns(task.agents, task.roles, teams),
            *task.metrics,
            *eased,
        ),
        headline=task.headline,
        lower_is_better=task.lower_is_better,
        ticks=task.ticks,
        step_seconds=task.step_seconds,
    )
    _check_fit(task, name, channel)
    return with_channel(spec, channel, listed_slots(task, channel))


def team_returns(agents: Sequence[str], roles: Sequence[str], teams: Sequence[int]) -> list[str]:
    """A metric for each of several teams, named by its roles; by its agents, for a shared role."""
    if not any(teams):
        return []
    spans = Counter(role for role, _ in set(zip(roles, teams, strict=True)))
    names: list[dict[str, None]] = [{} for _ in set(teams)]
    for agent, role, team in zip(agents, roles, teams, strict=True):
        names[team][role if spans[role] == 1 else agent] = None
    return [f"return/{'+'.join(members)}" for members in names]


def listed_slots(task: Task, channel: Channel) -> int | None:
    """How many each agent can hear, where the rules or distances say whom."""
    return task.slots or channel.nearest or task.nearest


def with_channel(spec: Spec, channel: Channel, slots: int | None = None) -> Spec:
    """A spec that has no channel, with one. By default an agent has a slot for each team-mate."""
    if not channel.on:
        return spec
    name, view, team = spec.name, dict(spec.view), spec.largest_team
    if team == 1:
        agents = "one agent" if len(spec.agents) == 1 else "one agent in each team"
        raise ValueError(f"{name} has {agents}, so nobody could hear it; use Channel.off()")
    if channel.addressed and team > MAX_ADDRESSED_TEAM:
        raise ValueError(
            f"addressed messages are for teams of at most {MAX_ADDRESSED_TEAM}, and {name} has "
            f"one of {team:,}; remove addressed, or use fewer agents"
        )
    if channel.rounds:
        if ROUND in view:
            raise ValueError(
                f"a channel with rounds adds {ROUND!r} to the view, and {name} has a part of "
                "that name; rename the part"
            )
        view[ROUND] = channel.calls
    count = 1 if channel.topology == "exponential" else slots or team - 1
    return replace(spec, view=view, channel=channel, slots=count, listed=bool(slots))


def _check_fit(task: Task, name: str, channel: Channel) -> None:
    for field in channel.changed():
        if reason := task.refuses.get(field):
            raise ValueError(f"in {name}, {reason}; remove the channel's {field}")
    for field in ("radius", "nearest"):
        if getattr(channel, field) and not task.has_positions:
            raise ValueError(
                f"the agents of {name} have no positions; remove the channel's {field}"
            )
    if channel.nearest and task.slots:
        raise ValueError(f"the rules of {name} say who hears whom; remove the channel's nearest")
