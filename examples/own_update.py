"""A whole update rule of your own: REINFORCE (Williams, 1992), with no critic.

marl-comm train signal --algo reinforce --import examples/own_update.py --baseline-decay 0.8
"""

from dataclasses import dataclass
from typing import Any

import torch

from marl_comm import Channel, parts


@dataclass(frozen=True, kw_only=True)
class ReinforceConfig(parts.Config):
    baseline_decay: float = parts.setting(0.9, "Of the running mean of returns", ge=0, lt=1)
    entropy_bonus: float = parts.setting(0.02, "Weight of the policy's entropy", ge=0)


class Reinforce(parts.Algorithm):
    """Weighs each action by its return, less the running mean of all returns."""

    Config = ReinforceConfig
    config: ReinforceConfig
    baseline = 0.0

    def learn(self, rollout: parts.Rollout, progress: float) -> dict[str, float]:
        config, batch = self.config, rollout.played
        # With every value 0, advantages are the discounted rewards up to the rollout's end.
        zeros = torch.zeros_like(rollout.with_next.reward)
        after = rollout.bootstrap(zeros, torch.zeros_like(rollout.finals.reward))
        returns = parts.gae(self.rewards(batch), zeros[:-1], *after, config.gamma, 1.0)

        output = self.net.unroll(rollout)  # through memories and messages
        log_prob, entropy = self.net.evaluate_actions(output, batch)
        objective = log_prob * (returns - self.baseline) + config.entropy_bonus * entropy
        stats = self.update(-parts.masked_mean(objective, batch.active), output, batch, progress)

        mean = parts.masked_mean(returns, batch.active).item()
        self.baseline += (1 - config.baseline_decay) * (mean - self.baseline)
        return stats | {"baseline": self.baseline}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"baseline": self.baseline}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.baseline = state["baseline"]


parts.register_algorithm("reinforce", Reinforce)
parts.register_baseline(
    "reinforce",
    "REINFORCE with a running baseline",
    channel=Channel(vector=8),
    settings={"update": "reinforce", "num_envs": 128, "lr": 0.01},
)
