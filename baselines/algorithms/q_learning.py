"""What the Q-learning updates share: exploration, the target network and the double-Q value."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marl_comm.baselines.algorithms.base import Algorithm, Stats
from marl_comm.baselines.algorithms.returns import masked_mean
from marl_comm.baselines.algorithms.temperature import Temperature
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.kernels.scalars import Scalar, minimum, scalar, where
from marl_comm.baselines.models.action_heads import QValues
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.rollout.batch import Batch
from marl_comm.core.support.errors import MAX_JOINT_ACTIONS
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec


@dataclass(frozen=True, kw_only=True)
class QConfig(Config):
    """The settings of Q-learning of any kind."""

    epsilon_start: float = setting(
        1.0, "Chance of a random move at the start", ge=0, le=1, search=[0.0, 0.3, 1.0]
    )
    epsilon_end: float = setting(0.05, "Chance of a random move after the decay", ge=0, le=1)
    epsilon_decay: float = setting(
        0.3, "Share of the run that the decay takes", gt=0, le=1, search=(0.2, 1.0)
    )
    boltzmann: float = setting(
        0.0,
        "Draw the other moves from the values' softmax, whose entropy is steered along a line from "
        "this share of its most down to 0",
        ge=0,
        lt=1,
        search=(0.0, 0.9),
    )
    eval_epsilon: float = setting(0.0, "Chance of a random move in play", ge=0, le=1)
    target_every: int = setting(
        100,
        "Updates between copies to the target network; with 1 there is none",
        ge=1,
        search=[1, 8, 30, 100],
    )
    double: bool = setting(True, "The online network picks the move that the target values")
    huber_delta: float = setting(1.0, "Errors count as their square up to this size", gt=0)
    action_gap: float = setting(
        0.0,
        "Advantage learning: the share of a move's gap to the best that is taken off again",
        ge=0,
        lt=1,
        search=(0.0, 0.9),
    )
    centre_values: bool = setting(False, "Learn values less their running mean")

    @property
    def play_epsilon(self) -> float:
        return self.eval_epsilon

    def check(self) -> None:
        super().check()
        if self.gate:
            raise ValueError("Q-learning has no gate; turn gate off (for dqn, silence is a word)")
        if self.message_policy:
            raise ValueError("Q-learning has no policy gradient; turn message_policy off")


class QLearning(Algorithm):
    """Each agent learns the values of its own actions."""

    Config: ClassVar[type[Config]] = QConfig
    config: QConfig

    def __init__(self, spec: Spec, config: QConfig, seed: int, device: torch.device) -> None:
        super().__init__(spec, config, seed, device)
        self.head = cast(QValues, self.net.action_head)
        self.lags = config.target_every > 1
        self.target = copy.deepcopy(self.net).requires_grad_(False) if self.lags else self.net
        self.head.temperatures = self.temperature.value if config.boltzmann else None
        self.lagging: list[tuple[nn.Module, nn.Module]] = [(self.target, self.net)] * self.lags
        """Each target network, and the one that it follows."""
        self.offset = torch.zeros((), device=device)
        """With `centre_values`, what the networks' outputs lack of being values.

        That is reward centring (Naik et al., 2024), by (1 - gamma) times this. An end is worth 0
        before the offset is taken off, so no agent gains by making an episode longer or shorter.
        """
        if config.centre_values:  # as a buffer, it is saved with the checkpoint
            self.modules.register_buffer("value_offset", self.offset)

    def extra_modules(self) -> list[nn.Module]:
        self.temperature = Temperature(len(self.spec.agents))
        return [self.temperature] if self.config.boltzmann else []

    @classmethod
    def defaults(cls, spec: Spec, settings: Mapping[str, Any], partnered: bool) -> dict[str, Any]:
        return super().defaults(spec, settings, partnered=False) | {"gate": False}

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        name, channel = config.update, spec.channel
        if spec.controls:
            raise ValueError(f"{name} needs discrete moves; use discrete control, or choose mappo")
        if cls.words_are_actions and channel.vector:
            raise ValueError(
                f"{name} takes words as actions, not vectors; set the channel's symbols"
            )
        if cls.words_are_actions and channel.num_messages >= MAX_JOINT_ACTIONS:
            raise ValueError(
                f"{name} needs fewer than {MAX_JOINT_ACTIONS:,} messages; use fewer symbols"
            )
        super().check(spec, config)

    @classmethod
    def action_head(cls, spec: Spec, config: Any) -> QValues:
        words = 1 + spec.channel.num_messages if spec.channel.on and cls.words_are_actions else 0
        return QValues(spec, spec.num_moves, words)

    def epsilon(self, progress: Scalar) -> Scalar:
        config = self.config
        share = minimum(progress / config.epsilon_decay, 1.0)
        return config.epsilon_start + share * (config.epsilon_end - config.epsilon_start)

    def best_value(self, online: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        """The target's value of the greedy action (van Hasselt, Guez and Silver, 2016)."""
        best = self.head.best(online if self.config.double else target, mask)
        return self.head.values(target, *best)

    def action_gap(self, target: Tensor, batch: Batch) -> Tensor:
        """What advantage learning (Bellemare et al., 2016) takes off the target of each action.

        Where actions differ by less than the error of their values, the greedy one changes with
        each update. This widens the gaps, and leaves the best action as it is.
        """
        best, chosen = self.best_and_chosen(target, batch)
        return self.config.action_gap * (best - chosen)

    def best_and_chosen(self, values: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The values of the greedy actions, and of those that were played."""
        best = self.head.values(values, *self.head.best(values, batch.mask))
        return best, self.head.values(values, batch.move, batch.speech)

    def errors(self, values: Tensor, targets: Tensor) -> Tensor:
        """The Huber loss of each value."""
        delta: Scalar = self.config.huber_delta
        if isinstance(delta, Tensor):  # it differs between the runs of a batch
            return delta**2 * F.huber_loss(values / delta, targets / delta, reduction="none")
        return F.huber_loss(values, targets, reduction="none", delta=delta)

    def regress(
        self, output: NetworkOutput, batch: Batch, targets: Tensor, progress: Scalar
    ) -> Stats:
        """One update toward `targets` [time, env, agent, 1 or 2]."""
        values = self.head.values(output.logits, batch.move, batch.speech)
        loss = masked_mean(self.errors(values, targets).sum(-1), batch.active)
        return self.descend(loss, output, batch, progress)

    def descend(self, loss: Tensor, output: NetworkOutput, batch: Batch, progress: Scalar) -> Stats:
        """`update`, a step of the temperatures, and a copy to the target network when due."""
        stats = {"value_loss": scalar(loss), "epsilon": self.epsilon(progress)}
        if self.config.boltzmann:
            values = self.head.parts(output.logits, batch.mask)[0]
            self.temperature.steer(values, batch.active, self.config.boltzmann * (1 - progress))
            stats["boltzmann_temperature"] = scalar(self.temperature.value.mean())
        stats |= self.update(loss, output, batch, progress)
        if self.lags:
            self.copy_to_target(scalar(self.optimiser.steps) % self.config.target_every == 0)
        return stats

    @torch.no_grad()
    def copy_to_target(self, due: Scalar = True) -> None:
        for target, online in self.lagging if due is not False else ():
            latest = online.state_dict()
            for name, held in target.state_dict().items():
                held.copy_(where(due, latest[name], held))

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        self.copy_to_target()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({"target": self.target.state_dict()} if self.lags else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.lags:
            self.target.load_state_dict(state["target"])
