"""Networks in play: what each agent remembers from step to step, and how it acts.

All of it is kept in NumPy, whose small operations cost a tenth of torch's.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from marl_comm.baselines.models.move import Move
from marl_comm.baselines.models.normalising import normalised, view_columns
from marl_comm.baselines.models.prepared import PreparedTeam
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.models.turn import Utterance
from marl_comm.baselines.rollout.batch import Inputs
from marl_comm.baselines.rollout.speaking import Mode, Spoken, send
from marl_comm.core.worlds import Action


class Seen(NamedTuple):
    """The fields of `Inputs`, as arrays [env, agent, ...] that the next step may overwrite."""

    obs: np.ndarray
    inbox: np.ndarray
    previous: np.ndarray
    hidden: np.ndarray
    mask: np.ndarray


class Decision(NamedTuple):
    """What all agents do in one move: the fields of `Batch` of these names, and the next state."""

    move: np.ndarray
    speech: np.ndarray
    log_prob: np.ndarray
    noise: np.ndarray
    message: np.ndarray
    priority: np.ndarray
    hidden: np.ndarray
    sent: np.ndarray | None  # the messages of the call that moves


class Actors:
    """All agents of many worlds, each with a memory of its own, on a channel without rounds."""

    def __init__(self, net: TeamNetwork, num_envs: int, seed: Any) -> None:
        self.net, self.spec = net, net.spec
        self.rng = np.random.default_rng(seed)
        self.device = next(net.parameters()).device
        spec, older = net.spec, net.config.stack - 1
        team = self._team = (num_envs, sum(map(len, net.groups)))
        if spec.image_shape:
            self.older = np.zeros((*team, *spec.image_shape, spec.image_channels * older), np.uint8)
        else:
            self.older = np.zeros((*team, spec.view_size * older), np.float32)
        self.previous = np.zeros((*team, net.previous_size - net.ids.shape[1]), np.float32)
        self._ids = np.broadcast_to(net.ids, (*team, net.ids.shape[1]))
        self.hidden = np.zeros((*team, net.hidden_size), np.float32)
        self._norms = net.view_norms() if view_columns(spec) else []
        self._remembers = bool(older or self.previous.size or net.hidden_size)
        self._slots = (*team, spec.slots, 1 + spec.channel.width)
        self._prepared = PreparedTeam(net, num_envs) if PreparedTeam.takes(net) else None
        self._nothing = np.zeros((*team, 0), np.float32)

    def observe(self, vector: np.ndarray, image: Any, mask: np.ndarray, entered: Any) -> Seen:
        """The networks' inputs, from arrays as in `Step`. Changes no memory."""
        view_size = self.spec.view_size
        obs = image if self.spec.image_shape else vector[..., :view_size]
        if self._norms:
            obs = normalised(self.spec, self._norms, vector, image)
        older, previous, hidden = self.older, self.previous, self.hidden
        if self._remembers and entered.any():
            older, previous, hidden = older.copy(), previous.copy(), hidden.copy()
            older[entered] = previous[entered] = hidden[entered] = 0
        if older.size:
            obs = np.concatenate([older, obs], -1)
        if self._ids.size:
            previous = np.concatenate([previous, self._ids], -1)
        return Seen(obs, vector[..., view_size:].reshape(self._slots), previous, hidden, mask)

    def inputs(self, seen: Seen) -> Inputs:
        """As tensors on the networks' device."""
        return Inputs(*map(self._tensor, seen))

    def act(self, seen: Seen, call: int, mode: Mode) -> Action:
        """The action for this call of a move."""
        return self.commit(seen, self.decide(seen, mode))

    def decide(self, seen: Seen, mode: Mode, present: np.ndarray | None = None) -> Decision:
        """Choose moves and messages, for all or for those `present`. Changes no memory."""
        net, own_noise, hidden = self.net, self._own_noise(), self.hidden
        said: Utterance | None
        if self._prepared and self._prepared.holds():
            arrays = self._prepared(seen.obs, seen.inbox, seen.previous)
            said = Utterance(torch.from_numpy(arrays[1])) if net.speaks else None
        else:
            with torch.no_grad():
                move = self._begin(seen, own_noise, mode, present)
                output = move.play(self._tensor(seen.inbox))
            arrays = [part.numpy(force=True) for part in (output.logits, output.message_logits)]
            said = move.said[0] if move.said else None
            hidden = output.hidden.numpy(force=True) if hidden.size else hidden
        require_finite(*arrays)
        logits, mask = torch.from_numpy(arrays[0]), torch.from_numpy(seen.mask)
        choice = net.action_head.sample(logits, mask, self.rng, mode.greedy, mode.epsilon)
        chosen, speech, log_prob = [part.numpy() for part in choice]
        noise, message, priority, of_message, sent = send(net, said, speech, self.rng, mode)
        if own_noise.size:
            noise = np.concatenate([noise, own_noise], -1)
        log_prob = log_prob + of_message
        return Decision(chosen, speech, log_prob, noise, message, priority, hidden, sent)

    def commit(self, seen: Seen, decision: Decision) -> Action:
        """Remember a decision, and give it as an action for the environment."""
        spec, move = self.spec, decision.move
        if spec.controls:
            move = np.tanh(move)
        self.hidden = decision.hidden
        if self.older.size:
            self.older = seen.obs[..., -self.older.shape[-1] :]
        if self.previous.size:
            shown = move if spec.controls else move[..., None] == np.arange(spec.num_moves)
            said = [decision.message[..., -spec.channel.width :]] * self.net.recalls_message
            self.previous = np.concatenate([shown, *said], -1, dtype=np.float32)
        return self._action(move, decision)

    @torch.no_grad()
    def move_logits(self, seen: Seen) -> torch.Tensor:
        """In play, on the CPU and without the networks' own noise. Changes no memory."""
        move = Move(self.net, self.inputs(seen), None, training=False)
        return move.play(self._tensor(seen.inbox)).logits.cpu()

    def _action(self, move: np.ndarray, said: Spoken | Decision) -> Action:
        if self.spec.channel.capacity and said.priority.size and said.sent is not None:
            return move, said.sent, said.priority[..., 0]
        return move, said.sent

    def _own_noise(self) -> np.ndarray:
        """What the networks themselves draw for a move."""
        if not self.net.own_noise_size:
            return self._nothing
        draw = self.net.networks[0].sample_noise
        each = [draw(self.rng, self._team) for _ in range(self.net.exchanges)]
        return torch.cat(each, -1).numpy(force=True)

    def _begin(self, seen: Seen, noise: np.ndarray, mode: Mode, present: Any) -> Move:
        return Move(
            self.net,
            self.inputs(seen),
            None if mode.greedy else self._tensor(noise),
            training=mode.training,
            present=None if present is None else self._tensor(present),
        )

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self.device.type == "cpu" else tensor.to(self.device)

    def state_dict(self) -> dict[str, Any]:
        memories = {"older": self.older, "previous": self.previous, "hidden": self.hidden}
        return memories | {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.older, self.previous, self.hidden = (
            np.asarray(state[name]) for name in ("older", "previous", "hidden")
        )
        self.rng.bit_generator.state = state["rng"]


def require_finite(*arrays: np.ndarray) -> None:
    """Stop before a NaN reaches the worlds."""
    if not math.isfinite(sum([array.sum() for array in arrays])):
        raise FloatingPointError("the networks' outputs are NaN or infinite")
