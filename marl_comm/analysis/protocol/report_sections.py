"""What a protocol report holds, in order: texts, figures and tables, in no format yet."""

from collections.abc import Mapping
from typing import Any

from marl_comm.analysis.output.blocks import Blocks, Picture, Table, Text
from marl_comm.analysis.protocol import figures as charts
from marl_comm.analysis.protocol.findings import is_of_log, ranked_speakers, structure_of
from marl_comm.analysis.protocol.meaning import CLUSTERS, OWN_MOVE, SHUFFLES
from marl_comm.core.chart_look import metric_label

Data = Mapping[str, Any]

_SHOWN_FACTS = 8
_INFORMATION = {
    "bits": "Bits told",
    "shuffled": "Shuffled, mean",
    "shuffled_max": "Shuffled, highest",
    "listener_knew": "Listener knew",
    "adds": "Message adds",
    "entropy": "Bits to know",
}


def sections(report: Data) -> Blocks:
    """All that follows the findings."""
    every = (_scores, _splits, _faults, _traffic, _meanings, _influence)
    for section in (_logged_scores, _traffic, _meanings) if is_of_log(report) else every:
        yield from section(report)


def _scores(report: Data) -> Blocks:
    yield Text("h2", "Does talk matter?")
    yield Text(
        "note",
        "Muted, every message is lost. Swapped, each is replaced by the one that the same agent "
        "sends in another episode, so that listeners hear the usual kind of message about the "
        "wrong world. Ranges are 95% intervals over episodes.",
    )
    yield Picture("scores", "The score when messages are changed", charts.scores(report))
    yield _score_table("scores", report["scores"])


def _logged_scores(report: Data) -> Blocks:
    yield Text("h2", "How did it go?")
    yield Text(
        "note",
        "Ranges are 95% intervals over episodes. A log cannot be played again muted, so this "
        "report says what the messages go with, and not whether they matter.",
    )
    yield _score_table("scores", {"as played": report["scores"]["intact"]})


def _splits(report: Data) -> Blocks:
    if splits := report.get("splits"):
        yield Text("h2", "Does it generalise?")
        yield Text("note", "The gap is the score on the training split less that on the held-out.")
        ways = {"training": splits["train"], "held out": splits["test"], "gap": splits["gap"]}
        yield _score_table("splits", ways)


def _score_table(name: str, ways: Data) -> Table:
    metrics = next(iter(ways.values()))
    rows = [[metric_label(m), *(_span(scores[m]) for scores in ways.values())] for m in metrics]
    return Table(name, ["", *ways], rows)


def _faults(report: Data) -> Blocks:
    yield Text("h2", "How much can go wrong?")
    yield Text(
        "note", "The same team, not retrained, with one fault of its channel set to each level."
    )
    yield Picture("faults", "The score against each fault of the channel", charts.faults(report))


def _traffic(report: Data) -> Blocks:
    sent = {name: s["sent"] for name, s in ranked_speakers(report).items() if "sent" in s}
    if not sent:
        return
    yield Text("h2", "How much is sent?")
    yield Text(
        "note",
        "The bits used are the entropy of a speaker's exact messages, with silence as one of them: "
        "what an ideal code would take for each chance to speak. A repeated message counts again. "
        "Where many messages occur only once, as real numbers do, counting gives only a floor (≥).",
    )
    header = ["Speaker", "Distinct messages", "Bits on the wire", "Bits used"]
    header += ["Messages an episode", "Bits an episode"]
    rows = [
        [
            name,
            f"{found['distinct']:,}",
            f"{found['channel_bits']:.2f}",
            "≥ " * found["at_least"] + f"{found['bits']:.2f}",
            f"{found['messages_per_episode']:.2f}",
            "≥ " * found["at_least"] + f"{found['bits_per_episode']:.2f}",
        ]
        for name, found in sent.items()
    ]
    if all("crowded_out" in found for found in sent.values()):
        header.append("Crowded out")
        for row, found in zip(rows, sent.values(), strict=True):
            row.append(f"{found['crowded_out']:.0%}")
    yield Table("sent", header, rows)


def _meanings(report: Data) -> Blocks:
    yield Text("h2", "What do the messages mean?")
    yield Text(
        "note",
        "Mutual information between a message and each of the task's hidden facts, and with the "
        "speaker's move in the same step. The control pairs each situation with a message from "
        f"the same step of another episode, {SHUFFLES} times. Vectors are first sorted into at "
        f"most {CLUSTERS} clusters. {_coverage(report)}",
    )
    if any("adds" in row for s in report["speakers"].values() for row in s["information"]):
        yield Text(
            "note",
            "A message can tell of a fact only because it echoes the listener. What the listener "
            "knew is what a linear probe reads from its views and its own messages so far. What "
            "the message adds is how much better the fact is then predicted, in episodes that the "
            "probe has not met. A listener that has acted on a message knows its content from then "
            "on, so repeating it adds less.",
        )
    if not report["speakers"]:
        yield Text("p", "Nobody could speak in time to be heard.")
    for name, speaker in ranked_speakers(report).items():
        yield Text("h3", name)
        yield from _speaker(name, speaker)


