"""Reading a view of `geo_any` back, to say of any place what the view says of a diamond."""

import torch
from torch import Tensor

from marl_comm.envs.geo import physics, sight
from marl_comm.envs.geo.any_level import view
from marl_comm.envs.geo.any_level.arc import CONTACTS, HITS_CEILING

_TOUCH = physics.RADIUS + physics.DIAMOND_RADIUS
_HALF_STEP = 8  # ticks
_STEEP = 0.05  # px a tick to the side, below which an arc's time is read from its height


class Body:
    """From a view's numbers for one body. Each is [..., 1], in px and ticks."""

    def __init__(self, numbers: Tensor, is_circle: Tensor) -> None:
        x, y, vx, vy, form, self.grounded = numbers.split(1, -1)
        self.x, self.y = in_pixels(x, y)
        self.vx, self.vy, self.spin = vx * sight.FULL_VX, vy * sight.FULL_VY, form * sight.FULL_SPIN
        self.is_circle, height = is_circle, sight.MID_SIDE + form * sight.SIDE_RANGE
        self.half_height = torch.where(is_circle, physics.RADIUS, height / 2)
        self.half_width = physics.SIDE**2 / 2 / height

    def gap_to(self, x: Tensor, y: Tensor) -> Tensor:
        """How far places are from its rim, now or half a step ago."""
        gaps = []
        for ago in (0, _HALF_STEP):
            dx, dy = (x - self.x + ago * self.vx).abs(), (y - self.y + ago * self.vy).abs()
            to_box = distance((dx - self.half_width).relu(), (dy - self.half_height).relu())
            gaps.append(torch.where(self.is_circle, distance(dx, dy) - physics.RADIUS, to_box))
        return torch.minimum(*gaps)


class Surroundings:
    """What one view [..., column] shows. Places are x and y in px, each as [..., place]."""

    def __init__(self, obs: Tensor) -> None:
        self._obs, is_circle = obs, obs[..., :1] > 0
        self.own = Body(obs[..., sight.BODY_AT : view.PARTNER_AT], is_circle)
        self.partner = Body(obs.narrow(-1, view.PARTNER_AT + 1, sight.BODY_SIZE), ~is_circle)
        self.sees_partner = obs.narrow(-1, view.PARTNER_AT, 1) > 0
        self._sole = self.own.y + self.own.half_height

    def gap_to_a_body(self, x: Tensor, y: Tensor) -> Tensor:
        """From each place to the nearest body that is seen."""
        own = self.own.gap_to(x, y)
        return torch.where(self.sees_partner, own.minimum(self.partner.gap_to(x, y)), own)

    def as_diamonds(self, x: Tensor, y: Tensor) -> Tensor:
        """[..., place, column], as in the view's slots. It knows only the platforms in view."""
        own, walls = self.own, self._walls()
        dx, dy = x - own.x, y - own.y
        nearness = view.HALF_OFFSET / (view.HALF_OFFSET + distance(dx, dy))
        left, right, top = _surface(walls, x[..., None], y[..., None])
        offsets = dx, dy, left - own.x, right - own.x, top - self._sole, top - y
        soft = [_soft(offset) for offset in offsets]
        point = x * (2 / physics.WIDTH) - 1, y * (2 / physics.HEIGHT) - 1
        passing = [column * own.is_circle for column in self._passing(x, y)]
        clear = self._in_line(walls, dx, dy)
        return torch.stack([nearness, *point, *soft[:2], clear, *soft[2:], *passing], -1)

    def _walls(self) -> tuple[Tensor, ...]:
        """Each platform's left, top, right and bottom, and whether it blocks: [..., 1, slot]."""
        slots = self._obs[..., view.PLATFORMS_AT : view.DIAMONDS_AT]
        slots = slots.unflatten(-1, (view.PLATFORM_SLOTS, view.PLATFORM_SIZE))
        origins = (self.own.x, self._sole) * 2
        edges = [_hard(slots[..., 1 + edge]) + origin for edge, origin in enumerate(origins)]
        return tuple(column.unsqueeze(-2) for column in (*edges, slots[..., 5] > 0))

    def _in_line(self, walls: tuple[Tensor, ...], dx: Tensor, dy: Tensor) -> Tensor:
        left, top, right, bottom, blocks = walls
        x, y = self.own.x[..., None], self.own.y[..., None]
        per_x, per_y = 1 / (dx[..., None] + 1e-6), 1 / (dy[..., None] + 1e-6)
        a, b = (left - x) * per_x, (right - x) * per_x
        c, d = (top - y) * per_y, (bottom - y) * per_y
        enter, leave = a.minimum(b).maximum(c.minimum(d)), a.maximum(b).minimum(c.maximum(d))
        return 1 - (blocks & (enter <= leave.clamp(max=1)) & (leave >= 0)).float().amax(-1)

    def _passing(self, x: Tensor, y: Tensor) -> list[Tensor]:
        """How far the circle's arc misses each place, rising and falling, and if it touches."""
        own, arc = self.own, self._obs[..., view.ARC_AT : view.PLATFORMS_AT]
        riding = self._obs.narrow(-1, view.RAYS_AT - 1, 1)
        vx = torch.where(own.grounded > 0, own.spin + self.partner.vx * riding, own.vx)
        vy = torch.where(own.grounded > 0, -physics.JUMP_SPEED, own.vy)
        apex_time, apex_y = -vy / physics.GRAVITY, own.y - vy * vy / (2 * physics.GRAVITY)

        def fall_time(to: Tensor) -> Tensor:
            return ((to - apex_y).relu() * (2 / physics.GRAVITY)).sqrt()

        end_x, end_y = _hard(arc.narrow(-1, CONTACTS, 2)).split(1, -1)
        by_height = apex_time + fall_time(own.y + end_y) * (1 - 2 * arc.narrow(-1, HITS_CEILING, 1))
        flight = torch.where(vx.abs() > _STEEP, end_x.abs() / vx.abs().clamp(min=_STEEP), by_height)
        spread, short = fall_time(y), (apex_y - y).relu()
        misses, touches = [], []
        for time in (apex_time - spread, apex_time + spread):
            misses.append(miss := x - own.x - vx * time)
            touches.append((time >= 0) & (time <= flight) & (distance(miss, short) < _TOUCH))
        return [*map(_soft, misses), (touches[0] | touches[1]).float()]


def in_pixels(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """From a place with the world's edges at -1 and 1."""
    return (x + 1) * (physics.WIDTH / 2), (y + 1) * (physics.HEIGHT / 2)


def distance(dx: Tensor, dy: Tensor) -> Tensor:
    return (dx * dx + dy * dy).sqrt()


def _surface(walls: tuple[Tensor, ...], x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    left, top, right, bottom, blocks = walls
    over = blocks & (left <= x) & (x <= right) & (bottom > y)
    top, wall = torch.where(over, top, physics.FLOOR).min(-1, keepdim=True)
    ends = (
        torch.where(top < physics.FLOOR, edge.expand_as(over).gather(-1, wall), border)
        for edge, border in ((left, physics.BORDER), (right, physics.EAST))
    )
    return tuple(column.squeeze(-1) for column in (*ends, top))


def _soft(offset: Tensor) -> Tensor:
    return offset / (offset.abs() + view.HALF_OFFSET)


def _hard(soft: Tensor) -> Tensor:
    return view.HALF_OFFSET * soft / (1 - soft.abs())
