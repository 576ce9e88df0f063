"""The teams of other runs, which a run starts from or plays beside."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.settings import Config
from marl_comm.core.channel import Channel


@dataclass(frozen=True)
class SavedTeam:
    """Another run's team, as a run starts from it or plays beside it."""

    env: EnvConfig
    algo: str
    config: Config
    weights: Mapping[str, Any]
    learner: Mapping[str, Any]  # what its checkpoint had beside the actors, such as the critic
    partnered: tuple[str, ...] = ()  # the agents whose seats partners filled

    def itself(self) -> SavedTeam:
        """The `load` of a team that is already in memory."""
        return self


@dataclass(frozen=True)
class TeamRef:
    """A saved team, told from others by its weights."""

    digest: str
    name: str = field(compare=False)  # as the user gave it
    load: Callable[[], SavedTeam] = field(compare=False, repr=False)

    @property
    def channel(self) -> Channel:
        """The one that it trained on."""
        return self.load().env.channel

    def __str__(self) -> str:
        return f"{self.name} ({self.digest[:6]})"


Partner = TeamRef | str  # or "scripted" or "random"
FindPartners = Callable[[Sequence[Any], str], Sequence[Partner]]  # from their names, for an agent
