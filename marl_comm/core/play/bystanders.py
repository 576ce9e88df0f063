"""Seating a saved team whose channel is another, in seats where it has nobody to talk to."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.channel import Channel
from marl_comm.core.spec import listed_slots, with_channel
from marl_comm.core.task import Task
from marl_comm.core.worlds import ROUND, Spec, Step, Worlds


def unheard_seats(spec: Spec, pools: Mapping[int, Sequence[Any]]) -> set[int]:
    """Of these seats, those with no team-mate, and those of a team of silent saved partners."""

    def is_silent(seat: int) -> bool:
        channels = [_channel_of(partner) for partner in pools.get(seat, [None])]
        return all(channel is not None and not channel.on for channel in channels)

    teams: dict[int, list[int]] = {}
    for seat, team in enumerate(spec.talk_teams):
        teams.setdefault(team, []).append(seat)
    unheard = (seats for seats in teams.values() if len(seats) == 1 or all(map(is_silent, seats)))
    return {seat for seats in unheard for seat in seats if seat in pools}


def stands_by(spec: Spec, pools: Mapping[int, Sequence[Any]], partner: Any) -> Channel | None:
    """A saved partner's own channel, if that is not this one and all its seats are unheard."""
    own, here = _channel_of(partner), spec.channel
    if own is None or (own.shape(), own.rounds) == (here.shape(), here.rounds):
        return None
    seats = {seat for seat, pool in pools.items() if partner in pool}
    return own if seats <= unheard_seats(spec, pools) else None


def _channel_of(partner: Any) -> Channel | None:
    """That on which a saved team trained; None for any other partner."""
    channel = None if callable(partner) else getattr(partner, "channel", None)
    return channel if isinstance(channel, Channel) else None


def on_channel(spec: Spec, channel: Channel, task: Task | None) -> Spec:
    """`spec` with another channel in place of its own."""
    view = {n: size for n, size in spec.view.items() if n != ROUND or not spec.channel.rounds}
    bare = replace(spec, view=view, channel=Channel.off(), slots=0, listed=False)
    return with_channel(bare, channel, listed_slots(task, channel) if task else channel.nearest)


class Bystander:
    """Plays as on its own channel with an empty inbox, and gives only its moves.

    It acts in the call that moves, where it first takes its own exchanges, if it has any.
    """

    def __init__(
        self, worlds: Worlds, channel: Channel, make: Callable[..., Any], seed: int | None
    ) -> None:
        """`make` gives the team from worlds, of which it reads the spec and number, and a seed."""
        task = worlds.task if isinstance(worlds, BatchEnv) else None
        self._spec = on_channel(worlds.spec, channel, task)
        self._team = make(SimpleNamespace(spec=self._spec, num_envs=worlds.num_envs), seed)
        self._entered = np.zeros((worlds.num_envs, len(self._spec.agents)), bool)

    def act(self, step: Step) -> Any:
        """The moves of the next call."""
        self._entered |= step.entered
        if step.round[0] < step.spec.channel.rounds:
            return None, None
        spec, seen, size = self._spec, copy(step), step.spec.world_view_size
        seen.spec = spec
        for call in range(spec.channel.calls):
            rest = np.zeros((*self._entered.shape, spec.round_size + spec.inbox_size), np.float32)
            rest[..., : spec.round_size] = np.arange(spec.round_size) == call
            seen.vector = np.concatenate([step.vector[..., :size], rest], -1)
            seen.round, seen.entered = np.full_like(step.round, call), self._entered
            moves, self._entered = self._team.act(seen)[0], np.zeros_like(self._entered)
        return moves, None

    def state_dict(self) -> dict[str, Any]:
        return {"team": self._team.state_dict(), "entered": self._entered.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._team.load_state_dict(state["team"])
        self._entered[:] = state["entered"]
