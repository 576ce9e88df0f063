"""`marl-comm benchmark`, on a suite small enough for a test."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import TypeAdapter
from repeating import timed_here, train_again

from marl_comm import Channel, parts
from marl_comm.analysis import benchmark
from marl_comm.analysis.ranking import benchmarking
from marl_comm.analysis.ranking.board import Board
from marl_comm.baselines import train
from marl_comm.baselines.benchmark import results, suite
from marl_comm.baselines.benchmark.methods import Method, built_in_methods
from marl_comm.baselines.benchmark.running import SuiteCampaign, processor
from marl_comm.baselines.benchmark.scoring import play
from marl_comm.baselines.benchmark.setups import suite_setup
from marl_comm.baselines.benchmark.staleness import fingerprint, why_stale
from marl_comm.baselines.benchmark.suite import Budget, SuiteTask, load_suite
from marl_comm.baselines.config import catalog
from marl_comm.baselines.runner.planning import new_plan
from marl_comm.baselines.runs.naming import message_bits
from marl_comm.baselines.sweep.running import TrainerPool
from marl_comm.cli import main

SUITE = load_suite()
SAMPLE = Path(__file__).parent / "samples/results_1.json"
TINY = replace(
    SUITE,
    episodes=64,
    budgets={"full": Budget(4, 2), "quick": Budget(0, 2)},
    tasks={"signal-v0": SuiteTask(16_384, 0.1, 1 / 9, 1.0)},
)
FAULTY = """
from marl_comm import parts

class Faulty(parts.AuxiliaryLoss):
    def forward(self, output, batch):
        raise RuntimeError("<b>broken</b>")

