"""Auxiliary losses, which any update adds to its own."""

from marl_comm.baselines.config.registry import register_loss
from marl_comm.baselines.losses.signalling import PositiveSignalling

register_loss("signalling", PositiveSignalling)
