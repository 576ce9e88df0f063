"""Plans finish their levels, a failed search says how far it got, and plans ease starts."""

import json
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.cli import main
from marl_comm.core.play.episodes import play_episodes
from marl_comm.envs.geo.levels import LevelWarning
from marl_comm.envs.geo.levels.files import EXAMPLE
from marl_comm.envs.geo.solver import PlanTeam, solve, start_states
from marl_comm.envs.registry import batch_env

XML = Path(__file__).with_name("samples") / "official.xml"
BOTH = "time_limit = 60\ncircle = { x = 200, y = 720 }\nsquare = { x = 400, y = 710 }\n"
TOO_HIGH = """time_limit = 60
square = { x = 200, y = 710 }
diamonds = [{ x = 600, y = 700 }, { x = 600, y = 200 }]"""
EITHER_PIT = """time_limit = 60
square = { x = 640, y = 250 }
platforms = [{ x = 540, y = 300, width = 200, height = 460 }]
diamonds = [{ x = 100, y = 720 }, { x = 1180, y = 720 }]"""


@pytest.fixture
def write(tmp_path):
    def to_file(text):
        (tmp_path / "level.toml").write_text(text)
        return tmp_path / "level.toml"

    return to_file


def play(path, index, moves, seed=0):
    env = batch_env("geo_level-v0", 1, path=path, index=index, autoreset=False)
    metrics = play_episodes(env, PlanTeam(moves), 1, seed)
    return metrics["success"][0], metrics["length"][0]


@settings(max_examples=3, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32 - 1))
def test_a_plan_finishes_a_level_with_random_starts_and_mirroring(seed):
    (found,) = solve(EXAMPLE, seed=seed, budget=150_000)
    assert play(EXAMPLE, 1, found.moves, seed) == (1, len(found.moves))
    assert len(found.moves) < 100 and found.alone == ()  # the script takes 109 steps


def test_a_plan_is_as_short_as_holding_one_move(write):
    path = write("square = { x = 200, y = 710 }\ndiamonds = [{ x = 1100, y = 720 }]")
    (found,) = solve(path, budget=30_000)
    assert len(found.moves) <= play(path, 1, [[2]] * 50)[1] < 25
    assert solve(path, budget=30_000) == [found]


@pytest.mark.parametrize(("y", "alone"), [(700, ("circle", "square")), (400, ("circle",))])
def test_it_says_which_body_can_finish_alone(write, y, alone):
    (found,) = solve(write(f"{BOTH}diamonds = [{{ x = 900, y = {y} }}]"), budget=20_000)
    assert found.alone == alone


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TOO_HIGH, "it never reached diamond 2"),
        (EITHER_PIT, "every diamond, but at most 1 of 2"),
        (TOO_HIGH.replace("60\n", "0.5\n"), "it never reached diamonds 1, 2"),
    ],
    ids=["too high", "one or the other", "no time"],
)
def test_with_no_plan_it_says_how_far_it_got(write, capsys, text, words):
    assert main(["solve", str(write(text)), "--budget", "20000"]) == 0
    out = capsys.readouterr().out
    assert "no plan found" in out and words in out and "impossible" not in out


def test_json_has_each_levels_moves_and_a_refused_one_stops_no_other(capsys):
    assert main(["solve", str(XML), "--json", "--budget", "40000"]) == 0
    first, second, third = json.loads(capsys.readouterr().out)["levels"]
    assert second["moves"] is None and "Elevator" in second["refused"]
    for level, agents in ((first, 2), (third, 1)):
        assert np.shape(level["moves"])[1] == agents
        assert play(XML, level["index"], level["moves"])[0] == 1


def test_a_plan_can_be_recorded(tmp_path):
    video = tmp_path / "plan.gif"
    assert (
        main(["solve", str(XML), "--index", "3", "--budget", "9000", "--record", str(video)]) == 0
    )
    assert sum(1 for _ in imageio.imiter(video)) > 10


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--index", "2"], "Elevator"),
        (["--index", "4"], "from 1 to 3"),
        (["--budget", "0"], "budget must be at least 1"),
        (["--record", "plan.gif"], "with --index"),
    ],
)
def test_bad_flags_are_refused_in_a_line(capsys, flags, words):
    assert main(["solve", str(XML), *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr(start_states, "BUDGET", 40_000)
    monkeypatch.setattr(start_states, "_SHORTENING", 5_000)


def test_eased_starts_reach_where_the_script_never_gets(write, briefly):
    # The way to the diamond leads away from it first.
    path = write(
        "time_limit = 60\nmirror = true\nsquare = { x = 200, y = 350 }\n"
        "platforms = [{ x = 40, y = 400, width = 1100, height = 30 }]\n"
        "diamonds = [{ x = 100, y = 720 }]"
    )
    env = batch_env("geo_level", 400, path=path, curriculum=0.5)
    env.reset(seed=0)
    eased, own = env.worlds[env.worlds.eased], env.worlds[~env.worlds.eased]
    assert set(own.square_foot) == {400} and not eased.success.any()
    for stage, x in enumerate((100, 1180)):
        below = eased[(eased.stage == stage) & (eased.square_foot == 760)]
        assert np.abs(below.square_x - x).min() < 250 and set(below.diamond_at[:, 0, 0]) == {x}


@pytest.mark.parametrize("task", ["geo_level", "geo_any"])
def test_a_slack_counts_from_the_end_of_the_plan(task, write, briefly):
    path = write("square = { x = 200, y = 710 }\ndiamonds = [{ x = 1100, y = 700 }]")
    env = batch_env(task, 400, path=path, curriculum=1, curriculum_slack=5)
    env.reset(seed=0)
    left = (env.max_cycles - env.worlds.t)[env.worlds.square_x.argsort()]
    assert 20 < left[0] < 35 and left[-1] == 6


def test_easing_a_level_with_no_plan_warns(write, briefly):
    with pytest.warns(LevelWarning, match="no plan found .* never reached diamond 2"):
        batch_env("geo_level", path=write(TOO_HIGH), curriculum=0.5)
