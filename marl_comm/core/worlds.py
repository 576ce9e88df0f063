"""What trainers, scorers and viewers see of an environment: many worlds, as arrays."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from marl_comm.core.channel import Channel
from marl_comm.core.scene import Scene

if TYPE_CHECKING:
    from marl_comm.core.link.state import Link

ROUND = "round"  # the last part of a view, on a channel with rounds

Action = tuple[np.ndarray, np.ndarray | None] | tuple[np.ndarray, np.ndarray | None, Any]
"""The arguments of `Worlds.step`: moves, messages and, on a channel with a capacity, priorities."""


@dataclass(frozen=True, kw_only=True)
class Spec:
    """The agents and the sizes of their arrays.

    All agents share one shape. Where they differ, as in foreign environments, views are padded
    with zeros and the moves that an agent lacks are masked.
    """

    name: str
    agents: tuple[str, ...]
    roles: tuple[str, ...]  # one an agent
    teams: tuple[int, ...]  # one an agent; those who play for the same end
    hearing: tuple[int, ...] | None = None  # one an agent; who hear each other, if not the teams
    view: Mapping[str, int]  # the parts of a view, in order, with their sizes
    state_size: int
    num_moves: int  # of discrete control
    controls: int = 0  # axes of continuous control, each in [-1, 1]; 0 if moves are discrete
    image_shape: tuple[int, int] | None = None  # if set, agents see this and not the view
    image_channels: int = 3
    image_numbers: int = 0  # seen beside the frame, as float32's bytes in the image's last channels
    masked: bool = False
    trips: bool = False  # each agent makes a trip, and has no share in its team's reward after it
    bound: float = 1.0
    channel: Channel = field(default_factory=Channel.off)
    slots: int = 0  # of an inbox
    listed: bool = False  # the rules or distances say who fills a slot, not the team's order
    metrics: tuple[str, ...] = ("return", "length")
    headline: str = "return"
    lower_is_better: tuple[str, ...] = ("length",)  # those of the metrics where it is
    ticks: int = 1
    step_seconds: float = 0.1

    @cached_property
    def view_size(self) -> int:
        """The columns of `Step.vector` before the inbox."""
        return sum(self.view.values())

    @cached_property
    def round_size(self) -> int:
        """The view's last columns, a one-hot of the coming call; none without rounds."""
        return self.channel.calls if self.channel.rounds else 0

    @cached_property
    def world_view_size(self) -> int:
        """The view's columns that show the world: all but the round."""
        return self.view_size - self.round_size

    @property
    def talk_teams(self) -> tuple[int, ...]:
        """Each agent's team as the channel knows it: those who hear each other."""
        return self.hearing or self.teams

    @cached_property
    def opponents_hear(self) -> bool:
        """Whether a message can reach an agent of another team."""
        return len(set(zip(self.talk_teams, self.teams, strict=True))) > len(set(self.talk_teams))

    @cached_property
    def largest_team(self) -> int:
        """How many agents the largest of `talk_teams` has."""
        return max(Counter(self.talk_teams).values())

    @cached_property
    def addresses(self) -> int:
        """The messages in an action on an addressed channel; 0 on any other."""
        return self.largest_team - 1 if self.channel.addressed else 0

    @cached_property
    def address_of(self) -> np.ndarray:
        """int64 [sender, listener]: the address of a team-mate, in the agents' order, or -1."""
        teams = np.array(self.talk_teams)
        mates = (teams[:, None] == teams) & ~np.eye(len(teams), dtype=bool)
        return np.where(mates & self.channel.addressed, mates.cumsum(1) - 1, -1)

    @cached_property
    def addressees(self) -> np.ndarray:
        """int64 [sender, address]: the team-mate at that address, or -1."""
        mates = np.full((len(self.agents), self.addresses), -1)
        sender, listener = np.nonzero(self.address_of >= 0)
        mates[sender, self.address_of[sender, listener]] = listener
        return mates

    @cached_property
    def senders(self) -> np.ndarray:
        """int64 [listener, slot]: whose slot it is; -1 if nobody's, or if that changes in play."""
        teams = np.array(self.talk_teams)
        senders = np.full((len(teams), self.slots), -1)
        if not (self.listed or self.channel.topology == "exponential"):
            for listener, team in enumerate(teams):
                mates = np.setdiff1d(np.flatnonzero(teams == team), listener)[: self.slots]
                senders[listener, : len(mates)] = mates
        return senders

    @cached_property
    def message_shape(self) -> tuple[int, ...]:
        """What one agent says in a call: [address, number], less the axes that it lacks."""
        return tuple(size for size in (self.addresses, self.channel.vector) if size)

    @cached_property
    def frame_channels(self) -> int:
        """The channels of an image that are pixels, before those that hold its numbers."""
        pixels = math.prod(self.image_shape or (1,))
        return self.image_channels - math.ceil(4 * self.image_numbers / pixels)

    @cached_property
    def inbox_size(self) -> int:
        """The inbox's columns: for each slot, a "received" flag and then the message."""
        return self.slots * (1 + self.channel.width)

    @cached_property
    def layout(self) -> dict[str, slice]:
        """The slices of a flat observation: each part of the view, the "view" and the "inbox"."""
        ends = np.cumsum(list(self.view.values()), dtype=int).tolist()
        parts = zip(self.view.items(), ends, strict=True)
        return {name: slice(end - size, end) for (name, size), end in parts} | {
            "view": slice(0, self.view_size),
            "inbox": slice(self.view_size, self.view_size + self.inbox_size),
        }


