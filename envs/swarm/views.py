"""What a robot sees: its own pose, and where things are from there."""

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rows import put, put_pair
from marl_comm.core.task import Record, Sight
from marl_comm.envs.swarm.discs import TOUCH, direction

POSE = 4  # x, y, and the heading's cosine and sine
SIGHTING = 6  # x, y, distance, nearness, and the bearing's cosine and sine


@rule
def observe(world: Record, params: Record, sight: Sight) -> None:
    """Views hold the pose, each object and each mark; the state, each object and each pose."""
    arena, objects, marks, in_state = params.arena, world.objects, params.marks, 0
    for index in range(len(objects)):
        in_state = _put_place(sight.state, in_state, objects[index], arena)
    for robot in range(len(world.robots)):
        view = sight.views[robot]
        in_state = _put_pose(sight.state, in_state, world, robot, arena)
        at = _put_pose(view, 0, world, robot, arena)
        for index in range(len(objects)):
            at = _put_sighting(view, at, world, robot, objects[index], arena)
        for index in range(len(marks)):
            at = _put_sighting(view, at, world, robot, marks[index], arena)
        put_pair(sight.position[robot], 0, world.robots[robot, 0], world.robots[robot, 1])


@rule
def read_place(view: np.ndarray, at: int, arena: np.ndarray) -> tuple[float, float]:
    """The position with which a pose or a sighting starts."""
    return view[at] * arena[0], view[at + 1] * arena[1]


@rule
def _put_place(row: np.ndarray, at: int, point: np.ndarray, arena: np.ndarray) -> int:
    return put_pair(row, at, point[0] / arena[0], point[1] / arena[1])


@rule
def _put_pose(row: np.ndarray, at: int, world: Record, robot: int, arena: np.ndarray) -> int:
    at = _put_place(row, at, world.robots[robot], arena)
    return put_pair(row, at, world.facing[robot, 0], world.facing[robot, 1])


@rule
def _put_sighting(
    row: np.ndarray, at: int, world: Record, robot: int, point: np.ndarray, arena: np.ndarray
) -> int:
    x, y, distance = direction(point[0] - world.robots[robot, 0], point[1] - world.robots[robot, 1])
    ahead_x, ahead_y = world.facing[robot, 0], world.facing[robot, 1]
    diagonal = 2.5 * arena[0]  # of a 4:3 arena
    at = put(row, _put_place(row, at, point, arena), distance / diagonal)
    at = put(row, at, TOUCH / max(distance, TOUCH))
    return put_pair(row, at, x * ahead_x + y * ahead_y, y * ahead_x - x * ahead_y)
