"""Level files: our TOML format, the official game's XML, and the built-in levels."""

from marl_comm.envs.geo.levels.files import LevelEntry, list_levels
from marl_comm.envs.geo.levels.model import LevelWarning

__all__ = ["LevelEntry", "LevelWarning", "list_levels"]
