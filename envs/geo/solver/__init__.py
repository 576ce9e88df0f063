"""A search that finds a plan for a level: the moves that collect every diamond."""

from marl_comm.envs.geo.solver.solutions import PlanTeam, Solution, solve

__all__ = ["PlanTeam", "Solution", "solve"]
