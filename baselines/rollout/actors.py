"""Networks in play: what each agent remembers from step to step, and how it acts.

All of it is kept in NumPy, whose small operations cost a tenth of torch's.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from marl_comm.baselines.models.prepared import PreparedTeam
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.batch import Inputs
from marl_comm.core.channel import Channel


class Seen(NamedTuple):
    """The fields of `Inputs`, as arrays [env, agent, ...] that the next step may overwrite."""

    obs: np.ndarray
    inbox: np.ndarray
    previous: np.ndarray
    hidden: np.ndarray
    mask: np.ndarray


class Decision(NamedTuple):
    """What all agents do in one step: the fields of `Batch` of these names, and the next state."""

    move: np.ndarray
    speech: np.ndarray
    log_prob: np.ndarray
    noise: np.ndarray
    message: np.ndarray
    hidden: np.ndarray


class Actors:
    """All agents of many worlds, each with a memory of its own."""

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
        self.previous = np.zeros((*team, net.previous_size), np.float32)
        self.hidden = np.zeros((*team, net.hidden_size), np.float32)
        self._remembers = bool(older or net.previous_size)
        self._slots = (*team, spec.slots, 1 + spec.channel.width)
        self._prepared = PreparedTeam(net, num_envs) if PreparedTeam.takes(net) else None
        self._nothing = np.zeros((*team, 0), np.float32)

    def observe(self, vector: np.ndarray, image: Any, mask: np.ndarray, entered: Any) -> Seen:
        """The networks' inputs, from arrays as in `Step`. Changes no memory."""
        view_size = self.spec.view_size
        obs = image if self.spec.image_shape else vector[..., :view_size]
        older, previous, hidden = self.older, self.previous, self.hidden
        if self._remembers and entered.any():
            older, previous, hidden = older.copy(), previous.copy(), hidden.copy()
            older[entered] = previous[entered] = hidden[entered] = 0
        if older.size:
            obs = np.concatenate([older, obs], -1)
        return Seen(obs, vector[..., view_size:].reshape(self._slots), previous, hidden, mask)

    def inputs(self, seen: Seen) -> Inputs:
        """As tensors on the networks' device."""
        inputs = Inputs(*map(torch.from_numpy, seen))
        return inputs if self.device.type == "cpu" else inputs.map(lambda t: t.to(self.device))

    def decide(self, seen: Seen, *, training: bool, greedy: bool, epsilon: float) -> Decision:
        """Choose moves and messages. Changes no memory."""
        net = self.net
        logits, said, hidden = self._outputs(seen)
        mask = torch.from_numpy(seen.mask)
        choice = net.action_head.sample(logits, mask, self.rng, greedy, epsilon)
        move, speech, log_prob = [part.numpy() for part in choice]
        if said is None:
            return Decision(move, speech, log_prob, self._nothing, self._nothing, hidden)
        with torch.no_grad():
            head: Any = net.networks[0].message_head
            noise = head.sample_noise(self.rng, self._team)
            used = (noise * 0 if greedy else noise).to(self.device)
            sent = net.by_head("send", 1, said, used, training=training)
            if training and net.config.message_policy:
                of_message = net.by_head("log_prob", 1, said, sent).numpy(force=True)
                log_prob = log_prob + of_message * speech.astype(np.float32)
        message = sent.numpy(force=True).copy()  # a head may send its very logits
        if net.action_head.speeches:
            message *= speech[..., None]
        return Decision(move, speech, log_prob, noise.numpy(force=True), message, hidden)

    def commit(self, seen: Seen, decision: Decision) -> tuple[np.ndarray, np.ndarray | None]:
        """Remember a decision, and give it as moves and messages for the environment."""
        spec, move, message = self.spec, decision.move, decision.message
        if spec.controls:
            move = np.tanh(move)
        self.hidden = decision.hidden
        if self.older.size:
            self.older = seen.obs[..., -self.older.shape[-1] :]
        if self.net.previous_size:
            shown = move if spec.controls else move[..., None] == np.arange(spec.num_moves)
            self.previous = np.concatenate([shown, message], -1, dtype=np.float32)
        if not spec.channel.symbols:
            return move, message if spec.channel.on else None
        return move, decision.speech * (_numbers(message, spec.channel) if self.net.speaks else 1)

    def _outputs(self, seen: Seen) -> tuple[torch.Tensor, torch.Tensor | None, np.ndarray]:
        """Logits, on the CPU; message logits, if there is a head; and the next recurrent state."""
        hidden, speaks = self.hidden, self.net.speaks
        if self._prepared:
            arrays = self._prepared(seen.obs, seen.inbox, seen.previous)
            said = torch.from_numpy(arrays[1]) if speaks else None
        else:
            with torch.no_grad():
                output = self.net(self.inputs(seen))
            arrays = [part.numpy(force=True) for part in (output.logits, output.message_logits)]
            said = output.message_logits if speaks else None
            hidden = output.hidden.numpy(force=True) if hidden.size else hidden
        if not math.isfinite(sum([array.sum() for array in arrays])):
            raise FloatingPointError("the networks' outputs are NaN or infinite")
        return torch.from_numpy(arrays[0]), said, hidden

    def state_dict(self) -> dict[str, Any]:
        memories = {"older": self.older, "previous": self.previous, "hidden": self.hidden}
        return memories | {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.older, self.previous, self.hidden = (
            np.asarray(state[name]) for name in ("older", "previous", "hidden")
        )
        self.rng.bit_generator.state = state["rng"]


def _numbers(one_hot: np.ndarray, channel: Channel) -> np.ndarray:
    """From words [..., length * symbols] to the numbers, from 1, that a channel takes."""
    words = one_hot.reshape(*one_hot.shape[:-1], channel.length, channel.symbols).argmax(-1)
    return 1 + words @ channel.symbols ** np.arange(channel.length - 1, -1, -1)
