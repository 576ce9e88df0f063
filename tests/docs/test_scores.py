"""The scripts behind the tables of scores."""

import importlib.util
import sys
from pathlib import Path

import pytest

from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.sweep.scheduler import RunProgress
from marl_comm.baselines.training import train_request

ROOT = Path(__file__).parents[2]
STUDY = """task = "signal"
seed = [0, 1]
channel.rounds = [0, 1]
settings = { steps = 32, num_envs = 8, rollout = 4, hidden = [8], evaluations = 0 }
"""


def load(path, monkeypatch):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    monkeypatch.setitem(sys.modules, path.stem, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    """Both on a file of their own, with the runs trained in this process."""

    def train_here(pool, runs):
        for run in runs:
            scores.trained.append(run.name)
            train_request(run.request, pool.out / run.name, RuntimeConfig())
            yield RunProgress(run.name, 1.0, over=True)

    scores, tables = (
        load(ROOT / name, monkeypatch) for name in ("benchmarks/scores.py", "docs/build_results.py")
    )
    scores.ROOT, scores.EPISODES, scores.trained = tmp_path, 8, []
    monkeypatch.setattr(scores.TrainerPool, "train", train_here)
    scores.SCORES = tables.SCORES = tmp_path / "scores.csv"
    scores.SCORES.touch()
    (tmp_path / "benchmarks/sweeps").mkdir(parents=True)
    for study in ("rounds", "methods", "vision"):
        (tmp_path / f"benchmarks/sweeps/{study}.toml").write_text(STUDY)
    return scores, tables


@pytest.mark.slow
def test_only_the_rows_asked_for_are_measured_again(scripts):
    scores, tables = scripts
    scores.main(["rounds", "methods"])
    assert len(scores.trained) == 4 and len(scores.read_scores()) == 8
    scores.main(["methods", "--only", "rounds=1", "--forget"])
    scores.main(["rounds", "--only", "=1-0"])
    with pytest.raises(SystemExit, match="old and new seeds"):
        tables.teams("rounds")
    scores.main(["rounds", "methods"])
    assert scores.trained[4:] == scores.trained[2:4]
    assert all(row["settings"] for row in scores.read_scores())


def test_results_with_rounds_stand_apart(scripts):
    scores, tables = scripts
    scores.main(["rounds", "methods", "vision", "--only=-0$"])
    header, row = tables.TABLES["rounds"]()
    shown = dict(zip(header, row, strict=True))
    assert (shown["Rounds"], shown["Bits a link"]) == ("1", "256") and shown["Without rounds"]
    assert list(tables.TABLES["methods"]()) == [header[:-1], row[:-1]]
    header, row = tables.TABLES["methods_without_rounds"]()
    assert "Rounds" not in header
    with pytest.raises(SystemExit, match="has rounds"):
        tables.TABLES["vision"]()
