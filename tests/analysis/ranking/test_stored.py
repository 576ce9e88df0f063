"""The built-in methods' results that the package holds are still what its code gives."""

from statistics import fmean

import pytest

from marl_comm.analysis.ranking.board import Board
from marl_comm.baselines.benchmark.methods import built_in_methods
from marl_comm.baselines.benchmark.results import STORED, MethodResult, stored_path, stored_results
from marl_comm.baselines.benchmark.staleness import why_stale
from marl_comm.baselines.benchmark.suite import load_suite

SUITE = load_suite()
PATHS = sorted(STORED.glob("*/*.json"))
MEND = "run it anew; see benchmarks/suite.py"

each_file = pytest.mark.parametrize("path", PATHS, ids=lambda p: f"{p.parent.name}/{p.stem}")


@pytest.mark.parametrize("track", SUITE.tracks)
def test_every_built_in_method_has_results(track):
    stored = {result.name for result in stored_results(SUITE, track)}
    assert stored == set(built_in_methods()), MEND


def test_the_stored_seconds_are_of_one_kind_of_machine():
    results = [one for track in SUITE.tracks for one in stored_results(SUITE, track)]
    assert len({one.timing_processor for one in results}) == 1, "see benchmarks/suite.py time"


def test_the_seconds_that_are_shown_are_of_one_kind_of_machine():
    board = Board(SUITE, "open")
    board.results["ippo"].timed_on = board.results["mappo"].timing_processor
    assert board.costs("ippo")["seconds"] > 0
    board.results["ippo"].timed_on = "an abacus"
    assert board.costs("ippo")["seconds"] is None


@pytest.mark.parametrize("name", ["ippo", "a3c"])
def test_no_task_is_won_in_silence_even_with_a_network_for_each_agent(name):
    scores = MethodResult.read(stored_path(name, "open")).scores(SUITE)
    assert max(map(fmean, scores)) < 0.1


@each_file
def test_it_is_whole_and_of_todays_suite(path):
    result = MethodResult.read(path)
    assert path == stored_path(result.name, result.track)
    able = [task for task, marks in SUITE.tasks.items() if result.algo not in marks.cannot]
    assert (result.suite, list(result.tasks)) == (SUITE.version, able)
    seeds = [SUITE.first_seed + n for n in range(SUITE.budgets["full"].seeds)]
    for own in result.tasks.values():
        assert [one.seed for one in own.seeds] == seeds


@each_file
def test_it_is_of_todays_settings(path):
    result = MethodResult.read(path)
    for task in result.tasks:
        assert why_stale(SUITE, result, task, train=False) is None, MEND


@pytest.mark.slow
@each_file
def test_its_first_updates_are_as_they_were(path):
    """On one task each, in turn. `benchmarks/suite.py check` takes them all."""
    result = MethodResult.read(path)
    task = list(result.tasks)[PATHS.index(path) % len(result.tasks)]
    assert why_stale(SUITE, result, task) is None, MEND
