"""`marl-comm compare`, on runs small enough for a test."""

import json
from dataclasses import replace
from math import log2
from pathlib import Path

import pytest

from marl_comm import parts
from marl_comm.analysis import benchmark, compare_methods
from marl_comm.analysis.compare.verdict_report import read_earlier
from marl_comm.analysis.differences import difference
from marl_comm.analysis.ranking import benchmarking, comparing
from marl_comm.analysis.ranking.board import Board
from marl_comm.analysis.ranking.sections import ranking_table, reasons, tasks_table
from marl_comm.baselines.benchmark import results
from marl_comm.baselines.benchmark.methods import Method
from marl_comm.baselines.benchmark.running import SuiteCampaign
from marl_comm.baselines.benchmark.setups import any_setup
from marl_comm.baselines.benchmark.staleness import fingerprint
from marl_comm.baselines.benchmark.suite import Budget, SuiteTask, load_suite
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.runs.naming import message_bits
from marl_comm.baselines.sweep.running import TrainerPool
from marl_comm.cli import main

SUITE, SIGNAL = load_suite(), SuiteTask(64, 0.1, 1 / 9, 1.0)
TINY = replace(SUITE, episodes=8, budgets={"full": Budget(0, 2)}, tasks={"signal-v0": SIGNAL})
SAMPLE = Path(__file__).parent / "samples/results_1.json"
QUIET = {"formats": (), "jobs": 1}


@pytest.fixture
def use_suite(monkeypatch, tmp_path):
    def use(suite):
        for module in (comparing, benchmarking):
            monkeypatch.setattr(module, "load_suite", lambda: suite)

    monkeypatch.setattr(results, "STORED", tmp_path / "stored")
    use(TINY)
    return use


def store(name, out, suite=TINY):
    (result,) = SuiteCampaign(suite, name, ["open"], "full", TrainerPool(out)).run(lambda _: None)
    for task, own in result.tasks.items():
        own.fingerprint = fingerprint(suite, result, task)
    result.write(results.stored_path(name, "open"))
    return result


def plans(*names, track=None, task="signal", **asked):
    methods = list(map(Method.parse, names))
    setup = any_setup(SUITE, track, "full", Request(task=task, **asked), None, methods)
    return setup, [setup.untuned_run(method)[1] for method in methods]


def test_a_variant_has_the_settings_that_its_name_gives():
    _, (plain, own, silent) = plans(
        "mappo", "mappo:hidden=32,16, gae-lambda=0.5,channel.vector=3", "mappo:silent=true"
    )
    assert (own.config.hidden, own.config.gae_lambda, own.env.channel.vector) == ((32, 16), 0.5, 3)
    assert plain.config.steps == own.config.steps and not silent.env.channel.on
    spellings = "mappo:lr=1e-3,gamma=1", "mappo:gamma=1.0,lr=0.001"
    assert len({Method.parse(text).folder for text in spellings}) == 1


def test_rounds_that_one_method_asks_for_go_to_all():
    assert [x.env.channel.rounds for x in plans("magic", "mappo", "ippo")[1]] == [2, 2, 0]
    given = plans("magic", "mappo", channel={"rounds": 3})[1]
    assert [plan.env.channel.rounds for plan in given] == [3, 3]


@pytest.mark.parametrize(
    ("names", "bits"),
    [
        ("tarmac mappo", [512, 512]),
        ("mappo:lr=0.01 tarmac:channel.vector=8 commnet mappo", [256, 256, 512, 256]),
        ("tarmac mappo:channel.symbols=4 ippo", [512, 2, 0]),
        ("tarmac dqn", [512, log2(9)]),  # which sends only words
        ("mappo:channel.vector=2 mappo", [64, log2(9)]),
    ],
)
def test_a_method_without_a_message_of_its_own_sends_that_of_the_others(names, bits):
    assert [message_bits(plan.env.channel) for plan in plans(*names.split())[1]] == bits


