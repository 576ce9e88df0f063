"""Measures of a protocol, as pure functions of arrays. Information is in bits."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

_LLOYD_ROUNDS = 10


def entropy(weights: np.ndarray) -> np.ndarray:
    """Of the distributions along the last axis, which need not add up to 1."""
    total = weights.sum(-1, keepdims=True)
    shares = weights / np.where(total > 0, total, 1)
    return 0.0 - (shares * np.log2(np.where(shares > 0, shares, 1))).sum(-1)


def cross_table(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """How often each pair occurs, for two arrays of small whole numbers from 0."""
    shape = (int(rows.max()) + 1, int(columns.max()) + 1)
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)


def mutual_information(joint: np.ndarray) -> np.ndarray:
    """Between the last two axes of counts or probabilities."""
    both = entropy(joint.reshape(*joint.shape[:-2], -1))
    bits = entropy(joint.sum(-1)) + entropy(joint.sum(-2)) - both
    return np.where(bits > 1e-9, bits, 0.0)  # independence is exactly 0, whatever the rounding


def from_other_episodes(
    episode: np.ndarray, step: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each sample, the index of one from the same step of another episode.

    This is the shuffle for a control. An episode keeps one partner while both last, so that the
    control repeats itself within an episode as the real samples do, and whatever follows from
    the clock alone is left in it. Shuffling single samples would make chance look like meaning.
    """
    rank = rng.permutation(int(episode.max()) + 1)[episode]
    order = np.lexsort((rank, step))
    firsts = np.flatnonzero(np.diff(step[order], prepend=-1))
    following = np.arange(1, len(order) + 1)
    following[np.append(firsts[1:], len(order)) - 1] = firsts
    partner = np.empty_like(order)
    partner[order] = order[following]
    return partner


def cluster(points: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """A number for each row of `points`: its own if few rows differ, else its k-means cluster."""
    distinct, labels = np.unique(points, axis=0, return_inverse=True)
    if len(distinct) <= most:
        return labels.reshape(-1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # so there are fewer
        labels = kmeans2(points.astype(np.float64), most, _LLOYD_ROUNDS, minit="++", seed=rng)[1]
    return np.unique(labels, return_inverse=True)[1]


def project(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The first two principal components, [point, 2], and their share of the variance."""
    centred = np.pad(points - points.mean(0), [(0, 0), (0, max(0, 2 - points.shape[1]))])
    variances, axes = np.linalg.eigh(centred.T.astype(np.float64) @ centred)
    share = variances[-2:].sum() / variances.sum() if variances.sum() > 0 else 1.0
    return centred @ axes[:, [-1, -2]], float(share)


def topographic_similarity(
    meanings: np.ndarray, messages: np.ndarray, *, edits: bool = False
) -> float | None:
    """The rank correlation of distances between meanings with those between their messages.

    After Brighton and Kirby (2006). Both are [meaning, part]. Whole numbers are compared by
    Hamming's distance and reals by Euclid's; with `edits`, messages are compared by Levenshtein's,
    as EGG does by default. None where all distances of one kind are equal.
    """
    metric = "euclidean" if messages.dtype.kind == "f" else "hamming"
    spoken = edit_distances(messages) if edits else pdist(messages, metric).round(6)
    apart = pdist(meanings, "hamming"), spoken
    if any(len(np.unique(distances)) < 2 for distances in apart):
        return None
    return float(spearmanr(*apart).statistic)


def edit_distances(words: np.ndarray) -> np.ndarray:
    """Levenshtein's distance between each two rows of [message, position], in `pdist`'s order."""
    first, second = np.triu_indices(len(words), 1)
    length, theirs = words.shape[1], [column[second] for column in words.T.astype(np.uint16)]
    costs = [np.full(len(first), n, np.int8) for n in range(length + 1)]
    for done, column in enumerate(words.T.astype(np.uint16), 1):
        word, row = column[first], [np.full(len(first), done, np.int8)]
        for place, other in enumerate(theirs):
            by_gap = np.minimum(costs[place + 1], row[place]) + 1
            row.append(np.minimum(by_gap, costs[place] + (word != other)))
        costs = row
    return costs[-1]


def positional_disentanglement(attributes: np.ndarray, words: np.ndarray) -> float | None:
    """posdis: how far each position of [sample, position] tells of one attribute alone.

    After Chaabouni et al. (2020). For each position, the information with the attribute that it
    tells most about, less that with the runner-up, over its own entropy; then the mean over the
    positions that vary. None if none does, or if [sample, attribute] has only one attribute.
    """
    parts, gaps = [renumber(column) for column in attributes.T], []
    for column in map(renumber, words.T if len(parts) > 1 else ()):
        if (bits := entropy(np.bincount(column))) > 0:
            told = sorted(float(mutual_information(cross_table(column, part))) for part in parts)
            gaps.append((told[-1] - told[-2]) / bits)
    return float(np.mean(gaps)) if gaps else None


def bag_of_symbols_disentanglement(attributes: np.ndarray, words: np.ndarray) -> float | None:
    """bosdis: as posdis, but of how often each symbol occurs in a message, wherever it stands."""
    counts = [(words == symbol).sum(1, dtype=np.int8) for symbol in np.unique(words)]
    return positional_disentanglement(attributes, np.array(counts).T)


def renumber(values: np.ndarray) -> np.ndarray:
    """Each distinct value, or row, as a whole number from 0."""
    return np.unique(values, axis=0, return_inverse=True)[1].reshape(-1)
