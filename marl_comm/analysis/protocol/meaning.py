"""What one agent's messages mean: their use, and what they tell of hidden facts and its move."""

from functools import partial
from typing import Any

import numpy as np

from marl_comm.analysis.protocol import information
from marl_comm.analysis.protocol.corpus import Corpus
from marl_comm.analysis.protocol.knowledge import ListenerProbe
from marl_comm.baselines.runs.naming import message_bits
from marl_comm.core.channel import Channel

OWN_MOVE = "own move"
ATTRIBUTE = "attribute"  # facts whose names begin so are the parts of one meaning
SHUFFLES = 20
CLUSTERS = 32

_MOST_KINDS = 1024  # of message, or of a fact's value; rarer ones are counted as one kind
_MOST_MEANINGS = 2000  # for topographic similarity, which compares every pair
_RARE = 0.05  # of messages that occur only once; past this, their entropy is only a floor
_PROJECTED = 1500


def describe(corpus: Corpus, channel: Channel, rng: np.random.Generator) -> dict[str, Any]:
    """One speaker's part of a report, as plain data."""
    spoke = corpus.message > 0
    said = _kinds_of_message(corpus, rng)
    counts = np.bincount(said)
    found: dict[str, Any] = {
        "samples": len(said),
        "speaks": float(spoke.mean()),
        "entropy": float(information.entropy(counts)),
        "sent": _sent(corpus, channel),
        "information": _information(corpus, said, rng),
    }
    found |= (
        {"call": corpus.call, "exchange": corpus.call < channel.rounds} if channel.rounds else {}
    )
    found |= {"to": corpus.to} if corpus.to else {}
    topic = _topic(corpus, found["information"])
    if channel.symbols:
        found["usage"] = _usage(corpus, channel)
        if topic:
            found["table"] = _word_table(corpus, topic, channel)
    elif spoke.any():
        found["projection"] = _projection(corpus, topic, rng)
    if attributes := [v for name, v in corpus.facts.items() if name.startswith(ATTRIBUTE)]:
        meanings = np.stack(attributes, 1)
        found |= _topography(corpus, meanings, channel, rng)
        if channel.symbols and spoke.any():
            words = np.array([channel.words(message) for message in corpus.message[spoke].tolist()])
            found["posdis"] = information.positional_disentanglement(meanings[spoke], words)
            found["bosdis"] = information.bag_of_symbols_disentanglement(meanings[spoke], words)
            # Counting overstates the runner-up's information, the more so the fewer the samples.
            found["posdis_perfect"] = information.positional_disentanglement(meanings, meanings)
    return found


def _sent(corpus: Corpus, channel: Channel) -> dict[str, Any]:
    """The entropy of the exact messages: what an ideal code for them, one by one, would take."""
    counts = np.bincount(information.renumber(np.column_stack([corpus.message, corpus.vector])))
    bits, chances = float(information.entropy(counts)), len(corpus.message)
    crowded_out = float(corpus.sent[corpus.crowded].sum() / max(1, corpus.sent.sum()))
    return {
        "channel_bits": message_bits(channel),
        "bits": bits,
        "at_least": bool((counts == 1).sum() > _RARE * chances),
        "distinct": len(counts) - int((corpus.message == 0).any()),
        "messages_per_episode": float(corpus.sent.sum() / corpus.episodes),
        "bits_per_episode": bits * chances * corpus.addresses / corpus.episodes,
    } | ({"crowded_out": crowded_out} if channel.capacity else {})


