"""Real training processes, killed and signalled."""

import multiprocessing
import os
import signal
import sys
import time

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from marl_comm.baselines import train
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# Messages are in flight, and memories are mid-episode, at every checkpoint.
SHARED = "signal --task.wait 3 --channel.delay 1 --channel.loss 0.2 --num-envs 8 --rollout 3"
SHARED += " --steps 480 --hidden 8 --evaluations 2 --eval-episodes 8"
RUNS = {
    "on-policy": f"{SHARED} --algo mappo --memory lstm --memory-size 8 --minibatches 2",
    "off-policy": f"{SHARED} --algo dqn --stack 2 --warmup 48 --replay-size 160 --batch-size 8"
    " --updates-per-step 0.125 --target-every 7",
}
ENDLESS = "signal --algo a3c --num-envs 8 --steps 1000000000 --checkpoint-seconds 1000000"

# The command, which kills itself when a file is written but has not yet taken its place.
PROGRAM = """
import os, signal, sys
from marl_comm.cli import main

def watch(event, arguments):
    global count
    if event == "os.rename" and os.path.basename(arguments[1]) == name:
        count -= 1
        if count == 0:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
sys.stdout = sys.stderr = open(log, "w", buffering=1)
sys.exit(main(words))
"""


@pytest.fixture
def start(tmp_path):
    """Starts `marl-comm train` in a process of its own, forked from one that has the imports."""
    context = multiprocessing.get_context("forkserver")
    heavy = ["marl_comm.baselines.training", "marl_comm.core.batch", "matplotlib.figure"]
    context.set_forkserver_preload([*heavy, "tensorboard.compat.proto.event_pb2"])
    started = []

    def start(flags, name=None, count=0):
        words = ["train", *flags.split(), "--out", str(tmp_path / "run"), "--resume"]
        names = {"words": words, "name": name, "count": count, "log": tmp_path / "log"}
        started.append(context.Process(target=exec, args=(PROGRAM, names)))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.join()


def status(process):
    process.join(120)
    return process.exitcode


def wait_until(condition, process):
    while not condition():
        assert process.is_alive()
        time.sleep(0.005)


@pytest.mark.slow
@pytest.mark.parametrize("kind", RUNS)
def test_a_run_killed_at_every_kind_of_moment_ends_as_an_unbroken_one(
    kind, start, tmp_path, outcome
):
    run, unbroken = tmp_path / "run", tmp_path / "unbroken"
    checkpoint = run / "checkpoint.safetensors"
    assert main(["train", *RUNS[kind].split(), "--out", str(unbroken)]) == 0
    flags = f"{RUNS[kind]} --checkpoint-seconds 0"

    for name in ("run.json", "checkpoint.safetensors"):
        assert status(start(flags, name, 1)) == -signal.SIGKILL
        assert not checkpoint.exists()
    for name, count in (("policy.safetensors", 1), (checkpoint.name, 4), ("metrics.csv", 4)):
        assert status(start(flags, name, count)) == -signal.SIGKILL
    assert 0 < read_csv(run / "metrics.csv")[-1]["steps"] < 240

    before, process = checkpoint.read_bytes(), start(flags)
    wait_until(lambda: checkpoint.read_bytes() != before, process)
    process.kill()  # from outside, wherever it happens to be
    assert status(process) == -signal.SIGKILL
    assert status(start(flags, "curve.png", 1)) == -signal.SIGKILL
    assert main(["train", "--out", str(run), "--resume"]) == 0

    assert outcome(run) == outcome(unbroken)
    every_step = list(range(24, 481, 24))
    assert [row["steps"] for row in read_csv(run / "metrics.csv")] == every_step
    assert [e.step for e in EventAccumulator(str(run)).Reload().Scalars("return")][-1] == 480
    assert sorted(os.listdir(run)) == sorted(os.listdir(unbroken))  # noqa: PTH208


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_a_signal_saves_and_a_second_process_is_kept_out(number, start, tmp_path):
    run, log = tmp_path / "run", tmp_path / "log"
    process = start(ENDLESS)
    wait_until(lambda: log.exists() and "Return is" in log.read_text(), process)
    for how in ("resume", "overwrite"):
        with pytest.raises(ValueError, match="another process is training"):
            train("signal", "a3c", out=run, **{how: True})
    assert not (run / "checkpoint.safetensors").exists()

    os.kill(process.pid, number)
    os.kill(process.pid, number)  # as `timeout` does
    assert status(process) == 130
    assert "saved in" in log.read_text()
    assert "Traceback" not in log.read_text()
    assert (run / "checkpoint.safetensors").exists()
    assert main(["eval", str(run), "--episodes", "4"]) == 0
