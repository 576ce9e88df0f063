"""The main results of a protocol report, a sentence each, with what changes the score first.

A report of the first release lacks the later keys, and gets the sentences that it can support.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from marl_comm.analysis.protocol.meaning import OWN_MOVE
from marl_comm.core.chart_look import metric_label

Data = Mapping[str, Any]

_LEAST_BITS = 0.01  # above the control, to be worth a sentence
_LEAST_NEWS = 0.05  # bits; the probe's own error is about this
_FAIR_POSDIS = 0.95


def findings(report: Data) -> list[str]:
    """The main results."""
    metric, lines = report["metric"], [_of_scores(report)]
    for name, speaker in ranked_speakers(report).items():
        lines.append(" ".join(_of_speaker(name, speaker, speaker.get("metric", metric))))
        if structure := _structure(speaker):
            lines.append(f"The structure of {name}'s messages: {structure}.{_few_samples(speaker)}")
    if splits := report.get("splits"):
        train, test, gap = (splits[part][metric]["mean"] for part in ("train", "test", "gap"))
        lines.append(
            f"{metric_label(metric).capitalize()} is {train:.3f} on the training split and "
            f"{test:.3f} on the held-out one, a gap of {gap:z.3f}."
        )
    if report["listeners"]:
        each = (
            f"{found['bits']:.2f} bits on {name}" for name, found in report["listeners"].items()
        )
        lines.append(f"Causal influence of what is heard on the next move: {', '.join(each)}.")
    return lines


def is_of_log(report: Data) -> bool:
    """Whether it is of logged episodes, which allow no intervention."""
    return "left_unfinished" in report


def _of_scores(report: Data) -> str:
    label, scores = metric_label(report["metric"]).capitalize(), report["scores"]
    intact = scores["intact"][report["metric"]]
    if is_of_log(report):
        left = report["left_unfinished"]
        return (
            f"{label}: {intact['mean']:.3f}. Episodes played to the end: {report['episodes']:,}."
            + f" Left unfinished, and not counted: {left:,}." * bool(left)
        )
    muted, swapped = (scores[way][report["metric"]] for way in ("muted", "swapped"))
    alike = all(s["low"] <= intact["high"] and intact["low"] <= s["high"] for s in (muted, swapped))
    return (
        f"{label}: {intact['mean']:.3f} with messages intact, {muted['mean']:.3f} muted, and "
        f"{swapped['mean']:.3f} swapped in from other episodes."
        + " The intervals overlap, so this does not show that talk matters."
        * alike
    )


def ranked_speakers(report: Data) -> dict[str, Data]:
    """By how much swapping their messages changes the score, where it is seen to.

    One that speaks in several calls of a move, or to several roles, has an entry for each.
    """

    def effect(name: str) -> float:
        speaker = report["speakers"][name]
        change = speaker.get("change", {}).get(speaker.get("metric", report["metric"]))
        return abs(change["mean"]) if change and _is_clear(change) else 0.0

    ranked = sorted(report["speakers"], key=effect, reverse=True)
    found: dict[str, Data] = {}
    for name in ranked:
        parts = [speaker := report["speakers"][name], *speaker.get("others", ())]
        found |= {name + _which(part, parts): part for part in parts}
    return found


def _which(part: Data, parts: Sequence[Data]) -> str:
    """What tells one of a speaker's corpora from its others."""
    words = []
    if len({other.get("call") for other in parts}) > 1:
        words.append(f"round {part['call'] + 1}" if part["exchange"] else "with the move")
    if len({other.get("to") for other in parts}) > 1:
        words.append(f"to {part['to']}")
    return f" ({', '.join(words)})" * bool(words)


def structure_of(speaker: Data) -> dict[str, float | None]:
    """The measures of structure that it has, by their names in full."""
    distance = "Hamming" if "usage" in speaker else "Euclidean"
    names = {
        "topographic_similarity": f"topographic similarity by {distance} distance",
        "topographic_similarity_edit": "topographic similarity by edit distance",
        "posdis": "posdis",
        "bosdis": "bosdis",
    }
    return {name: speaker[key] for key, name in names.items() if key in speaker}


def _is_clear(change: Data) -> bool:
    return bool(change["low"] > 0 or change["high"] < 0)


def _of_speaker(name: str, speaker: Data, metric: str) -> Iterator[str]:
    if not speaker["speaks"]:
        yield f"{name} never speaks."
        return
    subject = f"{name}'s messages"
    if change := speaker.get("change", {}).get(metric):
        label = metric_label(metric)
        swapped = (
            f"all of {name.rpartition(' (')[0]}'s messages" if "others" in speaker else subject
        )
        if _is_clear(change):
            yield f"Swapping {swapped} changes {label} by {change['mean']:+.3f}."
        else:
            yield f"Swapping {swapped} makes no clear change to {label}."
        subject = subject if "others" in speaker else "They"
    yield f"{subject} {_what_they_tell(speaker)}."
    if crowded := speaker.get("sent", {}).get("crowded_out"):
        yield f"{crowded:.0%} of them are crowded out."
    if "usage" in speaker and speaker.get("sent", {}).get("at_least"):
        yield "Many occur only once, so these counts are rough; more episodes would fix that."


def _few_samples(speaker: Data) -> str:
    perfect = speaker.get("posdis_perfect")
    if perfect is None or perfect >= _FAIR_POSDIS:
        return ""
    return f" On these few samples, a word for each attribute would have posdis {perfect:.2f}."


def _what_they_tell(speaker: Data) -> str:
    rows = [r for r in speaker["information"] if r["bits"] > r["shuffled_max"] + _LEAST_BITS]
    if not rows:
        return "tell no more than shuffled ones about anything measured"
    news = [row for row in rows if row.get("adds", 0) >= _LEAST_NEWS]
    row = max(news, key=lambda row: row["adds"], default=None)
    row = row or min(rows, key=lambda row: row["about"] == OWN_MOVE)
    of_all = f'of the {row["entropy"]:.2f} bits of "{row["about"]}"'
    if "adds" in row and not news:
        return (
            f'add nothing measurable to what the listener knew: they go with "{row["about"]}", '
            f"but it already had {row['listener_knew']:.2f} of its {row['entropy']:.2f} bits"
        )
    told = f"tell {row['bits']:.2f} {of_all} (shuffled: {row['shuffled']:.2f})"
    return told + (f", and add {row['adds']:.2f} to what the listener knew" if news else "")


def _structure(speaker: Data) -> str:
    found = structure_of(speaker).items()
    return ", ".join(f"{name} {value:z.2f}" for name, value in found if value is not None)
