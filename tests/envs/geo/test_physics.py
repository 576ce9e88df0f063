"""The bodies move as the manual says, and nothing that must hold is ever broken."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from physics_audit import Auditor, LevelTask, random_level

from marl_comm.core.batch import BatchEnv
from marl_comm.envs.geo.levels.model import Area, Diamond, Level, Platform, Start
from marl_comm.envs.geo.physics import BODY_FIELDS, GRAVITY
from marl_comm.envs.geo.rules import DOWN, GO_LEFT, GO_RIGHT, IDLE, UP

BOTH = ("circle", "square")
seeds = st.integers(0, 2**32 - 1)
quick = settings(max_examples=10, derandomize=True, deadline=None)


class Bench:
    """One world, played a tick at a time."""

    def __init__(self, circle=(100, 720), square=(1100, 710), boxes=(), blocks=BOTH):
        level = Level(
            "bench",
            Start(Area(*circle, *circle)),
            Start(Area(*square, *square)),
            tuple(Platform(Area(*box), blocks) for box in boxes),
            (Diamond((Area(0, -200, 0, -200),)),),
        )
        self.env = BatchEnv(LevelTask(level, ticks_per_step=1))
        self.env.reset(seed=0)
        self.now = self.env.worlds[0]

    def play(self, ticks, circle=IDLE, square=IDLE):
        history = []
        for _ in range(ticks):
            self.env.step([[circle, square]])
            history.append(np.array(self.env.worlds))
        return np.concatenate(history).view(np.recarray)


def test_spin_builds_up_to_two_pixels_a_tick():
    path = Bench(square=(1190, 200), boxes=[(1100, 250, 1240, 260)]).play(600, circle=GO_RIGHT)
    assert path.spin[:2] == pytest.approx([0.02, 0.02 * 0.99 + 0.02])
    assert np.diff(path.circle_x) == pytest.approx(path.spin[1:])
    assert 1.99 < path.spin[-1] < 2


def test_a_jump_rises_322_then_bounces_at_a_third_of_the_speed_and_rests():
    bench = Bench()
    bench.play(1, circle=UP)
    path = bench.play(600)
    assert 720 - path.circle_y.min() == pytest.approx(322.7, abs=0.1)
    assert path.circle_vy[np.argmax(path.circle_grounded)] == pytest.approx(-4.4 / 3, abs=0.02)
    assert (path.circle_y[-50:] == 720).all() and (path.circle_vy[-50:] == 0).all()


def test_the_circle_cannot_steer_or_jump_in_the_air():
    bench = Bench(circle=(500, 720))
    bench.play(1, circle=UP)
    assert (bench.play(100, circle=GO_RIGHT).circle_x == 500).all()
    assert (np.diff(bench.play(100, circle=UP).circle_vy) > 0).all()


@pytest.mark.parametrize(("move", "limit"), [(UP, 200), (DOWN, 50)])
def test_the_square_reshapes_a_pixel_a_tick_up_to_its_limits(move, limit):
    path = Bench().play(120, square=move)
    assert abs(path.square_height[9] - 100) == 10
    assert path.square_height[-1] == limit and (path.square_foot == 760).all()


def test_the_square_has_momentum_and_tops_out_at_three():
    bench = Bench()
    assert bench.play(200, square=GO_LEFT).square_vx[-1] == pytest.approx(-3, abs=0.01)
    glide = bench.play(300)
    assert 60 < glide.square_x[0] - glide.square_x[-1] < 80 and glide.square_vx[-1] == 0


@pytest.mark.parametrize(("flatten", "passes"), [(50, True), (0, False)])
def test_only_a_flat_square_passes_under_60_pixels(flatten, passes):
    bench = Bench(boxes=[(700, 40, 800, 700)])
    bench.play(flatten + 1, square=DOWN)
    bench.play(250, square=GO_LEFT)
    assert (bench.now.square_x < 700) == passes


@pytest.mark.parametrize(("grow", "drops"), [(100, True), (0, False)])
def test_only_a_tall_square_drops_through_80_pixels(grow, drops):
    bench = Bench(square=(900, 350), boxes=[(40, 400, 600, 420), (680, 400, 1240, 420)])
    bench.play(grow + 1, square=UP)
    bench.play(400, square=GO_LEFT)
    assert bench.now.square_foot == (760 if drops else 400)


def test_a_square_with_no_room_does_not_grow():
    assert Bench(boxes=[(900, 600, 1240, 640)]).play(80, square=UP).square_height[-1] == 120
    between = Bench(square=(1180, 710), boxes=[(1075, 600, 1115, 760)])
    assert between.play(80, square=DOWN).square_height[-1] == 80  # 125 wide


def test_the_circle_rides_is_lifted_and_jumps_from_the_square():
    bench = Bench(circle=(600, 500), square=(600, 710))
    bench.play(300)
    ride = bench.play(100, square=GO_RIGHT)
    assert ride.square_x[-1] > 800 and ride.circle_x == pytest.approx(ride.square_x)
    bench.play(300)
    assert bench.play(100, square=UP).circle_y[-1] == pytest.approx(520)
    assert bench.play(200, circle=UP).circle_y.min() == pytest.approx(520 - 322.7, abs=0.1)


def test_the_square_shoves_the_circle_until_it_meets_a_wall():
    bench = Bench(circle=(200, 720), square=(400, 710))
    bench.play(400, square=GO_LEFT)
    assert (bench.now.circle_x, bench.now.square_x) == pytest.approx((80, 170), abs=0.2)


def test_a_falling_square_lands_on_the_circle():
    path = Bench(circle=(600, 720), square=(600, 100)).play(300)
    assert path.square_foot[np.argmax(path.square_grounded) :] == pytest.approx(680)


@pytest.mark.parametrize("blocked", BOTH)
def test_a_coloured_platform_stops_one_body(blocked):
    bench = Bench((300, 100), (900, 100), boxes=[(40, 400, 1240, 401)], blocks=(blocked,))
    bench.play(700)
    feet = {"circle": bench.now.circle_y + 40, "square": bench.now.square_foot}
    assert feet == {body: 400 if body == blocked else 760 for body in BOTH}


@pytest.mark.parametrize("gap", [60, 70, 79.5])
def test_a_circle_wedged_in_a_slot_can_jump_out(gap):
    bench = Bench(
        circle=(300 + gap / 2, 300), boxes=[(40, 400, 300, 500), (300 + gap, 400, 600, 500)]
    )
    assert bench.play(600).circle_y[-1] < 400
    assert bench.play(200, circle=UP).circle_y.min() < 100


def test_a_circle_jammed_between_two_corners_counts_as_on_the_ground():
    bench = Bench(circle=(360, 300), boxes=[(200, 200, 313.2, 574.2), (383.4, 604.2, 500, 630)])
    assert bench.play(800).circle_grounded[-50:].all() and bench.now.circle_y < 600


def random_worlds(seed, worlds=64, **options):
    draw = np.random.default_rng(seed)
    env = BatchEnv(LevelTask(random_level(draw), **options), worlds, max_cycles=10**6)
    env.reset(seed=seed)
    return env, draw


def held_moves(draw, steps, hold, worlds=64):
    return draw.integers(5, size=(steps // hold, worlds, 2)).repeat(hold, axis=0)


@quick
@given(seeds, st.sampled_from([(1, 400, 50), (16, 120, 1), (16, 120, 10)]))
def test_nothing_tunnels_overlaps_or_leaves_the_world(seed, pace):
    ticks, steps, hold = pace
    env, draw = random_worlds(seed, ticks_per_step=ticks)
    auditor = Auditor(env)
    assert auditor.faults() == {}
    for moves in held_moves(draw, steps, hold):
        step = env.step(moves)
        assert auditor.faults() == {}
        assert np.abs(step.obs).max() <= 1 and np.abs(step.state).max() <= 1


def test_the_auditor_notices_a_body_inside_a_platform():
    bench = Bench(boxes=[(500, 600, 700, 760)])
    auditor = Auditor(bench.env)
    bench.now.circle_x = bench.now.square_x = 600
    assert auditor.faults().keys() >= {"circle overlaps something", "square overlaps something"}


@quick
@given(seeds)
def test_left_alone_the_circle_gains_no_energy_and_is_never_stuck_off_the_ground(seed):
    env, draw = random_worlds(seed, ticks_per_step=4)
    worlds, idle = env.worlds, np.zeros((64, 2), int)
    for _ in range(800):
        env.step(idle)
    settled = worlds.square_foot.copy()
    worlds.circle_vx, worlds.circle_vy = draw.uniform(-2, 2, 64), draw.uniform(-4.4, 0, 64)
    worlds.circle_grounded = False

    def energy():  # as the height in px that it could lift the circle to
        return (worlds.circle_vx**2 + worlds.circle_vy**2) / (2 * GRAVITY) - worlds.circle_y

    least, grounded = energy(), np.zeros(64, bool)
    for time in range(1200):
        env.step(idle)
        grounded |= worlds.circle_grounded & (time > 600)
        unhelped = worlds.square_foot == settled  # a square that falls gives up its own
        assert (energy() < least + 0.5)[unhelped].all()
        least = np.minimum(least, energy())
    assert grounded.all()


@settings(quick, max_examples=3)
@given(seeds)
def test_a_world_does_not_depend_on_the_size_of_its_batch(seed):
    (small, _), (large, draw) = random_worlds(seed, 3), random_worlds(seed, 64)
    for moves in held_moves(draw, 100, 4):
        assert np.array_equal(small.step(moves[:3]).obs, large.step(moves).obs[:3])
    for name in BODY_FIELDS:
        assert np.array_equal(small.worlds[name], large.worlds[name][:3])
