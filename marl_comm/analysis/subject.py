"""Who is being scored, and all that a reader must be told of them. Needs no extra."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from marl_comm.adapters.own_agents import is_own_agent
from marl_comm.core.batch import BatchEnv
from marl_comm.core.play.partners import UNTRAINED, by_seat, seats_of
from marl_comm.core.worlds import Worlds

if TYPE_CHECKING:
    from marl_comm.baselines import Policy
    from marl_comm.baselines.config.environment import EnvConfig


@dataclass(frozen=True)
class Subject:
    """A team, with the partners that the user has seated in it."""

    name: str
    policy: Policy | None = None  # if it is trained
    partner: Mapping[str, Any] = field(default_factory=dict)
    scripted: bool = False  # it is meant to be the script that talks

    def check_can_speak(self, worlds: Worlds) -> None:
        """Refuse to score a mute script under the name of the one that talks."""
        if self.scripted and worlds.spec.channel.on and script_is_mute(worlds):
            assert isinstance(worlds, BatchEnv)
            own = worlds.task.channel
            raise ValueError(
                f"the script cannot speak on {worlds.spec.channel}; pass --channel.symbols "
                f"{own.symbols} --channel.length {own.length} for its words, or --team silent"
            )

    def partners(self, worlds: Worlds) -> dict[str, list[str]]:
        """By agent or role: those that the user named, and those that the run seats by itself."""
        spec, mute = worlds.spec, script_is_mute(worlds)
        taken = by_seat(spec, self.partner)
        stored = self.policy.plan.partners if self.policy else {}
        pools = {x: pool for x, pool in stored.items() if seats_of(spec, x)[0] not in taken}
        return {
            who: ["silent script" if mute and x == "scripted" else _name(x) for x in _listed(pool)]
            for who, pool in (pools | dict(self.partner)).items()
        }

    def aids(self) -> dict[str, Any]:
        """The training aids that it had."""
        return self.policy.plan.env.aids() if self.policy else {}

    def unfinished(self) -> str:
        """How far its run has come, if not to the end."""
        if self.policy is None:
            return ""
        from marl_comm.baselines.runs.finding import unfinished_note
        from marl_comm.baselines.runs.folder import RunFolder

        return unfinished_note(RunFolder(self.policy.folder))

    def title(self, worlds: Worlds) -> str:
        """Its name, with its partners and aids, and whether it is unfinished."""
        seats = [f"{who} by {' or '.join(by)}" for who, by in self.partners(worlds).items()]
        aids = [f"trained with {name}={value}" for name, value in self.aids().items()]
        return ", ".join(filter(None, [self.name, *seats, *aids, self.unfinished()]))

    def never_met_test_split(self, worlds: BatchEnv) -> bool:
        """Whether all that has been trained here trained on these worlds' split "train" alone."""
        if any(is_own_agent(x) for pool in self.partner.values() for x in _listed(pool)):
            return False  # nothing is known of what it has met
        wanted = worlds.task.options.replace(split="train").as_dict()
        return all(
            env.task == worlds.spec.name
            and all(
                env.comparable(value) == env.comparable(wanted[name])
                for name, value in env.spelt_out().without_aids().options.items()
            )
            for env in self._trained_on()
        )

    def _trained_on(self) -> Iterator[EnvConfig]:
        teams = [self.policy, *(x for pool in self.partner.values() for x in _listed(pool))]
        for team in (x for x in teams if x is not None and x not in UNTRAINED):
            from marl_comm.baselines.policy import find_team

            plan = find_team(team).plan
            yield plan.env
            earlier = [plan.init, *(x for pool in plan.partners.values() for x in pool)]
            yield from (x.plan.env for x in earlier if x and not isinstance(x, str))


def script_is_mute(worlds: Worlds) -> bool:
    """Whether the task's script has words, which this channel cannot carry."""
    words = worlds.task.channel.num_messages if isinstance(worlds, BatchEnv) else 0
    return words > worlds.spec.channel.num_messages


def _listed(pool: Any) -> list[Any]:
    return list(pool) if isinstance(pool, list | tuple) else [pool]


def _name(partner: Any) -> str:
    return str(getattr(partner, "folder", getattr(partner, "__name__", partner)))
