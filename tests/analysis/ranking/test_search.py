"""The one search that a method gets for the whole suite."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_comm.analysis import compare_methods
from marl_comm.analysis.ranking import comparing
from marl_comm.baselines.benchmark import results, search
from marl_comm.baselines.benchmark.methods import Method
from marl_comm.baselines.benchmark.running import SuiteCampaign
from marl_comm.baselines.benchmark.setups import suite_setup
from marl_comm.baselines.benchmark.staleness import fingerprint
from marl_comm.baselines.benchmark.suite import Budget, SuiteTask, load_suite
from marl_comm.baselines.runner.planning import new_plan
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.sweep.running import TrainerPool

MARKS = SuiteTask(64, 0.0, 0.0, 1.0)
TINY = replace(
    load_suite(),
    episodes=4,
    budgets={"full": Budget(4, 1), "quick": Budget(0, 1)},
    tasks={"signal-v0": MARKS, "describe-v0": MARKS},
)


@pytest.fixture
def tuned(trained, monkeypatch, tmp_path):
    """Runs the suite for tarmac, where a trial's score is a function of its plan."""

    def run(score):
        def score_run(path, *_):
            plan = RunFolder(path).plan()
            return results.SeedResult(plan.seed, score(plan))

        monkeypatch.setattr(search, "score_run", score_run)
        pool = TrainerPool(tmp_path / "out")
        return SuiteCampaign(TINY, "tarmac", [*TINY.tracks], "full", pool).run(lambda _: None)

    return run


def chosen(by_track):
    return [[task.tuned for task in result.tasks.values()] for result in by_track]


@pytest.mark.parametrize(
    ("method", "names"),
    [
        ("mappo", set()),
        ("tarmac", {"key_size"}),
        ("tarmac:key_size=3", set()),
        ("maic+ppo", {"mate_model_weight", "sparsity_weight"}),
        ("dial", {"lr", "dru_sigma"}),
    ],
)
def test_only_a_methods_own_settings_are_searched(method, names):
    setup = suite_setup(TINY, "open", "full", "signal-v0")
    assert search.own_space(setup.untuned_run(Method.parse(method))[1], setup).keys() == names


@given(st.floats(0, 1), st.floats(1.5, 100), st.integers(1, 6))
def test_each_trial_has_another_value_within_the_range(low, high, count):
    space = {"a": {"usual": low, "low": low, "high": high}, "b": {"usual": 1, "choices": [1, 2]}}
    trials = search.spread(space, count)
    values = {trial["a"] for trial in trials}
    assert len(values) == count and low <= min(values) <= max(values) <= high
    assert {trial["b"] for trial in trials} == {2}


@pytest.mark.slow
def test_values_that_lead_twice_hold_on_every_task_and_track_that_can_take_them(tuned, trained):
    by_track = tuned(lambda plan: plan.config.key_size)
    assert chosen(by_track) == [[{"key_size": 10}] * 2, [{}] * 2]  # 8 numbers hold no such key
    assert new_plan(by_track[0].tasks["signal-v0"].request(100)).config.key_size == 10
    trials = [name for name in trained if name.startswith("search/")]
    assert len(trials) == 2 * (3 + 2) and all(int(name[-1]) < 10 for name in trials)
    assert len(trained) - len(trials) == 4


@pytest.mark.slow
def test_a_lead_that_does_not_come_again_is_luck(tuned):
    def score(plan):
        first_round = plan.seed == list(TINY.tasks).index(plan.env.task)
        return plan.config.key_size * (1 if first_round else -1)

    assert chosen(tuned(score)) == [[{}] * 2] * 2


@pytest.mark.slow
def test_a_tuned_result_is_no_rival_for_a_method_that_gets_no_search(
    tuned, trained, monkeypatch, tmp_path
):
    monkeypatch.setattr(results, "STORED", tmp_path / "stored")
    monkeypatch.setattr(comparing, "load_suite", lambda: TINY)
    result, _ = tuned(lambda plan: plan.config.key_size)
    for task, own in result.tasks.items():
        own.fingerprint = fingerprint(TINY, result, task)
    result.write(results.stored_path("tarmac", "open"))

    def is_stored(**keywords):
        given = {"track": "open", "seeds": 1, "formats": (), "out": tmp_path / "compared"}
        data = compare_methods("ippo", "tarmac", **given | keywords)
        return data["tasks"]["signal-v0"]["methods"]["tarmac"]["runs"]["stored"]

    assert is_stored() and not is_stored(quick=True) and not is_stored(tasks="signal")
    assert not any("search" in name for name in trained if name.startswith("runs/"))
