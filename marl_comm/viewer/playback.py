"""A team playing in one world, a tick at a time. Watching, playing and recording all run one."""

from collections.abc import Callable, Sequence

from marl_comm.core.batch import BatchEnv
from marl_comm.core.play.episode_logs import Replay, begin_episodes
from marl_comm.core.worlds import Action, Team, Worlds
from marl_comm.viewer.talk import Transcript


class Playback:
    """The running episode, its tallies and its talk.

    The team decides once a call. `steer` may change its actions anew for each tick. A channel's
    exchanges take none of the world's time.
    """

    def __init__(
        self,
        worlds: Worlds,
        team: Team,
        seed: int | None = None,
        steer: Callable[[Action], Action] | None = None,
        words: Sequence[str] = (),
    ) -> None:
        """`words` names the channel's, for a team that speaks as the task's script does."""
        if worlds.num_envs != 1 or getattr(worlds, "autoreset", False):
            raise ValueError("the viewer shows one world; make it with num_envs=1, autoreset=False")
        self.worlds, self._team, self._steer = worlds, team, steer
        self.tick_seconds = worlds.spec.step_seconds / worlds.spec.ticks
        self.episode = 0
        self.transcript = Transcript(words=words)
        self.restart(seed)

    def restart(self, seed: int | None = None) -> None:
        """Begin the next episode."""
        begin_episodes(self.worlds, self._team, seed)
        self.episode += 1
        self.steps, self.team_return = 0, 0.0
        self.transcript = Transcript(self.transcript.agent, words=self.transcript.words)
        self._decided: Action | None = None

    @property
    def ended(self) -> bool:
        """Whether the episode is over."""
        left = isinstance(self._team, Replay) and self._team.spent
        return left or bool(self.worlds.last.ended[0])

    @property
    def exchanging(self) -> bool:
        """Whether an exchange comes next."""
        return self.worlds.link.exchanging and not self.ended

    def tick(self) -> None:
        """Play the exchanges that are due and one tick: a whole step, unless the task has finer."""
        while self.exchanging:
            self._play()
        self._play()

    def finish_call(self) -> None:
        """Play one exchange, or to the end of this step."""
        self._play()
        while self._decided and not self.ended:
            self._play()

    def see_as(self, agent: int | None) -> None:
        """Show only what one agent sees and hears, or with None, everything."""
        self.transcript = Transcript(agent, words=self.transcript.words)
        self._note()

    def _play(self) -> None:
        if self.ended:
            return
        worlds = self.worlds
        if isinstance(self._team, Replay):  # a person's move may change with any tick
            self._decided = self._team.next_action()
        self._decided = self._decided or self._team.act(worlds.last)
        action = self._steer(self._decided) if self._steer else self._decided
        if isinstance(worlds, BatchEnv) and worlds.tick(action[0]):
            return
        moving = not self.exchanging
        self.team_return += float(worlds.step(*action).reward.mean())
        self.steps += moving
        self._note()
        self._decided = None
        if isinstance(self._team, Replay):
            self._team.check()

    def _note(self) -> None:
        """An exchange belongs to the step that it leads up to."""
        self.transcript.note(self.worlds, self.steps + bool(self.worlds.last.round[0]))

    def status(self) -> str:
        """The tallies, in one line."""
        tally = f"return per agent {self.team_return:.2f}"
        call, rounds = self.worlds.last.round[0], self.worlds.spec.channel.rounds
        step = f"step {self.steps}"
        if call and not self._decided:
            step = f"step {self.steps + 1}, after round {call} of {rounds}"
        return f"episode {self.episode}    {step}    {tally}"

    def badges(self) -> list[str]:
        """What differs from a plain look at a working channel."""
        agent, spec = self.transcript.agent, self.worlds.spec
        seen = [] if agent is None else [f"seen by {spec.agents[agent]}"]
        return seen + ["muted"] * (spec.channel.on and self.worlds.link.muted)

    def verdict(self) -> str:
        """How the episode ended; nothing while it runs."""
        if not self.ended:
            return ""
        if not (last := self.worlds.last).ended[0]:
            return "Left unfinished"
        outcome = "Out of time" if last.truncated[0] else "Ended"
        if "success" in last.metrics:
            failure = outcome if last.truncated[0] else "No success"
            outcome = "Success" if last.metrics["success"][0] else failure
        return f"{outcome}: return per agent {self.team_return:.2f}"


class OneStart(Playback):
    """Begins every episode from the first one's seed, as a plan needs."""

    _seed: int | None = None

    def restart(self, seed: int | None = None) -> None:
        self._seed = self._seed if seed is None else seed
        super().restart(self._seed)
