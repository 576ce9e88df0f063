"""Which metric judges some agents. With opponents, a mean over all of them judges nobody."""

from collections.abc import Iterable

from marl_comm.core.task import Task
from marl_comm.core.worlds import Spec


def returns_of(spec: Spec, seats: Iterable[int]) -> list[str]:
    """The return of each team that has one of these seats."""
    if not any(spec.teams):
        return ["return"]
    by_team = [metric for metric in spec.metrics if metric.startswith("return/")]
    return [by_team[team] for team in sorted({spec.teams[seat] for seat in seats})]


def headlines_of(spec: Spec, task: Task | None, seats: Iterable[int]) -> list[str]:
    """The headline; or with opponents, `returns_of`, unless `task` states a metric of its own.

    An outside environment has no task, and its success is a mean over agents, as the return is.
    """
    stated = task is not None and spec.headline != "return"
    return [spec.headline] if stated or not any(spec.teams) else returns_of(spec, seats)


def talking_seats(spec: Spec) -> list[int]:
    """Those of the agents that have somebody to talk to."""
    teams = spec.talk_teams
    return [seat for seat, team in enumerate(teams) if teams.count(team) > 1]
