"""`geo_any`: its generated levels, sets of users' levels, and its view."""

import json
import pickle
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from physics_audit import Auditor

from marl_comm.cli import main
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.geo.any_level.arc import BOARDS, CONTACTS, HITS_CEILING, HITS_SIDE, LANDS
from marl_comm.envs.geo.generator import generate
from marl_comm.envs.geo.levels import LevelWarning
from marl_comm.envs.geo.levels.files import built_in, load_level
from marl_comm.envs.geo.levels.toml_writer import levels_as_toml
from marl_comm.envs.geo.physics import CIRCLE, GRAVITY, SQUARE
from marl_comm.envs.geo.rules import IDLE, UP
from marl_comm.envs.geo.solver.planner import Planner
from marl_comm.envs.registry import batch_env, make_task

pytestmark = pytest.mark.filterwarnings("error::marl_comm.envs.geo.levels.LevelWarning")

SAMPLES = Path(__file__).with_name("samples")
TOML, XML = SAMPLES / "format_1.toml", SAMPLES / "official.xml"


def part(env, name, size=None):
    values = env.last.vector[..., env.layout[name]]
    return values.reshape(*values.shape[:2], -1, size) if size else values


def soft(*offsets):
    return [offset / (abs(offset) + 200) for offset in offsets]


@pytest.mark.slow
def test_every_generated_level_can_be_finished_and_few_by_chance():
    env = batch_env("geo_any", 600, autoreset=False)
    scripted = play_episodes(env, ScriptedTeam(env, 0), 600, seed=0)
    assert len(set(env.task.level_of(env.worlds))) == 64 and scripted["success"].all()
    assert scripted["return"] == pytest.approx(scripted["diamonds"])
    assert play_episodes(env, RandomTeam(0), 600, seed=0)["success"].mean() < 0.15


def test_generated_levels_vary_and_many_need_both_bodies():
    levels = make_task("geo_any").stages
    assert len({level.platforms for level in levels}) == 64
    assert len({tuple(level.starts) for level in levels}) == 3
    needs_both = 0
    for level in [level for level in levels if len(level.starts) == 2][:12]:
        planner = Planner(level)
        start = planner.draw_start()
        needs_both += not any(planner.find(start, 20_000, [body]).solved for body in level.starts)
    assert needs_both >= 6


@settings(max_examples=6, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), number=st.integers(1, 10**6))
def test_a_level_follows_from_its_seed_and_the_splits_share_none(seed, number):
    train, test = (generate(seed, split, number).level for split in ("train", "test"))
    assert generate.__wrapped__(seed, "test", number).level == test
    for level, parity in ((train, 0), (test, 1)):
        assert {start.area.left % 2 for start in level.starts.values()} == {parity}


def test_generated_levels_are_written_as_they_are_played(tmp_path):
    out, png = tmp_path / "levels.toml", tmp_path / "sheet.png"
    assert main(["generate", str(out), "--levels", "60", "--first", "5", "--png", str(png)]) == 0
    assert make_task("geo_any", path=out).stages == make_task("geo_any").stages[4:]
    assert make_task("geo_any", index=7).stages == [load_level(out, 3)]
    assert imageio.imread(png).shape == (8 * 160, 8 * 256, 3)


@pytest.mark.parametrize("stem", ["example", "exchange", "guide", "circle"])
def test_any_level_is_written_so_that_it_reads_back(tmp_path, stem):
    (tmp_path / "copy.toml").write_text(levels_as_toml(built_in(stem)))
    assert load_level(tmp_path / "copy.toml") == built_in(stem)[0]


