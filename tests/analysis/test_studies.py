"""Studies across runs."""

import csv
from pathlib import Path

import pytest

import marl_comm
from marl_comm.analysis import score_against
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
    assert points(study) == {("mappo", 0): 1, ("mappo", bits): 1}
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
