"""Playing worlds with the networks, and recording all that an update needs."""

from typing import Any

import numpy as np
import torch

from marl_comm.baselines.models.normalising import Moments, RunningNorm
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.actors import Decision, Seen
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.baselines.rollout.metrics import LatestEpisodes, MetricAccumulator, message_figures
from marl_comm.baselines.rollout.rounds import RoundActors, make_actors
from marl_comm.baselines.rollout.speaking import Mode
from marl_comm.core.link.faults import Fate
from marl_comm.core.play.partners import Partners
from marl_comm.core.worlds import Worlds

Arrays = dict[str, np.ndarray]

_TRAINING_SEEDS = 2**64  # past every seed that a score is taken from
_EDGE = 1 - 1e-6  # of tanh's range


class Collector:
    """Goes on from one rollout to the next, as if there were no pause between them."""

    def __init__(
        self,
        worlds: Worlds,
        net: TeamNetwork,
        seed: int,
        partners: Partners | None = None,
        state_norm: RunningNorm | None = None,
    ) -> None:
        self.worlds, self.net, self.partners = worlds, net, partners
        self._state_norm = state_norm
        self.moments: Moments | None = None  # with a norm, of what the last rollout showed
        self.actors = make_actors(net, worlds.num_envs, seed)
        worlds.reset(_TRAINING_SEEDS + seed)
        self._episodes = LatestEpisodes(worlds.last)
        self._earlier: list[dict[str, Any]] = []  # the last `net.lag` frames that were played
        self._talk: Arrays = {}  # with rounds, what the coming move's exchanges left for its frame

    def collect(self, steps: int, epsilon: float = 0.0) -> tuple[Rollout, MetricAccumulator]:
        """Play `steps` steps of every world. The metrics are of episodes and messages."""
        step, lag, actors = self.worlds.last, self.net.lag, self.actors
        frames: Arrays = {}
        finals, truncations, moments = [], [], []
        mode = Mode(training=True, greedy=False, epsilon=epsilon)
        for t in range(lag, lag + steps + 1):
            seen = self._observe(mode)
            decision = actors.decide(seen, mode, step.active)
            frame = self._frame(seen, decision)
            frames = frames or self._allocate(frame, lag + steps + 1)
            for name, array in frame.items():
                frames[name][t] = array
            if t == lag + steps:
                break
            if self._state_norm:
                moments.append(Moments.of(step))
            action = actors.commit(seen, decision)
            if self.partners:
                action = self.partners.take_seats(step, *action)
                self._record_partners(frames["move"][t], action[0])
            self.worlds.step(*action)
            for name in ("reward", "finished", "ended"):
                frames[name][t] = getattr(step, name)
            if self._talk:
                frames["reward"][t] += self._talk["reward"]
            if step.ended.any():
                self._episodes.note(step)
                if len(cut := np.flatnonzero(step.truncated)):
                    finals.append(self._final(frames, t, cut))
                    truncations.append(np.stack([np.full_like(cut, t - lag), cut], -1))
        self._earlier = [{n: a[t].copy() for n, a in frames.items()} for t in range(steps, t)]
        self.moments = Moments.total(moments)
        metrics = self._episodes.metrics()
        metrics.add_each(message_figures(frames["inbox"][lag + 1 :], step.spec.channel))
        return self._rollout(frames, finals, truncations), metrics

    def state_dict(self) -> dict[str, Any]:
        return {
            "worlds": self.worlds.state_dict(),
            "actors": self.actors.state_dict(),
            "earlier": self._earlier,
            "talk": self._talk,
            "episodes": self._episodes.values,
            "partners": self.partners and self.partners.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.worlds.load_state_dict(state["worlds"])
        self.actors.load_state_dict(state["actors"])
        self._earlier = state["earlier"]
        self._talk = {name: np.asarray(array) for name, array in state.get("talk", {}).items()}
        self._episodes.values.update(state.get("episodes", {}))
        if self.partners:
            self.partners.load_state_dict(state["partners"])

    def _observe(self, mode: Mode) -> Seen:
        """All that the coming move is chosen from. With rounds, its exchanges are played first.

        The move that a rollout bootstraps from has had them, so the next rollout begins with it.
        """
        step, actors = self.worlds.last, self.actors
        if isinstance(actors, RoundActors) and step.round[0]:
            return actors.seen
        seen = actors.observe(step.vector, step.image, step.mask, step.entered)
        if not isinstance(actors, RoundActors):
            return seen
        actors.begin(seen, step.active)
        talk, links = {"entered": step.entered.copy(), "reward": np.zeros_like(step.reward)}, []
        for _ in range(self.net.exchanges):
            action = actors.speak(mode)
            self.worlds.step(*self.partners.take_seats(step, *action) if self.partners else action)
            actors.hear(step.vector[..., step.spec.view_size :].reshape(seen.inbox.shape))
            talk["reward"] += step.reward
            links.append(self._links())
        self._talk = talk | {n: np.concatenate([own[n] for own in links], -1) for n in links[0]}
        return actors.seen

    def _links(self) -> Arrays:
        """Which allied learner filled each slot in the last call, and where a jumble made a sum."""
        step = self.worlds.last
        origin = step.routing.origin
        if origin.size:
            # The routing is of the last step, which in a world just begun is another episode's.
            origin = np.where(step.ended[:, None, None], -1, origin)
        if self.partners:
            origin = np.where(np.isin(origin, self.partners.seats), -1, origin)
        if step.spec.opponents_hear:  # a speaker must not learn to serve an opponent
            teams = np.array(step.spec.teams)
            origin = np.where(teams[origin] == teams[:, None], origin, -1)
        if step.spec.channel.jumble and step.spec.channel.vector:
            return {"origin": origin, "summed": (origin >= 0) & (step.routing.fate == Fate.JUMBLED)}
        return {"origin": origin}

    def _frame(self, seen: Seen, decision: Decision) -> Arrays:
        """The present moment, without its outcome."""
        step = self.worlds.last
        active = step.active
        if self.partners:
            active = active.copy()
            active[:, self.partners.seats] = False
        frame = decision._asdict() | seen._asdict()  # whose `hidden` is from before the step
        del frame["sent"]
        frame |= {"state": self._state(step.state), "present": step.active, "active": active}
        return frame | (self._talk or {"entered": step.entered} | self._links())

    def _allocate(self, frame: Arrays, length: int) -> Arrays:
        """Room for a rollout, beginning with the end of the last."""
        step = self.worlds.last
        frames = {name: np.empty((length, *a.shape), a.dtype) for name, a in frame.items()}
        blank = {name: getattr(step, name) for name in ("reward", "finished", "ended")}
        blank["summed"] = frame["origin"] < 0
        frames |= {name: np.zeros((length, *a.shape), a.dtype) for name, a in blank.items()}
        for t, earlier in enumerate(self._earlier or [{}] * self.net.lag):
            for name, array in frames.items():
                array[t] = np.asarray(earlier.get(name, 0))
        return frames

    def _record_partners(self, recorded: np.ndarray, moves: np.ndarray) -> None:
        """For critics that read the others' moves."""
        assert self.partners is not None
        theirs = moves[:, self.partners.seats]
        squashed = self.worlds.spec.controls
        recorded[:, self.partners.seats] = np.arctanh(theirs * _EDGE) if squashed else theirs

    def _final(self, frames: Arrays, t: int, envs: np.ndarray) -> Arrays:
        """What the truncated worlds showed last. Their actions are the step before's.

        So are their inboxes if there are rounds, since no exchange follows an episode's end.
        """
        step = self.worlds.last
        nobody = np.zeros_like(step.entered)
        seen = self.actors.observe(step.final_vector, step.final_image, step.final_mask, nobody)
        final = {name: array[t] for name, array in frames.items()} | seen._asdict()
        if self._talk:
            final["inbox"] = frames["inbox"][t]
        final["state"] = self._state(step.final_state)
        return {name: array[envs] for name, array in final.items()}

    def _state(self, state: np.ndarray) -> np.ndarray:
        return self._state_norm(state) if self._state_norm else state

    def _rollout(self, frames: Arrays, finals: list[Arrays], cuts: list[np.ndarray]) -> Rollout:
        ends = {n: np.concatenate([a[0, :0], *(f[n] for f in finals)]) for n, a in frames.items()}
        truncations = np.concatenate([np.zeros((0, 2), np.int64), *cuts])
        rollout = Rollout(_batch(frames), self.net.lag, _batch(ends), torch.from_numpy(truncations))
        return rollout.to(self.actors.device)


def _batch(arrays: Arrays) -> Batch:
    return Batch(**{name: torch.from_numpy(array) for name, array in arrays.items()})