def _speaker(name: str, speaker: Data) -> Blocks:
    sorted_into = "The clusters of its messages" if "projection" in speaker else "Its messages"
    yield Text(
        "p",
        f"Speaks in {speaker['speaks']:.0%} of {speaker['samples']:,} chances. {sorted_into}, "
        f"counting silence as one, have an entropy of {speaker['entropy']:.2f} bits.",
    )
    if not speaker["speaks"]:
        return
    projection = speaker.get("projection")
    chart = charts.vectors(projection) if projection else charts.words(speaker)
    yield Picture(f"messages-{name}", f"The messages of {name} by situation", chart)
    if projection:
        yield Text("note", f"The two components hold {projection['variance']:.0%} of the variance.")
    else:
        yield from _notice_of_cuts(speaker)
    ranked = enumerate(speaker["information"])
    rows = [row for rank, row in ranked if rank < _SHOWN_FACTS or row["about"] == OWN_MOVE]
    told = f"information-{name}"
    yield Picture(told, f"What the messages of {name} tell", charts.information(rows))
    keys = [key for key in _INFORMATION if any(key in row for row in rows)]
    yield Table(
        told,
        ["About", *(_INFORMATION[key] for key in keys)],
        [[row["about"], *(f"{row[k]:.3f}" if k in row else "" for k in keys)] for row in rows],
    )
    if hidden := len(speaker["information"]) - len(rows):
        yield Text("note", f"{hidden} more facts, which are told less, are in the JSON.")
    yield from _structure(name, speaker)


def _notice_of_cuts(speaker: Data) -> Blocks:
    rows, columns = charts.shown_part(speaker)
    situations = len(speaker.get("table", {}).get("situations", ()))
    sizes = (len(rows), situations, "situations"), (len(columns), len(speaker["usage"]), "messages")
    if cuts := [
        f"{shown} of the {total:,} {noun}" for shown, total, noun in sizes if shown < total
    ]:
        yield Text(
            "note",
            f"The picture shows the commonest {' and '.join(cuts)}. The JSON holds them all.",
        )


def _structure(name: str, speaker: Data) -> Blocks:
    if found := structure_of(speaker):
        values = ["undefined" if value is None else f"{value:z.3f}" for value in found.values()]
        header = ["Speaker", *(key.replace("topographic", "Topographic") for key in found)]
        yield Table(f"structure-{name}", header, [[name, *values]])
        yield Text(
            "note",
            "Each is about 0 for an arbitrary code. Topographic similarity is 1 where alike "
            "meanings have alike messages, and undefined where all messages, or all meanings, are "
            "equally far apart."
            + " posdis is 1 where each position tells of one attribute alone, and bosdis where "
            "each symbol does, wherever it stands." * ("posdis" in found),
        )


def _influence(report: Data) -> Blocks:
    yield Text("h2", "Do the listeners listen?")
    yield Text(
        "note",
        "Causal influence (Lowe et al., 2019). A listener keeps its view and memory, and is given "
        "the inboxes that it has in other episodes. This is the mutual information between that "
        "inbox and its next move: 0 for a listener that ignores messages. With rounds, it is given "
        "all the inboxes of one move. A message that is only "
        f"remembered, and acted on later, does not count. {_coverage(report)}",
    )
    if not (listeners := report["listeners"]):
        yield Text("p", "Nobody heard anything before its episode ended.")
        return
    yield Picture("influence", "Causal influence through the episode", charts.influence(listeners))
    yield Table(
        "influence",
        ["Listener", "Mean, bits", "In its highest step, bits"],
        [[n, f"{f['bits']:.3f}", f"{max(f['bits_by_step']):.3f}"] for n, f in listeners.items()],
    )


def _coverage(report: Data) -> str:
    studied, agents = len(report["studied"]), report["agents"]
    return f"{studied} of the {agents:,} agents are studied." * (studied < agents)


def _span(score: Data) -> str:
    if score["low"] is None:  # of one episode
        return f"{score['mean']:z.3f}"
    return f"{score['mean']:z.3f} ({score['low']:z.3f} to {score['high']:z.3f})"
