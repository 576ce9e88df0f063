"""The teams of a folder of runs that played every task, with their scores on one scale."""

from collections import Counter
from collections.abc import Sequence

from marl_comm.analysis.compare import tables
from marl_comm.analysis.compare.results import RANDOM, SCRIPTED, Entry, TaskResults
from marl_comm.analysis.compare.standings import Standings
from marl_comm.analysis.output.pages import plain
from marl_comm.baselines.runs import naming

SCALE = "0 is random play, 1 the script"


def standings_of(groups: Sequence[TaskResults]) -> Standings | None:
    """None unless there is something to set side by side: two tasks, or two teams."""
    usable = [(results, ends) for results in groups if (ends := _ends(results))]
    named = [_named(results) for results, _ in usable]
    scores = {
        name: [
            ((teams[name].by_seed(results.metric) - zero) / (one - zero)).tolist()
            for teams, (results, (zero, one)) in zip(named, usable, strict=True)
        ]
        for name in (named[0] if named else ())
        if all(name in teams for teams in named)
    }
    enough = len(scores) * len(usable) > 1
    return Standings(scores, [results.title for results, _ in usable]) if enough else None


def as_markdown(standings: Standings, groups: Sequence[TaskResults]) -> str:
    """A section for results.md."""
    blocks = [
        "## Over all tasks",
        "A score is 0 for random play and 1 for the script; or, where no script beats random play, "
        "for the best trained team. Intervals are over seeds. A team beats another where a rank "
        "test within tasks finds it, at 5% over all pairs together.",
        tables.markdown(standings.ranking("")[1:]),
    ]
    if len(standings.order) > 1:
        blocks.append(tables.markdown(standings.pairs("")[1:]))
    teams = dict.fromkeys(name for results in groups for name in _named(results))
    if absent := [name for name in teams if name not in standings.scores]:
        blocks.append(f"Left out, for lack of runs on some task: {plain('; '.join(absent))}.")
    if unscaled := [results.title for results in groups if results.title not in standings.tasks]:
        blocks.append(f"Left out, as nobody beat random play: {plain('; '.join(unscaled))}.")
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


def _named(results: TaskResults) -> dict[str, Entry]:
    """By labels without what a preset sets for each task, unless that is all that parts two."""
    sets = [entry.runs for entry in results.trained if entry.runs]
    aids = {name for own in sets for name in own.identity.aids}
    brief = naming.label_sets(sets, {"steps", naming.BITS, *naming.SIZES, *aids})
    counts = Counter(brief)
    pairs = zip(brief, results.trained, strict=True)
    return {label if counts[label] == 1 else entry.label: entry for label, entry in pairs}
