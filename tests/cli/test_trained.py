"""Every command means the same by a task's trained team."""

import json

import pytest

from marl_comm.cli import main, shipped
from marl_comm.cli.edit import trained_team

BODIES = "circle = { x = 300, y = 720 }\nsquare = { x = 500, y = 710 }\n"
WALLED = 'platforms = [{ x = 900, y = 40, width = 40, height = 720, blocks = "circle" }]\n'
LEVELS = {
    "open": BODIES + "diamonds = [{ x = 700, y = 700 }]",
    "hidden": BODIES + WALLED + 'diamonds = [{ x = 1100, y = 700, seen_by = "circle" }]',
    "alone": 'circle = { x = 300, y = 720 }\ndiamonds = [{ x = 700, y = 700, seen_by = "circle" }]',
}


@pytest.fixture
def level(tmp_path):
    def write(name):
        (tmp_path / f"{name}.toml").write_text(LEVELS[name])
        return tmp_path / f"{name}.toml"

    return write


@pytest.mark.parametrize(
    ("name", "options", "talks"),
    [
        ("open", {}, False),
        ("hidden", {}, True),
        ("alone", {}, False),
        ("open", {"sight": "split"}, True),
        ("alone", {"sight": "split"}, False),
        (None, {}, False),
        (None, {"sight": "split"}, True),
        (None, {"sight": "split", "bodies": "circle"}, False),
    ],
)
def test_a_mute_team_gives_way_where_a_diamond_is_hidden(level, name, options, talks):
    options = options | ({"path": level(name)} if name else {})
    team, given = shipped.trained_team("geo_any", options)
    assert team == ("geo_any-v0@partner" if talks else "geo_any")
    assert given == ({"sight": "shared"} if talks else {}) | options


def test_a_team_that_talks_already_keeps_its_place():
    assert shipped.trained_team("geo_guide", {}) == ("geo_guide", {})


def test_a_level_file_is_played_beside_the_partner(level, in_place_of_the_window):
    in_place_of_the_window((shown := []).append)
    assert main(["play", str(level("open"))]) == 0
    options = shown[0].show.worlds.task.options
    assert (options.path.name, options.sight) == ("open.toml", "shared")
    assert shown[0].seats[0].voice.points


def test_the_team_of_one_level_is_not_taken_for_a_generalist(level, caplog):
    shipped.trained_team("geo_level", {})
    assert not caplog.text
    shipped.trained_team("geo_level", {"path": level("open")})
    assert "only its built-in level" in caplog.text


@pytest.mark.parametrize("task", [["geo_any", "--task.path"], []], ids=["option", "file alone"])
def test_eval_and_the_editor_seat_the_team_that_points(task, level, capsys):
    path = level("hidden")
    assert main(["eval", *task, str(path), "--episodes", "32", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["shipped"], result["channel"]) == ("geo_any-v0@partner", {"vector": 2})
    assert result["metrics"]["success"]["mean"] > 0.9
    worlds, _ = trained_team(path)
    assert (worlds.spec.channel.vector, worlds.task.options.sight) == (2, "shared")
