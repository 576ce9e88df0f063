"""Tests on real Ray. Run them as `tests/isolated pytest tests/baselines/distributed/on_ray.py`."""

import ipaddress
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import psutil
import pytest

from marl_comm.baselines import run_sweep, train, tune
from marl_comm.baselines.benchmark.running import SuiteCampaign
from marl_comm.baselines.benchmark.suite import Budget, SuiteTask, load_suite
from marl_comm.baselines.distributed.bundle import CodeBundle
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.sweep.running import TrainerPool
from marl_comm.cli import main
from marl_comm.core.support.imports import import_user_module

if [name for name, card in psutil.net_if_stats().items() if card.isup] != ["lo"]:
    pytest.skip("Ray is tested only within tests/isolated", allow_module_level=True)

SMALL = {"steps": 640, "num_envs": 8, "rollout": 4, "hidden": [8], "evaluations": 0}
LEARNS = {"steps": 150_000, "num_envs": 128, "rollout": 4, "evaluations": 0}
THREE_OBJECTS = {"attributes": 1}


@pytest.fixture(scope="module", autouse=True)
def own_ray_files():
    """Ray keeps its logs and its token here. The path is short, since sockets go in it."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        yield


@pytest.fixture(scope="module")
def cluster(home):
    """Two nodes, to which the user's folder looks empty."""
    hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', home]
    command = [*hide, sys.executable, Path(__file__).with_name("two_nodes.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as nodes:
        yield next(line.split()[1] for line in nodes.stdout if line.startswith("address "))


def descendants(title=""):
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if title in " ".join(process.cmdline()) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def weights(folder):
    return RunFolder(folder).policy.read_bytes()


def test_ray_lives_only_for_the_run_and_listens_on_loopback(tmp_path):
    listening, commands = [], []

    def look(status):
        if status.steps == 320:
            sockets = psutil.net_connections()
            listening.extend(s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN)
            commands.extend(map(len, map(descendants, ("ray::RolloutWorker", "dashboard.py"))))

    train("signal", "a3c3", out=tmp_path, workers=1, report=look, **SMALL)
    assert listening
    for address in listening:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    assert commands == [1, 0]
    assert not psutil.wait_procs(descendants("ray"), timeout=20)[1]


def test_the_manuals_commands_make_a_cluster_and_train_on_it(tmp_path):
    def start(words):
        node = subprocess.Popen([*ray, *words], env=env, stdout=subprocess.PIPE, text=True)
        nodes.enter_context(node)
        nodes.callback(node.terminate)
        assert any("Ray runtime started" in line for line in node.stdout)

    def ours(words, **changes):
        command = [sys.executable, "-m", "marl_comm.cli", *words, *briefly.get(words[0], [])]
        return subprocess.run(
            command, env=env | changes, cwd=tmp_path, capture_output=True, text=True
        )

    page = (Path(__file__).parents[3] / "docs/scaling.md").read_text("utf-8")
    code = re.search(r"## Clusters.*?```sh\n(.*?)```", page, re.S)[1].replace("HEAD", "127.0.0.1")
    ray = [sys.executable, "-u", Path(__file__).with_name("private_ray.py")]
    env = {name: x for name, x in os.environ.items() if not name.startswith("RAY_AUTH")}
    briefly = {
        "train": ["--workers", "2", "--steps", "128", "--num-envs", "4", "--evaluations", "0"]
    }
    settings = "".join(f"{name} = {value}\n" for name, value in SMALL.items())
    (tmp_path / "grid.toml").write_text(f"task = 'signal'\n[settings]\n{settings}")
    with tempfile.TemporaryDirectory() as files, ExitStack() as nodes:
        env |= {"HOME": str(tmp_path), "RAY_TMPDIR": files}
        for program, *words in (shlex.split(line, True) for line in code.splitlines()):
            if program == "export":
                env |= dict(word.split("=") for word in words)
            elif program == "marl-comm":
                done = ours(words)
                assert done.returncode == 0, done.stderr
            elif words[0] == "start":
                start(words)
            else:
                subprocess.run([*ray, *words], env=env, check=True, capture_output=True)
        tokenless = ours([*words, "--out", "other"], HOME=files)
    assert tokenless.returncode == 2 and "~/.ray/auth_token" in tokenless.stderr
    assert [RunFolder(x.parent).finished for x in tmp_path.rglob("run.json")] == [True, True]


def test_an_address_with_no_cluster_is_refused(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ConnectionError, match="no Ray cluster answers"):
            train("signal", out=tmp_path, resume=True, workers=1, ray_address=address)
    with pytest.raises(ValueError, match="HOST:PORT"):
        train("signal", out=tmp_path, resume=True, workers=1, ray_address="localhost")


def test_a3c3_learns_on_two_nodes_though_a_worker_is_killed(cluster, home, caplog):
    seen, nodes = set(), set()

    def kill_one(status):
        if (
            not seen
            and len(players := descendants("ray::RolloutWorker")) == 2
            and status.steps > 5000
        ):
            seen.update(players)
            nodes.update(player.parent() for player in players)
            players[0].kill()
        elif len(seen) == 2 and "died" in caplog.text:
            seen.update(descendants("ray::RolloutWorker"))

    keywords = {"workers": 2, "ray_address": cluster, "options": THREE_OBJECTS} | LEARNS
    policy = train("signal", "a3c3", out=home / "a3c3", report=kill_one, **keywords)
    assert len(nodes) == 2
    assert len(seen) == 3
    assert "another takes its place" in caplog.text
    assert policy.score(256)["success"].mean() > 0.9


def test_impala_learns_a_task_whose_files_the_nodes_cannot_see(cluster, home):
    options = THREE_OBJECTS | {"path": home / "works"}
    keywords = {"workers": 2, "ray_address": cluster, "options": options} | LEARNS
    policy = train("moody", "impala", out=home / "impala", **keywords)
    assert policy.score(256)["success"].mean() > 0.9
    lags = [row["policy_lag"] for row in read_csv(home / "impala/metrics.csv")]
    assert 1 <= sum(lags) / len(lags) <= 2


def test_two_nodes_give_the_weights_of_two_local_workers_despite_a_death(cluster, home, caplog):
    def meddle(status):
        if status.steps == 160 and not nodes:
            nodes.update(core.parent() for core in descendants("ray::_Core"))
            sockets = psutil.Process().net_connections()
            listening.extend(s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN)
            descendants("ray::_Core.work")[0].kill()
        if status.steps == 320:
            shutil.copytree(home / "whole", home / "resumed")

    nodes, listening = set(), []
    machine = {"workers": 2, "ray_address": cluster, "checkpoint_seconds": 0}
    settings = SMALL | {"num_envs": 5, "hidden": [32, 32], "options": {"wait": 2}}
    train("signal", out=home / "whole", report=meddle, **machine, **settings)
    assert len(nodes) == 2 and "New workers go on" in caplog.text
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    train(out=home / "resumed", resume=True, workers=2)
    train("signal", out=home / "local", workers=2, **settings)
    assert weights(home / "resumed") == weights(home / "whole") == weights(home / "local")
    steps = [row["steps"] for row in read_csv(home / "whole/metrics.csv")]
    assert steps == list(range(20, 641, 20))


def test_a_method_of_your_own_reaches_workers_and_a_cluster_sweep(cluster, home, own_parts):
    method = shutil.copy(Path(__file__).parents[3] / "examples/own_method.py", home)
    import_user_module(method)
    settings = SMALL | {"codes": 5}
    train("signal", "vq", out=home / "vq/alone", **settings)
    train("signal", "vq", out=home / "vq/workers", workers=2, ray_address=cluster, **settings)
    assert RunFolder(home / "vq/workers").finished
    sweep = {"task": "signal", "algo": "vq", "settings": settings}
    [swept] = run_sweep(sweep, home / "vq", ray_address=cluster)
    assert weights(swept) == weights(home / "vq/alone")


@pytest.mark.parametrize("algo", ["mappo", "impala"])
def test_a_workers_error_comes_back_as_it_is(algo, cluster, home):
    keywords = {"workers": 2, "ray_address": cluster, "options": {"path": home / "raises"}}
    with pytest.raises(LookupError, match="not today"):
        train("moody", algo, out=home / f"error-{algo}", **keywords)


def test_tune_runs_its_trials_on_the_cluster(cluster, home):
    settings = {name: SMALL[name] for name in ("steps", "num_envs", "rollout", "hidden")}
    tune("signal", trials=3, out=home / "tuned", ray_address=cluster, **settings)
    assert train(config=home / "tuned/best.toml", out=home / "best").task == "signal-v0"


def test_a_benchmark_gives_the_same_result_on_the_cluster(cluster, home):
    tasks = {"signal-v0": SuiteTask(4096, 0.1, 1 / 9, 1.0)}
    suite = replace(load_suite(), episodes=64, budgets={"full": Budget(3, 2)}, tasks=tasks)

    def scores(out, address):
        campaign = SuiteCampaign(
            suite, "a3c", ["narrow"], "full", TrainerPool(home / out, jobs=1, address=address)
        )
        (result,) = campaign.run(lambda news: None)
        assert not list(result.failures())
        return result.scores(suite), result.tasks["signal-v0"].config

    assert scores("benchmark-there", cluster) == scores("benchmark-here", None)


def test_a_job_that_cannot_start_fails_and_an_open_log_stops_none(cluster, home, monkeypatch):
    class Unloadable:
        def __reduce__(self):
            return import_module, ("missing_on_the_node",)

    sweep, replace, refusals = {"task": "signal", "settings": SMALL}, Path.replace, [True] * 6
    with monkeypatch.context() as patch:
        patch.setattr(CodeBundle, "pack", lambda *_: Unloadable())
        patch.setattr("marl_comm.baselines.sweep.cluster.MAX_DEATHS", 1)
        with pytest.raises(RuntimeError, match=r"signal-mappo-0: .*missing_on_the_node"):
            run_sweep(sweep, home / "unstarted", ray_address=cluster)

    def held_for_one_save(path, target):
        if target.name == "metrics.csv" and refusals and refusals.pop():
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", held_for_one_save)
    sweep["settings"] = SMALL | {"steps": 3200}
    [run] = run_sweep(sweep, home / "held", ray_address=cluster, checkpoint_seconds=0)
    assert not refusals
    assert read_csv(run / "metrics.csv")[-1]["steps"] == 3200


def test_a_sweep_comes_home_from_the_cluster_though_a_worker_is_killed(cluster, home, capsys):
    settings = SMALL | {"steps": 6400}
    grids = [f"{{ name = '{m}', options.path = '{home / m}' }}" for m in ("works", "raises")]
    lines = ["task = 'moody'", f"grid = [{', '.join(grids)}]", "[settings]"]
    lines += [f"{name} = {value}" for name, value in settings.items()]
    (home / "sweep.toml").write_text("\n".join(lines))
    folder, began = RunFolder(home / "sweep/works/moody-mappo-0"), []

    def kill_the_trainer():
        while not folder.checkpoint.exists():
            time.sleep(0.01)
        if not folder.finished:
            began.append(folder.load_checkpoint()["status"]["began"])
            descendants("ray::_Trainer")[0].kill()

    threading.Thread(target=kill_the_trainer, daemon=True).start()
    words = ["sweep", home / "sweep.toml", "--out", home / "sweep", "--ray-address", cluster]
    assert main([*map(str, words), "--jobs", "1", "--checkpoint-seconds", "0.1"]) == 1
    assert "failed: raises/moody-mappo-0: LookupError: not today" in capsys.readouterr().err
    assert folder.finished
    assert began == [folder.load_checkpoint()["status"]["began"]]
    train("moody", out=home / "alone", options={"path": home / "works"}, **settings)
    assert weights(folder.path) == weights(home / "alone")


LEDGER = """
import pathlib, uuid
from gymnasium.envs.classic_control import CartPoleEnv

class Held(CartPoleEnv):
    def __init__(self, folder):
        super().__init__()
        self.mark = pathlib.Path(folder, f"{uuid.uuid4()}.open")
        self.mark.touch()

    def close(self):
        self.mark.rename(self.mark.with_suffix(".closed"))
"""


@pytest.mark.parametrize("algo", ["impala", "mappo"])
def test_workers_close_their_outside_environments(algo, tmp_path):
    (tmp_path / "ledger.py").write_text(LEDGER)
    game, options = f"{tmp_path}/ledger.py:Held", {"folder": str(tmp_path)}
    train(game, algo, out=tmp_path / "run", options=options, workers=2, **SMALL)
    assert list(tmp_path.glob("*.closed")) and not list(tmp_path.glob("*.open"))
