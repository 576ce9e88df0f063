"""The scripted team's way through each built-in level.

A route is a list of legs for one body. It follows the first leg whose diamond is still there and
whose zone it stands in, so it finds its way again after a fall, or beside a human partner.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from marl_comm.envs.geo.levels.shapes import Area
from marl_comm.envs.geo.physics import BODIES, HEIGHT, MAX_SIDE, MIN_SIDE, WIDTH
from marl_comm.envs.geo.stages import MAX_STAGES

GO, FETCH, LEAP, RIDE, LIFT, REST = range(6)
UNSET = -1.0
FLAT, TALL = MIN_SIDE, MAX_SIDE
MAX_LEGS = 10


class Leg(NamedTuple):
    """One thing to do, on the way to a diamond.

    GO: go to `x`. FETCH: go to the diamond, and jump or grow to it. A square does both at `height`.
    LEAP: roll between `x` and `turn` until a jump lands at the y of `height`.
    RIDE: board the square, and jump from it to the diamond, or onto the y of `height`.
    LIFT: lie flat at `x`, or under the diamond, and grow when the circle is aboard.
    """

    kind: int
    diamond: int
    x: float = UNSET
    turn: float = UNSET
    height: float = UNSET


Route = Sequence[tuple[Area, Leg]]
Routes = Mapping[str, Route]  # by body

ANYWHERE = Area(0, 0, WIDTH, HEIGHT)


def _on(y: float, left: float = 0, right: float = WIDTH) -> Area:
    """The zone of a body that stands on, or has jumped from, the surface at `y`."""
    return Area(left, 0, right, y + 15)


def _between(left: float, right: float) -> Area:
    return Area(left, 0, right, HEIGHT)


def _fetch(diamond: int, zone: Area = ANYWHERE, height: float = UNSET) -> tuple[Area, Leg]:
    return zone, Leg(FETCH, diamond, height=height)


def _leap(diamond: int, zone: Area, run: tuple[float, float], onto: float) -> tuple[Area, Leg]:
    return zone, Leg(LEAP, diamond, *run, onto)


def _go(diamond: int, zone: Area, x: float, height: float = UNSET) -> tuple[Area, Leg]:
    return zone, Leg(GO, diamond, x, height=height)


ROUTES: Mapping[str, Sequence[Routes]] = {
    "basic": [{"circle": [_fetch(0)], "square": [_fetch(0)]}],
    "lift": [{"circle": [(ANYWHERE, Leg(RIDE, 0))], "square": [(ANYWHERE, Leg(LIFT, 0))]}],
    # A learning square takes its own diamond first. So does the script, here and between the
    # towers, or its curriculum starts would never show the way back to the lift.
    "dome": [
        {
            "circle": [_fetch(0, _on(300, 640, 1040)), (ANYWHERE, Leg(RIDE, 0, height=300))],
            "square": [
                _fetch(1, height=FLAT),
                _go(0, _between(620, WIDTH), 500, FLAT),
                (ANYWHERE, Leg(LIFT, 0, 500)),
            ],
        }
    ],
    "split": [
        {
            "circle": [_fetch(0, _on(500, 0, 360)), _leap(0, ANYWHERE, (400, 640), onto=500)],
            "square": [_fetch(1, height=FLAT)],
        }
    ],
    "towers": [
        {
            "circle": [
                _fetch(0, _on(300, 500, 660)),
                (ANYWHERE, Leg(RIDE, 0, height=300)),
                _fetch(1, _on(520, 880, 1020)),
                _leap(1, _on(300, 500, 660), (700, 540), onto=520),
                _leap(1, _between(0, 950), (830, 710), onto=520),
                _leap(1, ANYWHERE, (1070, 1190), onto=520),
            ],
            "square": [
                _fetch(2, height=FLAT),
                _go(0, _between(480, WIDTH), 360, FLAT),
                (ANYWHERE, Leg(LIFT, 0, 360)),
            ],
        }
    ],
    "circle": [
        {"circle": [_fetch(0)]},
        {
            "circle": [
                _fetch(0, _between(480, WIDTH)),
                _fetch(1, _on(340, 1000)),
                _leap(1, _between(740, WIDTH), (950, 790), onto=340),
                _leap(1, _between(480, WIDTH), (690, 530), onto=480),
                _leap(0, ANYWHERE, (430, 200), onto=620),
                _leap(1, ANYWHERE, (430, 200), onto=620),
            ]
        },
        {
            "circle": [
                _fetch(0, _on(580, 400, 540)),
                _leap(0, _between(0, 470), (350, 120), onto=580),
                _leap(0, ANYWHERE, (590, 790), onto=580),
                _fetch(1, _on(510, 840, 980)),
                _leap(1, _between(0, 400), (350, 120), onto=580),
                _leap(1, _between(0, 910), (790, 590), onto=510),
                _leap(1, ANYWHERE, (1030, 1190), onto=510),
                _fetch(2, _between(840, WIDTH)),
                _leap(2, ANYWHERE, (790, 590), onto=510),
            ]
        },
        {
            "circle": [
                _leap(0, _between(0, 450), (350, 120), onto=390),
                _fetch(0),
                _leap(1, _between(0, 890), (790, 560), onto=390),
                _fetch(1),
            ]
        },
        {
            "circle": [
                _fetch(0, _on(280)),
                _go(1, _on(280), 1130),
                _fetch(1),
                _fetch(2, _on(620, 360, 600)),
                _leap(2, _between(480, WIDTH), (650, 900), onto=620),
                _leap(2, ANYWHERE, (310, 100), onto=620),
            ]
        },
    ],
    "square": [
        {"square": [_fetch(0)]},
        {"square": [_fetch(0), _fetch(1), _fetch(2)]},
        {"square": [_fetch(0, height=FLAT), _fetch(1, height=FLAT)]},
        {"square": [_fetch(0, height=FLAT), _fetch(1, height=FLAT)]},
        {
            "square": [
                _fetch(0),
                _go(1, _on(330), 1000, TALL),
                _fetch(1),
                _go(2, _on(570), 380, TALL),
                _fetch(2),
            ]
        },
    ],
}


def route_tables(stages: Sequence[tuple[Routes, bool]]) -> dict[str, np.ndarray]:
    """The params for each stage's routes, given with whether the stage is mirrored."""
    count = np.zeros((MAX_STAGES, 2), np.int64)  # [stage, body]
    zones = np.zeros((*count.shape, MAX_LEGS, len(Area._fields)))
    legs = np.zeros((*count.shape, MAX_LEGS, len(Leg._fields)))
    for stage, (routes, mirrored) in enumerate(stages):
        for name, route in routes.items():
            body = BODIES.index(name)
            count[stage, body] = len(route)
            for number, (zone, leg) in enumerate(route):
                zones[stage, body, number] = zone.mirrored() if mirrored else zone
                legs[stage, body, number] = _mirrored(leg) if mirrored else leg
    return {"leg_count": count, "zones": zones, "legs": legs}


def _mirrored(leg: Leg) -> Leg:
    x, turn = (UNSET if value == UNSET else WIDTH - value for value in (leg.x, leg.turn))
    return leg._replace(x=x, turn=turn)
