"""Stored runs are not handed back, or trained on, under other code than they began with."""

import importlib
import json
import shutil
import sys
import types
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from marl_comm import parts
from marl_comm.analysis.ranking import benchmarking
from marl_comm.baselines import load_policy, plan_run, run_sweep, train, tune
from marl_comm.baselines.benchmark.suite import Budget, SuiteTask, load_suite
from marl_comm.baselines.provenance.changes import UserCode
from marl_comm.cli import main

SMALL = {"steps": 64, "num_envs": 4, "rollout": 4, "evaluations": 0}
CARTPOLE = "gymnasium/envs/classic_control/cartpole.py"
LATER = ("code", "code_changes", "registered")  # what earlier formats lack
METHOD = """
from marl_comm import parts
from squashing import shapes

class Squashed(parts.Encoder):
    size = property(lambda self: self.spec.view_size)

    def forward(self, obs):
        import late
        return shapes.squash(obs) + late.SHIFT

parts.register_encoder("squashed", Squashed)
parts.register_baseline("squashing", base="mappo", settings={"encoder": "squashed"})
"""
FILES = {
    "method.py": METHOD,
    "late.py": "SHIFT = 1\n",
    "unrelated.py": "SHIFT = 1\n",
    "squashing/__init__.py": "",
    "squashing/shapes.py": "from .scales import SCALE\ndef squash(x):\n    return SCALE * x\n",
    "squashing/scales.py": "SCALE = 1\n",
}


def forget():
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None)
    importlib.invalidate_caches()


def start():
    """As a new process would."""
    forget()
    for name in ("method", "unrelated"):
        importlib.import_module(name)


def edit(name, old="= 1", new="= 2"):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def record(folder, name="run.json"):
    return json.loads(Path(folder, name).read_text())


@pytest.fixture(autouse=True)
def project(own_parts, tmp_path, monkeypatch):
    for name, text in FILES.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    sys.path.append(str(tmp_path / "project"))
    start()
    yield
    forget()


def fit(**keywords):
    return train("signal", "squashing", out="run", resume=True, **SMALL | keywords)


@pytest.mark.parametrize("name", ["late.py", "squashing/scales.py"])
def test_resuming_stops_at_an_edited_helper_until_that_is_accepted(name):
    fit()
    edit(name)
    start()
    before = record("run")
    with pytest.raises(ValueError, match=f"^{name} has changed .* accept_code_change=True"):
        fit(steps=128)
    assert record("run") == before and load_policy("run").plan.config.steps == 64
    fit(steps=128, accept_code_change=True)
    (change,) = record("run")["code_changes"]
    assert (change["steps"], change["changed"]) == (64, [name])
    assert record("run")["code"] == before["code"]
    assert fit(steps=192).plan.config.steps == 192


def test_comments_other_files_and_a_move_are_no_change(tmp_path, monkeypatch):
    fit()
    edit("method.py", "class ", "# Mine.\n\nclass ")
    edit("unrelated.py")
    monkeypatch.chdir(shutil.copytree(tmp_path / "project", tmp_path / "moved"))
    sys.path[-1] = str(tmp_path / "moved")
    start()
    assert fit(steps=128).plan.config.steps == 128


def test_a_run_stores_the_code_that_its_process_has():
    first = fit()
    edit("squashing/scales.py")
    train("signal", "squashing", out="second", **SMALL)
    assert record("second")["code"] == record(first.folder)["code"]


def test_a_run_with_no_digests_resumes():
    fit()
    Path("run/run.json").write_text(
        json.dumps({n: v for n, v in record("run").items() if n not in LATER})
    )
    edit("late.py")
    start()
    assert fit(steps=128).plan.config.steps == 128


def test_a_baseline_that_is_registered_otherwise_does_not_resume():
    fit()
    parts.register_baseline("squashing", base="mappo", settings={"encoder": "squashed", "lr": 0.1})
    with pytest.raises(ValueError, match=r"now registered with lr = 0\.1"):
        fit(accept_code_change=True)
    parts.register_baseline("squashing", base="mappo")
    with pytest.raises(ValueError, match="now registered with no encoder"):
        fit()


@pytest.mark.slow
def test_a_sweep_stops_too(capsys):
    settings = ", ".join(f"{name} = {value}" for name, value in SMALL.items())
    Path("grid.toml").write_text(f'task = "signal"\nalgo = "squashing"\nsettings = {{{settings}}}')
    (folder,) = run_sweep("grid.toml", jobs=1)
    edit("squashing/scales.py")
    assert main(["sweep", "grid.toml"]) == 2
    error = capsys.readouterr().err
    assert "squashing/scales.py has changed" in error and "--accept-code-change" in error
    assert main(["sweep", "grid.toml", "--accept-code-change", "--check"]) == 0
    assert "code_changes" not in record(folder)
    assert main(["sweep", "grid.toml", "--accept-code-change"]) == 0
    assert len(record(folder)["code_changes"]) == 1 and main(["sweep", "grid.toml"]) == 0


