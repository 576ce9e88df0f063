"""All that a method of your own needs. docs/own-methods.md is the guide."""

from marl_comm.core.support.errors import require_extra

require_extra("baselines", "a method of your own")

from marl_comm.baselines.algorithms.actor_critic import ActorCritic, ActorCriticConfig
from marl_comm.baselines.algorithms.base import Algorithm
from marl_comm.baselines.algorithms.returns import gae, masked_mean
from marl_comm.baselines.config.catalog import register_baseline
from marl_comm.baselines.config.registry import (
    register_algorithm,
    register_communicator,
    register_critic,
    register_encoder,
    register_loss,
    register_message_head,
    register_network,
    register_reader,
)
from marl_comm.baselines.config.settings import Config, CriticConfig
from marl_comm.baselines.distributed.group import sum_over_workers
from marl_comm.baselines.losses.base import AuxiliaryLoss, PerNetwork
from marl_comm.baselines.models.action_heads import ActionHead, Choice, QValues
from marl_comm.baselines.models.agent import AgentNetwork
from marl_comm.baselines.models.communicators import Communicator, Sizes
from marl_comm.baselines.models.critics import Critic
from marl_comm.baselines.models.encoders import Encoder, make_encoder
from marl_comm.baselines.models.layers import MLP, Memory, linear, project, tower
from marl_comm.baselines.models.links import attend_along, by_address
from marl_comm.baselines.models.message_heads import MessageHead
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.readers import AttentionReader, Reader
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.models.turn import Turn, Utterance
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.core.support.settings import setting
from marl_comm.core.worlds import Spec

__all__ = [
    "MLP",
    "ActionHead",
    "ActorCritic",
    "ActorCriticConfig",
    "AgentNetwork",
    "Algorithm",
    "AttentionReader",
    "AuxiliaryLoss",
    "Batch",
    "Choice",
    "Communicator",
    "Config",
    "Critic",
    "CriticConfig",
    "Encoder",
    "Memory",
    "MessageHead",
    "NetworkOutput",
    "PerNetwork",
    "QValues",
    "Reader",
    "Rollout",
    "Sizes",
    "Spec",
    "TeamNetwork",
    "Turn",
    "Utterance",
    "attend_along",
    "by_address",
    "gae",
    "linear",
    "make_encoder",
    "masked_mean",
    "project",
    "register_algorithm",
    "register_baseline",
    "register_communicator",
    "register_critic",
    "register_encoder",
    "register_loss",
    "register_message_head",
    "register_network",
    "register_reader",
    "setting",
    "sum_over_workers",
    "tower",
]
