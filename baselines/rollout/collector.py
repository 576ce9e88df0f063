"""Playing worlds with the networks, and recording all that an update needs."""

from typing import Any

import numpy as np
import torch

from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.actors import Actors, Decision
from marl_comm.baselines.rollout.batch import Batch, Inputs, Rollout
from marl_comm.baselines.rollout.metrics import MetricAccumulator
from marl_comm.core.faults import Fate
from marl_comm.core.worlds import Worlds


class Collector:
    """Goes on from one rollout to the next, as if there were no pause between them."""

    def __init__(self, worlds: Worlds, net: TeamNetwork, seed: int) -> None:
        self.worlds, self.net = worlds, net
        self.actors = Actors(net, worlds.num_envs, seed)
        worlds.reset(seed)
        self._earlier: list[Batch] = []  # the last `net.lag` frames that were played

    def collect(self, steps: int, epsilon: float = 0.0) -> tuple[Rollout, MetricAccumulator]:
        """Play `steps` steps of every world. The tally is of the episodes that ended."""
        step, tensor, lag = self.worlds.last, self.actors.tensor, self.net.lag
        frames, finals, truncations, metrics = [], [], [], MetricAccumulator()
        for t in range(steps):
            inputs, decision, frame = self._look_and_decide(epsilon)
            step = self.worlds.step(*self.actors.commit(inputs, decision))
            frame.reward, frame.finished = tensor(step.reward), tensor(step.finished)
            frame.ended = tensor(step.ended)
            frames.append(frame)
            if step.ended.any():
                metrics.add_episodes(step)
            if len(cut := np.flatnonzero(step.truncated)):
                finals.append(self._final(frame)[tensor(cut)])
                truncations += [(t, env) for env in cut.tolist()]
        *_, last = self._look_and_decide(epsilon)
        frames = (self._earlier or [last.map(torch.zeros_like)] * lag) + frames
        self._earlier = frames[len(frames) - lag :]
        where = tensor(np.array(truncations, np.int64).reshape(-1, 2))
        ends = Batch.cat(finals) if finals else last[:0]
        return Rollout(Batch.stack([*frames, last]), lag, ends, where), metrics

    def state_dict(self) -> dict[str, Any]:
        return {
            "worlds": self.worlds.state_dict(),
            "actors": self.actors.state_dict(),
            "earlier": [vars(frame) for frame in self._earlier],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.worlds.load_state_dict(state["worlds"])
        self.actors.load_state_dict(state["actors"])
        device = self.actors.device
        self._earlier = [Batch(**saved).map(lambda t: t.to(device)) for saved in state["earlier"]]

    def _look_and_decide(self, epsilon: float) -> tuple[Inputs, Decision, Batch]:
        """The present moment, as a frame whose outcome is still blank."""
        step, tensor = self.worlds.last, self.actors.tensor
        inputs = self.actors.perceive(step.vector, step.image, step.mask, step.entered)
        decision = self.actors.decide(inputs, training=True, greedy=False, epsilon=epsilon)
        # The link's record is of the last step, which in a world just begun is another episode's.
        origin = np.where(step.ended[:, None, None], -1, step.routing.origin)
        summed = (origin >= 0) & (step.routing.fate == Fate.JUMBLED.value)
        active = tensor(step.active)
        frame = Batch(
            **vars(inputs),
            **decision.choice._asdict(),
            state=tensor(step.state),
            active=active,
            entered=tensor(step.entered),
            origin=tensor(origin),
            summed=tensor(summed & bool(step.spec.channel.vector)),
            noise=decision.noise,
            reward=torch.zeros_like(decision.choice.log_prob),
            finished=torch.zeros_like(active),
            ended=torch.zeros_like(active[:, 0]),
        )
        return inputs, decision, frame

    def _final(self, before: Batch) -> Batch:
        """What the truncated worlds showed last. Their masks and moves are the step before's."""
        step = self.worlds.last
        nobody = np.zeros_like(step.entered)
        inputs = self.actors.perceive(step.final_vector, step.final_image, step.mask, nobody)
        state = self.actors.tensor(step.final_state)
        return before.replace(**vars(inputs.replace(mask=before.mask)), state=state)
