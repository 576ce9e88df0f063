"""Studies across runs."""

import csv
from pathlib import Path

import numpy as np
import pytest

import marl_comm
from marl_comm import Channel
from marl_comm.analysis import cross_play, ease_of_teaching, score_against
from marl_comm.baselines import train
from marl_comm.cli import main


def points(study):
    return {(row["team"], row["value"]): row["seeds"] for row in study.rows}


def test_a_score_stands_against_its_setting(runs):
    study = score_against("loss", [runs / "talk", runs / "lossy", runs / "silent"], episodes=50)
    assert points(study) == {("mappo", 0): 5, ("mappo", 0.5): 1, ("mappo, silent", ""): 1}
    lossy = marl_comm.load_policy(runs / "lossy").score(50, 12345)["success"].mean()
    assert study.rows[1]["mean"] == lossy
    assert "| signal-v0 | mappo | 0.5 | 1 | success |" in str(study)


def test_silence_is_no_bits_and_other_differences_split_a_line(runs):
    bits = 32 * marl_comm.load_policy(runs / "lossy").channel.vector
    study = score_against("bits", [runs / "lossy", runs / "silent"], episodes=2)
    assert points(study) == {("mappo, loss=0.5", 0): 1, ("mappo, loss=0.5", bits): 1}
    study = score_against("bits", [runs / "lossy", runs / "silent", runs / "talk/0"], episodes=2)
    assert list(points(study)) == [("mappo", bits), ("mappo, loss=0.5", bits), ("mappo, silent", 0)]


def test_the_command_draws_a_task_option_in_one_panel(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ["--episodes", "20", "--label", "task.wait", "Patience"]
    outs = ["--out", "a.svg", "--out", "a.csv", "--out", "a.tex"]
    assert main(["against", "wait", str(runs / "slow"), str(runs / "talk/0"), *flags, *outs]) == 0
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [(row["task"], row["value"]) for row in rows] == [("signal-v0", "1"), ("signal-v0", "3")]
    assert (
        Path("a.svg").read_text().count("Patience")
        == Path("a.tex").read_text().count("Patience")
        == 1
    )


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        (["against", "lr", ".", "--out", "a.png"], "they differ in"),
        (["against", "los", ".", "--out", "a.png"], "unknown setting"),
        (["against", "loss", ".", "--out", "a.jpg"], "ends in .png"),
        (["against", "loss", ".", "--out", "a.png", "--size", "800x600"], "inches"),
        (["against", "loss", "."], "did not write it"),
        (["crossplay", "talk/0"], "two or more"),
        (["crossplay", "talk/0", "./slow"], "name runs of one task"),
        (["crossplay", "talk/0", "./silent"], "cannot talk to each other"),
        (["crossplay", "talk", "--who", "speeker"], "did you mean speaker"),
        (["teach", "talk/0", "--scripted"], "the script cannot speak"),
        (["teach", "talk/0", "--listeners", "0"], "at least 1"),
    ],
)
def test_bad_input_gets_one_line(words, refusal, runs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("against.png").write_text("mine")
    assert (
        main([str(runs / word) if word.startswith((".", "talk")) else word for word in words]) == 2
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert refusal in line and [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_cross_play_has_self_play_on_the_diagonal_and_a_stranger_at_chance(runs):
    shipped, untrained = marl_comm.load_policy("signal"), marl_comm.load_policy(runs / "talk/0")
    study = cross_play([shipped, runs / "talk/0"], episodes=500)
    means = np.reshape([row["mean"] for row in study.rows], (2, 2))
    own = [team.score(500, 12345)["success"].mean() for team in (shipped, untrained)]
    assert means.diagonal().tolist() == own and own[0] > 0.9
    assert means[0, 1] == pytest.approx(1 / 9, abs=0.06) and means[1, 0] < 0.4
    assert "speaker of each row's run and the listener of each column's" in str(study)


def test_copies_of_a_team_understand_each_other():
    study = cross_play(
        [marl_comm.load_policy("signal") for _ in range(2)], who="listener", episodes=99
    )
    assert len(study.rows) == 4 and min(row["mean"] for row in study.rows) > 0.9


@pytest.mark.slow
def test_a_script_can_be_taught_and_babble_cannot(tmp_path):
    brief = {"steps": 128, "num_envs": 32, "evaluations": 0}
    babbler = train("signal", out=tmp_path / "babble", channel=Channel(symbols=9), **brief)
    lesson = {"steps": 8192, "num_envs": 64, "lr": 0.01, "evaluations": 16, "listeners": 1}
    study = ease_of_teaching(babbler, scripted=True, episodes=300, keep=tmp_path, **lesson)
    babble, script = study.rows
    assert babble["teacher"] == "babble" and babble["final"] < 0.4
    assert script["own"] == 1 and script["final"] > 0.9 and script["final"] > script["curve_mean"]
    assert 512 < script["steps_to_learn"] <= 8192
    assert (tmp_path / "1-scripted" / "0" / "run.json").exists()
