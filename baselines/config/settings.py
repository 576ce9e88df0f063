"""Every setting of a baseline. Each is a flag, a key of a TOML file and a keyword of `train`."""

from dataclasses import dataclass
from typing import Literal

from marl_comm.core.settings import Settings, setting

MAX_LAYER = 8192

Layers = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """The settings of every update."""

    update: Literal["ppo", "a2c", "vtrace", "dqn", "dial"] = setting(
        "ppo", "How the networks learn: ppo, a2c, vtrace, dqn or dial"
    )
    steps: int = setting(1_000_000, "Steps to train for, over all worlds", ge=1)
    num_envs: int = setting(256, "Worlds that play at once", ge=1)
    rollout: int = setting(32, "Steps of each world between updates", ge=1, le=65_536)
    lr: float = setting(3e-3, "Adam's learning rate at the start", gt=0)
    lr_end: float = setting(0.0, "The share of lr that is left at the end", ge=0, le=1)
    gamma: float = setting(0.97, "Discount", ge=0, le=1)
    max_grad_norm: float = setting(1.0, "Gradients are clipped to this norm", gt=0)
    reward_scale: float = setting(1.0, "Rewards are multiplied by this, for learning only", gt=0)
    reward_clip: Literal["none", "unit", "soft"] = setting(
        "none", "none; unit, to [-1, 1]; or soft, 5 tanh(r / 5), times 0.3 when negative"
    )
    team_reward: bool = setting(False, "Learn from the team's mean reward, not each agent's own")

    sharing: Literal["role", "all", "none"] = setting(
        "role", "One network for each role; for all of a team; or none, one for each agent"
    )
    hidden: Layers = setting((64, 64), "Sizes of the actor's hidden layers")
    activation: Literal["relu", "tanh", "elu"] = setting("relu", "relu, tanh or elu")
    conv: Layers = setting((16, 32), "Channels of the convolutions that read pixels")
    stack: int = setting(1, "Views or images that an agent sees at once", ge=1, le=64)
    memory: Literal["none", "gru", "lstm"] = setting("none", "none, gru or lstm")
    memory_size: int = setting(64, "Size of the recurrent state", ge=1, le=MAX_LAYER)
    previous_action: bool = setting(
        False, "Show an agent its last move and message; always so with a memory"
    )

    message_from: Literal["view", "actor"] = setting(
        "view", "Messages come from a network of their own on the view, or from the actor's state"
    )
    message_hidden: Layers = setting((64,), "Sizes of the message network's hidden layers")
    message_gain: float = setting(
        1.0, "Scale of the message layer's first weights; faint messages are never heeded", gt=0
    )
    temperature: float = setting(1.0, "Of the Gumbel softmax that trains symbols", gt=0)
    dru_sigma: float | None = setting(
        None, "Make each number of a vector a bit, with this much noise in training", ge=0
    )
    gate: bool = setting(
        False, "Learn whether to speak; presets do where the channel has a cost, budget or one word"
    )
    reader: Literal["concat", "mean", "attention"] = setting(
        "concat", "How the inbox is read: concat, mean or attention"
    )
    key_size: int = setting(4, "Numbers of a vector that attention takes as its key", ge=1)

    greedy: bool = setting(False, "In play, take the likeliest move and word instead of sampling")
    evaluations: int = setting(4, "Times that the team is scored during the run", ge=0, le=200)
    eval_episodes: int = setting(128, "Episodes of each such score", ge=1)

    @property
    def recalls(self) -> bool:
        """Whether an agent is shown its previous action."""
        return self.previous_action or self.memory != "none"

    @property
    def play_epsilon(self) -> float:
        """The chance of a random move in play."""
        return 0.0

    def check(self) -> None:
        for name, sizes in self.as_dict().items():
            if isinstance(sizes, tuple) and not all(1 <= size <= MAX_LAYER for size in sizes):
                raise ValueError(f"setting {name} needs sizes from 1 to {MAX_LAYER}, not {sizes}")
        if not self.conv:
            raise ValueError("setting conv needs at least one layer, such as [16]")


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(Config):
    """The settings of advantage actor-critic, which PPO and V-trace share."""

    critic: Literal["view", "state", "state_view", "pooled"] = setting(
        "state", "The critic reads: view, its own; state; state_view, both; or pooled, all views"
    )
    critic_moves: bool = setting(False, "The critic also reads the other agents' moves")
    critic_messages: bool = setting(False, "The critic also reads the messages received")
    critic_hidden: Layers = setting((64, 64), "Sizes of the critic's hidden layers")
    pool: Literal["mean", "max", "attention"] = setting(
        "mean", "How a pooled critic joins the agents: mean, max or attention"
    )
    gae_lambda: float = setting(1.0, "Decay of the trace; 1 gives n-step returns", ge=0, le=1)
    normalise_advantages: bool = setting(False, "Scale each rollout's advantages to unit variance")
    entropy: float = setting(0.01, "Weight of the entropy bonus at the start", ge=0)
    entropy_end: float = setting(1.0, "The share of entropy that is left at the end", ge=0, le=1)
    value_weight: float = setting(0.5, "Weight of the critic's loss", ge=0)

    def check(self) -> None:
        super().check()
        if self.critic == "pooled" and self.critic_moves:
            raise ValueError(
                "a pooled critic cannot leave an agent's own move out of the pool; "
                "turn critic_moves off or choose another critic"
            )


