import signal
import subprocess
import sys
import time

import pytest

from marl_comm.baselines import run_sweep, train
from marl_comm.baselines.config.catalog import preset_lines
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.sweep.grid import read_sweep
from marl_comm.cli import main

SMALL = {"steps": 320, "num_envs": 8, "rollout": 4, "hidden": [8], "evaluations": 0}
SETTINGS = "[settings]\n" + "".join(f"{name} = {value}\n" for name, value in SMALL.items())


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "sweep.toml").write_text(text)
        return str(tmp_path / "sweep.toml")

    return write


def names(path):
    return [run.name for run in read_sweep(path)]


def test_lists_multiply_and_one_silent_run_stands_for_every_channel(write):
    text = "task = 'signal'\nseed = [0, 1]\nsilent = [false, true]\nchannel.loss = [0.0, 0.5]"
    assert names(write(text)) == [
        "signal-mappo-channel.loss=0-0",
        "signal-mappo-channel.loss=0-1",
        "signal-mappo-channel.loss=0.5-0",
        "signal-mappo-channel.loss=0.5-1",
        "signal-mappo-silent-0",
        "signal-mappo-silent-1",
    ]


def test_names_outlast_new_values_a_new_order_and_another_spelling(write):
    few = names(write("task = 'signal'\n[settings]\nlr = [1e-3]\ngamma = [1]"))
    more = "task = ['lever', 'signal-v0']\n[settings]\ngamma = [0.5, 1.0]\nlr = [0.1, 0.001]"
    assert few == ["signal-mappo-gamma=1,lr=0.001-0"]
    assert few[0] in names(write(more))


def test_a_list_of_sizes_is_one_value_and_a_list_of_tables_moves_together(write):
    text = """task = 'signal'
    channel = [{ symbols = 3 }, { vector = 2, noise = 0.1 }]
    settings = { hidden = [8, 8], critic_hidden = [[4], [4, 4]] }"""
    runs = read_sweep(write(text))
    assert {run.plan.config.hidden for run in runs} == {(8, 8)}
    assert [run.plan.config.critic_hidden for run in runs] == [(4,), (4, 4)] * 2
    assert [run.plan.env.channel.vector for run in runs] == [0, 0, 2, 2]
    assert runs[-1].name == "signal-mappo-channel.noise=0.1,channel.vector=2,critic_hidden=4x4-0"


def test_grids_start_from_the_top_of_the_file_and_then_from_the_preset(write):
    text = """task = 'signal'
    settings = { lr = 0.5, gamma = 0.5 }
    [[grid]]
    [[grid]]
    name = 'other'
    algo = 'tarmac'
    settings.lr = 0.25"""
    first, second = read_sweep(write(text))
    assert (first.name, first.plan.config.lr) == ("signal-mappo-0", 0.5)
    assert (second.name, second.plan.config.lr) == ("other/signal-tarmac-0", 0.25)
    assert second.plan.config.gamma == 0.5
    assert second.plan.config.steps == preset_lines("signal-v0", "all", ["ppo"])["steps"]