def test_another_process_gets_the_code_as_it_was_packed(monkeypatch):
    from marl_comm.baselines.distributed import bundle

    packed = bundle.CodeBundle.pack([plan_run("signal", "squashing")])
    edit("squashing/scales.py")
    forget()
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    for name in ("_FINDER", "_EDITED"):
        monkeypatch.setattr(bundle, name, bundle._Finder())
    packed.unpack()
    assert sys.modules["squashing.scales"].SCALE == 1


@pytest.mark.slow
def test_a_search_stops_at_other_code_or_settings():
    search = {"trials": 1, "fresh_seeds": 1, "jobs": 1, "out": "search", "eval_episodes": 4}
    search |= {"steps": 256, "num_envs": 4, "rollout": 4}
    tune("signal", "squashing", **search)
    edit("late.py")
    with pytest.raises(ValueError, match=r"late\.py has changed since the search"):
        tune("signal", "squashing", **search)
    tune("signal", "squashing", accept_code_change=True, **search)
    assert record("search", "tune.json")["code_changes"][0]["changed"] == ["late.py"]
    tune("signal", "squashing", **search)
    parts.register_baseline("squashing", base="mappo", settings={"encoder": "squashed", "lr": 0.1})
    for _ in ("format 2", "format 1"):
        with pytest.raises(ValueError, match=r"now registered with lr = 0\.1"):
            tune("signal", "squashing", **search)
        old = {n: v for n, v in record("search", "tune.json").items() if n not in LATER}
        Path("search/tune.json").write_text(json.dumps(old | {"format": 1}))


@pytest.mark.slow
def test_a_benchmark_stops_even_for_the_track_that_it_does_not_train(monkeypatch):
    budgets, tasks = {"full": Budget(1, 1)}, {"signal-v0": SuiteTask(256, 0.1, 0.1, 1.0)}
    brief = replace(load_suite(), version=0, episodes=4, budgets=budgets, tasks=tasks)
    monkeypatch.setattr(benchmarking, "load_suite", lambda: brief)
    run = partial(benchmarking.benchmark, "squashing", out="out", jobs=1, formats=["tex"])
    run(track="open")
    edit("late.py")
    for track in ("open", "narrow"):
        with pytest.raises(ValueError, match=r"late\.py has changed"):
            run(track=track)
    run(track="open", accept_code_change=True)
    assert record("out/open-full/signal-v0/seed-100")["code_changes"]
    assert list(run(track="narrow")["tracks"]) == ["open", "narrow"]


CELL = """
from dataclasses import dataclass
from marl_comm import parts
import late

SCALES, calls = {"view": 1}, []

def squash(x):
    return SCALES["view"] * x

@dataclass(frozen=True, kw_only=True)
class Options(parts.Config):
    gain: float = parts.setting(1.5, "A gain")

class Squashed(parts.Encoder):
    Config, made = Options, 0

    def __init__(self, spec, config):
        super().__init__(spec, config)
        Squashed.made += 1
        self.size = spec.view_size

    def forward(self, obs):
        calls.append(len(obs))
        return squash(obs) + late.SHIFT

parts.register_encoder("squashed", Squashed)
"""


def test_a_notebooks_code_counts_and_its_counters_do_not(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
    exec(CELL, vars(notebook))
    fit()
    fit(steps=128)
    exec(CELL.replace("(x):", '(x):\n    """Scaled."""\n\n    # Why.'), vars(notebook))
    fit(steps=192)
    for old, new, named in (('": 1}', '": 2}', "squash"), ("+ late", "- late", "Squashed")):
        exec(CELL.replace(old, new), vars(notebook))
        with pytest.raises(ValueError, match=f"^{named} in __main__ has changed"):
            fit(steps=192)
    exec(CELL, vars(notebook))
    edit("late.py")
    with pytest.raises(ValueError, match=r"^late\.py has changed"):
        fit(steps=192)


def test_an_installed_environments_own_module_counts_and_its_libraries_do_not():
    assert list(UserCode().of(plan_run("CartPole-v1", preset="plain"))) == [CARTPOLE]
    assert UserCode().of(plan_run("signal", "tarmac")) == {}


@pytest.mark.parametrize("name", ["game.py:make", "game:make", "a lambda"])
def test_an_environments_file_counts_however_it_is_named(name, monkeypatch):
    source = "import gymnasium, late\ndef make():\n    return gymnasium.make('CartPole-v1')\n"
    Path("game.py").write_text(source)
    monkeypatch.setitem(FILES, "game.py", source)
    importlib.invalidate_caches()
    game = importlib.import_module("game") if name == "a lambda" else None
    plan = plan_run((lambda: game.make()) if game else name, preset="plain")
    assert UserCode().of(plan).keys() == {"game.py", "late.py", CARTPOLE}
    forget()
