import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.analysis.protocol.information import (
    cluster,
    cross_table,
    edit_distances,
    entropy,
    from_other_episodes,
    mutual_information,
    project,
    topographic_similarity,
)

quick = settings(derandomize=True, deadline=None, max_examples=50)


def test_a_binary_symmetric_channel_carries_its_capacity():
    assert entropy(np.array([2, 1, 1, 0])) == 1.5
    assert mutual_information(np.array([[89, 11], [11, 89]])) == pytest.approx(0.5, abs=1e-3)
    assert mutual_information(np.outer([0.1, 0.2, 0.7], [0.3, 0.7])) == 0


@quick
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6)), min_size=1))
def test_information_is_symmetric_and_within_either_entropy(pairs):
    table = cross_table(*np.array(pairs).T)
    bits = mutual_information(table)
    assert table.sum() == len(pairs)
    assert bits == pytest.approx(mutual_information(table.T))
    assert 0 <= bits <= min(entropy(table.sum(0)), entropy(table.sum(1))) + 1e-9


@quick
@given(st.lists(st.integers(1, 6), min_size=1, max_size=12))
def test_the_shuffle_pairs_the_same_step_of_other_episodes(lengths):
    episode = np.repeat(np.arange(len(lengths)), lengths)
    step = np.concatenate([np.arange(length) for length in lengths])
    partner = from_other_episodes(episode, step, np.random.default_rng(0))
    assert sorted(partner) == list(range(len(step)))
    assert np.array_equal(step[partner], step)
    assert np.array_equal(episode[partner] != episode, np.bincount(step)[step] > 1)


def test_the_shuffle_keeps_an_episodes_partner():
    episode, step = np.divmod(np.arange(50), 5)
    partner = from_other_episodes(episode, step, np.random.default_rng(0))
    assert np.ptp(episode[partner].reshape(10, 5), axis=1).max() == 0


def test_clusters_and_projections_find_planted_groups():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=600)
    points = np.eye(5)[group] + rng.normal(0, 0.01, (600, 5))
    table = cross_table(group, cluster(points, 8, rng))
    assert table.shape[1] <= 8
    assert mutual_information(table) == pytest.approx(entropy(np.bincount(group)))
    flat, share = project(points)
    assert share > 0.99
    apart = flat[group == 0].mean(0) - flat[group == 1].mean(0)
    assert np.hypot(*apart) == pytest.approx(2**0.5, abs=0.01)


def test_topographic_similarity_of_known_codes():
    meanings = np.stack(np.divmod(np.arange(25), 5), axis=1)
    rng = np.random.default_rng(0)
    renamed = rng.permutation(5)[meanings[:, ::-1]]
    assert topographic_similarity(meanings, renamed) == pytest.approx(1)
    assert topographic_similarity(meanings, np.eye(5)[meanings].reshape(25, 10)) == pytest.approx(1)
    arbitrary = [topographic_similarity(meanings, rng.permutation(meanings)) for _ in range(30)]
    assert np.mean(arbitrary) == pytest.approx(0, abs=0.03)
    assert topographic_similarity(meanings, np.arange(25)[:, None]) is None


def test_edit_distance_counts_a_shift_as_two_where_hammings_counts_every_word():
    words = np.array([[1, 2, 3, 4], [2, 3, 4, 5], [1, 2, 4, 4], [0, 0, 0, 0]])
    assert edit_distances(words).tolist() == [2, 1, 4, 3, 4, 4]
    meanings = np.array([[0, 0, 0], [0, 1, 1], [0, 0, 1], [2, 2, 2]])
    by_edits = topographic_similarity(meanings, words, edits=True)
    assert by_edits == pytest.approx(
        scipy.stats.spearmanr([2, 1, 3, 1, 3, 3], [2, 1, 4, 3, 4, 4])[0]
    )
    assert by_edits != pytest.approx(topographic_similarity(meanings, words))
