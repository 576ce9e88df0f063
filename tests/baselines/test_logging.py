"""W&B, TensorBoard's settings, and callbacks in sweeps. W&B is offline, or a stand-in."""

import json
import struct
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from marl_comm.baselines import Callback, Logger, run_sweep, train, train_seeds
from marl_comm.baselines.runner import wandb_log
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.cli import main
from marl_comm.core.support import errors

BRIEF = {"steps": 64, "num_envs": 4, "rollout": 4, "evaluations": 1, "eval_episodes": 4}
STEPS = [16, 32, 48, 64]
FLAGS = " ".join(f"--{name.replace('_', '-')} {x}" for name, x in BRIEF.items())


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))


class Server:
    """Stands in for the package, and remembers each run's steps as W&B's server does."""

    Settings = dict

    def __init__(self):
        self.steps, self.begun, self.exits, self.breaks = {}, [], [], {}

    def _reach(self, call):
        if isinstance(trouble := self.breaks.get(call), Exception):
            raise trouble
        return trouble and trouble()

    def setup(self):
        return SimpleNamespace(settings=SimpleNamespace(mode="online"))

    def login(self, verify):
        self._reach("login")

    def init(self, id, mode="online", **keywords):
        self._reach(f"init {mode}")
        self.begun.append(keywords | {"id": id, "mode": mode})
        steps = self.steps.setdefault(id, [])
        return SimpleNamespace(
            step=max(steps, default=-1) + 1,
            log=lambda row, step, commit: self._reach("log") or steps.append(step),
            finish=lambda exit_code: self._reach("finish") or self.exits.append(exit_code),
            settings=SimpleNamespace(mode=mode, wandb_dir="wandb"),
            project_url="its page",
        )


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", server := Server())
    monkeypatch.setitem(errors._EXTRAS, "wandb", ())
    return server


def stop_half_way(status):
    if status.steps >= 32:
        status.stop()