class Routing(NamedTuple):
    """What the channel did in the last step, as [env, agent, slot]."""

    origin: np.ndarray  # int32: whose message filled the slot, or -1
    fate: np.ndarray  # int8: a `Fate`


@dataclass(eq=False)
class Step:
    """What the worlds show after a reset or a step. The next one overwrites these arrays.

    `metrics` mean something only where `ended`. In such a world, the reward, the end flags and
    the routing are of the old episode and, with autoreset, the rest is of the new.

    The `final_*` arrays mean something in a world that has `ended`, or in which an agent was
    `cut`: they hold that agent's last observation and the state at that time, to bootstrap from.
    Where an environment gives none, they hold the latest that it did give.

    After an exchange only the inbox, the round, the routing and the reward are new. Nobody has
    entered, finished, been cut or ended in it.
    """

    spec: Spec
    vector: np.ndarray  # float32 [env, agent, view + inbox]
    image: np.ndarray  # uint8 [env, agent, height, width, channel]; of size 0 without pixels
    state: np.ndarray  # float32 [env, state]
    mask: np.ndarray  # bool [env, agent, move]
    active: np.ndarray  # bool [env, agent]: in play
    entered: np.ndarray  # bool [env, agent]: has just begun, so its memory should be cleared
    reward: np.ndarray  # float32 [env, agent]
    finished: np.ndarray  # bool [env, agent]: the rules ended its part; nothing more is to come
    cut: np.ndarray  # bool [env, agent]: it played, and a time limit, not the rules, ended its part
    terminated: np.ndarray  # bool [env]
    truncated: np.ndarray  # bool [env]
    ended: np.ndarray  # bool [env]: terminated or truncated
    round: np.ndarray  # int64 [env], all alike: the coming call; it moves if this is `rounds`
    final_vector: np.ndarray
    final_image: np.ndarray
    final_state: np.ndarray
    final_mask: np.ndarray
    metrics: dict[str, np.ndarray]  # float64 [env] each
    routing: Routing  # a `Link` puts its own record here

    @classmethod
    def blank(cls, spec: Spec, num_envs: int, autoreset: bool = True) -> Step:
        """Arrays for `num_envs` worlds. Without autoreset, the final arrays are the usual ones."""
        team = (num_envs, len(spec.agents))
        shown = (
            np.zeros((*team, spec.view_size + spec.inbox_size), np.float32),
            np.zeros((*team, *(spec.image_shape or (0, 0)), spec.image_channels), np.uint8),
            np.zeros((num_envs, spec.state_size), np.float32),
            np.ones((*team, spec.num_moves), bool),
        )
        links = (*team, spec.slots)
        final = [array.copy() if autoreset else array for array in shown]
        return cls(
            spec,
            *shown,
            active=np.ones(team, bool),
            entered=np.zeros(team, bool),
            reward=np.zeros(team, np.float32),
            finished=np.zeros(team, bool),
            cut=np.zeros(team, bool),
            terminated=np.zeros(num_envs, bool),
            truncated=np.zeros(num_envs, bool),
            ended=np.zeros(num_envs, bool),
            round=np.zeros(num_envs, np.int64),
            final_vector=final[0],
            final_image=final[1],
            final_state=final[2],
            final_mask=final[3],
            metrics={name: np.zeros(num_envs) for name in spec.metrics},
            routing=Routing(np.full(links, -1, np.int32), np.zeros(links, np.int8)),
        )

    @property
    def obs(self) -> Any:
        """Each agent's observation: flat; or pixels; or, with a channel, those in a dict."""
        return self._observation(self.vector, self.image)

    @property
    def final_obs(self) -> Any:
        """The last observation of an episode that has just ended."""
        return self._observation(self.final_vector, self.final_image)

    def clear_results(self, worlds: np.ndarray | slice = slice(None)) -> None:
        """Zero the rewards and the end flags of these worlds."""
        for name in ("reward", "finished", "cut", "terminated", "truncated", "ended"):
            getattr(self, name)[worlds] = 0

    def arrays(self) -> dict[str, np.ndarray]:
        """Every array by name, not copied."""
        own = {name: value for name, value in vars(self).items() if hasattr(value, "shape")}
        return own | {f"metrics.{name}": value for name, value in self.metrics.items()}

    def _observation(self, vector: np.ndarray, image: np.ndarray) -> Any:
        if self.spec.image_shape is None:
            return vector
        if not self.spec.channel.on:
            return image
        parts = ("inbox", ROUND) if self.spec.channel.rounds else ("inbox",)
        return {"image": image} | {part: vector[..., self.spec.layout[part]] for part in parts}


class Worlds(Protocol):
    """Many worlds that step together: a `BatchEnv`, or copies of a foreign environment."""

    spec: Spec
    num_envs: int
    link: Link  # the channel at work, with its record of the last step
    last: Step  # what `reset` and `step` return

    def reset(self, seed: int | None = None) -> Step:
        """Begin a new episode in every world."""

    def step(
        self,
        moves: np.ndarray | None,
        messages: np.ndarray | None = None,
        priorities: np.ndarray | None = None,
    ) -> Step:
        """One call in every world: an exchange, which ignores `moves`, or a move."""

    def scene(self, env: int = 0, agent: int | None = None) -> Scene:
        """The picture of one world: all of it, or only what `agent` can see."""

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of all that `load_state_dict` needs to go on identically."""

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from a `state_dict` of worlds that were made the same way."""

    def close(self) -> None:
        """Let go of what the worlds hold outside Python, such as a simulator's process."""


class Team(Protocol):
    """Acts for every agent of many worlds, each from its own observation alone."""

    def act(self, step: Step) -> Action:
        """The arguments of the next `Worlds.step`. Clears the memory of agents that entered."""