@pytest.fixture
def folder(tmp_path):
    mirrored = TOML.read_text().replace("time_limit = 60", "time_limit = 1.6\nmirror = true")
    files = {"a.toml": mirrored, "b.XML": XML.read_text(), "c.toml": "[", "notes.txt": "Mine"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.warns(LevelWarning) as caught:
        env = batch_env("geo_any", 300, path=tmp_path, autoreset=False, action_masks=True)
    env.reset(seed=0)
    return env, " ".join(str(warning.message) for warning in caught)


def test_a_folders_refused_levels_are_named_and_the_rest_drawn_evenly(folder):
    env, warned = folder
    assert "c.toml: it is not valid TOML" in warned and "level 2 ('Level2')" in warned
    assert env.task.level_labels() == {1: "a.toml: Sample", 2: "b.XML: Level1", 4: "b.XML: Level3"}
    levels, counts = np.unique(env.task.level_of(env.worlds), return_counts=True)
    assert levels.tolist() == [1, 2, 4] and counts.min() > 75 and counts.max() < 125
    assert env.spec.view == make_task("geo_any").view


def test_each_level_keeps_its_own_time_limit(folder):
    env, _ = folder
    while not env.last.ended.all():
        step = env.step(np.zeros((300, 2), int))
    levels = env.task.level_of(env.worlds)
    assert set(zip(levels, step.metrics["length"], strict=True)) == {(1, 10), (2, 375), (4, 750)}


def test_eval_lists_the_score_level_by_level(tmp_path, capsys):
    level = "[[levels]]\ntime_limit = 9\nsquare = {{ x = 200, y = 710 }}\ndiamonds = [{}]\n"
    diamonds = "{ x = 600, y = 100 }", "{ x = 220, y = 700 }", "{ x = 900, y = 100 }"
    (tmp_path / "three.toml").write_text("".join(map(level.format, diamonds)))
    words = ["eval", "geo_any", "--team", "random", "--episodes", "300", "--by-level"]
    words += ["--task.path", str(tmp_path / "three.toml"), "--task.index", "2,3"]
    assert main([*words, "--json"]) == 0
    levels = json.loads(capsys.readouterr().out)["levels"]
    scores = {level["index"]: level["metrics"]["success"]["mean"] for level in levels}
    assert scores == {2: 1, 3: 0} and sum(level["episodes"] for level in levels) == 300
    assert main(words) == 0
    assert "57.000     0.000     0.000  three 3\n" in capsys.readouterr().out
    assert main(["eval", "geo_lift", "--team", "random", "--by-level"]) == 2


def test_an_absent_body_is_out_of_play(folder):
    env, _ = folder
    step = env.step(np.full((300, 2), 2), np.ones((300, 2), int))
    alone = env.task.level_of(env.worlds) == 4
    assert np.array_equal(step.active[:, CIRCLE], ~alone) and step.active[:, SQUARE].all()
    assert not step.vector[alone, CIRCLE].any() and not step.mask[alone, CIRCLE, 1:].any()
    assert np.array_equal(part(env, "inbox")[:, SQUARE].any(-1), ~alone)
    assert list(env.scene(int(alone.argmax())).anchors) == [SQUARE]


def test_the_view_gives_the_ground_and_the_nearest_platforms_and_diamonds():
    env = batch_env("geo_any", path=TOML)
    env.reset(seed=0)
    env.worlds.circle_x, env.worlds.circle_y = 700, 460  # on the ledge
    env.worlds.diamond_at[0, 0] = 140, 250
    env.step([[0, 0]])
    rays = part(env, "rays")[0] * 640
    assert rays[CIRCLE, ::6] == pytest.approx([540, 40, 640, 420])  # through the square's wall
    assert rays[SQUARE, [0, 21]] == pytest.approx([500, 200 * 2**0.5])
    below = [*[260] * 5, 0, 0, *[260] * 5]
    ground = soft(*below, -200, *below[1:], -100, 100, 0)  # the high ledge is a jump away
    assert part(env, "ground")[0, CIRCLE] == pytest.approx(ground, abs=1e-4)
    platforms = part(env, "platforms", 7)[0, CIRCLE]
    assert platforms[0] == pytest.approx([200 / 240, *soft(-100, 0, 100, 40), 1, 1], abs=1e-4)
    assert platforms[1] == pytest.approx([0.5, *soft(200, -100, 240, 260), 0, 1], abs=1e-4)
    assert platforms[2, 5:].tolist() == [1, 0] and not platforms[3:].any()
    near, far, *empty = part(env, "diamonds", 13)[0, CIRCLE]
    assert near[3:10] == pytest.approx([*soft(400, 240), 0, *soft(-660, 540, 260, 60)], abs=1e-4)
    assert far[3:10] == pytest.approx([*soft(-560, -210), 1, *soft(-600, -440, -200, 50)], abs=1e-4)
    assert part(env, "diamonds", 13)[0, SQUARE, :2, 5].tolist() == [1, 0] and not np.any(empty)


@pytest.mark.parametrize(
    ("x", "spin", "kind"),
    [
        (700, 0.0, HITS_CEILING),
        (1000, 0.5, LANDS),
        (1100, 2.0, HITS_SIDE),
        (270, 0.5, BOARDS),
        (500, 0.7, LANDS),
    ],
)
def test_the_arc_ends_where_a_jump_first_touches_something(x, spin, kind):
    env = batch_env("geo_any", path=TOML, ticks_per_step=1)
    env.reset(seed=0)
    world = env.worlds[0]
    world.diamond_at[:2] = 60, 60
    env.worlds.circle_x, env.worlds.spin = x, spin
    env.step([[IDLE, IDLE]])
    arc = part(env, "arc")[0, CIRCLE].copy()
    assert arc[:CONTACTS].argmax() == kind and not part(env, "arc")[0, SQUARE].any()
    offset = 200 * arc[CONTACTS : CONTACTS + 2] / (1 - abs(arc[CONTACTS : CONTACTS + 2]))
    foreseen = np.add(offset, (world.circle_x, world.circle_y))
    env.step([[UP, IDLE]])
    change = np.array([0, GRAVITY])
    while np.allclose(change, (0, GRAVITY)):
        before = np.array([world.circle_vx, world.circle_vy])
        env.step([[IDLE, IDLE]])
        change = (world.circle_vx, world.circle_vy) - before
    assert np.hypot(*(foreseen - (world.circle_x, world.circle_y))) < 35


@pytest.mark.parametrize(("height", "touched"), [(380, True), (300, False)])
def test_a_diamond_shows_whether_a_jump_would_take_it(height, touched):
    env = batch_env("geo_any", path=TOML)
    env.reset(seed=0)
    env.worlds.circle_x, env.worlds.diamond_at[0, :2] = 1000, [(1000, height), (60, 60)]
    env.step([[IDLE, IDLE]])
    assert part(env, "diamonds", 13)[0, CIRCLE, :2, -1].tolist() == [touched, False]
    for move in [UP, *[IDLE] * 20]:
        env.step([[move, IDLE]])
    assert env.worlds.diamonds[0] == touched


def test_with_few_slots_the_view_keeps_the_nearest_diamonds():
    few, many = (batch_env("geo_any", 200, diamond_slots=slots) for slots in (2, 5))
    few.reset(seed=0), many.reset(seed=0)
    assert np.array_equal(part(few, "diamonds"), part(many, "diamonds")[..., :26])
    for name, size in (("diamonds", 13), ("platforms", 7)):
        assert (np.diff(part(many, name, size)[..., 0]) <= 0).all()


@pytest.mark.parametrize("curriculum", [0, 1])
def test_split_sight_shows_each_diamond_to_one_body_for_a_whole_episode(curriculum):
    split, shared = (
        batch_env("geo_any", 400, sight=sight, curriculum=curriculum, autoreset=False)
        for sight in ("split", "shared")
    )
    split.reset(seed=0), shared.reset(seed=0)

    def counts(env):
        return (part(env, "diamonds", 13)[..., 0] > 0).sum(-1)

    seen, taken, paired = counts(split), split.worlds.diamonds.copy(), split.last.active.all(-1)
    assert np.array_equal(seen.sum(-1), counts(shared).max(-1))
    assert np.array_equal(split.last.state, shared.last.state)
    assert 0.4 < seen[paired, CIRCLE].sum() / seen[paired].sum() < 0.6
    stage = split.worlds.stage == np.bincount(split.worlds.stage[paired]).argmax()
    assert len(set(seen[stage, CIRCLE])) > 1
    for _ in range(5):
        split.step(np.full((400, 2), 1))
    same = split.worlds.diamonds == taken
    assert np.array_equal(counts(split)[same], seen[same])


def test_a_local_view_shows_nothing_beyond_its_radius():
    env = batch_env("geo_any", 200, view="local", view_radius=200)
    env.reset(seed=0)
    for name, size in (("diamonds", 13), ("platforms", 7)):
        nearness = part(env, name, size)[..., 0]
        assert nearness[nearness > 0].min() >= 0.5
    assert np.abs(part(env, "ground")).max() <= 0.5 and part(env, "rays").max() <= 200 / 640


def test_eased_starts_are_sound_and_may_come_from_more_levels():
    options = {"levels": 4, "curriculum_levels": 4}
    env = batch_env("geo_any", 200, curriculum=1, **options)
    env.reset(seed=0)
    assert Auditor(env).faults() == {} and env.worlds.eased.all() and env.worlds.diamonds.any()
    assert len(set(env.worlds.stage)) == 12 and len(make_task("geo_any", **options).stages) == 4
    assert env.task.stages[5] == env.task.stages[4].mirrored()


def test_a_mirror_image_is_finished_by_its_mirrored_plan():
    for number in range(1, 33):
        level, plan = generate(0, "train", number).mirrored()
        planner = Planner(level)
        assert planner.replay(planner.draw_start(), plan)["success"][-1], number


@pytest.mark.parametrize("max_cycles", [250, 375, 500])
def test_a_slack_cuts_eased_episodes_short_and_no_others(max_cycles):
    env = batch_env("geo_any", 200, index=3, curriculum=0.5, curriculum_slack=7, autoreset=False)
    env.max_cycles = max_cycles
    step, lasted = env.reset(seed=0), np.zeros(200, int)
    while not step.ended.all():
        lasted += ~step.ended
        step = env.step(np.zeros((200, 2), int))
    cut, eased = step.truncated, env.worlds.eased
    assert set(lasted[cut & ~eased]) == {max_cycles}
    plan = generate(0, "train", 3).plan
    assert lasted[cut & eased].min() > 7 and 0 <= 7 + len(plan) - lasted[cut & eased].max() < 5


@pytest.mark.parametrize(
    ("bodies", "team"), [("both", ("circle", "square")), ("square", ("square",))]
)
def test_bodies_chooses_among_the_same_generated_levels(bodies, team):
    usual = [level for level in make_task("geo_any").stages if tuple(level.starts) == team]
    assert make_task("geo_any", bodies=bodies, levels=6).stages == usual[:6]


def test_a_saved_state_holds_no_level_and_a_pickle_outlives_its_file(tmp_path):
    few, many = (batch_env("geo_any", 4, levels=levels).state_dict() for levels in (1, 64))
    assert [array.nbytes for array in few.values()] == [array.nbytes for array in many.values()]
    (tmp_path / "gone.toml").write_text(TOML.read_text())
    env = batch_env("geo_any", path=tmp_path / "gone.toml")
    (tmp_path / "gone.toml").unlink()
    assert np.array_equal(pickle.loads(pickle.dumps(env)).reset(0).obs, env.reset(0).obs)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"index": 0}, "counts levels from 1"),
        ({"path": XML, "index": [1, 9]}, "from 1 to 3"),
        ({"path": XML, "index": 2}, "Elevator"),
        ({"path": XML, "split": "test"}, "generated levels"),
        ({"path": SAMPLES.parent}, "holds no .toml or .xml"),
        ({"path": "missing"}, "no such file"),
        ({"path": XML, "bodies": "both"}, "set it to any"),
        ({"curriculum": 0.5, "curriculum_levels": 40_000}, "at most 65,536"),
    ],
)
def test_options_that_mean_nothing_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        make_task("geo_any", **options)
