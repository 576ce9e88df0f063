"""Fitting a channel to a task, and refusing the pairs that mean nothing."""

from marl_comm.core.channel import Channel
from marl_comm.core.errors import MAX_AGENTS
from marl_comm.core.mistakes import is_users
from marl_comm.core.task import Task
from marl_comm.core.worlds import Spec


def task_spec(task: Task, name: str, channel: Channel | None = None) -> Spec:
    """The spec of `task` on `channel`, or on its own. Compiles nothing."""
    if is_users(type(task)):
        from marl_comm.core.statement import check_statement  # which imports Numba

        check_statement(task, name)
    if len(task.roles) > MAX_AGENTS:
        raise ValueError(f"{len(task.roles):,} agents are over the limit of {MAX_AGENTS:,}")
    if channel is None:
        channel = task.channel
    elif not isinstance(channel, Channel):
        raise TypeError(f"channel must be a Channel, such as Channel(symbols=4), not {channel!r}")
    eased = ("eased",) if task.options.curriculum else ()
    return Spec(
        name=name,
        agents=task.agents,
        roles=task.roles,
        teams=(0,) * len(task.roles),
        view=dict(task.view),
        state_size=task.state_size,
        num_moves=len(task.moves),
        controls=0 if task.controls is None else task.controls.shape[1],
        image_shape=task.image_shape,
        masked=task.masked,
        bound=task.bound,
        channel=channel,
        slots=_slots(task, name, channel),
        metrics=("return", "length", *task.metrics, *eased),
        headline=task.headline,
        lower_is_better=task.lower_is_better,
        ticks=task.ticks,
        step_seconds=task.step_seconds,
    )


def _slots(task: Task, name: str, channel: Channel) -> int:
    if not channel.on:
        return 0
    if len(task.roles) == 1:
        raise ValueError(f"{name} has one agent, so nobody could hear it; use Channel.off()")
    for field in ("radius", "nearest"):
        if getattr(channel, field) and not task.has_positions:
            raise ValueError(
                f"the agents of {name} have no positions; remove the channel's {field}"
            )
    if channel.nearest and task.slots:
        raise ValueError(f"the rules of {name} say who hears whom; remove the channel's nearest")
    return task.slots or channel.nearest or task.nearest or len(task.roles) - 1
