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
    for study in ("steady", "learner", "vision"):
        (tmp_path / f"benchmarks/sweeps/{study}.toml").write_text(STUDY)
    return scores, tables


@pytest.mark.slow
def test_only_the_rows_asked_for_are_measured_again(scripts):
    scores, tables = scripts
    scores.main(["steady", "learner"])
    assert len(scores.trained) == 4 and len(scores.read_scores()) == 8
    scores.main(["learner", "--only", "rounds=1", "--forget"])
    scores.main(["steady", "--only", "=1-0"])
    with pytest.raises(SystemExit, match="old and new seeds"):
        tables.teams("steady")
    scores.main(["steady", "learner"])
    assert scores.trained[4:] == scores.trained[2:4]
    assert all(row["settings"] for row in scores.read_scores())


def test_results_with_rounds_stand_apart(scripts):
    scores, tables = scripts
    scores.main(["steady", "vision", "--only=-0$"])
    header, *rows = tables.TABLES["steady"]()
    assert sorted(row[header.index("Rounds")] for row in rows) == ["0", "1"]
    assert {row["bits"] for row in scores.read_scores()} == {"256"}
    with pytest.raises(SystemExit, match="has rounds"):
        list(tables.TABLES["vision"]())


@pytest.mark.parametrize(
    ("preset", "bare", "share"), [(9, 11, 0.5), (11, 9, 1.0), (9, 14, 0.0), (15, 14, 0.0)]
)
def test_a_share_lies_between_the_silent_and_the_best_talking_team(scripts, preset, bare, share):
    scores, tables = scripts
    usual = {"task": "predator_prey_easy", "metric": "length", "rounds": 0, "channel": "5 symbols"}
    rows = [
        *(
            {"study": "tasks", "run": f"silent-{seed}", "channel": "off", "score": score}
            for seed, score in enumerate([13, 13, 20])  # the last has failed
        ),
        {"study": "tasks", "run": "talking-0", "score": preset},
        {"study": "bare", "run": "talking-0", "score": bare},
    ]
    scores.rewrite(lambda _: [usual | row for row in rows])
    assert tables.share_of_worth(*tables.teams("bare")) == pytest.approx(share)
