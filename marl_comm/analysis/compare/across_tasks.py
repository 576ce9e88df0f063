"""The teams of a folder of runs that played every task: their order, and any named verdicts."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from marl_comm.analysis.compare import tables, verdict_report
from marl_comm.analysis.compare.matching import find_team, match_methods
from marl_comm.analysis.compare.results import Entry, TaskResults, choose_metrics
from marl_comm.analysis.compare.runsets import RunGroup
from marl_comm.analysis.compare.standings import Standings
from marl_comm.analysis.compare.task_scores import TaskScores, scale_of
from marl_comm.analysis.compare.verdicts import Pair, Verdicts
from marl_comm.analysis.output.blocks import Block, Table, Text
from marl_comm.analysis.output.pages import plain
from marl_comm.analysis.stats import mean_interval
from marl_comm.baselines.runs.identity import RunSet
from marl_comm.core.support.wording import keyword

SCALE = "0 is random play, 1 the script"


class Overall(NamedTuple):
    """What can be said over all tasks."""

    standings: Standings | None  # None without two tasks or two teams to set side by side
    left_out: dict[str, list[str]]  # tasks and teams, by the reason
    verdicts: Verdicts | None = None  # if rivals were named


def check_rivals(
    groups: Sequence[RunGroup], metric: str | None, against: Collection[str], out: Path
) -> None:
    """Refuse, before any scoring, rivals that `overall` would not find or could not report."""
    if against:
        usable = [group for group in groups if len(choose_metrics(group, metric)) == 1]
        _pairs(_matched([(x.env.task, list(x.sets.values())) for x in usable]), against)
        verdict_report.read_earlier(out)


def overall(groups: Sequence[TaskResults], against: Collection[str] = ()) -> Overall:
    """Each task and team is either in the standings, or named with the reason why not."""
    usable = [results for results in groups if not results.one_of_several]
    teams = _matched([(x.task, [team.runs for team in x.trained if team.runs]) for x in usable])
    tasks, unmatched = [], []
    for place, results in enumerate(usable):
        labels = {id(sets[place]): label for label, sets in teams.items()}
        entries = {labels[id(x.runs)]: x for x in results.trained if id(x.runs) in labels}
        tasks.append(_task_scores(results, {label: entries[label] for label in teams}))
        others = (x.label for x in results.trained if id(x.runs) not in labels)
        unmatched += [f"{label} on {results.title}" for label in others]
    contested = dict.fromkeys(results.title for results in groups if results.one_of_several)
    left_out = {
        "for lack of runs on some task": unmatched,
        "as opposing teams learned together": list(contested),
    }
    scores = {label: [t.scale.score(t.scores[label]).tolist() for t in tasks] for label in teams}
    luck, names = {label: _luck(tasks, label) for label in teams}, [task.name for task in tasks]
    standings = Standings(scores, names, luck=luck) if len(teams) * len(tasks) > 1 else None
    verdicts = Verdicts(tasks, _pairs(teams, against)) if against else None
    return Overall(standings, {why: names for why, names in left_out.items() if names}, verdicts)


def as_markdown(found: Overall) -> str:
    """The last sections of results.md."""
    blocks = ["## Over all tasks"]
    if standings := found.standings:
        blocks += [
            "A score is 0 for random play and 1 for the script. Where no script beats random play, "
            "it runs from random play, or the worst run, to the best run. Intervals are over "
            "seeds and episodes.",
            tables.markdown(standings.ranking("")[1:]),
        ]
    else:
        blocks.append("There are no statistics, since too little is left to compare.")
    blocks += [f"Left out, {why}: {plain('; '.join(x))}." for why, x in found.left_out.items()]
    if found.verdicts:
        blocks += _in_markdown(verdict_report.blocks(found.verdicts))
        blocks += ["## Findings", *map(plain, verdict_report.findings(found.verdicts))]
    elif standings and len(standings.order) > 1:
        blocks.append(f"For verdicts, name the team to beat with `{keyword('against')}`.")
    return "\n" + "\n\n".join(blocks) + "\n"


def report(verdicts: Verdicts, episodes: int, seed: int, out: Path) -> dict[Path, bytes]:
    """The page and the results.json, as `compare` writes them."""
    metrics = sorted({task.metric for task in verdicts.tasks})
    data = verdict_report.as_data(verdicts, {"metrics": metrics})
    about = f"Every team and seed played the same {episodes:,} episodes, from seed {seed}."
    return verdict_report.files(verdicts, data, about, out)


def _in_markdown(blocks: Iterable[Block]) -> list[str]:
    return [
        {"h2": "## ", "h3": "### "}.get(block.kind, "") + plain(block.text)
        if isinstance(block, Text)
        else tables.markdown(block[1:])
        for block in blocks
        if isinstance(block, Text | Table)
    ]


def _matched(tasks: Sequence[tuple[str, Sequence[RunSet]]]) -> dict[str, list[RunSet]]:
    return {
        label: [sets[index] for (_, sets), index in zip(tasks, indices, strict=True)]
        for label, indices in match_methods(tasks).items()
    }


def _pairs(teams: Mapping[str, Sequence[RunSet]], against: Collection[str]) -> list[Pair]:
    if len(teams) < 2:
        raise ValueError(
            "a verdict needs two teams that have runs on every task, and no task on which opposing "
            "teams learned together; name the folders of fewer tasks"
        )
    rivals = list(dict.fromkeys(find_team(name, teams) for name in against))
    if not (others := [label for label in teams if label not in rivals]):
        raise ValueError(f"every team is a rival; leave one out of {keyword('against')}")
    return [(label, rival) for label in others for rival in rivals]


def _luck(tasks: Sequence[TaskScores], label: str) -> float:
    """Half the interval of a team's mean score, over the episodes that all its seeds played."""
    each = [(mean_interval(task.episodes[label].mean(0)), task.unit) for task in tasks]
    reaches = [((x.high or 0) - (x.low or 0)) / 2 / unit for x, unit in each]
    return math.hypot(*reaches) / len(tasks)


def _task_scores(results: TaskResults, entries: Mapping[str, Entry]) -> TaskScores:
    metric = results.metric
    scale = scale_of(results, (x for team in results.trained for x in team.by_seed(metric)))
    scores, muted = (
        {label: team.by_seed(metric, mute).tolist() for label, team in entries.items()}
        for mute in (False, True)
    )
    episodes = {label: team.episodes(metric) for label, team in entries.items()}
    return TaskScores(results.title, metric, scale, scores, muted, episodes=episodes)