def records_of(path):
    """A file of W&B's: a head, and then pieces of records that never cross a block of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, place, record = path.read_bytes(), 7, b""
    while place + 7 <= len(data):
        _, length, kind = struct.unpack_from("<IHB", data, place)
        record, place = record + data[place + 7 : (end := place + 7 + length)], end
        if kind in (1, 4):  # whole, or a last piece
            yield Record.FromString(record)
            record = b""
        place += left if (left := -place % 2**15) < 7 else 0


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 4])
def test_a_sweep_logs_each_run_with_its_settings_and_group_and_takes_callbacks(batch):
    wandb = pytest.importorskip("wandb")

    class Counter(Callback):
        def on_start(self, status):
            self.updates = 0

        def on_update(self, status):
            self.updates += 1
            if status.policy.plan.seed and status.policy.plan.config.lr == 0.02:
                raise KeyError("mine")

        def on_end(self, status):
            (status.policy.folder / "updates").write_text(str(self.updates))

    grid = {"task": "signal", "seed": [0, 1], "settings": BRIEF | {"lr": [0.01, 0.02]}}
    try:
        with pytest.raises(RuntimeError, match=r"1 of 4 runs failed\n.*lr=0.02-1: KeyError"):
            run_sweep(grid, "grid", jobs=1, batch_runs=batch, wandb="talk", callbacks=[Counter()])
    finally:
        wandb.teardown()
    groups = {}
    for path in Path("wandb").glob("offline-run-*/*.wandb"):
        records = list(records_of(path))
        run = next(record.run for record in records if record.HasField("run"))
        config = {item.key: json.loads(item.value_json) for item in run.config.update}
        folder, failed = RunFolder(run.display_name), (config["lr"], config["seed"]) == (0.02, 1)
        assert (run.project, list(run.tags), config["algo"]) == ("talk", ["grid"], "mappo")
        assert config["channel.symbols"] == folder.plan().env.channel.symbols
        sent = [
            {item.key or item.nested_key[0]: json.loads(item.value_json) for item in x.history.item}
            for x in records
            if x.HasField("history")
        ]
        logged = [(row["steps"], row["entropy"]) for row in read_csv(folder.metrics)]
        assert [(row["_step"], row["entropy"]) for row in sent] == logged
        assert [x.exit.exit_code for x in records if x.HasField("exit")] == [failed]
        assert (folder.path / "updates").read_text() == ("1" if failed else "4")
        assert folder.finished != failed
        groups.setdefault(run.run_group, []).append((config["lr"], config["seed"]))
    assert sorted(map(sorted, groups.values())) == [[(0.01, 0), (0.01, 1)], [(0.02, 0), (0.02, 1)]]
    assert all(group.startswith("signal-v0, mappo") for group in groups)


def test_a_resumed_run_is_the_same_run_and_a_replaced_one_is_another(server):
    train("signal", out="run", callbacks=stop_half_way, wandb="talk", **BRIEF)
    assert list(server.steps.values()) == [STEPS[:2]]
    assert main(["train", "--out", "run", "--resume", "--wandb", "2027"]) == 0
    assert list(server.steps.values()) == [STEPS]
    train("signal", out="run", overwrite=True, wandb="talk", **BRIEF)
    assert list(server.steps.values()) == [STEPS, STEPS]
    assert [run["project"] for run in server.begun] == ["talk", "2027", "talk"]
    assert server.exits == [0, 0, 0]


def test_teach_logs_its_listeners(server):
    train("signal", out="run", **BRIEF)
    brief = "--steps 64 --set num_envs 4 --set rollout 4 --set evaluations 2 --episodes 4"
    assert main(f"teach run --listeners 2 {brief} --out a.csv --wandb talk".split()) == 0
    assert list(server.steps.values()) == [STEPS, STEPS]
    assert len({run["group"] for run in server.begun}) == 1


@pytest.mark.parametrize(
    "calls", ["login", "init online", "init online,init offline", "log", "finish"]
)
def test_wandb_that_fails_costs_no_run(calls, server, caplog):
    server.breaks = dict.fromkeys(calls.split(","), ConnectionError("no\nroute"))
    train("signal", out="run", wandb="talk", checkpoint_seconds=0, **BRIEF)
    assert RunFolder("run").finished
    assert caplog.text.count("ConnectionError: no route") == len(server.breaks)
    if calls in ("login", "init online"):
        assert ([run["mode"] for run in server.begun], [*server.steps.values()]) == (
            ["offline"],
            [STEPS],
        )


def test_wandb_that_hangs_costs_no_run(server, monkeypatch, caplog):
    monkeypatch.setattr(wandb_log, "_PATIENCE", 0.01)
    server.breaks["init online"] = (answer := threading.Event()).wait
    before = set(threading.enumerate())
    train("signal", out="run", wandb="talk", checkpoint_seconds=0, **BRIEF)
    answer.set()
    for sender in set(threading.enumerate()) - before:  # or it would log into the next test
        sender.join(60)
    assert RunFolder("run").finished
    assert "W&B does not answer" in caplog.text


@pytest.mark.parametrize(
    "command",
    [
        f"train signal {FLAGS}",
        f"train signal --seeds 2 {FLAGS}",
        "sweep grid.toml",
        f"tune signal {FLAGS}",
        "benchmark --algo mappo --quick",
        "compare commnet --against mappo --task signal",
        "teach signal",
    ],
)
def test_a_missing_extra_is_one_line_before_any_training(command, monkeypatch, capsys, tmp_path):
    Path("grid.toml").write_text('task = "signal"')
    Path("only_logs").mkdir()  # as ./wandb is, where the package has been removed
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(errors._EXTRAS, "wandb", ("only_logs",))
    assert main([*command.split(), "--wandb", "talk"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "pip install '.[wandb]'" in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["grid.toml", "only_logs"]


def test_bad_input_is_refused_before_any_training(tmp_path):
    with pytest.raises(ValueError, match="WANDB_ENTITY"):
        train("signal", wandb="us/talk")
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be sent"):
        train_seeds("signal", seeds=2, callbacks=lambda _: lock.locked())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("hook", ["on_start", "on_log", "on_end"])
def test_a_logger_that_fails_is_a_warning_and_another_callback_saves_first(hook, caplog):
    broken = {hook: lambda *_: 1 / 0}
    train("signal", out="logged", callbacks=type("Mine", (Logger,), broken)(), **BRIEF)
    assert RunFolder("logged").finished
    assert caplog.text.count("Mine failed: ZeroDivisionError") == 1
    with pytest.raises(ZeroDivisionError):
        train("signal", out="run", callbacks=type("Mine", (Callback,), broken)(), **BRIEF)
    saved = RunFolder("run").load_checkpoint()["status"]["steps"]
    assert saved == {"on_start": 0, "on_log": 16, "on_end": 64}[hook]
    resumed, whole = train(out="run", resume=True), train(out="logged", resume=True)
    assert all(map(lambda a, b: a.equal(b), resumed.net.parameters(), whole.net.parameters()))


def test_tensorboard_has_the_settings_and_follows_a_run_that_trains_on():
    train("signal", out="run", lr=0.02, checkpoint_seconds=0, **BRIEF)
    found = EventAccumulator("run").Reload()
    (content,) = found.PluginTagToContent("hparams").values()
    settings = parse_session_start_info_plugin_data(content).hparams
    assert (settings["lr"].number_value, settings["task"].string_value) == (0.02, "signal-v0")
    (text,) = found.Tensors("settings")
    assert b"    lr = 0.02\n" in text.tensor_proto.string_val[0]

    loader = EventFileLoader(str(events := RunFolder("run").events))
    assert [event.step for event in loader.Load()] == [0, *STEPS]
    train(out="run", resume=True, steps=96)
    assert [event.step for event in loader.Load()] == [80, 96]
    events.write_bytes(events.read_bytes()[:-3])  # as a kill may leave it
    train(out="run", resume=True, steps=112)
    assert [event.step for event in EventFileLoader(str(events)).Load()] == [0, *range(16, 113, 16)]


def test_tensorboard_that_fails_costs_no_run(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    train("signal", out="run", checkpoint_seconds=0, **BRIEF)
    assert RunFolder("run").finished
    assert [row["steps"] for row in read_csv(RunFolder("run").metrics)] == STEPS
    assert caplog.text.count("TensorBoard's log failed") == 1
