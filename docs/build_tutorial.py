"""Runs the tutorial's commands, which print the scores that it quotes, and writes its charts."""

import re
import shlex
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from marl_comm.cli import main

DOCS = Path(__file__).resolve().parent
COMMANDS = ("train", "plot", "eval", "analyze")
FIGURES = ["--figures", "figures", "--format", "png"]
CHARTS = {
    "tutorial_curves.png": "plots/geo_guide-v0.png",
    "tutorial_swaps.png": "figures/scores.png",
    "tutorial_faults.png": "figures/faults.png",
}

if __name__ == "__main__":
    page = (DOCS / "tutorial.md").read_text("utf-8")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for command, rest in re.findall(rf"^marl-comm ({'|'.join(COMMANDS)}) (.*)", page, re.M):
            print("marl-comm", command, rest, flush=True)
            if status := main([command, *shlex.split(rest), *FIGURES * (command == "analyze")]):
                raise SystemExit(status)
        for name, drawn in CHARTS.items():
            shutil.copyfile(drawn, DOCS / name)
