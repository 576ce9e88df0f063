"""Teams against the faults of a channel."""

import csv

import pytest

from marl_comm import load_policy
from marl_comm.analysis import robustness
from marl_comm.cli import main


def test_each_team_meets_the_faults_of_its_own_kind_of_message():
    rows = robustness(["signal", "signal@words"], episodes=200, seed=3).rows
    score = {(row["team"], row["fault"], row["level"]): row["mean"] for row in rows}
    vectors, words = dict.fromkeys(row["team"] for row in rows)
    assert {fault for team, fault, _ in score if team == vectors} == {"loss", "noise", "delay"}
    assert {fault for team, fault, _ in score if team == words} == {"loss", "flip", "delay"}
    assert score[words, "loss", 0] > 0.95 and score[words, "loss", 1] < 0.2
    policy = load_policy("signal@words")
    lossy = policy.score(200, 3, channel=policy.channel.replace(loss=0.5))
    assert score[words, "loss", 0.5] == pytest.approx(lossy["success"].mean())


def test_agents_with_places_meet_a_range_too():
    rows = [row for row in robustness("geo_guide", episodes=40).rows if row["fault"] == "radius"]
    assert rows[0]["level"] > 10 * rows[-1]["level"] and rows[0]["mean"] > rows[-1]["mean"] + 0.4


def test_seeds_make_one_line_and_a_silent_team_is_level(runs, tmp_path):
    out = tmp_path / "faults.csv"
    words = ["robustness", str(runs / "talk"), str(runs / "silent"), "--episodes", "20"]
    for _ in range(2):  # it replaces its own files
        assert main([*words, "--out", str(out), "--out", str(tmp_path / "faults.png")]) == 0
    rows = [*csv.reader(out.read_text().splitlines()[1:])]
    assert {(row[0], row[3]) for row in rows} == {("mappo", "5"), (rows[-1][0], "1")}
    assert len({row[5] for row in rows if row[3] == "1"}) == 1


def test_silent_teams_alone_are_refused(runs):
    with pytest.raises(ValueError, match="has a channel"):
        robustness(runs / "silent")
