"""A class, a function or a file as a task, and what a run folder may then import."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from marl_comm import load_policy
from marl_comm.adapters.foreign.given import env_name, factories, files
from marl_comm.baselines import run_sweep, train
from marl_comm.cli import main

from ...adapters import doors
from ...adapters.doors import Doors

TINY = {"steps": 16, "num_envs": 2, "rollout": 4, "hidden": [4], "evaluations": 0}
TELLS = "\nopen('imported', 'w').close()\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    files.clear()


def write_game(path, steps):
    Path(path).parent.mkdir(exist_ok=True)
    source = Path(doors.__file__).read_text().replace("steps=2", f"steps={steps}")
    Path(path).write_text(source + TELLS)


def length(policy):
    return policy.score(1)["length"].item()


@pytest.mark.parametrize(
    ("task", "steps"),
    [(Doors, 2), (lambda: Doors(3), 3), (partial(Doors, 4), 4), (doors.doors(), 2)],
)
def test_what_makes_an_environment_is_a_task_and_is_trusted_by_itself(task, steps):
    assert length(train(task, out="run", **TINY)) == steps
    factories.clear()
    for wrong in (None, lambda: Doors(5)):
        with pytest.raises(ValueError, match="if you trust that"):
            load_policy("run", trust=wrong)
    policy = load_policy("run", trust=task)
    assert length(policy) == steps and length(train(task, out="run", resume=True)) == steps
    worlds = policy.make_worlds()
    worlds.reset(seed=0), worlds.step([[0, 0]])
    assert worlds.scene().shapes[0].pixels.max() == 40


def test_lambdas_of_a_loop_stay_apart():
    policies = [train(lambda: Doors(steps), **TINY) for steps in (3, 4)]  # noqa: B023
    assert list(map(length, policies)) == [3, 4]
    assert policies[0].folder != policies[1].folder


def test_a_lambda_has_the_same_name_in_another_process():
    code = "from marl_comm.adapters.foreign.given import env_name\nkinds = {'a', 'b', 'c'}\n"
    code += "name = env_name(lambda: {'kinds': kinds, 'size': 3})"
    exec(code, here := {})
    there = subprocess.check_output([sys.executable, "-c", f"\n{code}\nprint(name)"], text=True)
    assert there.strip() == here["name"] != env_name(lambda: {"kinds": set("abc"), "size": 4})


def test_a_file_is_imported_only_where_the_user_names_it(tmp_path, capsys):
    write_game("games/game.py", 3)
    write_game("other/game.py", 4)
    policy = train(f"{tmp_path}/games/game.py:Doors", out="run", **TINY)
    assert policy.task == "games/game.py:Doors" and length(policy) == 3
    assert length(train("other/game.py:Doors", **TINY)) == 4
    for trust in ([], ["--trust", "other/game.py:Doors"]):
        assert main(["eval", "run", *trust]) == 2
        assert "would import games/game.py:Doors" in capsys.readouterr().err
    shutil.move("games", "moved")
    Path("imported").unlink()
    assert main(["eval", "run"]) == 2 and not Path("imported").exists()
    assert length(load_policy("run", trust="./moved/game.py:Doors")) == 3


@pytest.mark.slow
def test_a_sweep_takes_them_to_its_processes():
    write_game("games/game.py", 3)
    tasks = ["games/game.py:Doors", lambda: Doors(4)]
    run_sweep({"task": tasks, "settings": TINY}, out="sweep")
    runs = {("game_py" not in path.name): path for path in Path("sweep").glob("*-0")}
    assert [length(load_policy(runs[n], trust=task)) for n, task in enumerate(tasks)] == [3, 4]


@pytest.mark.parametrize(
    ("task", "reason"),
    [
        (Doors(), r"give its class.*lambda: Doors"),
        (3, "a task is text"),
        ("nowhere/game.py:Doors", "there is no file nowhere/game.py"),
        ("<python>:lambda_0", "give the same one again"),
    ],
)
def test_what_names_no_environment_is_refused(task, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        train(task, **TINY)