@dataclass(frozen=True, kw_only=True)
class PPOConfig(ActorCriticConfig):
    """The settings of PPO."""

    gae_lambda: float = 0.9
    normalise_advantages: bool = True
    epochs: int = setting(2, "Passes over each rollout", ge=1)
    minibatches: int = setting(8, "Parts of a pass; each holds whole worlds", ge=1)
    clip: float = setting(0.2, "How far the probability ratio may leave 1", gt=0)
    value_clip: float | None = setting(
        None, "How far a value may move, in standard deviations of the return", gt=0
    )


@dataclass(frozen=True, kw_only=True)
class VTraceConfig(ActorCriticConfig):
    """The settings of V-trace."""

    rho_max: float = setting(1.0, "Cap on the ratio that weighs a step's own error", gt=0)
    trace_max: float = setting(1.0, "Cap on the ratio that passes later errors back", gt=0)


@dataclass(frozen=True, kw_only=True)
class QConfig(Config):
    """The settings of Q-learning on fresh rollouts, which DQN shares."""

    epsilon_start: float = setting(1.0, "Chance of a random move at the start", ge=0, le=1)
    epsilon_end: float = setting(0.05, "Chance of a random move after the decay", ge=0, le=1)
    epsilon_decay: float = setting(0.3, "Share of the run that the decay takes", gt=0, le=1)
    eval_epsilon: float = setting(0.0, "Chance of a random move in play", ge=0, le=1)
    target_every: int = setting(100, "Updates between copies to the target network", ge=1)
    double: bool = setting(True, "The online network picks the move that the target values")

    @property
    def play_epsilon(self) -> float:
        return self.eval_epsilon

    def check(self) -> None:
        super().check()
        if self.gate:
            raise ValueError("Q-learning has no gate; turn gate off (for dqn, silence is a word)")


@dataclass(frozen=True, kw_only=True)
class DQNConfig(QConfig):
    """The settings of Q-learning from a replay."""

    replay_size: int = setting(100_000, "Steps that the replay holds, over all worlds", ge=1)
    warmup: int = setting(2_000, "Steps before the first update", ge=0)
    batch_size: int = setting(128, "Steps in an update", ge=1, le=2**20)
    updates_per_step: float = setting(1 / 32, "Updates for each step of one world", gt=0)
    n_step: int = setting(3, "Rewards in a target before it bootstraps", ge=1, le=1024)

    def check(self) -> None:
        super().check()
        if self.recalls:
            raise ValueError(
                "dqn replays single steps, so it has no memory or previous_action; "
                "use stack, or --algo dial"
            )
        if self.replay_size < (least := self.num_envs * (self.stack + self.n_step)):
            raise ValueError(f"replay_size must be at least {least} for {self.num_envs} worlds")


CONFIGS: dict[str, type[Config]] = {
    "ppo": PPOConfig,
    "a2c": ActorCriticConfig,
    "vtrace": VTraceConfig,
    "dqn": DQNConfig,
    "dial": QConfig,
}


@dataclass(frozen=True, kw_only=True)
class RuntimeConfig(Settings):
    """Where and how a run trains. A resumed run may change these."""

    device: str = setting("cpu", "cpu, cuda or cuda:N")
    threads: int = setting(1, "Threads for torch; more can change a result's last bits", ge=1)
    checkpoint_seconds: float = setting(15.0, "Longest training between checkpoints", ge=0)
    workers: int = setting(0, "Ray workers that play; 0 plays in this process", ge=0, le=4096)
    ray_address: str | None = setting(None, "Join this Ray cluster instead of starting one")

    def check(self) -> None:
        if self.ray_address and not self.workers:
            raise ValueError("ray_address needs workers; add --workers N")
