"""What can happen to a run folder between sittings."""

import gc
import json
import os
import pickle
import shutil
import signal
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from marl_comm.baselines import load_policy, train
from marl_comm.baselines.runner import loop
from marl_comm.baselines.runs import files
from marl_comm.core.channel import Channel
from marl_comm.envs.geo.levels.files import EXAMPLE

SMALL = {"steps": 320, "num_envs": 8, "rollout": 4, "hidden": [8], "evaluations": 0}
CHECKPOINT, POLICY = "checkpoint.safetensors", "policy.safetensors"


def stop_half_way(status):
    if 2 * status.steps >= status.total:
        signal.raise_signal(signal.SIGINT)


def train_half(out, task="signal", algo="mappo", **keywords):
    with pytest.raises(KeyboardInterrupt, match="saved in"):
        train(task, algo, out=out, report=stop_half_way, **SMALL | keywords)
    return out


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


@pytest.fixture(scope="module")
def half(tmp_path_factory):
    return train_half(tmp_path_factory.mktemp("half"))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train("signal", out=tmp_path_factory.mktemp("unbroken"), **SMALL).folder


@pytest.fixture
def run(half, tmp_path):
    return Path(shutil.copytree(half, tmp_path / "run"))


def refused(run, message, *arguments, **keywords):
    before = contents(run)
    with pytest.raises(ValueError, match=message) as error:
        train(*arguments, out=run, **{"resume": True} | keywords)
    assert "\n" not in str(error.value)
    assert contents(run) == before


def test_a_moved_run_resumes_with_no_flags_and_then_stays_as_it_is(run, unbroken, outcome):
    train(out=run, resume=True)
    assert outcome(run) == outcome(unbroken)
    before = contents(run)
    train("signal", out=run, resume=True, **SMALL)
    assert contents(run) == before


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c3", "impala", "ic3net", "dial"])
def test_the_other_updates_resume_exactly_too(algo, tmp_path, outcome):
    keywords = {"options": {"wait": 4}, "channel": {"delay": 2, "noise": 0.1}}
    train("signal", algo, out=tmp_path / "whole", **SMALL, **keywords)
    train(out=train_half(tmp_path / "broken", algo=algo, **keywords), resume=True)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


def test_checkpoints_keep_to_the_interval(tmp_path, monkeypatch):
    now, ages, saved = 0.0, [], (None, 0.0)
    learn = loop.Loop._iterate

    def four_seconds_a_round(self):
        nonlocal now, saved
        if (path := tmp_path / CHECKPOINT).exists() and path.read_bytes() != saved[0]:
            saved = path.read_bytes(), now
        now += 4
        ages.append(now - saved[1])
        learn(self)

    monkeypatch.setattr(loop.Loop, "_iterate", four_seconds_a_round)
    monkeypatch.setattr(loop, "time", type("Clock", (), {"monotonic": lambda: now}))
    train("signal", out=tmp_path, **SMALL)
    assert ages == [4, 8, 12, 4, 8, 12, 4, 8, 12, 4]


def test_a_full_disk_leaves_the_last_state_whole(run, unbroken, outcome):
    resource = pytest.importorskip("resource")
    before, limits = contents(run), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before[run / CHECKPOINT]) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write .*checkpoint.*make room"):
            train(out=run, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(run) == before
    train(out=run, resume=True)
    assert outcome(run) == outcome(unbroken)


DAMAGE = {
    "empty": lambda data: b"",
    "cut in the header": lambda data: data[:100],
    "cut at the end": lambda data: data[:-4],
    "a flipped bit": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "a picture": lambda data: b"\x89PNG\r\n\x1a\n" + bytes(200),
    "another program's": lambda data: safetensors.numpy.save({"weights": np.zeros(3)}),
}


@pytest.mark.parametrize("name", ["run.json", CHECKPOINT, POLICY])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named(name, damage, run):
    (run / name).write_bytes(DAMAGE[damage]((run / name).read_bytes().rstrip(b"\n")))
    if name != POLICY:
        refused(run, name)
    if name != CHECKPOINT:
        with pytest.raises(ValueError, match=name):
            load_policy(run)


@pytest.mark.parametrize("name", [CHECKPOINT, POLICY])
@pytest.mark.parametrize("by_torch", [True, False])
def test_a_pickle_is_never_loaded(run, tmp_path, name, by_torch):
    trace = tmp_path / "unpickled"

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(trace),)

    with (run / name).open("wb") as file:
        (torch.save if by_torch else pickle.dump)(MakesAFolder(), file)
    if name == CHECKPOINT:
        refused(run, "is not a checkpoint")
    with pytest.raises(ValueError, match="is not a "):
        load_policy(run) if name == POLICY else train(init=run, out=tmp_path / "next")
    assert not trace.exists()
    with (run / name).open("rb") as file:  # loading it would have shown
        torch.load(file, weights_only=False) if by_torch else pickle.load(file)
    assert trace.exists()


