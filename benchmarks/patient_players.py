"""Variants of the square-and-circle tasks, in which a body often waits its turn, as people do.

In self-play the circle jumps on the spot, and the square darts under it. A circle that knows only
such squares never learns to board one that lies still, and such a square throws off other circles.

A deliberate player goes further. Its circle looks before it leaps, and so sits still on a square
that is in the wrong place. Its square stays put near the circle, and lifts only one that sits well.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.play.curriculum import eased_starts
from marl_comm.core.support.settings import setting
from marl_comm.core.task import Record, Rules
from marl_comm.envs.geo.base import GeoOptions
from marl_comm.envs.geo.physics import (
    BODIES,
    CIRCLE,
    FLOOR,
    SIDE,
    SQUARE,
    circle_touches,
    foot,
    roll_circle,
    square_of,
)
from marl_comm.envs.geo.pilot import NEARLY_TALL, aboard
from marl_comm.envs.geo.rules import DOWN, GO_LEFT, GO_RIGHT, IDLE, UP, step_discrete
from marl_comm.envs.geo.stages import walls_of
from marl_comm.envs.geo.steering import roll_to
from marl_comm.envs.registry import make_task, register_task, task_class

NEAR, STILL = 220.0, 0.3  # px, and px a tick
HASTE_COST = 0.02  # of each move for which a patient square would have waited
# Of eight habits, 0 is none and 1 only patient. Some deliberate circles do not stir on the square,
# and the shy ones back away from it for a run-up.
DELIBERATE, SITS, SHY = 2, 4, 5
FIDGET, ROOM = 14.0, 170.0  # px from the square's middle
FOOTHOLD, LONGEST_FLIGHT = 15.0, 500  # px from the square's edge, and ticks


@dataclass(frozen=True, kw_only=True)
class PatientOptions(GeoOptions):
    patient: Literal["circle", "square", "both"] = setting("both", "Who waits, in most episodes")


@rule
def step(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    if world.tick == 0:
        # The rules draw nothing once an episode has begun, so these bits stay as they are.
        habit = np.int64(world.rng[0] & np.uint64(7))
        if habit and params.patient[CIRCLE] and moves[CIRCLE] == UP and _circle_waits(world):
            moves[CIRCLE] = IDLE
        if habit >= DELIBERATE and params.patient[CIRCLE]:
            moves[CIRCLE] = _deliberate_circle(world, params, moves[CIRCLE], habit)
        if _square_waits(world, moves[SQUARE]):
            reward[SQUARE] -= HASTE_COST
            if habit and params.patient[SQUARE]:
                moves[SQUARE] = IDLE
        if habit >= DELIBERATE and params.patient[SQUARE]:
            moves[SQUARE] = _deliberate_square(world, moves[SQUARE], habit % 2 == 0)
    return step_discrete(world, params, moves, reward)


@rule
def _deliberate_circle(world: Record, params: Record, move: int, habit: int) -> int:
    dx = world.circle_x - world.square_x
    if not world.circle_grounded:
        return IDLE if move == UP else move
    if world.riding and not _circle_waits(world) and _jump_gains(world, params):
        return UP
    if world.riding and (move == UP or abs(dx) > FIDGET * (not SITS <= habit <= SHY)):
        return roll_to(world, world.square_x, params.ticks)
    if habit >= SHY and foot(world, CIRCLE) > FLOOR - 1 and abs(dx) < ROOM:
        return GO_RIGHT if dx > 0 else GO_LEFT
    return IDLE if move == UP and not _jump_gains(world, params) else move


@rule
def _jump_gains(world: Record, params: Record) -> bool:
    """Whether a jump now would take a diamond, board the square, or land off the floor."""
    before = world.circle_x, world.circle_y, world.circle_vx, world.circle_vy, world.spin
    riding, collects = world.riding, False
    for tick in range(LONGEST_FLIGHT):
        roll_circle(world, walls_of(params, world.stage, CIRCLE), 0.0, tick == 0)
        for diamond in range(params.diamond_count[world.stage]):
            x, y = world.diamond_at[diamond, 0], world.diamond_at[diamond, 1]
            collects = collects or (circle_touches(world, x, y) and not world.taken[diamond])
        if world.circle_grounded:
            break
    lands = not riding if world.riding else foot(world, CIRCLE) < FLOOR - 1
    world.circle_x, world.circle_y, world.circle_vx, world.circle_vy, world.spin = before
    world.circle_grounded, world.riding = True, riding
    return collects or lands


@rule
def _deliberate_square(world: Record, move: int, stubborn: bool) -> int:
    left, _, right, _ = square_of(world)
    if not aboard(world):
        return DOWN if move == IDLE and world.circle_grounded else move
    if stubborn or move == UP:
        return UP if left + FOOTHOLD < world.circle_x < right - FOOTHOLD else IDLE
    return move


@rule
def _circle_waits(world: Record) -> bool:
    """It jumps neither while the square moves, nor from a square that is not yet tall."""
    moving = abs(world.square_vx) > STILL
    if world.riding:
        return moving or world.square_height < NEARLY_TALL
    return moving and foot(world, CIRCLE) > FLOOR - 1


@rule
def _square_waits(world: Record, move: int) -> bool:
    """It grows only under the circle. Near it, it neither comes closer nor slides during a jump."""
    if move == UP:
        return not aboard(world)
    dx = world.circle_x - world.square_x
    closer = move == (GO_RIGHT if dx > 0 else GO_LEFT)
    aloft = foot(world, CIRCLE) < FLOOR - SIDE / 4
    return move in (GO_LEFT, GO_RIGHT) and abs(dx) < NEAR and (closer or aloft)


def register_patient(task: str) -> str:
    """Register the task's variant, with the same spaces and curriculum, and return its id."""

    class Patient(task_class(task)):  # type: ignore[misc]
        Options = PatientOptions

        def setup(self) -> None:
            super().setup()
            waits = [self.options.patient in (body, "both") for body in BODIES]
            self.params: dict[str, Any] = {**self.params, "patient": np.array(waits)}
            self.rules: Rules = Rules(self.rules.reset, step, self.rules.observe)

        def eased_starts(self) -> np.ndarray:
            return eased_starts(make_task(task), task)

    register_task(name := f"patient_{task}-v0", Patient)
    return name
