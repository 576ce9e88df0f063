"""A trained team in play: all agents of many worlds at once, or one agent by itself."""

from typing import Any

import numpy as np
import torch

from marl_comm.adapters.codec import Codec
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.actors import Seen
from marl_comm.baselines.rollout.rounds import make_actors
from marl_comm.baselines.rollout.speaking import Mode
from marl_comm.core.play.mixing import narrow, widen, widen_mask, widen_vector
from marl_comm.core.worlds import ROUND, Action, Spec, Step


def _in_play(net: TeamNetwork, greedy: bool) -> Mode:
    return Mode(training=False, greedy=greedy, epsilon=net.config.play_epsilon)


class TrainedTeam:
    """Acts for every agent of many worlds. Each agent reads only its own observation."""

    def __init__(
        self, net: TeamNetwork, spec: Spec, num_envs: int, seed: Any, greedy: bool
    ) -> None:
        self._actors, self._mode = make_actors(net, num_envs, seed), _in_play(net, greedy)
        self._joint = Step.blank(net.spec, num_envs) if net.spec.name != spec.name else None

    def act(self, step: Step) -> Action:
        """The arguments of the next step."""
        action = self._actors.act(self._observe(step), int(step.round[0]), self._mode)
        return narrow(step.spec, *action)

    def move_probabilities(self, step: Step) -> np.ndarray:
        """How the agents would choose among discrete moves, as [env, agent, move].

        Changes no memory, so it can be asked of a step whose inbox has been altered. With rounds,
        ask in the call that moves, before `act`.
        """
        net, seen = self._actors.net, self._observe(step)
        if net.spec.controls:
            raise ValueError("this team's control is continuous, so its moves have no table")
        logits, _ = net.action_head.parts(self._actors.move_logits(seen), torch.tensor(seen.mask))
        chances = net.action_head.probabilities(logits, net.config.play_epsilon).numpy()
        return chances[:, : len(step.spec.agents), : step.spec.num_moves]

    def state_dict(self) -> dict[str, Any]:
        """All that `load_state_dict` needs to go on identically."""
        return self._actors.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`."""
        self._actors.load_state_dict(state)

    def _observe(self, step: Step) -> Seen:
        if self._joint is not None:
            widen(step, self._joint)
            step = self._joint
        return self._actors.observe(step.vector, step.image, step.mask, step.entered)


class Actor:
    """One agent, with a memory of its own, for the environment that `Policy.make_env` gives."""

    def __init__(self, net: TeamNetwork, codec: Codec, agent: str, seed: Any, greedy: bool) -> None:
        codec.encoding(agent)  # refuses an unknown agent
        index = codec.agents.index(agent)
        self._actors = make_actors(net.alone(index), 1, None if seed is None else [seed, index])
        self._codec, self._agent, self._mode = codec, agent, _in_play(net, greedy)
        self._every_move = codec.to_move_mask(agent, None)
        self._entered = np.ones((1, 1), bool)

    def reset(self) -> None:
        """Forget the episode."""
        self._entered[0] = True

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The action for this agent's observation and, if given, its `info["action_mask"]`."""
        codec, agent, joint = self._codec, self._agent, self._actors.spec
        vector, image = codec.to_arrays(agent, obs)
        moves = self._every_move if mask is None else codec.to_move_mask(agent, mask)
        call = int(vector[codec.spec.layout[ROUND]].argmax()) if joint.channel.rounds else 0
        if "entered" in codec.spec.view and not call:
            self._entered |= vector[codec.spec.layout["entered"]].any()
        if joint.name != codec.spec.name:
            vector, moves = widen_vector(vector, codec.spec, joint), widen_mask(moves, joint)
        image = None if image is None else np.array([[image]])
        seen = self._actors.observe(vector[None, None], image, moves[None, None], self._entered)
        action = narrow(codec.spec, *self._actors.act(seen, call, self._mode))
        self._entered[0] = False
        return codec.to_action(agent, *[None if part is None else part[0, 0] for part in action])