def test_another_runs_files_are_refused(run, tmp_path):
    shutil.copy(train_half(tmp_path / "other", seed=1) / CHECKPOINT, run)
    refused(run, "not the checkpoint of the run")
    shutil.copy(run / POLICY, run / CHECKPOINT)
    refused(run, "not the checkpoint of the run")
    (run / CHECKPOINT).unlink()
    refused(run, "is missing")


def test_a_lost_policy_comes_back_from_the_checkpoint(unbroken, tmp_path, outcome):
    run = Path(shutil.copytree(unbroken, tmp_path / "run"))
    (run / POLICY).unlink()
    train(out=run, resume=True)
    assert outcome(run) == outcome(unbroken)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 5}, "format 5.*upgrade"),
        ({"format": "one"}, "not a file of a marl-comm run"),
        ({"seed": 5}, "not the checkpoint of the run"),
        ({"settings": {}}, "damaged"),
        ({"channel": [1]}, "damaged"),
    ],
)
def test_an_edited_description_is_refused(change, message, run):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | change))
    refused(run, message)


def test_a_newer_or_unfitting_checkpoint_is_refused(run, monkeypatch):
    run_id = loop.RunFolder(run).run_id
    state = files.load_state(run / CHECKPOINT, "checkpoint", [run_id])
    with monkeypatch.context() as later_release:
        later_release.setattr(files, "FORMAT", 5)
        files.save_state(run / CHECKPOINT, "checkpoint", run_id, state)
    refused(run, "format 5.*upgrade")
    state["algorithm"]["optimiser"]["weights"] = torch.zeros(3)
    files.save_state(run / CHECKPOINT, "checkpoint", run_id, state)
    refused(run, "does not fit")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"task": "lever"}, "task = signal-v0, not lever-v0"),
        ({"algo": "dqn"}, "algo = mappo, not dqn"),
        ({"seed": 1}, "seed = 0, not 1"),
        ({"steps": 640}, "steps = 320, not 640"),
        ({"options": {"wait": 2}}, "task.wait = 1, not 2"),
        ({"channel": {"loss": 0.5}}, "channel.loss = 0.0, not 0.5"),
        ({"channel": Channel(vector=2)}, "has channel"),
        ({"silent": True}, "has channel"),
        ({"task": "signal", "resume": False}, "already holds"),
        ({"overwrite": True}, "choose one"),
    ],
)
def test_a_request_that_contradicts_the_run_is_refused(keywords, message, run):
    refused(run, message, **keywords)


def test_a_config_that_contradicts_the_run_is_refused(run, tmp_path):
    (tmp_path / "config.toml").write_text("[settings]\ngamma = 0.5\n")
    refused(run, "gamma = .*, not 0.5", config=tmp_path / "config.toml")


def test_overwrite_replaces_only_the_runs_files(run, unbroken, outcome):
    (run / "notes.txt").write_text("mine")
    (run / CHECKPOINT).write_text("damaged")
    train("signal", out=run, overwrite=True, **SMALL)
    assert outcome(run) == outcome(unbroken)
    assert (run / "notes.txt").read_text() == "mine"


def test_a_leftover_link_is_not_written_through(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (run / f".{CHECKPOINT}.partial").symlink_to(tmp_path / "notes.txt")
    train(out=run, resume=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_a_level_file_is_copied_in(tmp_path):
    level, run = Path(shutil.copy(EXAMPLE, tmp_path / "mine.toml")), tmp_path / "run"
    train_half(run, "geo_level", options={"path": level})
    level.write_text(EXAMPLE.read_text() + "# edited\n")
    refused(run, "has task.path", options={"path": level})
    level.unlink()

    assert train(out=run, resume=True).make_worlds().spec.name == "geo_level-v0"
    (run / "files/path.toml").write_text(EXAMPLE.read_text() + "# edited\n")
    refused(run, "path.toml is missing or has changed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "settings"),
    [("mappo", {"memory": "gru", "minibatches": 1}), ("dqn", {"replay_size": 256, "warmup": 0})],
)
def test_nothing_piles_up_but_the_bounded_log(algo, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "ROWS", 2)
    held = []

    def measure(status):
        if status.steps == 32 * 10:
            tracemalloc.start()
        if status.steps in (32 * 25, 32 * 100):
            sys._clear_type_cache()  # bounded, but it fills slowly with names that torch looks up
            gc.collect()
            tensors = sum(type(thing) is torch.Tensor for thing in gc.get_objects())
            held.append((tensors, tracemalloc.get_traced_memory()[0]))
        if len(held) == 2:
            tracemalloc.stop()

    settings = SMALL | settings | {"steps": 32 * 101, "checkpoint_seconds": 1e6}
    try:
        train("signal", algo, out=tmp_path, report=measure, **settings)
    finally:
        tracemalloc.stop()
    (early_tensors, early_bytes), (late_tensors, late_bytes) = held
    assert late_tensors == early_tensors
    assert late_bytes - early_bytes < 75 * 100  # bytes an update; a rollout is thousands