def test_the_report_names_the_changes_and_unequal_messages(use_suite, tmp_path):
    given = {"options": {"wait": 2}, "channel": {"loss": 0.5}, "steps": 64, "seeds": 1, "jobs": 1}
    given |= {"formats": ["tex"], "labels": {"mappo": "Plain"}, "out": tmp_path}
    data = compare_methods("mappo:channel.vector=2", tasks="signal", **given)
    assert data["findings"][0].startswith("On signal-v0, wait=2, loss=0.5 (success)")
    assert "64 bits against 3.17 bits" in data["findings"][0]
    scores, verdicts = (
        tmp_path.joinpath(f"paper/{x}.tex").read_text() for x in ("scores", "verdicts")
    )
    assert "loss=0.5 (success) & Plain & 9 symbols (3.17 bits)" in scores
    assert "mappo" not in scores + verdicts


def test_a_variants_message_is_held_to_the_tracks_bits():
    (plan,) = plans("mappo:channel.vector=4", track="narrow")[1]
    assert (plan.env.channel.vector, plan.env.channel.bits, plan.env.channel.loss) == (4, 2, 0.2)


def test_a_task_that_was_changed_has_neither_the_suites_scale_nor_its_results():
    task = next(iter(SUITE.tasks))
    usual, lossy, short = (
        plans("mappo", track="open", task=task, **asked)[0]
        for asked in ({}, {"channel": {"loss": 0.5}}, {"max_cycles": 50})
    )
    assert usual.is_standard and usual.marks == lossy.marks == SUITE.tasks[task]
    assert not (lossy.is_standard or lossy.trials or short.is_standard or short.marks)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("mapo", "mappo"),
        ("mappo", "its own rival"),
        ("ippo:lr", "with a value"),
        ("ippo:lr=1,lr=2", "once"),
        ("ippo:lrr=0.1", "lr"),
        ("ippo:seed=3", "same for every method"),
        ("ippo:task.values=3", "same for every method"),
        ("tarmac:channel.loss=0", "on a track"),
        ("ippo --track wide", "narrow"),
        ("ippo --task signal+lever", "one by one"),
        ("ippo --task nowhere", "nowhere"),
        ("ippo --seeds 0", "seeds"),
        ("ippo --steps many", "steps"),
    ],
)
def test_bad_input_is_refused_before_any_work(words, named, use_suite, tmp_path, capsys):
    assert main(["compare", *words.split(), "--out", str(tmp_path / "out")]) == 2
    assert named in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_it_warns_of_too_few_seeds_and_more_add_to_the_folder(use_suite, trained, tmp_path, caplog):
    def warned_before_training(news):
        assert news.name or ("2 seeds cannot reach a verdict" in caplog.text and not trained)

    given = {"tasks": "signal", "steps": 64, "out": tmp_path} | QUIET
    first = compare_methods("ippo", seeds=2, report=warned_before_training, **given)
    assert first["comparisons"][0]["verdict"] == "too few seeds"
    data = compare_methods("ippo", **given)
    assert len(trained) == len(set(trained)) == 6
    assert data == json.loads((tmp_path / "results.json").read_text()) and data["format"] == 1
    assert data["comparisons"][0].keys() >= {"method", "against", "difference", "low", "high", "p"}
    then, now = (x["tasks"]["signal-v0"]["methods"] for x in (first, data))
    assert now["mappo"]["scores"][:2] == then["mappo"]["scores"]
    assert now["ippo"]["muted"] == now["ippo"]["scores"] and len(now["mappo"]["muted"]) == 3


@pytest.mark.slow
def test_a_stored_result_is_used_only_while_it_is_current(
    use_suite, trained, tmp_path, monkeypatch
):
    def rival(out):
        trained.clear()
        data = compare_methods("ippo", seeds=3, out=tmp_path / out, **QUIET)
        own = data["tasks"]["signal-v0"]["methods"]["mappo"]
        return own["scores"], [name[-3:] for name in trained if "mappo" in name]

    def placed():
        data = benchmark("ippo", track="open", out=tmp_path / "placed", **QUIET)
        return data["tracks"]["open"]["mappo"]["stale"], len(data["comparisons"])

    seeds = store("mappo", tmp_path / "first").tasks["signal-v0"].seeds
    scores, new = rival("current")
    assert scores[:2] == [one.headline for one in seeds] and new == ["102"]
    assert placed() == (False, 1)
    monkeypatch.setattr("marl_comm.baselines.algorithms.ppo.gae", lambda r, *rest: r.roll(1, 1))
    assert rival("stale")[1] == ["100", "101", "102"] and placed() == (True, 0)


