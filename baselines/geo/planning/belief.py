"""What one agent knows of its level, from its own views and the places that it was shown."""

import math
from dataclasses import dataclass

import numpy as np

from marl_comm.baselines.geo.planning.model import (
    DIAMONDS,
    PLATFORMS,
    WORLD,
    Model,
    Platform,
    gaps,
    ground,
    measures,
    poses,
)
from marl_comm.baselines.geo.pointing import REMEMBERED
from marl_comm.envs.geo import sight
from marl_comm.envs.geo.any_level import view
from marl_comm.envs.geo.levels.shapes import Point
from marl_comm.envs.geo.physics import AWAY, CIRCLE, FLOOR, HEIGHT, RADIUS, SIDE, SQUARE, TOP, WIDTH
from marl_comm.envs.geo.rules import DOWN

SAME = 0.02  # the most that a body's measure is off, where the model has foreseen it
LISTENS = 40  # steps at the start, in which a diamond may yet be pointed out

_GRID = 0.25  # px. Two agents read a view's edges a little apart, and round them to the same
_NEAR, _ROUGH = 50.0, 90.0  # px within which two places are one: from a copy of itself, or anyone
_REACHED, _STILL = 45.0, 1.0  # px from a place, and px in a step
_HEED = 0.4  # of the way that a place moves to where it is roughly pointed at again
_LINGERS = 8  # steps for which a pointer may stay on a diamond that was taken
_EVERY_PAIR = np.moveaxis(np.indices((DOWN + 1, DOWN + 1), np.int8), 0, -1).copy()
_UNITS = np.array([WIDTH / 2, HEIGHT / 2, sight.FULL_VX, sight.FULL_VY])
_SCALES = np.array([[*_UNITS, sight.FULL_SPIN], [*_UNITS, sight.SIDE_RANGE]])
_ZEROS = np.array([[*_UNITS[:2], 0, 0, 0], [*_UNITS[:2], 0, 0, sight.MID_SIDE]])


@dataclass(eq=False)
class Place:
    """A diamond, or where one is said to be."""

    point: Point
    until: float = math.inf  # the step at which it is forgotten; never, if the agent has seen it


