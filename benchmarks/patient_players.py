"""Variants of the square-and-circle tasks, in which a body often waits its turn, as people do.

In self-play the circle jumps on the spot, and the square darts under it. A circle that knows only
such squares never learns to board one that lies still, and such a square throws off other circles.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.play.curriculum import eased_starts
from marl_comm.core.support.settings import setting
from marl_comm.core.task import Record, Rules
from marl_comm.envs.geo.base import GeoOptions
from marl_comm.envs.geo.physics import BODIES, CIRCLE, FLOOR, SIDE, SQUARE, foot
from marl_comm.envs.geo.pilot import NEARLY_TALL, aboard
from marl_comm.envs.geo.rules import GO_LEFT, GO_RIGHT, IDLE, UP, step_discrete
from marl_comm.envs.registry import make_task, register_task, task_class

NEAR, STILL = 220.0, 0.3  # px, and px a tick
HASTE_COST = 0.02  # of each move for which a patient square would have waited


@dataclass(frozen=True, kw_only=True)
class PatientOptions(GeoOptions):
    patient: Literal["circle", "square", "both"] = setting("both", "Who waits, in most episodes")


@rule
def step(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    if world.tick == 0:
        # The rules draw nothing once an episode has begun, so these bits stay as they are.
        held = world.rng[0] & np.uint64(3)
        if held and params.patient[CIRCLE] and moves[CIRCLE] == UP and _circle_waits(world):
            moves[CIRCLE] = IDLE
        if _square_waits(world, moves[SQUARE]):
            reward[SQUARE] -= HASTE_COST
            if held and params.patient[SQUARE]:
                moves[SQUARE] = IDLE
    return step_discrete(world, params, moves, reward)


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
