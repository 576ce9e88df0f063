"""Data-parallel workers in real processes on this machine."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from marl_comm.baselines import train
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.cli import main, progress

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# Messages are in flight, and memories are mid-episode, at every checkpoint.
SMALL = {"options": {"wait": 3}, "channel": {"delay": 1, "loss": 0.2}, "num_envs": 5, "rollout": 4}
SMALL |= {"steps": 400, "hidden": [16, 16], "evaluations": 0, "checkpoint_seconds": 0}
RUNS = {
    "mappo": SMALL | {"memory": "gru", "memory_size": 16, "normalise": True},
    "dqn": SMALL | {"warmup": 40, "batch_size": 8, "replay_size": 200, "updates_per_step": 0.1},
}

# A script with no main guard, whose environment exists nowhere else.
SCRIPT = """
import gymnasium, sys
from marl_comm.baselines import train

def report(status):
    if status.steps:
        print("ray" in sys.modules, flush=True)

train(lambda: gymnasium.make("CartPole-v1"), out="run", workers=3, steps=10**9, report=report)
"""


def workers(parent=None):
    found = []
    for process in psutil.Process(parent).children():
        with suppress(psutil.Error):
            found += [process] * ("shared_memory import serve" in " ".join(process.cmdline()))
    return found


def at(steps, action):
    """A `report` that acts once."""
    waiting = [action]
    return lambda status: status.steps == steps and waiting and waiting.pop()(status)


@pytest.mark.slow
def test_two_workers_learn_open_no_port_and_end_with_the_run(tmp_path):
    seen = []

    def look(status):
        seen.extend(worker.net_connections("all") for worker in workers() if not seen)

    keywords = {"steps": 40_000, "evaluations": 0, "options": {"attributes": 1}, "report": look}
    policy = train("signal", out=tmp_path, workers=2, **keywords)
    assert seen == [[]]
    assert not workers()
    assert policy.score(256)["success"].mean() > 0.9


def test_one_worker_is_this_process(tmp_path, outcome):
    for count in (0, 1):
        train("signal", out=tmp_path / str(count), workers=count, **SMALL)
    assert outcome(tmp_path / "0") == outcome(tmp_path / "1")


@posix
@pytest.mark.slow
@pytest.mark.parametrize(("algo", "blow"), [("mappo", "SIGKILL"), ("dqn", "SIGSTOP")])
def test_a_lost_worker_changes_no_bit_and_a_run_resumes_with_any_number(
    algo, blow, tmp_path, outcome, caplog
):
    def run(name, count, **keywords):
        keywords |= {"out": tmp_path / name, "workers": count, "resume": True}
        train("signal", algo, **RUNS[algo], **keywords)
        return outcome(tmp_path / name)

    copying = tmp_path / "whole", tmp_path / "copy"
    whole = run("whole", 2, report=at(200, lambda _: shutil.copytree(*copying)))
    hit = at(160, lambda _: workers()[0].send_signal(getattr(signal, blow)))
    assert run("hit", 2, report=hit, worker_timeout=1) == whole
    assert ("no answer" if blow == "SIGSTOP" else "signal 9") in caplog.text
    assert not workers()

    run("copy", 3, report=at(260, lambda status: status.stop()))
    run("copy", 0, report=at(320, lambda status: status.stop()))
    run("copy", 2)
    assert [row["steps"] for row in read_csv(tmp_path / "copy/metrics.csv")] == [
        row["steps"] for row in whole[1]
    ]
    saved = [
        RunFolder(tmp_path / name).load_checkpoint()["algorithm"] for name in ("whole", "copy")
    ]
    assert saved[0]["optimiser"]["steps"] == saved[1]["optimiser"]["steps"]


@pytest.mark.slow
def test_a_workers_error_comes_back_as_it_is(home, tmp_path):
    with pytest.raises(LookupError, match="not today"):
        train("moody", out=tmp_path, workers=2, options={"path": home / "raises"})
    assert not workers()


@posix
@pytest.mark.slow
def test_workers_that_keep_dying_end_the_run_with_a_whole_checkpoint(tmp_path):
    def kill(status):
        if status.steps >= 100:
            workers()[0].kill()

    with pytest.raises(ChildProcessError, match=r"lost 3 times.*holds its last checkpoint"):
        train("signal", out=tmp_path, workers=2, report=kill, **SMALL)
    assert RunFolder(tmp_path).load_checkpoint()["status"]["steps"] == 80
    train(out=tmp_path, resume=True)
    assert RunFolder(tmp_path).finished


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a worker that hangs")
@pytest.mark.slow
def test_nothing_outlives_a_killed_script(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    (tmp_path / "script.py").write_text(SCRIPT)
    command, env = [sys.executable, "script.py"], os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as script:
        try:
            assert script.stdout.readline().strip() == b"False"
            others = workers(script.pid)
            assert len(others) == 2
            others[0].suspend()
        finally:
            script.kill()
    deadline = time.monotonic() + 60
    for worker in others:
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)
    assert not [path for path in scratch.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("cores", "long", "said"), [(8, 0, ["uses 1 of 8", "--workers 4"]), (1, 0, []), (8, 1e6, [])]
)
def test_a_long_run_says_once_that_it_leaves_cores_idle(
    cores, long, said, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(progress, "usable_cores", lambda: cores)
    monkeypatch.setattr(progress, "_SETTLED_SECONDS", 1e-9)
    monkeypatch.setattr(progress, "_LONG_SECONDS", long)
    flags = "signal --steps 96 --num-envs 4 --rollout 4 --evaluations 0 --workers 1"
    assert main(["train", *flags.split(), "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert printed.count("--workers") == bool(said)
    assert all(words in printed for words in said)