def _kinds(values: np.ndarray) -> np.ndarray:
    """Whole numbers renumbered from 0, the most frequent first."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(np.argsort(-counts, kind="stable"))[which], _MOST_KINDS)


def _kinds_of_message(corpus: Corpus, rng: np.random.Generator) -> np.ndarray:
    spoke, numbers = corpus.message > 0, corpus.message.copy()
    if corpus.vector.size and spoke.any():
        numbers[spoke] += information.cluster(corpus.vector[spoke], CLUSTERS, rng)
    return _kinds(numbers)


def _information(
    corpus: Corpus, said: np.ndarray, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """For each fact and for the speaker's move, the most telling first."""
    move = corpus.move if corpus.move.ndim == 1 else information.cluster(corpus.move, CLUSTERS, rng)
    shuffled = [
        said[information.from_other_episodes(corpus.episode, corpus.step, rng)]
        for _ in range(SHUFFLES)
    ]
    probe = ListenerProbe(corpus.knowledge, corpus.episode[corpus.probed])
    rows: list[dict[str, Any]] = []
    for name, values in (*corpus.facts.items(), (OWN_MOVE, move)):
        kinds = _kinds(values)
        bits, *control = (
            float(information.mutual_information(information.cross_table(messages, kinds)))
            for messages in (said, *shuffled)
        )
        rows.append(
            {
                "about": name,
                "bits": bits,
                "shuffled": float(np.mean(control)),
                "shuffled_max": max(control),
                "entropy": float(information.entropy(np.bincount(kinds))),
            }
        )
        if name in corpus.facts and probe.usable:
            knew, adds = probe.split(kinds[corpus.probed], said[corpus.probed])
            rows[-1] |= {"listener_knew": min(knew, rows[-1]["entropy"]), "adds": adds}
    return sorted(rows, key=lambda row: row["shuffled"] - row["bits"])


def _topic(corpus: Corpus, rows: list[dict[str, Any]]) -> str | None:
    """The hidden fact that the messages tell most about; failing any, the speaker's move."""
    if corpus.facts:
        return next(row["about"] for row in rows if row["about"] in corpus.facts)
    return OWN_MOVE if corpus.move.ndim == 1 else None


def _spell(message: int, channel: Channel) -> str:
    return " ".join(map(str, channel.words(int(message)))) or "silence"


def _usage(corpus: Corpus, channel: Channel) -> dict[str, float]:
    messages, counts = np.unique(corpus.message, return_counts=True)
    shares = (counts / counts.sum()).tolist()
    return {_spell(m, channel): share for m, share in zip(messages, shares, strict=True)}


def _word_table(corpus: Corpus, topic: str, channel: Channel) -> dict[str, Any]:
    situations, rows = np.unique(corpus.facts.get(topic, corpus.move), return_inverse=True)
    messages, columns = np.unique(corpus.message, return_inverse=True)
    counts = information.cross_table(rows, columns)
    return {
        "about": topic,
        "situations": situations.astype(int).tolist(),
        "messages": [_spell(message, channel) for message in messages],
        "counts": counts.sum(1).tolist(),  # [situation]
        "shares": (counts / counts.sum(1, keepdims=True)).round(6).tolist(),  # [situation, message]
    }


def _projection(corpus: Corpus, topic: str | None, rng: np.random.Generator) -> dict[str, Any]:
    chosen = rng.permutation(np.flatnonzero(corpus.message))[:_PROJECTED]
    points, share = information.project(corpus.vector[chosen])
    values = corpus.facts.get(topic, corpus.move)[chosen] if topic else np.zeros(len(chosen))
    return {
        "about": topic,
        "variance": share,
        "points": points.round(3).tolist(),
        "situations": values.astype(int).tolist(),
    }


def _topography(
    corpus: Corpus, meanings: np.ndarray, channel: Channel, rng: np.random.Generator
) -> dict[str, float | None]:
    """Between each meaning and its usual message: the mean vector, or the commonest words."""
    distinct, which = np.unique(meanings, axis=0, return_inverse=True)
    chosen = np.arange(len(distinct))
    if len(chosen) > _MOST_MEANINGS:
        chosen = rng.choice(chosen, _MOST_MEANINGS, replace=False)
    groups = [np.flatnonzero(which == meaning) for meaning in chosen]
    if channel.vector:
        usual = [corpus.vector[group].mean(0) for group in groups]
    else:
        tallies = (np.unique(corpus.message[group], return_counts=True) for group in groups)
        modes = (int(messages[counts.argmax()]) for messages, counts in tallies)
        usual = [np.array(channel.words(mode) or (0,) * channel.length) for mode in modes]
    similarity = partial(information.topographic_similarity, distinct[chosen], np.array(usual))
    by_edits = {"topographic_similarity_edit": similarity(edits=True)} if channel.symbols else {}
    return {"topographic_similarity": similarity()} | by_edits