parts.register_loss("faulty", Faulty)
parts.register_baseline("faulty", base="mappo", settings={"losses": ["faulty"]})
"""


@pytest.fixture
def tiny(monkeypatch, tmp_path):
    for module in (suite, benchmarking):
        monkeypatch.setattr(module, "load_suite", lambda: TINY)
    monkeypatch.setattr(results, "STORED", tmp_path / "stored")


def store(algo, out):
    campaign = SuiteCampaign(TINY, algo, ["open"], "full", TrainerPool(out, jobs=1))
    (result,) = campaign.run(lambda news: None)
    result.write(results.stored_path(algo, "open"))
    return result


@pytest.mark.slow
@pytest.mark.parametrize("method", built_in_methods())
def test_every_built_in_method_meets_the_same_experiment_within_the_tracks_bits(method):
    for name, track in SUITE.tracks.items():
        for task, own in SUITE.tasks.items():
            plan = suite_setup(SUITE, name, "full", task).untuned_run(Method.parse(method))[1]
            channel = plan.env.channel
            assert (plan.config.steps, plan.preset, plan.env.aids()) == (own.steps, "none", {})
            assert plan.env.options.items() >= own.options.items()
            assert message_bits(channel) <= track.bits
            assert not channel.on or (channel.rounds, channel.loss) == (track.rounds, track.loss)


def test_a_method_that_cannot_run_on_a_track_is_refused_before_any_work(own_parts, tmp_path):
    class NeedsRoom(parts.AuxiliaryLoss):
        @classmethod
        def check(cls, spec, config):
            if spec.channel.bits:
                raise ValueError("it needs real numbers")

    parts.register_loss("needs_room", NeedsRoom)
    parts.register_baseline("roomy", channel=Channel(vector=4), settings={"losses": ["needs_room"]})
    with pytest.raises(ValueError, match=r"roomy cannot run .* narrow track: it needs real"):
        benchmark("roomy", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--track wide", "open"),
        ("--seed 3", "for tuning"),
        ("--jobs 0", "jobs"),
        (f"--seed {2**63 - 1}", "below"),
        ("--update x", "x"),
    ],
)
def test_bad_flags_are_refused(flags, named, tmp_path, capsys):
    assert main(["benchmark", "--algo", "mappo", "--out", str(tmp_path), *flags.split()]) == 2
    assert named in capsys.readouterr().err and not [*tmp_path.iterdir()]


def test_somebody_elses_file_is_not_replaced(tmp_path):
    (tmp_path / "results.json").write_text("{}")
    with pytest.raises(ValueError, match=r"results\.json"):
        benchmark("mappo", out=tmp_path)


@pytest.mark.slow
def test_a_report_loses_no_earlier_track_budget_or_method(monkeypatch, tmp_path):
    briefest = replace(
        TINY,
        episodes=4,
        budgets={"full": Budget(0, 1), "quick": Budget(0, 1)},
        tasks={"signal-v0": SuiteTask(256, 0.1, 1 / 9, 1.0)},
    )
    monkeypatch.setattr(benchmarking, "load_suite", lambda: briefest)
    monkeypatch.setattr(results, "STORED", tmp_path / "stored")
    given = {"out": tmp_path / "out", "jobs": 1, "formats": ["tex"]}
    first = benchmark("mappo", track="open", **given)["tracks"]["open"]
    assert list(benchmark("mappo", track="open", quick=True, **given)["tracks"]) == ["open"]
    assert (tmp_path / "out/index-full.html").exists()
    both = benchmark("mappo", track="narrow", **given)["tracks"]
    assert list(both) == ["open", "narrow"] and json.dumps(both["open"]) == json.dumps(first)
    assert json.loads((tmp_path / "out/results-quick.json").read_text())["budget"] == "quick"
    with pytest.raises(ValueError, match="holds the results of mappo"):
        benchmark("commnet", track="narrow", quick=True, **given)


def test_the_bits_heard_are_those_of_each_exchange_of_a_move(tmp_path):
    small = {"steps": 64, "num_envs": 4, "rollout": 4, "evaluations": 0}
    team = train("reference", channel=Channel(vector=3, rounds=2), out=tmp_path, **small)
    assert play(team, 8)[1] == 2 * 3 * 32


def test_a_result_of_format_1_names_its_runs():
    own = json.loads(SAMPLE.read_text())["tracks"]["narrow"]["mappo"]["runs"]["signal-v0"]
    plan = new_plan(TypeAdapter(results.TaskResult).validate_python(own).request(101))
    assert (plan.algo, plan.seed, plan.config.steps) == ("mappo", 101, 16_384)
    assert plan.env.channel == Channel(vector=8, bits=1, rounds=1, loss=0.2)


@pytest.mark.slow
def test_a_quick_run_stands_beside_the_stored_results_of_its_suite(tiny, tmp_path, capsys):
    stored = store("mappo", tmp_path / "first")
    replace(stored, name="older", suite=0).write(results.stored_path("older", "open"))
    out = tmp_path / "out"
    assert main(f"benchmark --algo mappo --track open --quick --out {out} --jobs 2".split()) == 0
    assert "2 runs in" in capsys.readouterr().out
    data = json.loads((out / "results.json").read_text())
    methods = data["tracks"]["open"]
    assert data["format"] == 1 and methods.keys() == {"mappo", "mappo (stored)"}
    new, old = methods["mappo"], methods["mappo (stored)"]
    assert (new["stored"], old["stored"]) == (False, True) and new["scores"] == old["scores"]
    assert new.keys() >= json.loads(SAMPLE.read_text())["tracks"]["narrow"]["mappo"].keys()
    assert new["low"] <= new["iqm"] <= new["high"] and not new["beats"] + new["beaten_by"]
    assert 0 < new["bits_heard"] <= 2 * new["message_bits"] == 1024
    assert all(text in (out / "index.html").read_text() for text in ("image/png", "first look"))
    assert {"open_ranking.pdf", "open_ranking.tex"} <= {p.name for p in (out / "paper").iterdir()}


@pytest.mark.slow
def test_it_goes_on_after_a_stop_to_the_same_result_whatever_the_cores(tiny, tmp_path):
    def scores(out, **keywords):
        data = benchmark("a3c", track="narrow", out=tmp_path / out, formats=(), **keywords)
        own = data["tracks"]["narrow"]["a3c"]
        return own["scores"], own["runs"]["signal-v0"]["config"]

    def stop_half_way(news):
        if news.done > 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        scores("stopped", report=stop_half_way, jobs=1)
    told = []
    assert scores("stopped", report=told.append, jobs=1) == scores("whole", jobs=2)
    assert 2 <= told[0].done < told[-1].done == told[-1].total <= told[0].total == 4 + 2 + 2


@pytest.mark.slow
def test_a_run_that_fails_counts_as_random_play(tiny, own_parts, tmp_path, capsys):
    (file := tmp_path / "faulty_method.py").write_text(FAULTY)
    line = f"benchmark --algo faulty --import {file} --track open --out {tmp_path / 'out'} --jobs 1"
    assert main(line.split()) == 1 and "2 of its runs failed" in capsys.readouterr().out
    own = json.loads((tmp_path / "out/results.json").read_text())["tracks"]["open"]["faulty"]
    assert own["failed"] == 2 and own["iqm"] == pytest.approx((0.1 - 1 / 9) / (8 / 9))
    assert own["runs"]["signal-v0"]["failed_trials"] == 3
    assert "<b>broken" not in (tmp_path / "out/index.html").read_text()


@pytest.mark.slow
def test_a_stored_result_comes_out_again_and_a_change_of_code_is_noticed(
    tiny, tmp_path, monkeypatch
):
    store("mappo", tmp_path / "out")
    (result,), task = results.stored_results(TINY, "open"), "signal-v0"
    own = result.tasks[task]
    assert train_again(TINY, own, 101).headline == own.seeds[1].headline
    own.fingerprint = fingerprint(TINY, result, task)
    assert why_stale(TINY, result, task) is None
    with monkeypatch.context() as changed:
        changed.setattr("marl_comm.baselines.algorithms.ppo.gae", lambda r, *rest: r.roll(1, 1))
        assert "weights" in why_stale(TINY, result, task)
    with monkeypatch.context() as changed:
        changed.setattr("marl_comm.baselines.config.adaptation._SHORT", 1)
        assert "adapted" in why_stale(TINY, result, task, train=False)
    monkeypatch.setitem(catalog.catalog_entries()["mappo"]["settings"], "clip", 0.3)
    assert "default of its" in why_stale(TINY, result, task, train=False)


@pytest.mark.slow
def test_timing_a_result_again_keeps_its_scores_and_none_of_its_seconds(tiny, tmp_path):
    result, task = store("mappo", tmp_path / "out"), "signal-v0"
    own = result.tasks[task]
    own.fingerprint = fingerprint(TINY, result, task)
    own.seeds = [replace(one, seconds=1e6) for one in own.seeds]
    timed, otherwise = timed_here(TINY, replace(result, processor="an abacus"))
    assert (timed.processor, timed.timed_on, otherwise) == ("an abacus", processor(), [])
    first, second = timed.tasks[task].seeds
    assert first.seconds < 1e6 and second.seconds is None
    assert Board(TINY, "open", timed).costs("mappo")["seconds"] == first.seconds

    own.seeds[0].headline += 1
    timed, otherwise = timed_here(TINY, result)
    assert otherwise == [task] and timed.scores(TINY) == result.scores(TINY)
    own.fingerprint.settings = "others"
    with pytest.raises(ValueError, match="must be run anew"):
        timed_here(TINY, result)
