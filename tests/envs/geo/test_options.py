"""Pixels, the local view, continuous control, masks and the length of a step."""

import numpy as np
import pytest

from marl_comm.core.channel import Channel
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.scene import Polygon
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.geo.physics import BODY_FIELDS, CIRCLE, SQUARE
from marl_comm.envs.geo.rules import CONTROLS, DOWN, UP
from marl_comm.envs.registry import batch_env, make_task

RED, GREEN, BLUE = range(3)  # the circle, the square and the diamonds


def part(env, name):
    return env.last.vector[..., env.layout[name]]


def showing(image, channel):
    """Whether each picture has a pixel in which one colour stands out."""
    image = image.astype(int)
    others = np.delete(image, channel, -1).max(-1)
    return (image[..., channel] - others > 100).any((-1, -2))


def test_the_view_gives_positions_offsets_and_rays():
    env = batch_env("geo_split", 1)
    env.reset(seed=0)
    world = env.worlds[0]
    world.stage, world.circle_x, world.square_x = 0, 480, 640
    world.diamond_at[:2] = [(160, 400), (1120, 700)]
    env.step([[0, 0]])
    assert part(env, "role")[0].tolist() == [[1, 0], [0, 1]]
    assert part(env, "body")[0, CIRCLE] == pytest.approx([-0.25, 0.8, 0, 0, 0, 1])
    assert part(env, "partner")[0, CIRCLE] == pytest.approx(
        [1, 0, 0.775, 0.5, -1 / 32, 0, 0, -1 / 3]
    )
    assert part(env, "diamonds")[0, CIRCLE, :5] == pytest.approx([1, -0.75, 0, -1, -1])
    root = (
        2**0.5
    )  # right passes under the wall; up and left meets the ledge; up and right, the wall
    rays = [640, 40 * root, 40, 40 * root, 440, 190 * root, 640, 420 * root]
    assert part(env, "rays")[0, CIRCLE] * 640 == pytest.approx(rays)


@pytest.mark.parametrize("size", [{}, {"image_width": 32, "image_height": 32}])
def test_bodies_and_diamonds_always_show_in_pixels(size):
    env = batch_env("geo_lift", 16, channel=Channel.off(), observation="pixels", **size)
    step, team = env.reset(seed=0), RandomTeam(0)
    assert step.obs.shape == (16, 2, size.get("image_height", 50), size.get("image_width", 80), 3)
    assert step.obs.dtype == np.uint8
    for _ in range(40):
        step = env.step(*team.act(step))
        assert showing(step.obs[:, CIRCLE], RED).all() and showing(step.obs[:, SQUARE], GREEN).all()
        assert (step.obs[..., BLUE].astype(int) - step.obs[..., RED] > 60).any((-1, -2)).all()


def test_pixels_put_a_body_where_it_is_and_brighter_in_its_own_view():
    env = batch_env("geo_lift", 8, observation="pixels")
    image = env.reset(seed=0).obs["image"].astype(int)
    red = np.maximum(image[..., RED] - image[..., BLUE], 0)[:, :, 10:]
    columns = red[:, CIRCLE].sum(1)
    middle = (columns * (np.arange(80) + 0.5)).sum(1) / columns.sum(1) * 16
    assert middle == pytest.approx(env.worlds.circle_x, abs=2)
    assert (red[:, CIRCLE].max((1, 2)) > red[:, SQUARE].max((1, 2))).all()


@pytest.mark.parametrize("task", ["geo_lift", "geo_guide", "geo_dark_lift"])
@pytest.mark.parametrize("view", [{}, {"view": "local", "view_radius": 560}])
def test_pixels_and_scenes_hide_what_the_vector_hides(task, view):
    env = batch_env(task, 40, observation="pixels", **view)
    step = env.reset(seed=0)
    partner, diamond = part(env, "partner")[..., 0] > 0, part(env, "diamonds")[..., 0] > 0
    assert np.array_equal(showing(step.image, BLUE), diamond)
    assert np.array_equal(showing(step.image[:, CIRCLE], GREEN), partner[:, CIRCLE])
    assert np.array_equal(showing(step.image[:, SQUARE], RED), partner[:, SQUARE])
    for world, agent in np.ndindex(40, 2):
        scene = env.scene(world, agent)
        gems = [
            shape for shape in scene.shapes if isinstance(shape, Polygon) and len(shape.points) == 4
        ]
        assert (1 - agent in scene.anchors, bool(gems)) == (
            partner[world, agent],
            diamond[world, agent],
        )