def test_what_a_method_cannot_do_is_marked_and_not_trained(use_suite, trained, tmp_path):
    marked = replace(SIGNAL, cannot={"a3c": "it has no way to"})
    use_suite(suite := replace(TINY, tasks={"signal-v0": marked, "lever-v0": SIGNAL}))
    for name in ("a3c", "mappo"):
        store(name, tmp_path / name, suite)
    assert len(trained) == 6
    board = Board(suite, "open")
    assert board.standings.scores["a3c"][0] == [0, 0]
    assert ["a3c", "cannot"] in [row[:2] for row in tasks_table(board).rows]
    assert reasons(board) == ["a3c cannot do signal-v0: it has no way to"]
    groups = [[row[0] for row in ranking_table(board, x).rows] for x in ("ideas", "learners")]
    assert groups == [["mappo"], ["a3c"]] and board.verdicts.pairs == [("a3c", "mappo")]
    (found,) = compare_methods("a3c", seeds=2, out=tmp_path / "out", **QUIET)["comparisons"]
    assert found["tasks"]["signal-v0"]["verdict"] == "cannot" and len(trained) == 6


def test_a_released_comparison_opens_and_is_kept_beside_another(use_suite, trained, tmp_path):
    then = SAMPLE.with_name("comparison_1.json").read_bytes()
    (tmp_path / "results.json").write_bytes(then)
    assert read_earlier(tmp_path) == json.loads(then)
    compare_methods("ippo", tasks="signal", steps=64, seeds=2, out=tmp_path, **QUIET)
    assert (tmp_path / "results-1.json").read_bytes() == then


def test_a_released_report_of_suite_1_opens_and_no_later_suite_replaces_it(
    use_suite, trained, tmp_path
):
    (tmp_path / "results.json").write_bytes(SAMPLE.read_bytes())
    use_suite(replace(TINY, version=2))
    with pytest.raises(ValueError, match="results of mappo on suite 1"):
        benchmark("mappo", out=tmp_path)
    use_suite(replace(TINY, version=1))
    then, now = (
        json.loads(SAMPLE.read_text()),
        benchmark("mappo", track="open", out=tmp_path, **QUIET),
    )
    old, new = (data["tracks"]["narrow"]["mappo"] for data in (then, now))
    assert now.keys() >= then.keys() and new.keys() >= old.keys()
    assert new["scores"]["signal-v0"] == pytest.approx(old["scores"]["signal-v0"])


@pytest.mark.slow
def test_talk_beats_silence_and_a_twin_on_other_seeds_has_no_verdict(own_parts, tmp_path):
    parts.register_baseline("twin", base="mappo")
    given = {"tasks": "signal", "steps": 16_384, "seeds": 4, "out": tmp_path} | QUIET
    first, other = (
        compare_methods(x, "ippo", seed=s, **given) for x, s in [("mappo", 100), ("twin", 104)]
    )
    (found,), own = first["comparisons"], first["tasks"]["signal-v0"]["methods"]["mappo"]
    assert found["verdict"] == "better" and found["muted"]["difference"] < 0.1
    assert max(own["muted"]) < 0.2 < min(own["scores"])
    twin = other["tasks"]["signal-v0"]["methods"]["twin"]
    assert (
        twin["scores"] != own["scores"] and difference([twin["scores"]], [own["scores"]]).p > 0.05
    )


@pytest.mark.slow
def test_outside_tasks_share_a_scale_and_each_methods_parts_reach_the_trainers(own_parts, tmp_path):
    class Broken(parts.AuxiliaryLoss):
        def forward(self, output, batch):
            raise RuntimeError("broken")

    parts.register_loss("broken", Broken)
    names, tasks = ["ippo:lr=0.001", 'ippo:losses=["broken"]'], ["CartPole-v1", "signal"]
    data = compare_methods(names, "ippo", tasks=tasks, steps=512, seeds=2, out=tmp_path, **QUIET)
    outside, ours = data["tasks"].values()
    runs = [x for own in outside["methods"].values() for x in own["scores"]]
    assert (outside["scale"]["zero"], outside["scale"]["one"]) == (min(runs), max(runs))
    assert ours["scale"]["one"] == 1 and data["comparisons"][1]["verdict"] == "runs failed"
    assert all("RuntimeError: broken" in error for error in ours["methods"][names[1]]["errors"])
