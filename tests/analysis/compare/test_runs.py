"""`plot` and `analyze` on real, very short runs."""

import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

import marl_comm
from marl_comm.analysis import analyze, plot
from marl_comm.analysis.compare.results import Entry, TaskResults, learning_curves
from marl_comm.analysis.compare.runsets import group_runs
from marl_comm.analysis.protocol.interventions import causal_influence
from marl_comm.baselines import train
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.cli import main
from marl_comm.core.play.episodes import EVAL_SEED


@pytest.fixture(scope="module")
def plots(runs, tmp_path_factory):
    out = tmp_path_factory.mktemp("plots")
    plot([runs, runs / "talk"], out, episodes=300, published={"signal-v0": "<b>1</b> | x"})
    return out


def rows_of(folder, task="signal-v0", metric="success"):
    with (folder / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {row["team"]: row for row in rows if (row["task"], row["metric"]) == (task, metric)}


def test_runs_are_sorted_by_task_and_named_by_what_differs(runs):
    found = {
        group.title: {label: len(one.runs) for label, one in group.sets.items()}
        for group in group_runs([runs])
    }
    assert found == {
        "signal-v0": {"mappo": 5, "mappo, loss=0.5": 1, "mappo, silent": 1},
        "signal-v0 (wait=3)": {"mappo, memory=gru": 1},
    }


def test_the_table_holds_the_scores_of_fresh_episodes(runs, plots):
    policies = [marl_comm.load_policy(runs / "talk" / str(seed)) for seed in range(5)]
    scores = sorted(policy.score(300, EVAL_SEED)["success"].mean() for policy in policies)
    rows = rows_of(plots)
    row = {name: float(cell) for name, cell in list(rows["mappo"].items())[7:-1]}
    assert (rows["mappo"]["seeds"], rows["mappo"]["episodes"]) == ("5", "300")
    assert row["mean_low"] < row["mean"] == pytest.approx(np.mean(scores), abs=1e-5)
    assert row["iqm_high"] > row["iqm"] == pytest.approx(np.mean(scores[1:4]), abs=1e-5)
    assert rows["mappo, silent"]["iqm"] == rows["mappo, silent"]["muted"] == ""


def test_reference_teams_stand_beside_the_trained(plots):
    rows = rows_of(plots)
    assert float(rows["scripted"]["mean"]) == 1
    for team in ("random", "scripted, silent"):
        assert float(rows[team]["mean"]) == pytest.approx(1 / 9, abs=0.06)
    text = (plots / "results.md").read_text()
    assert "Proved ceiling without talk: 0.111." in text
    assert "(mappo; 1 seed)" in text and r"\<b\>1\</b\> \| x" in text


def test_each_task_has_a_png_and_an_svg(plots):
    for name in ("signal-v0", "signal-v0_wait_3"):
        with Image.open(plots / f"{name}.png") as picture:
            assert np.array(picture).std() > 0
        assert ElementTree.parse(plots / f"{name}.svg").getroot().tag.endswith("svg")


def test_unfinished_runs_are_left_out_and_names_stay_text(runs, tmp_path, capsys):
    shutil.copytree(runs / "talk" / "0", tmp_path / "runs" / "whole")
    shutil.copytree(runs / "talk" / "0", tmp_path / "runs" / "copy")
    half = {"steps": 512, "num_envs": 32, "rollout": 4, "callbacks": [lambda status: status.stop()]}
    train("signal", out=tmp_path / "runs" / "broken", seed=1, **half)
    (tmp_path / "quoted.toml").write_text("signal = 0.99")
    flags = ["--out", str(tmp_path), "--episodes", "20", "--metric", "return"]
    flags += ["--published", str(tmp_path / "quoted.toml")]
    assert main(["plot", str(tmp_path / "runs"), *flags]) == 0
    printed = capsys.readouterr()
    assert "broken, which has not finished" in printed.err
    assert "| signal-v0 | return |" in printed.out and "| 0.99 |" in printed.out
    assert rows_of(tmp_path)["mappo"]["seeds"] == "1"


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        (["missing"], "there is no folder"),
        (["empty"], "holds no runs"),
        (["run", "--metric", "sucess"], "did you mean success"),
        (["run", "--episodes", "0"], "at least 2"),
        (["run", "--out", "run/run.json"], "is a file"),
        (["foreign"], "--trust"),
    ],
)
def test_bad_input_gets_one_line(words, refusal, runs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    shutil.copytree(runs / "silent", "run")
    record = shutil.copytree(runs / "silent", tmp_path / "foreign") / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"task": "no_such:thing"}))
    assert main(["plot", *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert refusal in line and not (tmp_path / "plots").exists()


def test_a_runs_report_goes_in_its_folder(runs):
    assert main(["analyze", str(runs / "slow"), "--episodes", "40"]) == 0
    written = json.loads((runs / "slow" / "analysis.json").read_text())
    assert written | {"team": ""} == analyze(runs / "slow", episodes=40) | {"team": ""}


def test_a_network_is_influenced_only_while_its_weights_let_it_hear(runs):
    policy = marl_comm.load_policy(runs / "slow")
    worlds = policy.make_worlds(64, autoreset=False)

    def influence():
        return causal_influence(worlds, policy.team(worlds, seed=0), seed=0)[1]["bits"]

    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weights in policy.net.parameters():
            if weights.dim() > 1:  # large biases would drown what is heard
                weights.normal_(generator=generator)
        assert influence() > 0.05
        for network in policy.net.networks:
            network.communicator.readers[0].register_forward_hook(lambda _, __, heard: heard * 0)
        assert influence() == 0


def test_one_unreadable_run_is_named_and_left_out(runs, tmp_path, capsys):
    home = shutil.copytree(runs / "talk", tmp_path / "runs")
    (home / "0" / "run.json").write_text("{")
    (home / "1" / "policy.safetensors").write_bytes(b"cut")
    (home / "2" / "metrics.csv").write_bytes(b"steps,success\n1,?\n")
    assert (
        main(["plot", str(home), "--out", str(tmp_path), "--episodes", "20", "--format", "tex"])
        == 0
    )
    warnings = capsys.readouterr().err
    assert all(f"{home / seed}, which cannot be read" in warnings for seed in "01")
    assert rows_of(tmp_path)["mappo"]["seeds"] == "3"


def test_a_sorted_log_gives_the_same_curve_and_a_bad_one_none(runs, tmp_path, caplog):
    run = RunFolder(shutil.copytree(runs / "silent", tmp_path / "run"))
    expected = learning_curves([run], "success")
    header, *rows = run.metrics.read_text().splitlines()
    run.metrics.write_text("\n".join([header, *rows[::-1]]))
    np.testing.assert_equal(learning_curves([run], "success"), expected)
    run.metrics.write_text("steps,success\n1,?\n")
    assert learning_curves([run], "success") is None and str(run.path) in caplog.text


@pytest.mark.parametrize("name", ["results.md", "results.csv", "signal-v0.png"])
def test_plot_keeps_a_file_that_it_did_not_write(name, runs, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match="did not write it"):
        plot(runs / "silent", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_figure_for_a_paper_replaces_earlier_ones(runs, plots, tmp_path, monkeypatch):
    shutil.copytree(plots, tmp_path / "plots")
    Figure().savefig(tmp_path / "plots" / "signal-v0.svg")  # unmarked, as the first release's are
    (tmp_path / "plots" / "results.md").write_text(
        "# Results\n\nBrackets hold 95% intervals: by bootstrap over seeds"
    )
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    flags = [
        "--format",
        "svg,pdf,tex",
        "--size",
        "3.5x2.5",
        "--panel",
        "curves",
        "--episodes",
        "20",
    ]
    flags += ["--label", "mappo, silent", "No talk", "--out", "~/plots"]
    assert main(["plot", str(runs / "silent"), *flags]) == 0
    svg = (tmp_path / "plots" / "signal-v0.svg").read_text()
    assert 'width="252pt"' in svg and "No talk" in svg and "Final score" not in svg
    assert "\nNo talk & off & 512 & 1 & 0." in (tmp_path / "plots" / "signal-v0.tex").read_text()


@pytest.mark.parametrize(
    ("cost", "stated", "best"), [(1, False, "few"), (0, True, "few"), (-1, False, "many")]
)
def test_with_no_script_the_task_or_the_return_says_which_way_is_up(cost, stated, best):
    def entry(label, crashes):
        played = {"crashes": np.array(crashes), "return": -cost * np.array(crashes)}
        return Entry(label, marl_comm.Channel.off(), [played])

    teams = [entry("many", [5, 6]), entry("few", [1, 2])]
    results = TaskResults("", "", "crashes", teams, {"random": entry("", [3, 4])}, None, stated)
    assert results.best(talking=False).label == best
