"""The network "pointing", whose agents tell each other where the diamonds of `geo_any` are."""

from marl_comm.baselines.pointing import network  # noqa: F401
