"""A level means what its author wrote, or the author is told."""

import logging
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from physics_audit import Auditor

from marl_comm.core.support.text import decode_text
from marl_comm.envs.geo.levels import LevelWarning, list_levels
from marl_comm.envs.geo.levels.files import load_level
from marl_comm.envs.registry import batch_env, make_task

pytestmark = pytest.mark.filterwarnings("error::marl_comm.envs.geo.levels.LevelWarning")

XML = (Path(__file__).with_name("samples") / "official.xml").read_text()
DIAMOND = "diamonds = [{ x = 1200, y = 80 }]\n"
CIRCLE = "circle = { x = 200, y = 720 }\n"
BLOCK = "platforms = [{ x = 500, y = 300, width = 300, height = 200 }]\n"


@pytest.fixture
def write(tmp_path):
    def to_file(content):
        path = tmp_path / "level"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return to_file


def starts(path):
    env = batch_env("geo_level", 300, path=path)
    env.reset(seed=0)
    assert not [fault for fault in Auditor(env).faults() if "overlaps" in fault]
    return env.worlds


@pytest.mark.parametrize("y", ["720", "730", "[720, 760]", "[725, 740]"])
def test_a_start_in_the_floor_is_lifted_and_no_range_is_lost(write, y):
    text = f"circle = {{ x = [100, 500], y = {y} }}\nsquare = {{ x = [800, 900], y = 720 }}\n"
    worlds = starts(write(text + DIAMOND))
    assert set(worlds.circle_y) == {720} and set(worlds.square_foot) == {760}
    for x, low, high in ((worlds.circle_x, 100, 500), (worlds.square_x, 800, 900)):
        assert len(set(x)) == 300 and low <= x.min() < low + 10 and high - 10 < x.max() <= high


@pytest.mark.parametrize(("fixed", "roaming"), [("circle", "square"), ("square", "circle")])
def test_a_fixed_start_stays_put_within_the_others_range(write, fixed, roaming):
    text = f"{fixed} = {{ x = 600, y = 700 }}\n{roaming} = {{ x = [500, 700], y = 700 }}\n"
    worlds = starts(write(text + DIAMOND))
    assert set(worlds[f"{fixed}_x"]) == {600} and len(set(worlds[f"{roaming}_x"])) == 300


def test_a_range_as_large_as_the_world_has_room(write):
    anywhere = "{ x = [0, 1280], y = [0, 800] }"
    worlds = starts(write(f"circle = {anywhere}\nsquare = {anywhere}\n{BLOCK}{DIAMOND}"))
    assert np.ptp(worlds.circle_x) > 1000 and np.ptp(worlds.square_foot) > 550


def test_the_first_of_two_time_limits_counts(write):
    assert load_level(write(XML.replace("<Tips />", '<TimeLimit value="60" />'))).time_limit == 60
    with pytest.warns(LevelWarning, match="TimeLimit that follows 5 s"):
        assert load_level(write(XML.replace("<Tips />", '<TimeLimit value="5" />'))).time_limit == 5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (XML.replace("<Tips />", '<SpecialPlatform X="5" Y="5" />'), "springs"),
        (XML.replace("<Tips />", "<SpecialPlatform><Obstacle /></SpecialPlatform>"), "springs"),
        (XML.replace("<BlackObstacles>", '<BlackObstacles centered="true">'), "'centered'"),
        (XML.replace("<Level1>", '<Level1 timeLimit="5">'), "write <TimeLimit"),
        (CIRCLE + BLOCK + "diamonds = [{ x = 600, y = 400 }]", "diamond 1 is inside"),
        (CIRCLE + BLOCK + "diamonds = [{ x = [100, 700], y = 400 }]", "can be drawn inside"),
        (CIRCLE + "diamonds = [{ x = 600, y = 790 }]", "inside a platform or the border"),
        (CIRCLE + 'diamonds = [{ x = 600, y = 700, seen_by = "square" }]', "remove seen_by"),
        (CIRCLE + DIAMOND + BLOCK.replace("500", "5000"), "platform 1 is outside"),
        ("circle = { x = 200, y = 720, final_below = 300 }\n" + DIAMOND, "moves do nothing"),
        ("circle = { x = 200, y = 300, final_below = 780 }\n" + DIAMOND, "can never pass"),
    ],
    ids=lambda value: value[-24:],
)
def test_what_the_author_cannot_have_meant_is_warned_of(write, text, words):
    with pytest.warns(LevelWarning, match=words):
        load_level(write(text))


@pytest.mark.parametrize(
    "text",
    [
        CIRCLE + BLOCK + "diamonds = [{ x = 600, y = 490 }]",
        CIRCLE + BLOCK.replace(" }", ', blocks = "square" }') + "diamonds = [{ x = 600, y = 400 }]",
    ],
    ids=["it sticks out", "the circle passes through"],
)
def test_a_diamond_in_a_platform_that_can_be_taken_is_no_cause_for_a_warning(write, text):
    assert len(load_level(write(text)).diamonds) == 1


def test_a_default_time_limit_and_a_moved_start_are_announced(write, caplog):
    path = write(XML)
    first, _, third = list_levels(path)
    assert first.notes == () and "120 s" in third.notes[0] and "(0, -12)" in third.notes[1]
    with caplog.at_level(logging.INFO, "marl_comm"):
        make_task("geo_level", path=path, index=3)
    assert "no time limit is given, so it is 120 s" in caplog.text


def test_a_path_may_start_at_home(write, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    path = write(XML)
    assert make_task("geo_level", path="~/level").options.path == path
    assert len(list_levels("~/level")) == 3


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    text=st.text(st.characters(codec="utf-8", exclude_characters="\r")).map("# ".__add__),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
)
def test_any_text_survives_any_unicode_encoding(text, encoding):
    assert decode_text(text.replace("\n", "\r\n").encode(encoding)) == text


def test_a_legacy_encoding_is_never_misread(write):
    xml = XML.replace("UTF-8", "windows-1252")
    with pytest.warns(LevelWarning, match="unknown element"):
        assert load_level(write(xml.replace("Tips", "Descrição").encode("cp1252"))).time_limit == 60
    with pytest.raises(ValueError, match="X must be a number"):
        load_level(write(xml.replace('"1100"', '"1100½"').encode("cp1252")))
    with pytest.raises(ValueError, match="line 2 is not UTF-8 text; save it as UTF-8"):
        load_level(write(f'{CIRCLE}name = "Nível"\n{DIAMOND}'.encode("cp1252")))
