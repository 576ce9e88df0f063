"""The page "Studying a language" and its example, with very short trainings."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from marl_comm.cli import main

ROOT = Path(__file__).parents[3]
BRIEFLY = {
    "train": "--steps 512 --num-envs 32 --evaluations 0",
    "teach": "--steps 512 --set num_envs 32 --set evaluations 2 --listeners 1 --episodes 16",
    "sweep": "--jobs 1",
}


@pytest.mark.slow
def test_the_page_runs_from_training_to_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/language.md").read_text("utf-8")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if language == "python":
            exec(code, {})
        elif language == "toml":
            brief = "settings = { steps = 128, num_envs = 32, evaluations = 0 }"
            Path("vocabulary.toml").write_text(code.replace("seed = [0, 1]", "seed = 0") + brief)
        else:
            for _, command, *words in map(shlex.split, code.splitlines()):
                brief = BRIEFLY.get(command, "--episodes 16").split()
                assert main([command, *words, *brief]) == 0, capsys.readouterr()
    made = {path.stem for path in Path("figures").glob("*.pdf")}
    assert made >= {"describe-v0", "messages-speaker", "crossplay", "teach", "vocabulary"}
    assert "Cross-play, between different runs: 0." in capsys.readouterr().out


@pytest.mark.slow
def test_iterated_learning_hands_a_language_down(tmp_path, monkeypatch, capsys):
    flags = ["--generations", "2", "--steps", "4", "--episodes", "16", "--out", str(tmp_path)]
    monkeypatch.setattr("sys.argv", ["iterated_learning.py", *flags])
    runpy.run_path(str(ROOT / "examples/iterated_learning.py"))
    assert re.findall(r"generation (\d): train .*, test .*posdis", capsys.readouterr().out) == [
        "0",
        "1",
    ]
    assert {path.name for path in (tmp_path / "1").iterdir()} == {"listener", "speaker", "together"}