def test_a_path_in_a_name_stays_in_the_folder(write, home):
    [name] = names(write(f"task = 'moody'\noptions.path = ['{home}/../{home.name}/works']"))
    assert name.startswith("moody-mappo-task.path=")
    assert "/" not in name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "upgrade"),
        ("", "name the tasks"),
        ("tasks = ['signal']", "did you mean task"),
        ("task = ['signal', 'levr']", "did you mean lever"),
        ("task = 'signal'\nseed = []", "empty list"),
        ("task = 'signal'\nseed = [0, 1.5]", "whole number"),
        ("task = 'signal'\nalgo = ['mappo', 'dqn']\nchannel.vector = 2", "dqn on signal: "),
        (
            "task = 'signal'\n[[grid]]\n[[grid]]\nsettings.lr = [1, -1]",
            "grid 2: mappo on signal lr",
        ),
        ("task = 'signal'\n[[grid]]\n[[grid]]\nsettings.lr = 1", "share the folder"),
        ("task = 'signal'\n[[grid]]\nname = '../up'", "a grid's name"),
        ("task = 'signal'\ngrid = 3", "[[grid]]"),
        ("task = 'signal'\nchannel = [1]", "list of tables"),
        ("task = 'signal'\n[settings]\nseed = [0, 1]", "move it above"),
        (f"task = 'signal'\nseed = {[*range(101)]}\nmax_cycles = {[*range(1, 101)]}", "split it"),
    ],
    ids=lambda value: value[:40],
)
def test_one_bad_cell_stops_the_sweep_before_it_starts(text, message, write, tmp_path, capsys):
    assert main(["sweep", write(text), "--out", str(tmp_path / "out")]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_sweep_skips_resumes_and_goes_on_past_failures(write, home, tmp_path, capsys):
    def stop_half_way(status):
        if status.steps == 160:
            signal.raise_signal(signal.SIGINT)

    def stamps(folder):
        return {path: path.stat().st_mtime_ns for path in folder.iterdir()}

    out = tmp_path / "out"
    finished = train("signal", out=out / "signal-mappo-0", **SMALL).folder
    before = stamps(finished)
    with pytest.raises(KeyboardInterrupt):
        train("signal", seed=1, out=out / "signal-mappo-1", report=stop_half_way, **SMALL)
    broken = RunFolder(out / "signal-mappo-1")
    began = broken.load_checkpoint()["status"]["began"]
    grids = [
        f"[[grid]]\nname = '{mood}'\ntask = 'moody'\noptions.path = '{home / mood}'\n"
        for mood in ("crashes", "raises", "works")
    ]
    text = SETTINGS + "".join(grids) + "[[grid]]\ntask = 'signal'\nseed = [0, 1]"
    words = ["sweep", write(text), "--out", str(out), "--jobs", "1"]

    assert main(words) == 1
    printed = capsys.readouterr()
    assert "1 finished, 4 to train" in printed.out
    assert "3 of 5 runs are finished" in printed.out
    assert printed.err.splitlines()[-2:] == [
        "failed: crashes/moody-mappo-0: its process died, with status 9",
        "failed: raises/moody-mappo-0: LookupError: not today",
    ]
    assert stamps(finished) == before
    assert RunFolder(out / "works/moody-mappo-0").finished
    assert broken.load_checkpoint()["status"]["began"] == began
    alone = RunFolder(train("signal", seed=1, out=tmp_path / "alone", **SMALL).folder)
    assert broken.policy.read_bytes() == alone.policy.read_bytes()

    assert main([*words, "--check"]) == 0
    assert "3 finished, 2 to train" in capsys.readouterr().out
    write(text.replace("steps = 320", "steps = 640"))
    assert main(words) == 2
    assert "steps = 320, not 640" in capsys.readouterr().err


SCRIPT = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv
from marl_comm.baselines import results_table, run_sweep

class Pole(CartPoleEnv): ...

def make():
    return gymnasium.wrappers.TimeLimit(Pole(), 3)

gymnasium.register("Pole-v0", Pole, max_episode_steps=5)
print("began")
tasks = ["__main__:make", "Pole-v0"]
folders = run_sweep({"task": tasks, "settings": %r}, jobs=1)
print([(row["task"], row["score.length"]) for row in results_table(folders, 2, trust=tasks)])
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_sweeps_its_own_environments(tmp_path):
    (tmp_path / "mine.py").write_text(SCRIPT % (SMALL | {"steps": 32}))
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "began\n[('__main__:make', 3.0), ('Pole-v0', 5.0)]\n", done.stderr


@pytest.mark.slow
def test_closing_a_sweep_saves_its_runs_without_a_signal(tmp_path, monkeypatch):
    """On Windows, a signal to a process kills it."""

    def stop(news):
        if news.share:
            shares.append(news.share)
            raise LookupError

    monkeypatch.delattr(subprocess.Popen, "send_signal")
    shares, sweep = [], {"task": "signal", "settings": SMALL | {"steps": 10**9}}
    with pytest.raises(LookupError):
        run_sweep(sweep, tmp_path, checkpoint_seconds=1e6, report=stop)
    folder = RunFolder(tmp_path / "signal-mappo-0")
    with folder.locked():
        assert folder.load_checkpoint()["status"]["steps"] >= round(shares[0] * 10**9) > 0
    assert not folder.finished


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_stopping_a_sweep_saves_its_runs(write, tmp_path):
    folder = RunFolder(tmp_path / "signal-a3c-silent-0")
    text = "task = 'signal'\nalgo = 'a3c'\nsettings = { steps = 1_000_000_000, num_envs = 8 }"
    words = ["sweep", write(text), "--out", tmp_path, "--checkpoint-seconds", "0.5"]
    command = [sys.executable, "-m", "marl_comm.cli", *words]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            deadline = time.monotonic() + 120
            while not folder.checkpoint.exists():
                assert sweep.poll() is None and time.monotonic() < deadline
                time.sleep(0.01)
            first = folder.checkpoint.read_bytes()
        finally:
            sweep.terminate()
        assert "the same command goes on" in sweep.communicate()[1]
    assert sweep.returncode == 130
    with folder.locked():
        assert folder.checkpoint.read_bytes() != first
