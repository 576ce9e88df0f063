"""Robots and objects as discs in a walled arena, centred on the origin with y up.

Damping is so heavy that nothing coasts. So there are no speeds: a tick moves the robots, then
parts the discs that overlap, each giving way in inverse proportion to its area.
"""

import math

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import randint, uniform
from marl_comm.core.jit.rows import fill
from marl_comm.core.task import Fields, Record

STOP, FORWARD, LEFT, RIGHT = range(4)
ROBOT, OBJECT = 0.0165, 0.08  # radii
TOUCH = ROBOT + OBJECT
TICKS = 8  # so that two robots close by less than their width in a tick
STRIDE = 0.1 / TICKS
TURN_COS, TURN_SIN = math.cos(1 / TICKS), math.sin(1 / TICKS)
YIELD = ROBOT**2 / (ROBOT**2 + OBJECT**2)  # the share of an overlap by which an object gives way
FRICTION = 1.0  # a robot slides along an object only if it meets it at more than 45 degrees

_CROWD = 32  # fewer robots than this are compared pair by pair
_PINCH_ROUNDS = 4
_SITE = 0.04  # robots start on distinct sites of a lattice with this spacing
_JITTER = _SITE / 2 - ROBOT


def disc_fields(robots: int, objects: int) -> Fields:
    """The world fields that the rules below work on."""
    columns, rows = _grid(robots) if robots >= _CROWD else (0, 0)
    return {
        "robots": (np.float64, (robots, 2)),
        "facing": (np.float64, (robots, 2)),  # unit vectors
        "objects": (np.float64, (objects, 2)),
        # Scratch for `_sort_into_cells`, whose grid has empty cells to the sides and above
        "cells": (np.int32, (robots,)),
        "order": (np.int32, (robots,)),
        "starts": (np.int32, ((columns + 2) * (rows + 1) + 1,)),
        "pairs": (np.int32, (32, 2)),  # scratch for `_part_crowd`
    }


@rule
def separation(points: np.ndarray, a: int, b: int) -> float:
    """The distance between two of `points`."""
    return math.sqrt((points[a, 0] - points[b, 0]) ** 2 + (points[a, 1] - points[b, 1]) ** 2)


@rule
def place_in_a_ring(world: Record, half_width: float, half_height: float) -> None:
    """Space the objects evenly round an ellipse, from a random angle."""
    angle, count = uniform(world.rng, 0.0, 2 * math.pi), len(world.objects)
    for index in range(count):
        world.objects[index, 0] = half_width * math.cos(angle + 2 * math.pi * index / count)
        world.objects[index, 1] = half_height * math.sin(angle + 2 * math.pi * index / count)


