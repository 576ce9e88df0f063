"""Playing worlds with the networks, and recording all that an update needs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_comm.baselines.kernels.scalars import Scalar, rows_of, to_floats
from marl_comm.baselines.models.inputs import Observation, Recollection, network_inputs
from marl_comm.baselines.models.noise import Mode, Noise, draw_noise
from marl_comm.baselines.models.normalising import PowerSums, RunningNorm
from marl_comm.baselines.models.step import Decision, State, step
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.baselines.rollout.border import TensorWorlds, on_device
from marl_comm.baselines.rollout.metrics import MetricAccumulator, message_metrics
from marl_comm.baselines.rollout.rewards import Rewards
from marl_comm.baselines.rollout.saving import restored_state, saved_state
from marl_comm.baselines.rollout.storage import Frame, Storage, action_fields, blank_frame
from marl_comm.core.play.partners import Partners
from marl_comm.core.worlds import Worlds

_TRAINING_SEEDS = 2**64  # past every seed that a score is taken from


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
        worlds.reset(_TRAINING_SEEDS + seed)
        self.worlds, self.net, self.rng = worlds, net, np.random.default_rng(seed)
        self.border = TensorWorlds(worlds, partners, net)
        self.state = State(Recollection.blank(net, worlds.num_envs))
        self.sums: PowerSums | None = None  # with a norm, of what the last rollout showed
        self._state_norm, self.rewards = state_norm, Rewards.of(net.spec, net.config, net.device)
        self._earlier: list[dict[str, Tensor]] = [{}] * net.lag  # the last frames that were played
        self._storage: Storage | None = None
        self._talk: dict[str, Tensor] = {}  # with rounds, the coming move's frame so far

    def collect(self, steps: int, epsilon: Scalar = 0.0) -> tuple[Rollout, MetricAccumulator]:
        """Play `steps` steps of every world. The metrics are of episodes and messages."""
        mode = Mode(training=True, epsilon=epsilon)
        self._catch_up(mode)
        rollout = self.play(steps, each_call(self.draw(steps, mode), steps), mode)
        metrics = self.border.episodes.metrics()
        variety = message_metrics(rollout.with_next.inbox[1:], self.net.spec.channel)
        metrics.add_each(to_floats(variety))
        return rollout, metrics

    def draw(self, steps: int, mode: Mode) -> Sequence[Noise]:
        """For each call of a move, the noise of a whole rollout, as [time * env, agent, column]."""
        rounds = self.net.spec.channel.rounds
        return [self._noise(call, steps + (call == rounds), mode) for call in range(rounds + 1)]

    def settle(self) -> None:
        """Before a first rollout, give `team_state` the shapes that it has after any."""
        mode, rounds = Mode(training=True), self.net.spec.channel.rounds
        self._catch_up(mode)
        rng, self.rng = self.rng, np.random.default_rng(0)  # for a move that is never played
        self.play(0, iter([self._noise(rounds, 1, mode)]), mode)
        self.rng = rng

    def _noise(self, call: int, moves: int, mode: Mode) -> Noise:
        envs, agents = self.border.shown.present.shape
        drawn = draw_noise(self.net, self.rng, (moves * envs, agents), call, mode)
        return on_device(drawn, self.net.device)

    @torch.no_grad()
    def _catch_up(self, mode: Mode) -> None:
        """The exchanges of a run's very first move."""
        while self.state.call < self.net.spec.channel.rounds:
            self._exchange(self._noise(self.state.call, 1, mode), mode)

    @torch.no_grad()
    def play(self, steps: int, noise: Iterator[Noise], mode: Mode) -> Rollout:
        """A rollout. Only `border.step` leaves torch.

        It ends with a move that is chosen, to bootstrap from, and not played. With rounds, that
        move has had its exchanges, so a rollout begins with a move's last call.
        """
        net, border, shown, lag = self.net, self.border, self.border.shown, self.net.lag
        finals, sums = [], []
        for t in range(lag, lag + steps + 1):
            while self.state.call < net.spec.channel.rounds:
                self._exchange(next(noise), mode)
            decision, after = step(net, self.state, border.seen, next(noise), mode)
            frame = self._frame(decision)
            if t == lag:
                storage = self._storage_for(frame, lag + steps + 1)
            storage.write(t, frame)
            if t == lag + steps:
                break
            if self._state_norm:
                sums.append(PowerSums.of(net.spec, border.seen.view, shown.present, shown.state))
            outcome = {"move": border.step(decision), "finished": shown.finished, "cut": shown.cut}
            reward = shown.reward + self._talk["reward"] if self._talk else shown.reward
            storage.write(t, outcome | {"reward": reward, "ended": shown.ended})
            if (envs := rows_of(shown.cut)) is not None:
                last = (*border.final, *(after.kept if net.remembers else ()))
                places = envs + (t - lag) * len(shown.cut)
                finals.append((places, *[part.index_select(0, envs) for part in last]))
            self.state, self._talk = after, {}
        self.state, self.sums = self.state.at_rest(), PowerSums.total(sums)
        fields = storage.finished()
        frames = Batch(**fields, active=fields["present"] & border.learns)
        self._earlier = [storage.read(t) for t in range(steps, steps + lag)]
        return Rollout(frames, lag, *self._finals(frames, finals), self.rewards)

    def _storage_for(self, frame: Frame, length: int) -> Storage:
        """Room for frames like this one, beginning with the end of the last rollout."""
        if self._storage is None or self._storage.length != length:
            blank = blank_frame(frame, self.border.shown, self.net.exchanges)
            self._storage = Storage(blank, length)
        self._storage.begin()
        for t, earlier in enumerate(self._earlier):
            self._storage.write(t, earlier)
        return self._storage

    def _exchange(self, noise: Noise, mode: Mode) -> None:
        shown, talk = self.border.shown, self._talk
        if not talk:
            links = {name: getattr(shown, name)[..., :0] for name in ("origin", "summed")}
            talk = links | {"entered": shown.entered.clone(), "reward": 0 * shown.reward}
        decision, self.state = step(self.net, self.state, self.border.seen, noise, mode)
        self.border.step(decision)
        links = {n: torch.cat([talk[n], getattr(shown, n)], -1) for n in ("origin", "summed")}
        self._talk = talk | links | {"reward": talk["reward"] + shown.reward}

    def _frame(self, decision: Decision) -> dict[str, Any]:
        """The present moment, without its outcome."""
        shown = self.border.shown
        frame = vars(decision.inputs) | action_fields(decision)
        frame |= {"state": self._normalised(shown.state), "present": shown.present}
        for name in ("entered", "origin", "summed"):
            frame[name] = self._talk[name] if self._talk else getattr(shown, name)
        return frame

    def _finals(self, frames: Batch, finals: Sequence[Sequence[Tensor]]) -> tuple[Batch, Tensor]:
        """What the worlds showed last where agents were cut short, and the times and worlds.

        The actions are the step before's. So are the inboxes if there are rounds, since no exchange
        follows an episode's end.
        """
        if not finals:
            none = frames.map(lambda field: field.new_empty(0, *field.shape[2:]))
            return none, frames.ended.new_zeros(0, 2).long()
        places, view, inbox, mask, state, *kept = map(torch.cat, zip(*finals, strict=True))
        kept = kept or [
            field[:1].expand(len(places), *field.shape[1:]) for field in self.state.kept
        ]
        count = frames.ended.shape[1]
        rows = places + self.net.lag * count
        before = frames.map(lambda field: field.flatten(0, 1).index_select(0, rows))
        seen = Observation(view, before.inbox if self.net.spec.channel.rounds else inbox, mask)
        inputs = network_inputs(self.net, Recollection(*kept), seen)
        last = before.replace(**vars(inputs), state=self._normalised(state))
        return last, torch.stack([places // count, places % count], -1)

    def _normalised(self, state: Tensor) -> Tensor:
        return self._state_norm(state) if self._state_norm else state

    def team_state(self) -> dict[str, Any]:
        """The part of `state_dict` that is torch's."""
        actors = saved_state(self.state, self.rng)
        return {"actors": actors, "earlier": self._earlier, "talk": self._talk}

    def load_team_state(self, state: dict[str, Any]) -> None:
        def tensors(named: dict[str, Any]) -> dict[str, Tensor]:
            return {n: torch.as_tensor(field, device=self.net.device) for n, field in named.items()}

        self.state = restored_state(self.net, self.state, self.rng, state["actors"])
        self._earlier, self._talk = list(map(tensors, state["earlier"])), tensors(state["talk"])

    def state_dict(self) -> dict[str, Any]:
        partners = self.border.partners
        return {
            "worlds": self.worlds.state_dict(),
            **self.team_state(),
            "episodes": self.border.episodes.values,
            "partners": partners and partners.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.worlds.load_state_dict(state["worlds"])
        self.border.refresh()
        self.load_team_state(state)
        self.border.episodes.values.update(state.get("episodes", {}))
        if self.border.partners:
            self.border.partners.load_state_dict(state["partners"])


def each_call(drawn: Sequence[Noise], steps: int) -> Iterator[Noise]:
    """What `Collector.draw` gives, in the order of `play`."""
    *exchanges, moves = (
        noise.split(steps + (call == len(drawn) - 1)) for call, noise in enumerate(drawn)
    )
    yield moves[0]
    for calls in zip(*exchanges, moves[1:], strict=True):
        yield from calls
