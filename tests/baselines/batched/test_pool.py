"""Forming batches, and the commands that do."""

import logging
from contextlib import closing

import pytest
import torch

from marl_comm import parts
from marl_comm.baselines import run_sweep, train, train_seeds, tune
from marl_comm.baselines.batched import together
from marl_comm.baselines.batched.processes import Helpers
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.sweep import local
from marl_comm.baselines.sweep.trainer import TrainerDiedError, Unbatched, train_many, train_one
from marl_comm.cli import main

BRIEF = {"steps": 128, "num_envs": 4, "rollout": 4, "evaluations": 1, "eval_episodes": 4}
FLAGS = [word for name, x in BRIEF.items() for word in (f"--{name.replace('_', '-')}", str(x))]


class Trainer:
    """It works in this process, and notes what it is given."""

    given: list = []
    trains, mishap = True, None

    def __init__(self, _, runtime):
        self.runtime = runtime

    def train(self, folder, tell, until):
        self.given.append([folder.path.name])
        return train_one(folder, self.runtime, tell, until) if self.trains else None

    def train_batch(self, folders, tell, until, helpers):
        self.given.append([folder.path.name for folder in folders])
        if isinstance(self.mishap, Exception):
            raise self.mishap
        if self.trains:
            return train_many(folders, self.runtime, tell, until)
        return [self.mishap] * len(folders)

    def close(self):
        pass


@pytest.fixture
def trainer(monkeypatch):
    kind = type("Here", (Trainer,), {"given": []})
    monkeypatch.setattr(local, "TrainerProcess", kind)
    return kind


def test_a_sweep_batches_the_runs_that_share_their_shapes(trainer, tmp_path):
    trainer.trains = False
    settings = {"lr": [0.01, 0.02], "entropy": [0, 0.1], "rollout": [4, 8]}
    grid = {"task": "signal", "seed": range(3), "settings": settings}
    run_sweep(grid, tmp_path, batch_runs=5, jobs=1)
    assert list(map(len, trainer.given)) == [3] * 8
    for names in trainer.given:
        assert len({("entropy=0," in name, "rollout=4" in name) for name in names}) == 1


@pytest.mark.parametrize("mishap", [TrainerDiedError("killed"), Unbatched("it reads a tensor")])
def test_the_runs_of_a_batch_that_cannot_go_on_are_trained_alone(trainer, tmp_path, mishap):
    trainer.trains, trainer.mishap = False, mishap
    train_seeds("signal", seeds=2, out=tmp_path, batch_runs=2, jobs=1)
    assert sorted(trainer.given) == [["seed-0"], ["seed-0", "seed-1"], ["seed-1"]]


@pytest.mark.slow
def test_seeds_are_trained_refused_resumed_and_replaced(trainer, tmp_path, capsys):
    def command(*words):
        given = ["--seeds", "2", "--seed", "5", "--jobs", "1", "--out", str(tmp_path)]
        return main(["train", "signal", *FLAGS, *given, *words])

    def steps():
        return [read_csv(tmp_path / f"seed-{n}/metrics.csv")[-1]["steps"] for n in (5, 6)]

    assert command("--batch-runs", "2") == 0 and steps() == [128, 128]
    assert "2 runs train as one batch on cpu." in capsys.readouterr().err
    assert [RunFolder(tmp_path / f"seed-{n}").plan().seed for n in (5, 6)] == [5, 6]
    assert command() == 2 and "--resume" in capsys.readouterr().err
    assert command("--resume", "--lr", "0.5") == 2 and "has lr = " in capsys.readouterr().err
    assert command("--resume") == 0 and len(trainer.given) == 1
    assert command("--resume", "--steps", "160") == 0 and steps() == [160, 160]
    assert command("--overwrite", "--steps", "32") == 0 and steps() == [32, 32]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--seeds", "0"], "seeds"),
        (["--seeds", "2", "--workers", "2"], "drop --workers"),
        (["--seeds", "2", "--batch-runs", "0"], "batch_runs"),
        (["--jobs", "2"], "--seeds"),
    ],
)
def test_a_bad_request_for_seeds_writes_nothing(tmp_path, capsys, words, cause):
    assert main(["train", "signal", "--out", str(tmp_path / "runs"), *words]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "runs").exists()


def test_train_points_to_train_seeds():
    with pytest.raises(TypeError, match="train_seeds"):
        train("signal", seeds=3)


@pytest.mark.slow
def test_a_batch_is_halved_until_it_fits(begun, monkeypatch):
    def limited(members, *args):
        sizes.append(len(members))
        if len(members) > 2:
            raise MemoryError
        return make(members, *args)

    sizes, make = [], together.RunBatch
    monkeypatch.setattr(together, "RunBatch", limited)
    folders = [begun(f"run-{seed}", seed=seed) for seed in range(3)]
    assert together.train_together(folders, RuntimeConfig()) == {}
    assert sizes == [3, 1, 2] and all(folder.finished for folder in folders)


def test_a_setting_that_cannot_be_an_input_splits_the_batch(begun, own_parts, caplog):
    class Leaky(parts.AuxiliaryLoss):
        def forward(self, output, batch):
            return torch.nn.functional.leaky_relu(output.logits, self.config.gamma).mean()

    parts.register_loss("leaky", Leaky)
    each = enumerate((0.9, 0.9, 0.5))
    folders = [begun(f"run-{n}", seed=n, losses=["leaky"], gamma=gamma) for n, gamma in each]
    errors = together.train_together(folders, RuntimeConfig())
    assert errors.keys() == {folders[2].path} and folders[0].finished and folders[1].finished
    assert __file__ in caplog.text


@pytest.mark.slow
def test_helpers_give_the_scores_and_files_that_the_trainer_would(begun, outcome):
    here, helped = (
        [begun(f"{way}-{seed}", task="signal", seed=seed, evaluations=2) for seed in range(2)]
        for way in ("here", "helped")
    )
    together.train_together(here, RuntimeConfig())
    with closing(Helpers(2, CodeBundle.pack([here[0].plan()]))) as helpers:
        assert together.train_together(helped, RuntimeConfig(), (), helpers) == {}
    for one, other in zip(here, helped, strict=True):
        assert outcome(one.path) == outcome(other.path) and other.curve.exists()


@pytest.mark.slow
def test_a_batch_that_is_stopped_goes_on_to_the_same_end(tmp_path, outcome, caplog):
    def stop(news):
        if news.share > 0.05:
            raise KeyboardInterrupt

    given = BRIEF | {"steps": 800, "seeds": 2, "batch_runs": 2, "checkpoint_seconds": 0.2}
    with pytest.raises(KeyboardInterrupt):
        train_seeds("signal", out=tmp_path / "broken", report=stop, **given)
    assert 0 < read_csv(tmp_path / "broken/seed-1/metrics.csv")[-1]["steps"] < 800
    with caplog.at_level(logging.INFO, "marl_comm"):
        broken = train_seeds("signal", out=tmp_path / "broken", resume=True, **given)
    assert "2 runs train as one batch on cpu." in caplog.messages
    whole = train_seeds("signal", out=tmp_path / "whole", **given)
    assert list(map(outcome, broken)) == list(map(outcome, whole))


@pytest.mark.slow
def test_a_search_trains_its_trials_and_fresh_seeds_in_batches(trainer, tmp_path):
    given = {name: value for name, value in BRIEF.items() if name != "evaluations"}
    tuned = tune("signal", trials=4, fresh_seeds=2, out=tmp_path, batch_runs=4, jobs=1, **given)
    assert len(tuned.scores) == 2 and {"0-10", "0-11"} <= set(trainer.given[-1])
