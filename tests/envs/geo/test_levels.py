"""Level files: both formats, as people really save them, and what is refused."""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
from physics_audit import Auditor

from marl_comm.cli.info_levels import describe_level_file
from marl_comm.core.teams import RandomTeam
from marl_comm.envs.geo.levels import LevelEntry, LevelWarning, list_levels
from marl_comm.envs.geo.levels.files import EXAMPLE, MAX_BYTES, load_level
from marl_comm.envs.geo.levels.model import Area, Diamond, Level, Platform, Start
from marl_comm.envs.registry import batch_env, make_task

pytestmark = pytest.mark.filterwarnings("error::marl_comm.envs.geo.levels.LevelWarning")

ROOT = Path(__file__).parents[3]
OFFICIAL = ROOT.parent / "shared" / "data" / "geometry-friends"
TOML_PATH = Path(__file__).with_name("samples") / "format_1.toml"
XML_PATH = TOML_PATH.with_name("official.xml")
TOML, XML = TOML_PATH.read_text(), XML_PATH.read_text()

SAMPLE = Level(
    "Sample",
    circle=Start(Area(200, 720, 200, 720)),
    square=Start(Area(400, 710, 400, 710)),
    platforms=(
        Platform(Area(600, 500, 800, 540)),
        Platform(Area(900, 400, 940, 760), ("square",)),
        Platform(Area(100, 300, 260, 320), ("circle",)),
    ),
    diamonds=(Diamond((Area(700, 450, 700, 450),)), Diamond((Area(1100, 700, 1100, 700),))),
    time_limit=60,
)


@pytest.fixture
def load(tmp_path):
    def from_text(content):
        path = tmp_path / "mine.level"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return replace(load_level(path), name="Sample")

    return from_text


SAVED = {
    "as is": lambda text: text,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "blank lines first": lambda text: "\n\n" + text,
    "decimals": lambda text: re.sub(r"\b40\b", "40.0", text),
    "no version": lambda text: text.split("\n", 1)[1],
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("text", [TOML, XML], ids=["toml", "xml"])
def test_a_file_gives_the_same_level_however_it_is_saved(load, text, save):
    assert load(save(text)) == SAMPLE


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_xml_names_may_be_in_any_case(load, case):
    assert load(case(XML.split("\n", 1)[1])) == SAMPLE


def test_xml_in_a_declared_legacy_encoding_is_read(load):
    assert (
        load(XML.replace("UTF-8", "ISO-8859-1").replace("Samples", "Níveis").encode("latin-1"))
        == SAMPLE
    )


BAD_TOML = [
    ("width = 200", "widht = 200", "platform 1: unknown key 'widht'; did you mean width"),
    ("[circle]", "[Circle]", "unknown key 'Circle'; did you mean circle"),
    ("[[diamonds]]", "[[diamond]]", "did you mean diamonds"),
    ("height = 360\n", "", "platform 2: height is missing"),
    ("width = 200", "width = -5", "platform 1: width must be at least 1, not -5"),
    ("x = 1100", 'x = "1100"', "diamond 2: x must be a number"),
    ("x = 1100", "x = nan", "diamond 2: x must be a number"),
    ("x = 1100", "x = true", "diamond 2: x must be a number"),
    ("x = 1100", "x = [900, 800]", "range [low, high]"),
    ("x = 1100", "x = 11000", "diamond 2: x must be 0 to 1280"),
    ("x = 1100", "x = 1100\none_of = []", "not both"),
    ("x = 1100", "x = 1,100", "not valid TOML: Expected newline or end of document"),
    ('"square"', '"sqare"', 'platform 2: blocks must be "both", "circle" or "square"'),
    ("x = 1100", "x =\xa01100", r"line 38, column 4): 'x =\xa01100'"),
    ("format = 1", 'format = "1"', "format must be a number"),
    ("format = 1", "format = 2", "reads format = 1"),
    ("time_limit = 60", "time_limit = 0", "time limit must be above 0"),
    (
        "x = 600\ny = 500\nwidth = 200\nheight = 40",
        "x = 0\ny = 0\nwidth = 700\nheight = 800",
        "no room",
    ),
    ("time_limit = 60", "a" + ".a" * 100_000 + " = 1", "line 3 has a key of too many parts"),
    ("time_limit = 60", "[a" + ".a" * 100_000 + "]", "line 3 has a key of too many parts"),
    ("time_limit = 60", "a = " + "[" * 100_000, "nested too deeply"),
    ("[[diamonds]]", "[[diamonds]]\nx = 1\ny = 1\n" * 40 + "[[diamonds]]", "over the limit of 64"),
    ("Sample", "x" * MAX_BYTES, "over the limit of 4 MiB"),
    (TOML, " \n", "it is empty"),
]


def test_an_xml_obstacle_of_no_size_is_left_out(load):
    empty = '<BlackObstacles><Obstacle X="300" Y="600" width="0" height="0" />'
    assert load(XML.replace("<BlackObstacles>", empty)) == SAMPLE


BAD_XML = [
    ("<BlackObstacles>", '<BlackObstacles><Obstacle X="1" Y="1" width="0" height="9" />', "0 x 9"),
    ('X="1100"', 'X="1,100"', "level 1 ('Level1'): Collectible 2: X must be a number"),
    ('X="1100"', 'X="NaN"', "Collectible 2: X must be a number"),
    ('X="1100"', "", "Collectible 2: the attribute X is missing"),
    ('X="1100"', 'X="1100" x="5"', "given twice"),
    ('"true"', '"maybe"', "BlackObstacles, Obstacle 1: centered must be true or false"),
    ("<Tips />", "<Tips>", "not valid XML: mismatched tag: line 26"),
    ("<Tips />", '<BallStartingPosition X="90" Y="90" />', "more than one BallStartingPosition"),
    ("Levels", "World", "root element must be Levels"),
    ("<Levels ", '<!DOCTYPE a [<!ENTITY b "bb"><!ENTITY c "&b;&b;">]><Levels ', "XML entities"),
    ("<BlackObstacles>", "<BlackObstacles>" + "<Obstacle />" * 254, "257 platforms are over"),
]


@pytest.mark.parametrize(
    ("text", "old", "new", "words"),
    [(TOML, *case) for case in BAD_TOML] + [(XML, *case) for case in BAD_XML],
    ids=[case[-1] for case in BAD_TOML + BAD_XML],
)
def test_a_bad_file_is_refused_with_its_name_the_place_and_the_cause(load, text, old, new, words):
    with pytest.raises(ValueError, match=r"mine\.level") as refusal:
        load(text.replace(old, new))
    assert words in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("BlackObstacles", "BlackObstacle", "Level1: .* did you mean BlackObstacles"),
        ('<Collectible X="1100"', '<Colectible X="1100"', "Collectibles: .* mean Collectible"),
        ('centered="true"', 'centred="true"', "Obstacle 1: .* did you mean centered"),
        ("Level3", "Levle3", "unknown element 'Levle3'"),
    ],
)
def test_a_misspelt_xml_name_gives_a_warning(load, old, new, words):
    with pytest.warns(LevelWarning, match=words):
        load(XML.replace(old, new))


