"""The teams of a folder of runs that played every task, with their scores on one scale."""

from collections.abc import Sequence
from typing import NamedTuple

from marl_comm.analysis.compare import tables
from marl_comm.analysis.compare.matching import match_methods
from marl_comm.analysis.compare.results import RANDOM, SCRIPTED, TaskResults
from marl_comm.analysis.compare.standings import Standings
from marl_comm.analysis.output.pages import plain

SCALE = "0 is random play, 1 the script"


class Overall(NamedTuple):
    """What can be said over all tasks."""

    standings: Standings | None  # None without two tasks or two teams to set side by side
    left_out: dict[str, list[str]]  # tasks and teams, by the reason


def overall(groups: Sequence[TaskResults]) -> Overall:
    """Each task and team is either in the standings, or named with the reason why not."""
    contested = [results for results in groups if results.one_of_several]
    scaled = [(results, _ends(results)) for results in groups if not results.one_of_several]
    usable = [(results, ends) for results, ends in scaled if ends]
    methods = match_methods(
        [(results.task, [x.runs for x in results.trained if x.runs]) for results, _ in usable]
    )
    scores = {
        label: [
            ((results.trained[index].by_seed(results.metric) - zero) / (one - zero)).tolist()
            for index, (results, (zero, one)) in zip(indices, usable, strict=True)
        ]
        for label, indices in methods.items()
    }
    unmatched = [
        f"{entry.label} on {results.title}"
        for place, (results, _) in enumerate(usable)
        for index, entry in enumerate(results.trained)
        if all(indices[place] != index for indices in methods.values())
    ]
    left_out = {
        "for lack of runs on some task": unmatched,
        "as nobody beat random play": [results.title for results, ends in scaled if not ends],
        "as opposing teams learned together": list(dict.fromkeys(x.title for x in contested)),
    }
    titles = [results.title for results, _ in usable]
    standings = Standings(scores, titles) if len(scores) * len(usable) > 1 else None
    return Overall(standings, {reason: names for reason, names in left_out.items() if names})


def as_markdown(found: Overall) -> str:
    """A section for results.md."""
    blocks = ["## Over all tasks"]
    if standings := found.standings:
        blocks += [
            "A score is 0 for random play and 1 for the script; or, where no script beats random "
            "play, for the best trained team. Intervals are over seeds. A team beats another where "
            "a rank test within tasks finds it, at 5% over all pairs together.",
            tables.markdown(standings.ranking("")[1:]),
        ]
        blocks += [tables.markdown(standings.pairs("")[1:])] * (len(standings.order) > 1)
    else:
        blocks.append("There are no statistics, since too little is left to compare.")
    blocks += [f"Left out, {why}: {plain('; '.join(x))}." for why, x in found.left_out.items()]
    return "\n" + "\n\n".join(blocks) + "\n"


def _ends(results: TaskResults) -> tuple[float, float] | None:
    """The metric at a score of 0, and of 1."""
    metric, sign = results.metric, results.direction()
    zero = results.references[RANDOM].score(metric).mean
    script = [results.references[SCRIPTED]] if SCRIPTED in results.references else []
    for entries in (script, results.trained):
        if (lead := max((sign * (e.score(metric).mean - zero) for e in entries), default=0)) > 0:
            return zero, zero + sign * lead
    return None
