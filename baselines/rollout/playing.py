"""A trained team in play: all agents of many worlds at once, or one agent by itself."""

import dataclasses
from typing import Any

import numpy as np
import torch

from marl_comm.adapters.codec import Codec
from marl_comm.baselines.models.agent import Planner
from marl_comm.baselines.models.inputs import Observation, Recollection
from marl_comm.baselines.models.noise import Mode, draw_noise
from marl_comm.baselines.models.step import State, step
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.border import observation, on_device, worlds_action
from marl_comm.baselines.rollout.saving import restored_state, saved_state
from marl_comm.core.play.mixing import narrow, widen, widen_mask, widen_vector
from marl_comm.core.worlds import ROUND, Action, Spec, Step


class _Player:
    """Networks with their state and their generator."""

    def __init__(
        self, net: TeamNetwork, num_envs: int, seed: Any, greedy: bool, planner: Planner | None
    ) -> None:
        self._net, self._rng, self._planner = net, np.random.default_rng(seed), planner
        self._elsewhere = net.device.type != "cpu"
        self._state = State(Recollection.blank(net, num_envs))
        self._team, self._mode = (
            (num_envs, len(net.ids)),
            Mode(False, greedy, net.config.play_epsilon),
        )

    def _act(self, shown: Observation, call: int, worlds: Step) -> Action:
        net, state, seen = self._net, self._state_for(call), shown
        noise = draw_noise(net, self._rng, self._team, call, self._mode)
        if self._elsewhere:
            seen, noise = on_device(seen, net.device), on_device(noise, net.device)
        with torch.set_grad_enabled(False):
            decision, self._state = step(net, state, seen, noise, self._mode)
        action = worlds_action(net.spec, decision)
        if self._planner:
            playing = worlds.active & (worlds.entered | ~worlds.ended[:, None])
            self._planner(shown, playing, action, self._rng)
        return action

    def _state_for(self, call: int) -> State:
        if call and call != self._state.call:
            raise ValueError(
                f"this is call {call} of a move, and the team was asked in {self._state.call} "
                "before it; a team must act in every call, the exchanges too"
            )
        return self._state if call or not self._state.talk else State(self._state.kept)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_state": self._state.at_rest()}


class TrainedTeam(_Player):
    """Acts for every agent of many worlds. Each agent reads only its own observation."""

    def __init__(
        self,
        net: TeamNetwork,
        spec: Spec,
        num_envs: int,
        seed: Any,
        greedy: bool,
        plans: bool = True,
    ) -> None:
        """Unless it `plans`, networks that have a planner play without it."""
        super().__init__(net, num_envs, seed, greedy, net.planner() if plans else None)
        self._joint = Step.blank(net.spec, num_envs) if net.spec.name != spec.name else None

    def act(self, step: Step) -> Action:
        """The arguments of the next step."""
        return narrow(step.spec, *self._act(self._observe(step), int(step.round[0]), step))

    @torch.no_grad()
    def move_probabilities(self, shown: Step) -> np.ndarray:
        """How the agents would choose among discrete moves, as [env, agent, move].

        Changes no memory, so it can be asked of a step whose inbox has been altered. With rounds,
        ask in the call that moves, before `act`.
        """
        net, state = self._net, self._state.at_rest()
        seen = on_device(self._observe(shown), net.device)
        if net.spec.controls:
            raise ValueError("this team's control is continuous, so its moves have no table")
        if state.call != net.spec.channel.rounds:
            raise ValueError("agents choose their moves only in the last call, after the exchanges")
        mode, unused = self._mode._replace(greedy=True), np.random.default_rng(0)
        noise = on_device(draw_noise(net, unused, self._team, state.call, mode), net.device)
        logits, _ = net.action_head.parts(step(net, state, seen, noise, mode)[0].logits, seen.mask)
        chances = net.action_head.probabilities(logits, mode.epsilon).numpy(force=True)
        return chances[:, : len(shown.spec.agents), : shown.spec.num_moves]

    def state_dict(self) -> dict[str, Any]:
        """All that `load_state_dict` needs to go on identically."""
        return saved_state(self._state, self._rng)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`."""
        self._state = restored_state(self._net, self._state, self._rng, state)

    def _observe(self, step: Step) -> Observation:
        if self._joint is not None:
            widen(step, self._joint)
            step = self._joint
        entered = step.entered if step.entered.any() else None
        return observation(self._net.spec, step.vector, step.image, step.mask, entered)


class Actor(_Player):
    """One agent, with a memory of its own, for the environment that `Policy.make_env` gives."""

    def __init__(self, net: TeamNetwork, codec: Codec, agent: str, seed: Any, greedy: bool) -> None:
        codec.encoding(agent)  # refuses an unknown agent
        index = codec.agents.index(agent)
        seeds = None if seed is None else [seed, index]
        super().__init__(net.alone(index), 1, seeds, greedy, net.planner())
        self._codec, self._agent, self._entered = codec, agent, False
        self._seen: Observation | None = None  # as tensors on the arrays of `_step`
        self._step = Step.blank(dataclasses.replace(net.spec, agents=(agent,)), 1)
        self._every_move = codec.to_move_mask(agent, None)

    def reset(self) -> None:
        """Forget the episode."""
        self._entered = True

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The action for this agent's observation and, if given, its `info["action_mask"]`."""
        codec, agent, joint = self._codec, self._agent, self._net.spec
        vector, image = codec.to_arrays(agent, obs)
        moves = self._every_move if mask is None else codec.to_move_mask(agent, mask)
        call = int(vector[codec.spec.layout[ROUND]].argmax()) if joint.channel.rounds else 0
        if self._net.remembers and "entered" in codec.spec.view and not call:
            self._entered |= bool(vector[codec.spec.layout["entered"]].any())
        if mixed := joint.name != codec.spec.name:
            vector, moves = widen_vector(vector, codec.spec, joint), widen_mask(moves, joint)
        arrays = self._step
        arrays.vector[0, 0], arrays.mask[0, 0] = vector, moves
        if image is not None:
            arrays.image[0, 0] = image
        seen = self._seen = self._seen or observation(
            joint, arrays.vector, arrays.image, arrays.mask, None
        )
        if self._entered:
            seen = seen._replace(entered=torch.ones(1, 1, dtype=torch.bool))
        action, self._entered = self._act(seen, call, arrays), False
        action = narrow(codec.spec, *action) if mixed else action
        return codec.to_action(agent, *[None if part is None else part[0, 0] for part in action])

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_seen": None}  # a copy has other arrays
