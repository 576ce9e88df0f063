"""Networks in play: what each agent remembers from step to step, and how it acts."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.models.action_heads import Choice
from marl_comm.baselines.models.message_heads import message_numbers
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.batch import Inputs


class Decision(NamedTuple):
    """What all agents do in one step, as [env, agent, ...]."""

    choice: Choice
    noise: Tensor
    message: Tensor  # as wide as an inbox slot, zeros for silence; no columns without a voice
    hidden: Tensor


class Actors:
    """All agents of many worlds or, with `only`, one agent. Each has a memory of its own."""

    def __init__(self, net: TeamNetwork, num_envs: int, seed: Any, only: int | None = None) -> None:
        self.net, self.spec, self.only = net, net.spec, only
        self.rng = np.random.default_rng(seed)
        self.device = next(net.parameters()).device
        self._team = (num_envs, len(self.spec.agents) if only is None else 1)
        older = net.config.stack - 1
        if self.spec.image_shape:
            self.older = self._zeros(*self.spec.image_shape, 3 * older).byte()
        else:
            self.older = self._zeros(self.spec.view_size * older)
        self.previous = self._zeros(net.previous_size)
        self.hidden = self._zeros(net.hidden_size)

    def tensor(self, array: np.ndarray) -> Tensor:
        """A copy on the network's device, safe from the environment's next step."""
        return torch.from_numpy(array.copy()).to(self.device)

    def perceive(
        self, vector: np.ndarray, image: Any, mask: np.ndarray, entered: np.ndarray
    ) -> Inputs:
        """The networks' inputs, from arrays as in `Step`. Changes no memory."""
        spec = self.spec
        obs = self.tensor(image if spec.image_shape else vector[..., : spec.view_size])
        slots = (*self._team, spec.slots, 1 + spec.channel.width)
        inbox = self.tensor(vector[..., spec.view_size :].reshape(slots))
        older, previous, hidden = (
            self._forget(memory, entered) for memory in (self.older, self.previous, self.hidden)
        )
        if older.shape[-1]:
            obs = torch.cat([older, obs], -1)
        return Inputs(obs, inbox, previous, hidden, self.tensor(mask))

    @torch.no_grad()
    def decide(self, inputs: Inputs, *, training: bool, greedy: bool, epsilon: float) -> Decision:
        """Choose moves and messages. Changes no memory."""
        logits, said, hidden = self.net(inputs, self.only)
        if not math.isfinite(logits.sum() + said.sum()):
            raise FloatingPointError("the networks' outputs are NaN or infinite")
        choice = self.net.head.sample(logits, inputs.mask, self.rng, greedy, epsilon)
        noise = message = said
        if message_head := self.net.message_head:
            noise = message_head.sample_noise(self.rng, self._team).to(self.device)
            message = message_head.hard(said, noise * 0 if greedy else noise, training)
            message = message * choice.speech.unsqueeze(-1)
        return Decision(choice, noise, message, hidden)

    def commit(self, inputs: Inputs, decision: Decision) -> tuple[np.ndarray, np.ndarray | None]:
        """Remember a decision, and give it as moves and messages for the environment."""
        spec, (move, speech, _) = self.spec, decision.choice
        if spec.controls:
            move = move.tanh()
        self.hidden = decision.hidden
        self.older = inputs.obs[..., inputs.obs.shape[-1] - self.older.shape[-1] :]
        if self.net.previous_size:
            shown = move if spec.controls else F.one_hot(move, spec.num_moves)
            self.previous = torch.cat([shown, decision.message], -1)
        messages = None
        if spec.channel.vector:
            messages = decision.message
        elif spec.channel.on:
            numbers = (
                message_numbers(decision.message, spec.channel) if self.net.message_head else 1
            )
            messages = speech * numbers
        return move.cpu().numpy(), None if messages is None else messages.cpu().numpy()

    def state_dict(self) -> dict[str, Any]:
        memories = {"older": self.older, "previous": self.previous, "hidden": self.hidden}
        return memories | {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.older, self.previous, self.hidden = (
            state[name].to(self.device) for name in ("older", "previous", "hidden")
        )
        self.rng.bit_generator.state = state["rng"]

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(*self._team, *shape, device=self.device)

    def _forget(self, memory: Tensor, entered: np.ndarray) -> Tensor:
        if not (memory.shape[-1] and entered.any()):
            return memory
        stays = self.tensor(~entered)
        return memory * stays.view(*self._team, *[1] * (memory.dim() - 2))
