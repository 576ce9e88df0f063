"""Every command that writes: over a user's file, over a run's, over its own, and on a full disk."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from marl_comm.baselines import train
from marl_comm.cli import main
from marl_comm.core.support.files import write_all

TINY = {"steps": 32, "num_envs": 8, "rollout": 4, "hidden": [8], "evaluations": 0}
LEVEL = "square = { x = 200, y = 700 }\ndiamonds = [{ x = 400, y = 700 }]\n"
ANALYZE = "analyze signal --team scripted --episodes 10"
RECORD = "record signal --team random --size 160 --no-panel --out"
WRITERS = {
    "generate": ("generate {} --levels 1", "a.toml"),
    "generate --png": ("generate b.toml --levels 1 --png {}", "a.png"),
    "info --png": ("info level.toml --png {}", "a.png"),
    "solve": ("solve level.toml --record {}", "a.gif"),
    "record gif": (RECORD + " {}", "a.gif"),
    "record mp4": (RECORD + " {}", "a.mp4"),
    "plot": ("plot runs --episodes 2 --format tex --out .", "results.csv"),
    "analyze": (ANALYZE + " --out {}", "a.html"),
    "analyze --corpus": (ANALYZE + " --corpus {}", "a.csv"),
    "sweep": ("sweep grid.toml --out runs --table {}", "a.csv"),
    "against": ("against loss runs --episodes 2 --out {}", "a.svg"),
    "crossplay": ("crossplay runs --episodes 2 --out {}", "a.csv"),
    "teach": ("teach runs/signal-mappo-channel.loss=0-0 --episodes 2 --listeners 1 --steps 64 "
              "--set num_envs 8 --set evaluations 2 --keep kept --out {}", "a.tex"),
}  # fmt: skip
every_writer = pytest.mark.parametrize(("line", "name"), WRITERS.values(), ids=WRITERS)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    home = tmp_path_factory.mktemp("inputs")
    for loss in (0, 0.5):
        out = home / f"runs/signal-mappo-channel.loss={loss}-0"
        train("signal", out=out, channel={"loss": loss}, **TINY)
    settings = "".join(f"{name} = {value}\n" for name, value in TINY.items())
    grid = f"task = 'signal'\nchannel.loss = [0, 0.5]\n[settings]\n{settings}"
    (home / "grid.toml").write_text(grid)
    (home / "level.toml").write_text(LEVEL)
    return home


@pytest.fixture(autouse=True)
def here(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(line, capsys):
    """The command's one line, after which no file has changed."""
    before = everything()
    assert main(line.split()) == 2
    assert everything() == before
    *progress, last = capsys.readouterr().err.splitlines()
    assert last.startswith("marl-comm: error:") and not any("error" in x for x in progress)
    return last


@every_writer
def test_a_users_file_is_kept(line, name, capsys):
    Path(name).write_text(LEVEL)
    assert f"{name} is in the way" in refusal(line.format(name), capsys)


@pytest.mark.slow
@every_writer
def test_an_earlier_output_outlasts_a_full_disk(line, name, capsys, monkeypatch, room_for):
    """That the second try comes as far as writing shows that a command replaces its own."""
    if "--corpus" in line:  # whose page is larger, and would fail first
        monkeypatch.setattr("marl_comm.analysis.protocol.report.write_report", lambda *_: ("", ""))
    assert main(line.format(name).split()) == 0
    with room_for(Path(name).stat().st_size * 3 // 4):
        said = refusal(line.format(name), capsys)
    assert "cannot write" in said and "make room" in said


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        ("analyze --corpus", "metrics.csv"),
        ("sweep", "metrics.csv"),
        ("crossplay", "metrics.csv"),
        ("against", "curve.png"),
        ("info --png", "curve.png"),
        ("analyze", "run.html"),
        ("analyze", "score.html"),
        ("generate", "files/path/new.toml"),
        ("record gif", "files/a.gif"),
    ],
)
def test_a_runs_files_are_kept_even_before_it_has_written_them(writer, name, capsys):
    run = Path("runs/signal-mappo-channel.loss=0-0")
    (run / "curve.png").unlink(missing_ok=True)
    assert "belongs to the run" in refusal(WRITERS[writer][0].format(run / name), capsys)


def test_generated_levels_are_the_users_once_edited(capsys):
    assert main(["generate", "a.toml", "--levels", "2"]) == 0
    assert main(["generate", "a.toml", "--levels", "1"]) == 0
    text = Path("a.toml").read_text()
    assert text.count("[[levels]]") == 1
    Path("a.toml").write_text(text.replace("time_limit = 60", "time_limit = 90"))
    assert "edited" in refusal("generate a.toml --levels 1", capsys)


def test_files_that_belong_together_are_replaced_together(room_for):
    first, second = write_all({Path("a"): b"old", Path("b" * 255): b"old"})
    with room_for(100), pytest.raises(OSError, match="cannot write bbb"):
        write_all({first: b"new", second: bytes(200)})
    assert first.read_bytes() == second.read_bytes() == b"old"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_is_printed_to_a_full_disk_gets_one_line():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "marl_comm.cli", "list"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1 and "No space left" in done.stderr
