"""Each measure, on protocols of the signalling game whose answers are known."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import marl_comm
from marl_comm import Channel
from marl_comm.analysis import analyze, write_report
from marl_comm.analysis.protocol.findings import findings
from marl_comm.analysis.protocol.interventions import SwappedTeam
from marl_comm.analysis.protocol.measures import measure
from marl_comm.analysis.subject import Subject
from marl_comm.cli import main

EPISODES = 768
ALL_BITS, HALF_BITS = np.log2(9), np.log2(3)


def near(value, within=0.06):
    return pytest.approx(value, abs=within)


class Pair:
    """The speaker says `code[object]`. The listener names the first object of the nearest code."""

    def __init__(self, code, deaf=False, blurts=False):
        self.code, self.deaf, self.blurts = np.array(code), deaf, blurts

    def act(self, step):
        spec, (speaker, listener) = step.spec, step.vector.swapaxes(0, 1)
        first, second = speaker[:, spec.layout["object"]].reshape(-1, 2, 3).argmax(-1).T
        target, heard = first + 3 * second, listener[:, spec.layout["inbox"]][:, 1:]
        written = self.code if spec.channel.vector else np.eye(9)[self.code - 1]
        guess = np.square(heard[:, None] - written).sum(-1).argmin(1)
        moves = np.stack([target * self.blurts, guess * (not self.deaf)], axis=1)
        return moves, np.stack([self.code[target]] * 2, axis=1)


def study(team, channel=None):
    def open_team(num_envs, changes):
        changed = (channel or Channel(symbols=9)).replace(**changes)
        return marl_comm.batch_env("signal", num_envs, autoreset=False, channel=changed), team

    return measure(open_team, Subject("A pair"), EPISODES, 0)


def told(report, key="bits"):
    return {row["about"]: row[key] for row in report["speakers"]["speaker"]["information"]}


def successes(report):
    return [score["success"]["mean"] for score in report["scores"].values()]


def sweep(report, fault):
    return {p["level"]: p["score"]["success"]["mean"] for p in report["faults"][fault]}


@pytest.fixture(scope="module")
def perfect():
    return analyze("signal", team="scripted", episodes=EPISODES)


def test_a_perfect_code_needs_its_own_messages(perfect):
    assert list(perfect["scores"]) == ["intact", "muted", "swapped"]
    assert successes(perfect) == [1, near(1 / 9, 0.04), near(1 / 9, 0.04)]


def test_a_perfect_code_fails_as_often_as_its_channel(perfect):
    for fault in ("loss", "flip"):
        scores = sweep(perfect, fault)
        assert scores == {level: near(1 - level * 8 / 9) for level in scores}
    assert sweep(perfect, "delay") == {0: 1} | dict.fromkeys((1, 2, 4, 8), successes(perfect)[1])


def test_a_perfect_code_tells_everything_and_decides_the_move(perfect):
    (speaker,) = perfect["speakers"].values()
    halves = dict.fromkeys(("attribute 1", "attribute 2"), near(HALF_BITS))
    assert told(perfect) == {"object": near(ALL_BITS), "own move": 0} | halves
    assert max(told(perfect, "shuffled_max").values()) < 0.12
    assert speaker["entropy"] == near(ALL_BITS)
    assert speaker["usage"] == {str(word): near(1 / 9) for word in range(1, 10)}
    assert np.array_equal(speaker["table"]["shares"], np.eye(9))
    assert speaker["topographic_similarity"] is None
    assert {name: f["bits"] for name, f in perfect["listeners"].items()} == {
        "listener": near(ALL_BITS)
    }


def test_a_code_for_one_attribute_tells_half():
    report = study(Pair([1, 2, 3] * 3, blurts=True))
    halves = dict.fromkeys(("object", "attribute 1", "own move"), near(HALF_BITS))
    assert told(report) == halves | {"attribute 2": near(0, 0.02)}
    assert report["listeners"]["listener"]["bits"] == near(HALF_BITS)
    assert successes(report)[0] == near(1 / 3)


def test_a_listener_that_ignores_a_perfect_code_is_not_influenced():
    report = study(Pair(range(1, 10), deaf=True))
    assert told(report)["object"] == near(ALL_BITS)
    assert report["listeners"]["listener"]["bits"] == 0
    assert len(set(successes(report))) == 1
    assert "does not show that talk matters" in findings(report)[0]


def test_babble_means_nothing_and_random_moves_are_not_influence():
    report = analyze("signal", team="random", episodes=EPISODES, wait=3)
    assert report["speakers"]["speaker"]["entropy"] == near(np.log2(10))
    assert told(report) == pytest.approx(told(report, "shuffled"), abs=0.02)
    assert report["listeners"]["listener"]["bits_by_step"] == [0, 0, 0]
    assert "no more than shuffled" in findings(report)[1]


def test_a_word_for_each_attribute_is_fully_topographic():
    report = analyze("signal", team="scripted", episodes=200, channel=Channel(symbols=3, length=2))
    speaker = report["speakers"]["speaker"]
    assert speaker["topographic_similarity"] == pytest.approx(1)
    assert speaker["table"]["messages"][:4] == ["1 1", "1 2", "1 3", "2 1"]


def test_a_code_of_vectors_is_measured_too(tmp_path):
    grid = np.stack(np.divmod(np.arange(9), 3), axis=1) * 0.6 - 0.5
    report = study(Pair(grid), Channel(vector=2))
    speaker, noise = report["speakers"]["speaker"], sweep(report, "noise")
    assert told(report)["object"] == near(ALL_BITS)
    assert len(np.unique(speaker["projection"]["points"], axis=0)) == 9
    assert 0.5 < speaker["topographic_similarity"] < 1
    assert 1 == noise[0] > noise[0.25] > noise[1]
    page, _ = write_report(report, tmp_path / "vectors.html")
    assert "100% of the variance" in page.read_text()


def test_swapping_is_among_those_who_may_speak():
    env = marl_comm.batch_env("signal", 4, autoreset=False)
    step, team = env.reset(seed=1), Pair(range(1, 10))
    env.link.wires.speaks[1, 0] = False
    own, swapped = team.act(step)[1][:, 0], SwappedTeam(env, team).act(step)[1][:, 0]
    assert swapped.tolist() == [own[3], 0, own[0], own[2]]


def test_what_is_said_too_late_or_over_budget_is_not_counted():
    report = analyze("signal", team="scripted", episodes=10, channel=Channel(symbols=9, delay=1))
    assert report["speakers"] == report["listeners"] == {}
    channel = Channel(symbols=9, budget=1, loss=0.2, burst=2)
    report = analyze("signal", team="scripted", episodes=10, channel=channel, wait=4)
    assert report["speakers"]["speaker"]["speaks"] == 0.25


@pytest.mark.slow
def test_the_command_writes_the_same_report_as_python(perfect, tmp_path, capsys):
    out = tmp_path / "new" / "report.html"
    flags = ["--team", "scripted", "--episodes", str(EPISODES), "--out", str(out)]
    assert main(["analyze", "signal", *flags]) == 0
    assert "Success: 1.000 with messages intact" in capsys.readouterr().out
    written = json.loads(out.with_suffix(".json").read_text())
    assert written | {"team": ""} == perfect | {"team": ""}
    assert all(
        link.startswith("data:") for link in re.findall(r'(?:src|href)="(.*?)"', out.read_text())
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_pictures_and_takes_names_as_text(perfect, tmp_path):
    name = '<img src=x onerror="document.write(1)"> $\\frac$'
    hostile = perfect | {"task": name, "team": name}
    hostile |= {
        part: {name: next(iter(perfect[part].values()))} for part in ("speakers", "listeners")
    }
    page, _ = write_report(hostile, tmp_path / "report.html")
    probe = "onload = () => document.title = [...document.images].map(i => i.naturalWidth)"
    page.write_text(page.read_text() + f"<script>{probe}</script>")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = ["chromium", "--headless", "--no-first-run", *(f"--disable-{part}" for part in quiet)]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180).stdout
    assert f"<title>{','.join(['1200'] * 5)}</title>" in dom
    assert "<h3>&lt;img src=x" in dom


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--episodes", "1"], "at least 10"),
        (["--mute"], "leave out --mute"),
        (["--out", "report.pdf"], "ends in .html"),
        (["--channel.symbols", "0"], "no talk to analyze"),
        (["--task.curriculum", "0.5"], "normal starts"),
    ],
)
def test_bad_flags_get_one_line_and_write_nothing(flags, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["analyze", "signal", "--team", "random", *flags]) == 2
    assert words in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())