class Belief:
    """`places` are the `model`'s diamonds, and `world` holds the bodies as they are now."""

    def __init__(self, obs: np.ndarray) -> None:
        self.body = SQUARE if obs[SQUARE] else CIRCLE
        self.places: list[Place] = []
        bodies = (CIRCLE, SQUARE) if obs[view.PARTNER_AT] else (self.body,)
        self.model, self.world = Model(bodies, (), ()), np.zeros(1, WORLD)
        self.explained = np.ones(_EVERY_PAIR.shape[:2], bool)
        """By the circle's move and the square's: whether those would have made the last step."""
        self.clock, self.stalled, self.other_still = -1, 0, 0
        """Steps: of the episode, since a diamond was taken, and since the other body last moved."""
        self.ground = 0.0  # the y of what its body last stood on
        self._platforms: set[Platform] = set()
        self._taken: list[tuple[Point, int]] = []

    def update(self, obs: np.ndarray, shown: Point | None, rough: bool) -> None:
        """Take in a view, and a place that is shown exactly or only roughly."""
        clock = self.clock = self.clock + 1
        other = poses(self.world, 1 - self.body)
        self._taken = [(where, when) for where, when in self._taken if clock - when < _LINGERS]
        seen, taken = self._read_bodies(obs), len(self._taken)
        if not clock or obs[view.DIAMONDS_AT - view.PLATFORM_SIZE]:  # else it saw them all at once
            self._read_platforms(obs, seen)
        if not (clock and self._explain(seen)):
            self._put_bodies(obs, seen)
        self._read_diamonds(obs)
        if rough:
            self._forget_reached()
        if shown:
            self._note(shown, clock, rough)
        self.places = [place for place in self.places if clock < place.until][:DIAMONDS]
        self.places.sort(key=lambda place: place.point)
        points = tuple(place.point for place in self.places)
        if points != self.model.diamonds or len(self._platforms) != len(self.model.platforms):
            self.model = Model(self.model.bodies, tuple(sorted(self._platforms)), points)
        self.world = self.model.fresh(self.world)
        self.stalled = 0 if len(self._taken) > taken else self.stalled + 1
        moved = abs(poses(self.world, 1 - self.body) - other).max() > _STILL
        self.other_still = 0 if moved or len(self.model.bodies) == 1 else self.other_still + 1
        self.ground = float(ground(self.world, self.body)[0]) or self.ground

    def _read_bodies(self, obs: np.ndarray) -> np.ndarray:
        """As [body, measure]."""
        starts = (sight.BODY_AT, view.PARTNER_AT + 1)[:: 1 if self.body == CIRCLE else -1]
        seen = np.array([obs[at : at + sight.GROUNDED] for at in starts]) * _SCALES + _ZEROS
        seen[SQUARE, sight.Y] += seen[SQUARE, sight.FORM] / 2  # its foot
        if len(self.model.bodies) == 1:
            seen[1 - self.body] = AWAY, AWAY, 0, 0, SIDE * (self.body == CIRCLE)
        return seen

    def _explain(self, seen: np.ndarray) -> bool:
        """Play the step with each pair of moves. The model's numbers are finer than a view's."""
        tried = self.model.play(self.world, _EVERY_PAIR.reshape(-1, 1, 2))[:, 0]
        errors = abs(measures(tried) - seen.ravel()).max(-1)
        self.explained = (errors <= errors.min() + SAME).reshape(self.explained.shape)
        self.world = tried[None, errors.argmin()]
        if self.world["diamonds"][0] >= 0:
            taken = self.world["taken"][0]
            self._take([place for n, place in enumerate(self.places) if taken[n]])
        return bool(errors.min() < SAME)

    def _put_bodies(self, obs: np.ndarray, seen: np.ndarray) -> None:
        world, flags = self.world, (sight.BODY_AT, view.PARTNER_AT + 1)
        measures(world)[0] = seen.ravel().round(3)
        for body, name in enumerate(("circle_grounded", "square_grounded")):
            world[name] = obs[flags[body != self.body] + sight.GROUNDED] > 0
        world["riding"] = obs[view.RAYS_AT - 1] > 0
        for top in (FLOOR, *(box[TOP] for box, _ in self._platforms)):
            if abs(world["square_foot"][0] - top) < _GRID:  # or it would be within the platform
                world["square_foot"] = top

    def _read_platforms(self, obs: np.ndarray, seen: np.ndarray) -> None:
        slots = obs[view.PLATFORMS_AT : view.DIAMONDS_AT].reshape(-1, view.PLATFORM_SIZE)
        slots = slots[slots[:, view.NEARNESS] > 0].astype(np.float64)
        x, sole = seen[self.body, :2] + (0, RADIUS * (self.body == CIRCLE))
        offsets = view.HALF_OFFSET * slots[:, 1:5] / (1 - abs(slots[:, 1:5]))
        blocks = slots[:, 5:][:, :: 1 if self.body == CIRCLE else -1] > 0
        boxes = _on_grid(offsets + (x, sole) * 2)
        for box, own in zip(boxes.tolist(), blocks.tolist(), strict=True):
            if len(self._platforms) < PLATFORMS:
                self._platforms.add((tuple(box), tuple(own)))

    def _read_diamonds(self, obs: np.ndarray) -> None:
        """Where the slots are full, one that is further off may still be there."""
        slots = obs[view.DIAMONDS_AT :].reshape(-1, view.DIAMOND_SIZE)
        points = [point_of(slot[1:3]) for slot in slots if slot[view.NEARNESS]]
        if len(points) < len(slots):
            gone = [x for x in self.places if x.point not in points and x.until == math.inf]
            self._take(gone)
        for point in set(points) - {x.point for x in self.places if x.until == math.inf}:
            self.places = [x for x in self.places if x.point != point] + [Place(point)]

    def _forget_reached(self) -> None:
        """A diamond that was shown roughly is probably taken once a body is near the place."""
        shown = (place for place in self.places if place.until < math.inf)
        self._take([x for x in shown if min(gaps(self.world[0], x.point)) < _REACHED])

    def _take(self, places: list[Place]) -> None:
        self._taken += [(place.point, self.clock) for place in places]
        self.places = [place for place in self.places if place not in places]

    def _note(self, point: Point, clock: int, rough: bool) -> None:
        reach = _ROUGH if rough else _NEAR
        known = min(self.places, key=lambda x: math.dist(x.point, point), default=None)
        apart = math.dist(known.point, point) if known else math.inf
        if any(math.dist(where, point) < min(reach, apart) for where, _ in self._taken):
            return
        if known is None or apart >= reach:
            self.places.append(Place(point, clock + REMEMBERED))
        elif known.until < math.inf:
            known.until = clock + REMEMBERED
            if rough:
                (x, y), (new_x, new_y) = known.point, point
                known.point = x + _HEED * (new_x - x), y + _HEED * (new_y - y)
                self.places = [x for x in self.places if x is known or not _is_twin(x, known)]


def _is_twin(place: Place, other: Place) -> bool:
    """Whether a stray pointing has probably made a second place for the other's diamond."""
    return place.until < math.inf and math.dist(place.point, other.point) < _ROUGH


def is_local(obs: np.ndarray) -> bool:
    """Whether more rays end at one short distance than a level's symmetry could account for."""
    rays = obs[view.RAYS_AT : view.GROUND_AT]
    return bool(rays.max() < 1 and (rays == rays.max()).sum() > 4)


def point_of(place: np.ndarray) -> Point:
    """From a place with the world's edges at -1 and 1."""
    x, y = place.tolist()
    return round((x + 1) * WIDTH / 2 / _GRID) * _GRID, round((y + 1) * HEIGHT / 2 / _GRID) * _GRID


def _on_grid(lengths: np.ndarray) -> np.ndarray:
    return (lengths / _GRID).round() * _GRID
