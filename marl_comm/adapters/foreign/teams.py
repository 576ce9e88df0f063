"""Which foreign agents share a role, and which a team."""

from collections.abc import Callable, Hashable, Sequence

from marl_comm.adapters.foreign.alliances import Rewards, by_correlation, by_equal_pay
from marl_comm.core.support.errors import unknown

Teams = str | Sequence[Sequence[str]]
"""A rule's name; or lists of agents or roles, which as text read "knight+archer,zombie"."""


def role_of(agent: str) -> str:
    """The name before the last "_". Agents that are only numbered share one role."""
    return "agent" if agent.isdigit() else agent.rpartition("_")[0] or agent


def assign_teams(
    teams: Teams, name: str, agents: Sequence[str], rewards: Rewards
) -> tuple[int, ...]:
    """Each agent's team. Only "auto" and "equal" ask for the `rewards` of random play."""
    roles = [role_of(agent) for agent in agents]
    rules: dict[str, Callable[[], Sequence[Hashable]]] = {
        "auto": lambda: by_correlation(name, agents, roles, rewards),
        "equal": lambda: by_equal_pay(roles, rewards),
        "together": lambda: [0] * len(agents),
        "roles": lambda: roles,
    }
    if isinstance(teams, str):
        if teams in rules:
            return numbered(rules[teams]())
        if not {",", "+"} & set(teams):
            raise ValueError(unknown("rule for teams", teams, rules))
        teams = teams.split(",")
    return numbered(_as_listed(teams, agents, roles))


def team_names(agents: Sequence[str], teams: Sequence[int]) -> list[str]:
    """Each team's roles, joined by "+". A role that spans teams is spelt out as its agents."""
    spans: dict[str, set[int]] = {}
    for agent, team in zip(agents, teams, strict=True):
        spans.setdefault(role_of(agent), set()).add(team)
    names: list[dict[str, None]] = [{} for _ in set(teams)]
    for agent, team in zip(agents, teams, strict=True):
        names[team][role_of(agent) if len(spans[role_of(agent)]) == 1 else agent] = None
    return ["+".join(members) for members in names]


def assign_roles(agents: Sequence[str], kinds: Sequence[Hashable]) -> tuple[str, ...]:
    """Each agent's role. Where agents of one role differ in kind, the first of each names it."""
    firsts: dict[str, dict[Hashable, str]] = {}
    for agent, kind in zip(agents, kinds, strict=True):
        firsts.setdefault(role_of(agent), {}).setdefault(kind, agent)
    return tuple(
        role if len(firsts[role]) == 1 else firsts[role][kind]
        for role, kind in zip(map(role_of, agents), kinds, strict=True)
    )


def numbered(labels: Sequence[Hashable]) -> tuple[int, ...]:
    """Equal labels as equal numbers, counting from 0 in order of appearance."""
    numbers: dict[Hashable, int] = {}
    return tuple(numbers.setdefault(label, len(numbers)) for label in labels)


def _as_listed(teams: object, agents: Sequence[str], roles: Sequence[str]) -> list[int]:
    kinds = (str, list, tuple)
    if not isinstance(teams, list | tuple) or not all(isinstance(team, kinds) for team in teams):
        raise TypeError(f"teams must be a rule's name or lists of names, not {teams!r}")
    found: dict[str, int] = {}
    for number, team in enumerate(teams):
        for listed in team.split("+") if isinstance(team, str) else team:
            name = str(listed).strip()
            members = [a for a, role in zip(agents, roles, strict=True) if name in (a, role)]
            if not members:
                raise ValueError(unknown("agent or role", name, dict.fromkeys([*roles, *agents])))
            for agent in members:
                if found.setdefault(agent, number) != number:
                    raise ValueError(f"{agent} is in two teams; list it in one")
    if missing := [agent for agent in agents if agent not in found]:
        raise ValueError(f"{missing[0]} is in no team; list every agent or its role")
    return [found[agent] for agent in agents]
