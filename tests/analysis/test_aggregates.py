"""Statistics over tasks: their values, and how often their intervals are right."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from marl_comm.analysis import aggregates
from marl_comm.baselines.benchmark.results import stored_results
from marl_comm.baselines.benchmark.suite import load_suite

MEANS, SPREADS = np.array([0.1, 0.3, 0.5, 0.6, 0.8, 1.0]), np.array([5, 30, 10, 20, 5, 1]) / 100
SCORES = st.lists(st.lists(st.floats(-3, 3), min_size=3, max_size=3), min_size=2, max_size=2)


def normal(rng, seeds):
    return MEANS[:, None] + SPREADS[:, None] * rng.standard_normal((6, seeds))


def all_or_nothing(rng, seeds):
    """On half of the tasks, a seed finds a language or does not."""
    scores = normal(rng, seeds)
    scores[::2] = (rng.random((3, seeds)) < [[0.3], [0.5], [0.8]]) + rng.normal(0, 0.03, (3, seeds))
    return scores


def test_the_values_are_those_of_their_definitions():
    scores = [[0, 1, 2, 3], [4, 5, 6, 100]]
    assert aggregates.interquartile_mean(scores).mean == 3.5
    assert aggregates.profile(scores, np.array([-1, 2, 100])).tolist() == [1, 5 / 8, 0]
    assert aggregates.improvement([[1, 2], [5, 5]], [[0, 1.5], [5, 5]]).mean == (0.75 + 0.5) / 2


def test_a_task_with_more_seeds_weighs_no_more_and_one_seed_has_no_interval():
    assert aggregates.mean([[0, 0, 0, 0, 0, 0], [1, 1]]).mean == 0.5
    assert aggregates.interquartile_mean([[0], [1, 1]]) == (0.5, None, None)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(SCORES, SCORES)
def test_two_methods_chances_against_each_other_add_up_to_one(first, second):
    chances = aggregates.improvement(first, second), aggregates.improvement(second, first)
    assert chances[0].mean + chances[1].mean == pytest.approx(1)
    assert all(0 <= low <= mean <= high <= 1 for mean, low, high in chances)


@pytest.mark.slow
@pytest.mark.parametrize("draw", [normal, all_or_nothing])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_intervals_hold_the_truth(draw, seeds, monkeypatch):
    monkeypatch.setattr(aggregates, "_RESAMPLES", 250)
    rng = np.random.default_rng(seeds)
    many, others = draw(rng, 100_000), draw(rng, 100_000) - 0.1
    truths = stats.trim_mean(many.ravel(), 0.25), many.mean(), (many > others).mean()
    held = []
    for _ in range(300):
        own, other = draw(rng, seeds), draw(rng, seeds) - 0.1
        found = aggregates.interquartile_mean(own), aggregates.mean(own)
        found += (aggregates.improvement(own, other),)
        held.append([x.low <= truth <= x.high for x, truth in zip(found, truths, strict=True)])
    assert np.mean(held, 0).min() > 0.9, np.mean(held, 0)


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_they_hold_it_on_the_benchmarks_stored_results(seeds, monkeypatch):
    """Each method's stored seeds stand for all that it might give."""
    monkeypatch.setattr(aggregates, "_RESAMPLES", 250)
    suite, rng, held = load_suite(), np.random.default_rng(seeds), []
    for result in (x for track in suite.tracks for x in stored_results(suite, track)):
        every = np.array(result.scores(suite))
        truths = stats.trim_mean(every.repeat(4), 0.25), every.mean()
        for _ in range(100):
            own = [rng.choice(task, seeds) for task in every]
            found = aggregates.interquartile_mean(own), aggregates.mean(own)
            held.append([x.low <= truth <= x.high for x, truth in zip(found, truths, strict=True)])
    iqm, mean = np.mean(held, 0)
    assert 0.93 <= iqm <= 0.975 and 0.92 <= mean <= 0.975, (iqm, mean)


def test_seeds_beyond_a_quartile_widen_the_iqms_interval_but_a_wild_one_does_not_swamp_it():
    def width(best):
        _, low, high = aggregates.interquartile_mean([[0] * 3, [0.3] * 3, [0.7] * 3, [1, 1, best]])
        return high - low

    assert width(1) < 1e-9 < width(1.05) < width(1e3) == width(1e6) < 1


def test_runs_that_all_go_one_way_leave_the_chance_uncertain():
    """If 1 run in 10 lost, 29 wins in a row would be seen 4.7% of the time, and 28 in 5.2%."""
    for runs, ruled_out in ((28, False), (29, True)):
        chance = aggregates.improvement([[1] * runs], [[0] * runs])
        assert (chance.mean, chance.high, chance.low > 0.9) == (1, 1, ruled_out)
    split = aggregates.improvement([[1, 1, 1], [0, 0, 0]], [[0, 0, 0], [1, 1, 1]])
    assert split.low < 0.4 < split.mean < 0.6 < split.high


@pytest.mark.parametrize(("tasks", "seeds"), [(1, 3), (6, 5)])
def test_the_chance_of_a_clear_winner_that_seldom_fails_is_held(tasks, seeds, monkeypatch):
    monkeypatch.setattr(aggregates, "_RESAMPLES", 100)
    rng, truth = np.random.default_rng(0), 0.95
    draws = (1.0 * (rng.random((tasks, seeds)) < truth) for _ in range(100))
    found = [aggregates.improvement(own, np.full((tasks, seeds), 0.5)) for own in draws]
    assert np.mean([x.low <= truth <= x.high for x in found]) > 0.9