def test_many_unknown_xml_names_neither_flood_nor_refuse(load):
    with pytest.warns(LevelWarning) as caught:
        assert load(XML.replace("<Tips />", "<Author />" * 500)) == SAMPLE
    assert len(caught) == 21


def test_info_gives_each_warning_once_in_a_line(tmp_path, capsys):
    path = tmp_path / "typo.xml"
    path.write_text(XML.replace("Tips", "Tipps"))
    describe_level_file(path, 1, tmp_path / "level.png")
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("warning: ") and "did you mean Tips" in warning


def test_a_level_with_an_elevator_is_refused_and_the_others_load():
    first, second, third = list_levels(XML_PATH)
    assert first == LevelEntry(1, "Level1", ("circle", "square"), diamonds=2, platforms=3)
    assert "Elevator" in second.refused
    assert third == LevelEntry(3, "Level3", ("square",), diamonds=1)
    with pytest.raises(ValueError, match=r"Level2.*Elevator"):
        make_task("geo_level", path=XML_PATH, index=2)
    with pytest.raises(ValueError, match="from 1 to 3"):
        make_task("geo_level", path=XML_PATH, index=4)


def test_a_lone_body_that_starts_in_the_floor_is_moved_out():
    env = batch_env("geo_level", path=str(XML_PATH), index=3)
    env.reset(seed=0)
    assert env.spec.agents == ("square",) and not env.channel.on and env.max_cycles == 750
    assert (env.worlds.square_x[0], env.worlds.square_foot[0]) == (300, 760)


def test_a_pickled_environment_outlives_its_file(tmp_path):
    path = tmp_path / "gone.toml"
    path.write_text(TOML)
    env = batch_env("geo_level", path=path)
    path.unlink()
    assert np.array_equal(pickle.loads(pickle.dumps(env)).reset(0).obs, env.reset(0).obs)
    with pytest.raises(ValueError, match="no such file"):
        batch_env("geo_level", path=path)


def test_a_level_at_the_limits_plays(tmp_path):
    platforms = "{ x = 600, y = 100, width = 4, height = 4 }," * 256
    diamonds = "{ x = [400, 1200], y = 720 }," * 64
    path = tmp_path / "full.toml"
    path.write_text(
        f"circle = {{ x = 90, y = 720 }}\nplatforms = [{platforms}]\ndiamonds = [{diamonds}]"
    )
    env = batch_env("geo_level", path=path, autoreset=False)
    env.reset(seed=0)
    assert sum(env.step([[2]]).reward.sum() for _ in range(60)) == 64
    assert env.last.terminated[0] and env.spec.view["diamonds"] == 5 * 64


def test_the_manual_shows_the_bundled_example():
    assert EXAMPLE.read_text() in (ROOT / "docs" / "levels.md").read_text()


def test_info_lists_a_file_and_draws_a_level(tmp_path, capsys):
    describe_level_file(XML_PATH, None, tmp_path / "level.png")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "  1  Level1  circle and square, 2 diamonds, 3 platforms"
    assert lines[1].startswith("  2  Level2  refused: it has an Elevator")
    picture = imageio.imread(tmp_path / "level.png")
    assert picture.shape == (800, 1280, 3)
    assert picture[520, 700].max() < 100 and picture[600, 700].min() > 200


@pytest.mark.parametrize(
    ("index", "png", "words"),
    [
        (2, "a.png", "Elevator"),
        (9, "a.png", "1 to 3"),
        (1, "a.gif", ".png"),
    ],
)
def test_info_refuses_and_writes_nothing(tmp_path, index, png, words):
    with pytest.raises(ValueError, match=words):
        describe_level_file(XML_PATH, index, tmp_path / png)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not OFFICIAL.is_dir(), reason="the official game's level files are not here")
def test_the_official_levels_load_and_step():
    entries = [(path, entry) for path in OFFICIAL.glob("*.xml") for entry in list_levels(path)]
    assert len(entries) >= 51
    assert ["Elevator" in entry.refused for _, entry in entries if entry.refused] == [True]
    for path, entry in entries:
        if not entry.refused:
            env = batch_env("geo_level", 4, path=path, index=entry.index)
            step, team, auditor = env.reset(seed=0), RandomTeam(0), Auditor(env)
            for _ in range(20):
                step = env.step(*team.act(step))
                assert auditor.faults() == {} and np.abs(step.obs).max() <= 1