def test_a_local_view_ends_at_its_radius():
    env = batch_env("geo_lift", 100, view="local", view_radius=500, observation="pixels")
    step, worlds = env.reset(seed=0), env.worlds
    near = np.hypot(worlds.circle_x - worlds.square_x, 10) <= 500
    assert 0 < near.mean() < 1
    assert np.array_equal(part(env, "partner")[:, CIRCLE].any(-1), near)
    assert part(env, "rays").max() == pytest.approx(500 / 640)
    assert not step.image[:, :, :10].any()  # the top of the world is out of sight


def test_continuous_control_at_its_extremes_is_the_discrete_game():
    discrete, continuous = (
        batch_env("geo_dome", 16, control=c) for c in ("discrete", "continuous")
    )
    discrete.reset(seed=0), continuous.reset(seed=0)
    for moves in np.random.default_rng(0).integers(5, size=(20, 16, 2)).repeat(4, axis=0):
        assert np.array_equal(discrete.step(moves).obs, continuous.step(CONTROLS[moves]).obs)


def test_continuous_control_is_proportional():
    env = batch_env("geo_lift", 2, control="continuous")
    env.reset(seed=0)
    env.step([[(1, 0.4), (0, 1)], [(0.5, 0.6), (0, -0.25)]])
    assert env.worlds.spin[0] == pytest.approx(2 * env.worlds.spin[1])
    assert env.worlds.square_height.tolist() == [116, 96]
    assert env.worlds.circle_grounded.tolist() == [True, False]


@pytest.mark.parametrize("task", ["geo_dome", "geo_exchange", "geo_circle", "geo_square"])
def test_a_masked_move_does_the_same_as_idling(task):
    masked, free = (batch_env(task, 64, action_masks=True) for _ in "ab")
    step, draw = masked.reset(seed=0), np.random.default_rng(0)
    free.reset(seed=0)
    refused = 0
    for moves in draw.integers(masked.spec.num_moves, size=(25, *step.active.shape)).repeat(8, 0):
        allowed = np.take_along_axis(step.mask, moves[..., None], -1)[..., 0]
        refused += (~allowed).sum()
        step = masked.step(moves * allowed)
        free.step(moves)
        for name in BODY_FIELDS:
            assert np.array_equal(masked.worlds[name], free.worlds[name]), name
    assert refused > 200


def test_masks_mark_a_jump_in_the_air_and_growth_at_a_limit():
    env = batch_env("geo_lift", 1, action_masks=True)
    assert env.reset(seed=0).mask[0].tolist() == [[True] * 4 + [False], [True] * 5]
    for _ in range(7):
        mask = env.step([[UP, UP]]).mask[0]
    assert not mask[:, UP].any() and mask[SQUARE, DOWN]
    assert batch_env("geo_lift", 1).reset(seed=0).mask.all()


def test_ticks_per_step_changes_the_steps_and_not_the_world():
    coarse, fine = batch_env("geo_towers", 8), batch_env("geo_towers", 8, ticks_per_step=4)
    assert (fine.max_cycles, fine.spec.step_seconds) == (4 * coarse.max_cycles, 0.04)
    coarse.reset(seed=0), fine.reset(seed=0)
    for moves in np.random.default_rng(0).integers(5, size=(30, 8, 2)):
        for _ in range(4):
            fine.step(moves)
        assert np.array_equal(coarse.step(moves).obs, fine.last.obs)


@pytest.mark.parametrize("task", ["geo_guide", "geo_lift"])
@pytest.mark.parametrize(
    "options",
    [{"control": "continuous"}, {"ticks_per_step": 4}, {"view": "local", "view_radius": 700}],
)
def test_the_scripted_team_copes_with_other_options(task, options):
    env = batch_env(task, 100, autoreset=False, **options)
    assert play_episodes(env, ScriptedTeam(env, 0), 100, seed=0)["success"].mean() >= 0.95


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"observation": "image"}, "'vector' or 'pixels'"),
        ({"control": "continuous", "action_masks": True}, "remove action_masks"),
        ({"view_radius": 200}, 'view="local"'),
        ({"image_width": 64}, 'observation="pixels"'),
        ({"ticks_per_step": 0}, "ticks_per_step"),
        ({"level": 6}, "level"),
    ],
)
def test_options_that_mean_nothing_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        make_task("geo_circle", **options)