@rule
def scatter_robots(world: Record, arena: np.ndarray) -> None:
    """Place the robots uniformly, clear of the objects and each other, facing any way."""
    columns, rows = int(2 * arena[0] / _SITE), int(2 * arena[1] / _SITE)
    free, waiting = 0, len(world.robots)
    for placing in (False, True):  # count the free sites, then choose among them
        for site in range(columns * rows):
            x = (site % columns - (columns - 1) / 2) * _SITE
            y = (site // columns - (rows - 1) / 2) * _SITE
            if _is_covered(world.objects, x, y):
                continue
            if placing and randint(world.rng, free) < waiting:
                waiting -= 1
                _place_robot(world, waiting, x, y)
            free += -1 if placing else 1


@rule
def _is_covered(objects: np.ndarray, x: float, y: float) -> bool:
    for index in range(len(objects)):
        if (objects[index, 0] - x) ** 2 + (objects[index, 1] - y) ** 2 < (TOUCH + 2 * _JITTER) ** 2:
            return True
    return False


@rule
def _place_robot(world: Record, robot: int, x: float, y: float) -> None:
    world.robots[robot, 0] = x + uniform(world.rng, -_JITTER, _JITTER)
    world.robots[robot, 1] = y + uniform(world.rng, -_JITTER, _JITTER)
    angle = uniform(world.rng, 0.0, 2 * math.pi)
    world.facing[robot, 0], world.facing[robot, 1] = math.cos(angle), math.sin(angle)


@rule
def tick(world: Record, arena: np.ndarray, moves: np.ndarray) -> None:
    """Move every robot, then settle the contacts. `arena` is half the width and height."""
    for robot in range(len(world.robots)):
        _drive(world, robot, moves[robot])
    _part_robots(world, arena)
    for robot in range(len(world.robots)):
        _clear_objects(world, robot, STRIDE if moves[robot] == FORWARD else 0.0)
        _keep_inside(world.robots, robot, ROBOT, arena)
    for index in range(len(world.objects)):
        for other in range(index):
            _part(world.objects, index, other, 2 * OBJECT)
    for index in range(len(world.objects)):
        _keep_inside(world.objects, index, OBJECT, arena)


@rule
def _drive(world: Record, robot: int, move: int) -> None:
    x, y = world.facing[robot, 0], world.facing[robot, 1]
    if move == FORWARD:
        _shift(world.robots, robot, STRIDE * x, STRIDE * y)
    elif move != STOP:
        sine = TURN_SIN if move == LEFT else -TURN_SIN
        world.facing[robot, 0] = TURN_COS * x - sine * y
        world.facing[robot, 1] = sine * x + TURN_COS * y


@rule
def _part_robots(world: Record, arena: np.ndarray) -> None:
    if len(world.robots) >= _CROWD:
        _part_crowd(world, _sort_into_cells(world, arena))
        return
    for robot in range(len(world.robots)):
        for other in range(robot):
            _part(world.robots, robot, other, 2 * ROBOT)


@rule
def _part_crowd(world: Record, width: int) -> None:
    """Each robot meets the later ones in its own cell, the next cell, and the three above.

    Mispredicted branches are most of the cost. So one loop covers both runs of robots, and
    overlaps are listed without a branch, to be parted a batch at a time.
    """
    robots, order, starts, pairs, found = world.robots, world.order, world.starts, world.pairs, 0
    for rank in range(len(robots)):
        robot = order[rank]
        cell = world.cells[robot]
        beside = starts[cell + 2] - (rank + 1)
        above = starts[cell + width - 1]
        for index in range(beside + starts[cell + width + 2] - above):
            other = order[rank + 1 + index if index < beside else above + index - beside]
            dx, dy = robots[robot, 0] - robots[other, 0], robots[robot, 1] - robots[other, 1]
            pairs[found, 0], pairs[found, 1] = robot, other
            found += dx * dx + dy * dy < (2 * ROBOT) ** 2
            if found == len(pairs):
                _part_pairs(robots, pairs, found)
                found = 0
    _part_pairs(robots, pairs, found)


@rule
def _part_pairs(robots: np.ndarray, pairs: np.ndarray, count: int) -> None:
    for pair in range(count):
        _part(robots, pairs[pair, 0], pairs[pair, 1], 2 * ROBOT)


@rule
def _sort_into_cells(world: Record, arena: np.ndarray) -> int:
    """A counting sort: cell c holds `order[starts[c]:starts[c + 1]]`. Returns a row's length."""
    robots, starts = world.robots, world.starts
    columns, rows = _grid(len(robots))
    per_unit, width = columns / (2 * arena[0]), columns + 2
    fill(starts, 0)
    for robot in range(len(robots)):
        column = min(max(int((robots[robot, 0] + arena[0]) * per_unit), 0), columns - 1)
        row = min(max(int((robots[robot, 1] + arena[1]) * per_unit), 0), rows - 1)
        world.cells[robot] = row * width + 1 + column
        starts[world.cells[robot]] += 1
    total = 0
    for cell in range(len(starts)):
        total += starts[cell]
        starts[cell] = total
    for robot in range(len(robots)):
        starts[world.cells[robot]] -= 1
        world.order[starts[world.cells[robot]]] = robot
    return width


@rule
def _grid(robots: int) -> tuple[int, int]:
    """Columns and rows of square cells, which are wider than a robot even in a full arena."""
    columns = int(math.sqrt(3.5 * robots))
    return columns, math.ceil(0.75 * columns)


@rule
def _part(discs: np.ndarray, a: int, b: int, apart: float) -> None:
    """Move two equal discs equally, until their centres are `apart`."""
    dx, dy = discs[a, 0] - discs[b, 0], discs[a, 1] - discs[b, 1]
    if dx * dx + dy * dy < apart * apart:
        x, y, distance = direction(dx, dy)
        each = (apart - distance) / 2
        _shift(discs, a, each * x, each * y)
        _shift(discs, b, -each * x, -each * y)


@rule
def _clear_objects(world: Record, robot: int, stride: float) -> None:
    """A robot that is pinched between two objects takes several rounds to squeeze out."""
    for _ in range(_PINCH_ROUNDS):
        touched = 0
        for index in range(len(world.objects)):
            touched += _shove(world, robot, index, stride)
        if not touched or len(world.objects) == 1:
            return
        stride = 0.0


@rule
def _shove(world: Record, robot: int, index: int, stride: float) -> bool:
    """Part a robot and an object, if they overlap. Friction takes back a sideways `stride`."""
    dx = world.objects[index, 0] - world.robots[robot, 0]
    dy = world.objects[index, 1] - world.robots[robot, 1]
    if dx * dx + dy * dy < TOUCH * TOUCH:
        x, y, distance = direction(dx, dy)
        depth = TOUCH - distance
        slip = stride * (world.facing[robot, 1] * x - world.facing[robot, 0] * y)
        grip = min(max(slip, -FRICTION * depth), FRICTION * depth)
        push_x, push_y = depth * x - grip * y, depth * y + grip * x
        _shift(world.objects, index, YIELD * push_x, YIELD * push_y)
        _shift(world.robots, robot, (YIELD - 1) * push_x, (YIELD - 1) * push_y)
        return True
    return False


@rule
def direction(dx: float, dy: float) -> tuple[float, float, float]:
    """An offset as a unit vector and a length. No offset at all points along x."""
    length = math.sqrt(dx * dx + dy * dy)
    if length == 0:
        return 1.0, 0.0, 0.0
    return dx / length, dy / length, length


@rule
def _shift(discs: np.ndarray, index: int, dx: float, dy: float) -> None:
    discs[index, 0] += dx
    discs[index, 1] += dy


@rule
def _keep_inside(discs: np.ndarray, index: int, radius: float, arena: np.ndarray) -> None:
    for axis in range(2):
        limit = arena[axis] - radius
        discs[index, axis] = min(max(discs[index, axis], -limit), limit)
