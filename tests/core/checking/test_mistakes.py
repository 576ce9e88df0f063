"""Typical mistakes in a task of one's own, each made in a copy of the example."""

import importlib.util
import itertools
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import marl_comm
from marl_comm import Channel
from marl_comm.cli import main
from marl_comm.core.batch import BatchEnv
from marl_comm.core.checking.dry_run import DryRun
from marl_comm.core.play.smoke_test import smoke_test_task
from marl_comm.core.spec import task_spec
from marl_comm.core.support.task_errors import TaskError, TaskWarning
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs import make_task, registry
from marl_comm.testing import check_task

EXAMPLE = (Path(__file__).parents[3] / "examples" / "lighthouse.py").read_text()
SAIL = "    course = "
HUSH = "    sight.speaks[SHIP] = False"
SPILL = f"    sight.views[SHIP, 6] = 1\n{HUSH}"
NUMBERS = itertools.count()

# The text to replace, its replacement, part of the line to blame, and words of the report.
MISTAKES = {
    "field read": ("= world.ship ==", "= world.shp ==", "world.shp", "did you mean ship"),
    "field written": ("world.safe = t", "world.saef = t", "world.saef", "did you mean safe"),
    "param": ("harbours - 1", "harbors - 1", "harbors", "did you mean harbours"),
    "sight": ("sight.speaks", "sight.speak", "sight.speak[", "did you mean speaks"),
    "name": ("+ course", "+ corse", "corse", "did you mean course"),
    "a path with no return": ("    return False\n", "", "def step", "return False"),
    "no return": (r"return (True|False)", "return", "def step", "return False"),
    "two returns": ("return False", "return reward, False", "def step", "return only whether"),
    "array": ("= min.max.*", "= moves", "= moves", "Pick one element"),
    "no @rule": ("@rule\ndef step", "def step", "def step", "Put @rule above"),
    "helper with no @rule": (
        "@rule\n(def reset.*\n)",
        r"def one():\n    return 1\n@rule\n\1    world.ship = one()\n",
        "= one()",
        "Put @rule above `def one`",
    ),
    "arguments": (r"reset\(world: Record, params: Record", "reset(world", "def reset", "params)`"),
    "order": ("reset, step, observe", "step, reset, observe", "def step", "keep the order"),
    "call": (r"ship = tasks.randint\(world.rng", "ship = tasks.randint(0", "(0,", "(rng, count)"),
    "real index": (r"reward\[KEEPER", "reward[KEEPER / 2", "KEEPER / 2", "use //"),
    "list": ("KEEPER, SHIP = 0, 1", "KEEPER, SHIP = [0], 1", "KEEPER", "Make it a tuple"),
    "import": (SAIL, f"    import math\n{SAIL}", "import math", "Rules may use"),
    "spill": (HUSH, SPILL, "SHIP, 6", "Make `view` declare"),
    "spill by a helper": ('"harbour": harbours', '"harbour": 2', "at, harbour", "`view`"),
    "state": ("size = 2 . harbours", "size = harbours", "(sight.state", "`state_size`"),
    "index": (r"reward\[SHIP\]", "reward[2]", "reward[2]", "outside reward"),
    "a replaced array": (HUSH, "    sight.state = np.ones(8)", "np.ones", "sight.state[:] = "),
    "a replaced field": (
        r'(?s)(    world.ship = tasks.*)"ship": np.int64',
        r'    world.goal = np.array([1, 2])\n\1"goal": (int, (2,)), "ship": np.int64',
        "world.goal =",
        "world.goal[:] = ",
    ),
    "slice": (HUSH, "    sight.state[:2] = (1, 0, 0)", "[:2]", "Make both sides one shape"),
    "slice's step": (HUSH, "    sight.state[0:2:0] = 1", "0:2:0", "a step of 0"),
    "teams": (
        "    metrics =",
        "    teams = (0,)\n    metrics =",
        "teams =",
        "each of the 2 agents",
    ),
    "controls": ("    metrics =", "    controls = 2\n    metrics =", "controls =", "[move, axis]"),
    "NaN": (HUSH, "    sight.state[0] = 0.0 / world.t", "0.0 / world.t", "NaN"),
    "no view": ("self.view =", "self.views =", "class Lighthouse(", "does not set view"),
    "view": (r"view = \{.*", "view = 6", "view = 6", '{"position": 2}'),
    "roles": (r'\("keeper", "ship"\)', '"ship"', "roles =", "roles cannot be"),
    "dtype": ('"ship": np.int64', '"ship": 0', "world = {", "Give a NumPy dtype"),
    "core field": ('"ship": np.int64', '"t": np.int64', "world = {", "belongs to the core"),
    "metric": (r'\("success",\)', '("succes",)', "metrics =", "did you mean success"),
    "metrics": (r'\("success",\)', '("success")', "metrics =", "with the comma"),
    "headline": ('headline = "success"', 'headline = "won"', "headline =", "list it in `metrics`"),
}
HABITS = {
    "draw in observe": (HUSH, "    tasks.random(world.rng)", "tasks.random(", "in reset or step"),
    "params": (SAIL, f"    params.harbours = 4\n{SAIL}", "harbours = 4", "All worlds share"),
    "mask": (HUSH, "    sight.mask[KEEPER, DOCK] = False", "sight.mask", "masked = True"),
}


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Writes the example with a change, and gives its path."""
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(registry, "on_register", [])
    monkeypatch.setattr(sys, "path", sys.path[:])

    def write(old, new):
        text, count = re.subn(old if "[SHIP] =" not in old else re.escape(old), new, EXAMPLE)
        assert count
        path = tmp_path / f"my_task_{next(NUMBERS)}.py"
        path.write_text(text)
        return path

    return write


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Lighthouse()


def check_report(report, path, blamed, words):
    first, *rest = report.splitlines()
    number = int(re.match(rf"{re.escape(str(path))}:(\d+): ", first)[1])
    assert blamed in path.read_text().splitlines()[number - 1], report
    assert words in report and len(rest) == 2 and len(report) < 500, report


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused_with_its_file_line_and_mend(mistake, written):
    old, new, blamed, words = MISTAKES[mistake]
    path = written(old.replace("+", r"\+"), new)
    with pytest.raises(TaskError) as caught:
        smoke_test_task(load(path), "lighthouse-v0")
    check_report(str(caught.value), path, blamed, words)


def test_probable_mistakes_are_warned_of_and_fail_the_suite(written):
    path = written(HUSH, "    luck = np.random.random()\n    sight.views[SHIP, 2] = 800 + luck")
    path.write_text(
        path.read_text().replace("reward[SHIP] += world.success", "reward = reward * 2")
    )
    with pytest.warns(TaskWarning) as caught:
        smoke_test_task(load(path), "lighthouse-v0")
    lost, drawn, large = (str(w.message) for w in caught if w.category is TaskWarning)
    check_report(lost, path, "reward * 2", "reward[agent] +=")
    check_report(drawn, path, "np.random", "Draw from world.rng")
    check_report(large, path, "= 800", "'harbour' is out of bounds: its size reaches 801")
    with pytest.raises(AssertionError, match="out of bounds"):
        check_task("lighthouse-v0")


@pytest.mark.parametrize("habit", HABITS)
def test_a_dry_run_notices_a_bad_habit(habit, written):
    old, new, blamed, words = HABITS[habit]
    path = written(old, new)
    task = load(path)
    dry_run = DryRun(task, task_spec(task, "lighthouse-v0"))
    dry_run.play()
    (report,) = dry_run.suspicions.values()
    check_report(report, path, blamed, words)


def test_a_sound_task_passes_in_silence(written):
    with warnings.catch_warnings(action="error"):
        smoke_test_task(load(written("Harbours along", "Ports along")), "lighthouse-v0")
        smoke_test_task(make_task("signal"), "signal-v0")


def test_a_spill_never_reaches_an_inbox_even_without_a_trial(written):
    path = written(HUSH, SPILL)
    task = load(path)
    with pytest.raises(TaskError) as caught:
        marl_comm.parallel_env("lighthouse").reset(seed=0)
    check_report(str(caught.value), path, "SHIP, 6", "Make `view` declare")
    with pytest.raises(TaskError, match=r"outside sight\.views"):
        smoke_test_task(task, "lighthouse-v0", Channel.off())


@pytest.mark.slow
def test_a_bad_slice_is_placed_even_without_a_trial(written):
    path = written(HUSH, "    sight.state[:2] = (1, 0, 0)")
    with pytest.raises(TaskError) as caught:
        BatchEnv(load(path)).reset(seed=0)
    check_report(str(caught.value), path, "[:2]", "Make both sides one shape")


def test_a_task_with_no_scene_is_told_what_to_add(written, tmp_path, capsys):
    path = written("def scene", "def picture")
    video = ["record", "lighthouse", "--team", "random", "--out", str(tmp_path / "a.gif")]
    assert main(["--import", str(path), *video]) == 2
    assert "Add `def scene(self, world, agent=None)`" in capsys.readouterr().err


def test_a_scripts_mistake_is_placed_too(written):
    path = written("memory.goal = heard", "memory.gaol = heard")
    with pytest.raises(TaskError) as caught:
        ScriptedTeam(BatchEnv(load(path)))
    check_report(str(caught.value), path, "memory.gaol", "did you mean goal")


@pytest.mark.parametrize(
    ("old", "new", "blamed", "words"),
    [
        ("self.options.harbours\n", "self.options.ports\n", "options.ports", "AttributeError"),
        ("ROLES = 2", "ROLES = = 2", "= = 2", "SyntaxError"),
        ("@rule\ndef step", "def step", "def step", "Put @rule above"),
    ],
)
def test_the_command_line_prints_the_lines(old, new, blamed, words, written, capsys):
    path = written(old, new)
    assert main(["--import", str(path), "info", "lighthouse"]) == 2
    check_report(capsys.readouterr().err.removeprefix("marl-comm: error: "), path, blamed, words)


PLAY = """
import lighthouse, marl_comm
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam

env = marl_comm.batch_env("lighthouse", 8, autoreset=False, channel=marl_comm.Channel(**{}))
print(play_episodes(env, ScriptedTeam(env, 0), 16, 0))
"""


def test_plain_python_plays_the_same_episodes(written, capsys):
    program = PLAY.format({"symbols": 4, "loss": 0.3, "delay": 1})
    path = written("Harbours along", "Ports along")
    load(path)
    exec(program.replace("import lighthouse, ", "import "), {})
    command = [sys.executable, "-B", "-W", "error::RuntimeWarning", "-c"]
    printed = subprocess.check_output(
        [*command, program.replace("import lighthouse", f"import {path.stem}")],
        cwd=path.parent,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        text=True,
    )
    assert printed == capsys.readouterr().out
