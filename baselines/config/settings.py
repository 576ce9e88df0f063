"""The settings that every run has. Each is a flag, a key of a TOML file and a keyword of `train`.

Algorithms and other parts add their own, in subclasses of `Config`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Literal, Self

from marl_comm.core.support.errors import require_extra
from marl_comm.core.support.settings import Settings, setting
from marl_comm.core.support.wording import keyword
from marl_comm.core.worlds import Spec

MAX_LAYER = 8192
MAX_SNAPSHOTS = 1000

UNLISTED = ("extended_from", "gate_entropy")
"""Fields that the help and the manual leave out: a run's state, and what only stored runs need."""

Layers = tuple[int, ...]
Names = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """The settings of every update. A run's config also has those of each part that it uses."""

    parts: ClassVar[Mapping[str, Any]] = {}
    """The classes that a run's config names, by the setting that names them."""

    update: str = setting(
        "ppo", "The algorithm: ppo, a2c, vtrace, dqn, dial, qmix, or your own", of_update=True
    )
    steps: int = setting(1_000_000, "Steps to train for, over all worlds", ge=1, of_update=True)
    extended_from: tuple[int, ...] = setting(
        (), "Earlier ends of a run that trained on; schedules run to each in turn", one_run=True
    )
    num_envs: int = setting(
        256, "Worlds that play at once", ge=1, of_update=True, search=[32, 64, 128, 256, 512]
    )
    rollout: int = setting(
        32,
        "Steps of each world between updates",
        ge=1,
        le=65_536,
        of_update=True,
        search=[8, 16, 32],
    )
    lr: float = setting(
        3e-3,
        "Adam's learning rate at the start; the others follow it",
        gt=0,
        of_update=True,
        search=(5e-4, 2e-2),
    )
    lr_end: float = setting(
        0.0, "The share of lr that is left at the end", ge=0, le=1, of_update=True
    )
    optimiser: Literal["muon", "adam"] = setting(
        "adam",
        "adam; or muon, which takes over each matrix of at least 16 x 16 from Adam",
        of_update=True,
        search=["adam", "muon"],
    )
    muon_scale: float = setting(
        4.0, "Muon's learning rate, as a multiple of lr", gt=0, of_update=True
    )
    message_lr_scale: float = setting(
        1.0, "The message network's learning rate, as a multiple", gt=0, of_update=True
    )
    gamma: float = setting(
        0.97, "Discount", ge=0, le=1, of_update=True, search=[0.8, 0.9, 0.95, 0.97, 0.99]
    )
    max_grad_norm: float = setting(1.0, "Gradients are clipped to this norm", gt=0, of_update=True)
    reward_scale: float = setting(1.0, "Rewards are multiplied by this, for learning only", gt=0)
    reward_clip: Literal["none", "unit", "soft"] = setting(
        "none", "none; unit, to [-1, 1]; or soft, 5 tanh(r / 5), times 0.3 when negative"
    )
    team_reward: bool = setting(
        False, "Learn from the team's mean reward, not each agent's own", search=[False, True]
    )
    losses: Names = setting((), "Auxiliary losses, by name; NAME_weight weighs each")
    predict_state: bool = setting(
        False, "Have the state_prediction loss in a run that talks, whatever losses says"
    )
    predict_reward: bool = setting(False, "Have the reward_prediction loss, whatever losses says")
    positive_signalling: bool = setting(
        False, "Have the signalling loss, whatever losses says; on for words in short episodes"
    )
    freeze: Names = setting((), "Agents or roles whose networks do not learn", one_run=True)
    handicap_partners: bool = setting(
        False, "In training, a partner is slow, clumsy or mute in most episodes"
    )

    sharing: Literal["role", "all", "none"] = setting(
        "role",
        "One network for each role; for all of a team; or none, one for each agent",
        shapes_actors=True,
    )
    network: str | None = setting(
        None,
        "An agent's whole network: your own or, on geo_any, planning, pointing or wandering",
        shapes_actors=True,
    )
    encoder: str | None = setting(
        None,
        "What reads an observation; by default conv for pixels, and flat for a view",
        shapes_actors=True,
    )
    hidden: Layers = setting(
        (64, 64),
        "Sizes of the actor's hidden layers; with a communicator, the last comes after the talk",
        shapes_actors=True,
        search=[(64, 64), (64, 64, 64), (128, 96, 64)],
    )
    activation: Literal["relu", "tanh", "elu"] = setting(
        "relu", "relu, tanh or elu", shapes_actors=True
    )
    layer_norm: bool = setting(
        False,
        "Normalise each hidden layer's output before its activation",
        shapes_actors=True,
        search=[False, True],
    )
    normalise: bool = setting(
        False,
        "Scale views and the state by their running mean and spread; on for outside environments",
        shapes_actors=True,
    )
    conv: Layers = setting(
        (16, 32), "Channels of the convolutions that read pixels", shapes_actors=True
    )
    stack: int = setting(
        1, "Views or images that an agent sees at once", ge=1, le=64, shapes_actors=True
    )
    memory: Literal["none", "after_talk", "gru", "lstm"] = setting(
        "none",
        "none; after_talk, a gated average of the states that talk ends in; or, before the talk, "
        "gru or lstm",
        shapes_actors=True,
        search=["none", "after_talk", "gru"],
    )
    memory_size: int = setting(
        64, "Size of the recurrent state", ge=1, le=MAX_LAYER, shapes_actors=True
    )
    previous_action: bool = setting(
        False,
        "Show an agent its last move; always so with a gru or lstm. Without rounds or a memory "
        "after the talk, its last message too",
        shapes_actors=True,
    )
    agent_ids: bool = setting(
        False,
        "Show agents that share a network which of them each is, in a code of fixed size",
        shapes_actors=True,
    )

    communicator: str | None = setting(
        None,
        "How agents speak and listen, such as plain; with none, a reader takes the inbox in",
        shapes_actors=True,
    )
    message_head: str | None = setting(
        None,
        "What makes a message: vector, bits, quantised or gumbel; by default as the channel",
        shapes_actors=True,
    )
    message_from: Literal["view", "actor"] = setting(
        "view",
        "Messages come from a network of their own on the view, or from the actor's state",
        shapes_actors=True,
    )
    message_hidden: Layers = setting(
        (64,),
        "Sizes of the message network's hidden layers",
        shapes_actors=True,
        search=[(16,), (64,), (128,)],
    )
    message_gain: float = setting(
        1.0,
        "Scale of the message layer's first weights; faint messages are never heeded",
        gt=0,
        search=(0.5, 4.0),
    )
    message_gradient: bool = setting(True, "The listeners' gradient goes back to the speaker")
    message_policy: bool = setting(
        False,
        "Messages also learn as actions; the default where partners or opponents hear",
        one_run=True,
    )
    gate: bool = setting(
        False,
        "Learn whether to speak; on by default with a cost, a budget or only one word",
        shapes_actors=True,
    )
    # A gate that a bonus makes random loses messages, and listeners then give up on them.
    gate_entropy: bool = setting(
        False, "Give the gate a share in the entropy bonus; always so with only one word"
    )
    reader: str = setting(
        "concat",
        "What reads the inbox: pooled, concat, mean, attention or sink_attention",
        shapes_actors=True,
        search=["pooled", "concat", "mean", "sink_attention"],
    )

    greedy: bool = setting(False, "In play, take the likeliest move and word instead of sampling")
    evaluations: int = setting(4, "Times that the team is scored during the run", ge=0, le=200)
    eval_episodes: int = setting(128, "Episodes of each such score", ge=1)
    snapshot_every: int | None = setting(
        None, "Keep the team at each multiple of these steps, as RUN@STEPS", ge=1, one_run=True
    )

    @property
    def recalls(self) -> bool:
        """Whether an agent is shown its previous action."""
        return self.previous_action or self.memory in ("gru", "lstm")

    @property
    def play_epsilon(self) -> float:
        """The chance of a random move in play."""
        return 0.0

    def idle(self, spec: Spec) -> set[str]:
        """The settings that do next to nothing beside the others, which `tune` leaves alone."""
        of_talk = {"message_gain", "message_hidden", "reader"}
        idle = set() if spec.channel.on else of_talk
        idle |= set() if self.message_head else of_talk - {"reader"}
        idle |= {"message_hidden"} if self.message_from == "actor" else set()
        idle |= {"reader"} if spec.slots < 2 else set()
        return idle | ({"team_reward"} if len(set(spec.teams)) == len(spec.teams) else set())

    def progress(self, steps: int, horizon: int = 0) -> float:
        """How far the schedules have come after these steps, from 0 to 1.

        Where they would take a longer `horizon`, a run has only their last part.
        """
        end = next((end for end in self.extended_from if steps < end), self.steps)
        return (steps + max(0, horizon - end)) / max(end, horizon)

    def extended(self, steps: int) -> Self:
        """For training on from its end, to `steps` in all."""
        return self.replace(steps=steps, extended_from=(*self.extended_from, self.steps))

    def check(self) -> None:
        self.check_layers("hidden", "message_hidden", "conv")
        if not self.conv:
            raise ValueError("setting conv needs at least one layer, such as [16]")
        if any(a >= b for a, b in pairwise((0, *self.extended_from, self.steps))):
            raise ValueError(
                f"setting extended_from must rise, and stay below steps; not {self.extended_from}"
            )
        if self.snapshot_every and self.steps // self.snapshot_every > MAX_SNAPSHOTS:
            least = -(-self.steps // MAX_SNAPSHOTS)
            raise ValueError(
                f"that is over {MAX_SNAPSHOTS} snapshots; set snapshot_every to {least}"
            )

    def check_layers(self, *names: str) -> None:
        """Refuse a layer of these settings that is empty or huge."""
        for name in names:
            sizes = getattr(self, name)
            if not all(1 <= size <= MAX_LAYER for size in sizes):
                raise ValueError(f"setting {name} needs sizes from 1 to {MAX_LAYER}, not {sizes}")


@dataclass(frozen=True, kw_only=True)
class CriticConfig(Config):
    """The settings of every update that has a critic."""

    critic: str = setting(
        "state",
        "The critic reads: view, its own; state; state_view, both; pooled, all views; or actor, "
        "the actor's features, with no hidden layers of its own",
        search=["state", "state_view", "view"],
    )
    critic_lr_scale: float = setting(1.0, "The critic's learning rate, as a multiple", gt=0)
    critic_moves: bool = setting(False, "The critic also reads the other agents' moves")
    critic_messages: bool = setting(False, "The critic also reads the messages received")
    critic_hidden: Layers = setting((64, 64), "Sizes of the critic's hidden layers")

    def check(self) -> None:
        super().check()
        self.check_layers("critic_hidden")


@dataclass(frozen=True, kw_only=True)
class RuntimeConfig(Settings):
    """Where and how a run trains. A resumed run may change these."""

    device: str = setting("cpu", "cpu, cuda or cuda:N")
    batch_runs: int | None = setting(
        None, "Most runs that train as one batch; by default 128 on a GPU, and 1 on a CPU", ge=1
    )
    compile: bool = setting(False, "Compile a batch, or a run on a GPU: slow to start, then faster")
    threads: int = setting(
        1, "Threads for torch; more can change a result's last bits", ge=1, le=256
    )
    checkpoint_seconds: float = setting(15.0, "Longest training between checkpoints", ge=0)
    workers: int = setting(0, "Processes behind this run, one for each core", ge=0, le=4096)
    worker_timeout: float = setting(
        30.0, "Seconds that a worker may lag far behind before it is replaced", gt=0, le=10**6
    )
    ray_address: str | None = setting(None, "Place the workers on this Ray cluster")
    wandb: str | None = setting(None, "Log each run to this project of Weights & Biases")

    def check(self) -> None:
        if self.wandb is not None:
            if not re.fullmatch(r"[^/\\#?%:]{1,128}", self.wandb):
                raise ValueError(
                    f"{keyword('wandb')} takes a project's name, without any of /\\#?%:, not "
                    f"{self.wandb!r}; WANDB_ENTITY names its team"
                )
            require_extra("wandb", keyword("wandb"))
        if self.ray_address and not self.workers:
            raise ValueError(f"ray_address needs workers; add {keyword('workers')}")
