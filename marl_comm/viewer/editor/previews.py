"""Trying a level from within the editor."""

import warnings
from collections.abc import Callable
from pathlib import Path

from marl_comm.core.worlds import Team, Worlds
from marl_comm.envs.geo.levels import LevelWarning
from marl_comm.envs.geo.solver.solutions import PlanTeam, level_env
from marl_comm.viewer.editor.appraisal import Appraisal
from marl_comm.viewer.editor.solving import BackgroundSolver
from marl_comm.viewer.play import Play
from marl_comm.viewer.playback import OneStart, Playback
from marl_comm.viewer.watch import Watch

TrainedTeam = Callable[[Path, bool], tuple[Worlds, Team]]
"""From a level file, and whether a person is to play beside it, to one world and its team."""


def load(key: str, level: Appraisal, solver: BackgroundSolver, trained: TrainedTeam) -> Watch:
    """W watches the plan, T the trained team, and P plays the first body beside it."""
    if key == "W":
        if not (found := solver.solution(level.file)):
            raise ValueError("the solver is still searching")
        if not found.moves:
            raise ValueError("there is no plan to watch")
        return Watch(OneStart(level_env(level.file, 1), PlanTeam(found.moves), 0))
    with warnings.catch_warnings(action="ignore", category=LevelWarning):  # the editor shows them
        worlds, team = trained(level.file, key == "P")
    if key == "T":
        return Watch(Playback(worlds, team))
    return Play(worlds, team, [int(worlds.reset().active[0].argmax())])
