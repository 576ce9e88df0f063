"""Writes the tables of docs/results.md and the README from docs/scores.csv.

Each table stands between a line `<!-- scores: NAME -->` and a line `<!-- end -->`. The scores come
from benchmarks/scores.py. Run it with no arguments.
"""

import csv
import re
import statistics
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from marl_comm.analysis.pages import recorded_scores, table
from marl_comm.baselines.config.catalog import baselines

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs/results.md")
MARKED = re.compile(r"(<!-- scores: (\w+) -->\n).*?(<!-- end -->)", re.S)
HEADLINE = ("geo_guide", "hidden_reward", "junction_easy")
COMPARED = HEADLINE  # the tasks on which every baseline is scored


@dataclass(frozen=True)
class Team:
    """The runs that differ only in their seed, as rows of scores.csv."""

    rows: list[dict[str, str]]

    def __getitem__(self, column: str) -> str:
        return self.rows[0][column]

    @property
    def silent(self) -> bool:
        return self["channel"] == "off"

    @property
    def steps(self) -> str:
        return f"{int(self['steps']) / 1e6:g}M"

    def mean(self, column: str = "score") -> str:
        if not self[column]:
            return ""
        return self.number(statistics.mean(float(row[column]) for row in self.rows))

    def score(self) -> str:
        """The mean, with the lowest and highest seed's."""
        scores = [float(row["score"]) for row in self.rows]
        if len(scores) == 1:
            return f"{self.mean()} (one seed)"
        return f"**{self.mean()}** ({self.number(min(scores))} to {self.number(max(scores))})"

    def reference(self, player: str) -> str:
        """The score of "random", "scripted" or "silent" play."""
        scores = recorded_scores()[f"{self['task']}-v0"].get(player)
        return self.number(scores[self["metric"]][0]) if scores else ""

    def number(self, value: float) -> str:
        return f"{value:.{3 if abs(value) < 3 else 1}f}"


def teams(study: str) -> list[Team]:
    """A study's, in the order of the task list."""
    grouped = defaultdict(list)
    with (ROOT / "docs/scores.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["study"] == study:
                grouped[row["run"].rpartition("-")[0], row["task"]].append(row)
    order = list(recorded_scores())
    return sorted(map(Team, grouped.values()), key=lambda team: order.index(f"{team['task']}-v0"))


def by_task(study: str, silent: bool) -> dict[str, Team]:
    return {team["task"]: team for team in teams(study) if team.silent == silent}


def with_presets() -> dict[str, Team]:
    """Each task's talking team or, if it has none, its silent one."""
    talking = by_task("tasks", silent=False)
    return {team["task"]: talking.get(team["task"], team) for team in teams("tasks")}


def _task(team: Team) -> str:
    return f"`{team['task']}`, {team['metric']}"


def _score(team: Team | None) -> str:
    return team.score() if team else ""


def headline() -> Iterator[list[str]]:
    yield ["Task", "In vectors", "In the task's words", "Trained silent", "Best silent script"]
    words, silent = by_task("words", silent=False), by_task("tasks", silent=True)
    for task in HEADLINE:
        team = with_presets()[task]
        others = words[task].mean(), silent[task].mean(), team.reference("silent")
        yield [_task(team), team.mean(), *others]


def tasks() -> Iterator[list[str]]:
    trained = ["Channel", "Curriculum", "Steps", "Trained", "The same, muted", "Trained silent"]
    yield ["Task", *trained, "Script", "Silent script", "Random"]
    silent = by_task("tasks", silent=True)
    for task, team in with_presets().items():
        share = team["curriculum"] if float(team["curriculum"]) else ""
        how = team["channel"], share, team.steps
        twin = "" if team.silent else _score(silent.get(task))
        references = map(team.reference, ("scripted", "silent", "random"))
        yield [_task(team), *how, team.score(), team.mean("muted"), twin, *references]


def words() -> Iterator[list[str]]:
    yield ["Task", "Words", "Steps", "Trained", "The same, muted", "With the preset's vectors"]
    for team in teams("words"):
        own = team["channel"], team.steps, team.score(), team.mean("muted")
        yield [_task(team), *own, with_presets()[team["task"]].mean()]


def bare() -> Iterator[list[str]]:
    yield ["Task", "Channel", "Defaults", "Preset", "Its steps", "Script", "Random"]
    for team in teams("bare"):
        tuned = with_presets()[team["task"]]
        scores = team.mean(), tuned.mean(), tuned.steps
        yield [_task(team), team["channel"], *scores, *map(team.reference, ("scripted", "random"))]


def every_baseline() -> Iterator[list[str]]:
    every = *with_presets().values(), *teams("baselines")
    found = {(team["algo"], team["task"]): team for team in every}
    yield ["Baseline", *(c for task in COMPARED for c in (_task(found["mappo", task]), "Steps"))]
    for algo in baselines():
        row = [found.get((algo, task)) for task in COMPARED]
        yield [f"`{algo}`", *(c for t in row for c in ((t.score(), t.steps) if t else ("", "")))]


def published() -> Iterator[list[str]]:
    yield ["Task", "Ours", "Published"]
    figures = tomllib.loads((ROOT / "benchmarks/sweeps/published.toml").read_text("utf-8"))
    for task, figure in figures.items():
        yield [_task(with_presets()[task]), with_presets()[task].mean(), figure]


def bits() -> Iterator[list[str]]:
    channels = {"off": "Silent", "1 number": "1 bit"}
    channels |= {f"{count} numbers": f"{count} bits" for count in (2, 4, 8)}
    yield ["Task", *channels.values()]
    found = {(team["task"], team["channel"]): team for team in teams("bits")}
    for task, team in by_task("bits", silent=True).items():
        yield [_task(team), *(found[task, channel].mean() for channel in channels)]


TABLES: dict[str, Callable[[], Iterator[list[str]]]] = {
    "headline": headline,
    "tasks": tasks,
    "words": words,
    "bits": bits,
    "bare": bare,
    "baselines": every_baseline,
    "published": published,
}


def texts() -> dict[Path, str]:
    """What each page should hold."""

    def filled(mark: re.Match[str]) -> str:
        header, *rows = TABLES[mark[2]]()
        return f"{mark[1]}{table(header, rows)}\n{mark[3]}"

    return {page: MARKED.sub(filled, page.read_text("utf-8")) for page in PAGES}


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text, encoding="utf-8")
