"""The networks for `geo_any`. Each shows a plain network a view with other diamonds in it."""

from marl_comm.baselines.geo import planning, pointing, wandering  # noqa: F401
