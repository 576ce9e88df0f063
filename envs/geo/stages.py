"""Levels as tables for compiled code. A stage is a level, or its mirror image.

Each size of table needs its own compiled driver, so all tasks with few levels share one size.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.task import Record
from marl_comm.envs.geo.levels.model import (
    MAX_DIAMONDS,
    MAX_PLACES,
    MAX_PLATFORMS,
    Diamond,
    Level,
    Platform,
    Start,
)
from marl_comm.envs.geo.levels.shapes import BORDERS, Area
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
        _write_bodies(tables, stage, level)
        _write_scenery(tables, stage, level)
    return tables | {"stages": np.array(len(stages), np.int64)}


def write_stage(params: Record, stage: int, level: Level) -> None:
    """Put a level in place of a stage of packed params. Its drops must not be final."""
    params.present[stage], params.wall_count[stage], params.sees_partner[stage] = False, 0, False
    params.start_areas[stage] = params.free_starts[stage] = AWAY
    _write_bodies(params, stage, level)
    _write_scenery(params, stage, level)


def level_in(params: Record, stage: int) -> Level:
    """The starts, platforms and first places of diamonds that a stage's tables hold."""
    count = params.platform_count[stage] - len(BORDERS)
    boxes, blocks = params.platforms[stage, :count].tolist(), params.blocks[stage, :count].tolist()
    platforms = tuple(
        Platform(Area(*box), tuple(compress(BODIES, own)))
        for box, own in zip(boxes, blocks, strict=True)
    )
    places = params.places[stage, : params.diamond_count[stage], 0].tolist()
    circle, square = (
        Start(Area(*area)) if present else None
        for area, present in zip(
            params.start_areas[stage].tolist(), params.present[stage], strict=True
        )
    )
    diamonds = tuple(Diamond((Area(*place),)) for place in places)
    return Level(f"stage {stage}", circle, square, platforms, diamonds)


def _write_bodies(tables: Any, stage: int, level: Level) -> None:
    for name, start in level.starts.items():
        body, walls = BODIES.index(name), level.walls(name)
        tables["walls"][stage, body, : len(walls)] = np.reshape(walls, (-1, 4))
        tables["present"][stage, body] = True
        tables["wall_count"][stage, body] = len(walls)
        tables["start_areas"][stage, body] = level.rooms[name].area
        tables["free_starts"][stage, body] = level.rooms[name].point
        tables["sees_partner"][stage, body] = start.sees_partner and len(level.starts) == 2
        if start.final_below is not None:
            tables["final_below"][stage, body] = start.final_below


def _write_scenery(tables: Any, stage: int, level: Level) -> None:
    platforms = [*((p.area, p.blocks) for p in level.platforms), *((b, BODIES) for b in BORDERS)]
    tables["platform_count"][stage], tables["diamond_count"][stage] = (
        len(platforms),
        len(level.diamonds),
    )
    for number, (area, blocks) in enumerate(platforms):
        tables["platforms"][stage, number] = area
        tables["blocks"][stage, number] = [body in blocks for body in BODIES]
    for number, diamond in enumerate(level.diamonds):
        tables["place_count"][stage, number] = len(diamond.places)
        tables["places"][stage, number, : len(diamond.places)] = diamond.places
        tables["seen_by"][stage, number] = [body in diamond.seen_by for body in BODIES]
