"""Levels as tables for compiled code. A stage is a level, or its mirror image.

Each size of table needs its own compiled driver, so all tasks with few levels share one size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.task import Record
from marl_comm.envs.geo.levels.model import MAX_DIAMONDS, MAX_PLACES, MAX_PLATFORMS, Level
from marl_comm.envs.geo.levels.shapes import BORDERS
from marl_comm.envs.geo.physics import AWAY, BODIES

MAX_STAGES = 10


class TableSize(NamedTuple):
    """What the tables have room for."""

    stages: int = MAX_STAGES
    platforms: int = MAX_PLATFORMS  # in a stage
    diamonds: int = MAX_DIAMONDS  # in a stage
    places: int = MAX_PLACES  # of a diamond


USUAL_SIZE = TableSize()


@rule
def walls_of(params: Record, stage: int, body: int) -> np.ndarray:
    """The platforms that block a body, as [wall, edge]."""
    return params.walls[stage, body, : params.wall_count[stage, body]]


def stage_tables(stages: Sequence[Level], size: TableSize = USUAL_SIZE) -> dict[str, np.ndarray]:
    """The params that describe these stages. Each table starts with [stage]."""

    def table(*shape: int, dtype: type = np.float64) -> np.ndarray:
        return np.zeros((size.stages, *shape), dtype)

    drawn = size.platforms + len(BORDERS)
    tables = {
        "present": table(2, dtype=np.bool_),  # [body]
        "wall_count": table(2, dtype=np.int16),  # [body]
        "diamond_count": table(dtype=np.int16),
        "platform_count": table(dtype=np.int16),
        "final_below": table(2) + np.inf,  # [body]
        "sees_partner": table(2, dtype=np.bool_),  # [body]
        "start_areas": table(2, 4) + AWAY,  # [body, edge]
        "free_starts": table(2, 2) + AWAY,  # [body, axis]
        "walls": table(2, size.platforms, 4),  # [body, wall, edge]
        "platforms": table(drawn, 4, dtype=np.float32),  # [platform, edge]; border last
        "blocks": table(drawn, 2, dtype=np.bool_),  # [platform, body]
        "place_count": table(size.diamonds, dtype=np.int8),  # [diamond]
        # [diamond, place, edge]
        "places": table(size.diamonds, size.places, 4, dtype=np.float32),
        "seen_by": table(size.diamonds, 2, dtype=np.bool_),  # [diamond, body]
    }
    for stage, level in enumerate(stages):
        rows = {name: values[stage : stage + 1] for name, values in tables.items()}
        _write_bodies(rows, level)
        _write_scenery(rows, level)
    return tables | {"stages": np.array(len(stages), np.int64)}


def _write_bodies(rows: dict[str, np.ndarray], level: Level) -> None:
    for name, start in level.starts.items():
        body, walls = BODIES.index(name), level.walls(name)
        rows["walls"][0, body, : len(walls)] = np.reshape(walls, (-1, 4))
        rows["present"][0, body] = True
        rows["wall_count"][0, body] = len(walls)
        rows["start_areas"][0, body] = level.rooms[name].area
        rows["free_starts"][0, body] = level.rooms[name].point
        rows["sees_partner"][0, body] = start.sees_partner and len(level.starts) == 2
        if start.final_below is not None:
            rows["final_below"][0, body] = start.final_below


def _write_scenery(rows: dict[str, np.ndarray], level: Level) -> None:
    platforms = [*((p.area, p.blocks) for p in level.platforms), *((b, BODIES) for b in BORDERS)]
    rows["platform_count"][0], rows["diamond_count"][0] = len(platforms), len(level.diamonds)
    for number, (area, blocks) in enumerate(platforms):
        rows["platforms"][0, number] = area
        rows["blocks"][0, number] = [body in blocks for body in BODIES]
    for number, diamond in enumerate(level.diamonds):
        rows["place_count"][0, number] = len(diamond.places)
        rows["places"][0, number, : len(diamond.places)] = diamond.places
        rows["seen_by"][0, number] = [body in diamond.seen_by for body in BODIES]
