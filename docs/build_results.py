"""Writes the tables of results.md and the README, from scores.csv.

The scores come from benchmarks/scores.py. Run it with no arguments.
"""

import csv
import statistics
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from marl_comm.analysis.aggregates import interquartile_mean
from marl_comm.analysis.output.pages import recorded_scores, with_tables

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs/results.md")
SCORES = ROOT / "docs/scores.csv"
WITH_ROUNDS = ("learner", "steady")  # the studies that may have them
SOLVED = {"signal": 0.99, "hallway": 0.9, "junction_hard": 0.95}  # in the study steady
SMALL = {  # the scale of the study learner: from a silent team to the script
    "describe-v0": (0.002, 1.0),
    "reference-v0": (-16.4, -7.7),
    "geo_guide-v0": (0.25, 1.0),
    "geo_exchange-v0": (0.111, 1.0),
    "hidden_reward-v0": (16.4, 22.7),
    "junction_easy-v0": (0.277, 1.0),
}
HEADLINE = ("geo_guide", "hidden_reward", "junction_easy")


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
    def rounds(self) -> int:
        return int(self["rounds"])

    @property
    def channel(self) -> str:
        """With its faults, and whatever else is not as by default."""
        return ", ".join(filter(None, [self["channel"], self["rules"]]))

    @property
    def aids(self) -> str:
        return f"`{self['aids']}`" if self["aids"] else ""

    def aided(self, score: str) -> str:
        """For a table that has no column of training aids."""
        return f"{score} with {self.aids}" if self.aids else score

    @property
    def steps(self) -> str:
        return f"{int(self['steps']) / 1e6:g}M"

    @property
    def seeds(self) -> str:
        seeds = sorted(int(row["seed"]) for row in self.rows)
        return "-".join(map(str, sorted({seeds[0], seeds[-1]})))

    @property
    def place(self) -> int:
        """Its task's, in the task list."""
        return list(recorded_scores()).index(f"{self['task']}-v0")

    def value(self, column: str = "score") -> float:
        return statistics.mean(float(row[column]) for row in self.rows)

    def merit(self, score: float) -> float:
        """The score, with the sign that makes more better."""
        return -score if self["metric"] == "length" else score

    def mean(self, column: str = "score") -> str:
        return self.number(self.value(column)) if self[column] else ""

    def score(self) -> str:
        """The mean, with the lowest and highest seed's."""
        scores = [float(row["score"]) for row in self.rows]
        if len(scores) == 1:
            return f"{self.mean()} (one seed)"
        return f"**{self.mean()}** ({self.number(min(scores))} to {self.number(max(scores))})"

    def silent_script(self) -> float:
        return recorded_scores()[f"{self['task']}-v0"]["silent"][self["metric"]][0]

    def number(self, value: float, like: float = 0.0) -> str:
        return f"{value:z.{3 if max(abs(value), abs(like)) < 3 else 1}f}"


def teams(study: str) -> list[Team]:
    """A study's, in the order of the task list. Results with rounds stand apart from others."""
    grouped = defaultdict(list)
    with SCORES.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["study"] == study:
                grouped[row["run"].rpartition("-")[0], row["task"]].append(row)
    for (name, _), rows in grouped.items():
        if len({row["settings"] for row in rows}) > 1:
            raise SystemExit(f"{name} has old and new seeds; run benchmarks/scores.py {study}")
        if int(rows[0]["rounds"]) and study not in WITH_ROUNDS:
            raise SystemExit(f"{name} has rounds; move it from {study} to one of {WITH_ROUNDS}")
    return sorted(map(Team, grouped.values()), key=lambda team: team.place)


def by_task(study: str, silent: bool) -> dict[str, Team]:
    return {team["task"]: team for team in teams(study) if team.silent == silent}


def with_presets() -> dict[str, Team]:
    """Each task's talking team or, if it has none, its silent one."""
    talking = by_task("tasks", silent=False)
    return {team["task"]: talking.get(team["task"], team) for team in teams("tasks")}


def _task(team: Team) -> str:
    return f"`{team['task']}`, {team['metric']}"


def best_silent(team: Team) -> tuple[float, str]:
    """The best score without talk on the team's task, and whose it is.

    A trained team counts by its median seed, so that one that failed adds nothing to talk's worth.
    """
    trained = by_task("tasks", silent=True).get(team["task"])
    script = team.silent_script()
    if trained is None:
        return script, "script"
    median = statistics.median(float(row["score"]) for row in trained.rows)
    rivals = (median, trained.aided("trained")), (script, "script")
    return max(rivals, key=lambda rival: team.merit(rival[0]))


def best_talking(task: str) -> Team:
    """The task's team with a preset or that without, whichever is better."""
    found = (by_task(study, silent=False).get(task) for study in ("tasks", "bare"))
    return max(filter(None, found), key=lambda team: team.merit(team.value()))


def _worth(task: str) -> list[str]:
    """The cells of the best silent team, and of its gap to the best talking one."""
    best = best_talking(task)
    silent, whose = best_silent(best)
    gap = best.number(best.merit(best.value() - silent), like=silent)
    return [f"{best.number(silent)} ({whose})", f"**{gap}**"]


def headline() -> Iterator[list[str]]:
    yield ["Task", "With its preset", "In words, no preset", "Best silent team", "Talk is worth"]
    preset, bare = by_task("tasks", silent=False), by_task("bare", silent=False)
    for task in HEADLINE:
        means = (teams[task].aided(teams[task].mean()) for teams in (preset, bare))
        yield [_task(preset[task]), *means, *_worth(task)]


def tasks() -> Iterator[list[str]]:
    yield ["Task", "Channel", "Steps", "Score", "Muted", "Best silent team", "Talk is worth"]
    for task, team in with_presets().items():
        scores = [team.aided(team.score()), team.mean("muted")]
        worth = ["", ""] if team.silent else _worth(task)
        yield [_task(team), team.channel, team.steps, *scores, *worth]


def vision() -> Iterator[list[str]]:
    yield ["Task", "Talking", "Muted", "Trained silent"]
    silent = by_task("vision", silent=True)
    for task, team in by_task("vision", silent=False).items():
        yield [_task(team), team.aided(team.score()), team.mean("muted"), silent[task].score()]


def share_of_worth(team: Team) -> float:
    """Where its score lies between the best silent team's and the best talking team's."""
    silent = best_silent(team)[0]
    if team.merit(team.value()) <= team.merit(silent):
        return 0.0
    return (team.value() - silent) / (best_talking(team["task"]).value() - silent)


def bare() -> Iterator[list[str]]:
    yield ["Task", "Steps", "Score", "Share"]
    for team in (every := teams("bare")):
        yield [_task(team), team.steps, team.score(), f"{share_of_worth(team):.2f}"]
    yield ["Mean", "", "", f"**{statistics.mean(map(share_of_worth, every)):.2f}**"]


def published() -> Iterator[list[str]]:
    yield ["Task", "Ours", "Published, second-hand"]
    figures = tomllib.loads((ROOT / "benchmarks/sweeps/published.toml").read_text("utf-8"))
    for task, figure in figures.items():
        team = with_presets()[task]
        yield [_task(team), team.aided(team.score()), figure]


def a3c3() -> Iterator[list[str]]:
    yield ["Change", "Return"]
    for team in teams("studies"):
        change = team["run"].rpartition("-")[0].partition("a3c3-")[2].replace(",", " ")
        yield [f"`{change}`" if change else "None", team.aided(team.score())]


def bits() -> Iterator[list[str]]:
    channels = {"off": "Silent", "1 number": "1 bit"}
    channels |= {f"{count} numbers": f"{count} bits" for count in (2, 4, 8)}
    yield ["Task", *channels.values()]
    found = {(team["task"], team["channel"]): team for team in teams("bits")}
    for task, team in by_task("bits", silent=True).items():
        row = (found[task, channel] for channel in channels)
        yield [_task(team), *(one.aided(one.score()) for one in row)]


def learner() -> Iterator[list[str]]:
    """A row for each track, on the scale of `SMALL`: each task's mean, and the IQM of all runs."""
    rows = defaultdict(dict)
    yield ["Track", "Seeds", "IQM", *(f"`{task.rpartition('-v')[0]}`" for task in SMALL)]
    for team in teams("learner"):
        track, task = team["run"].partition("/")[0], f"{team['task']}-v0"
        zero, one = SMALL[task]
        rows[track][task] = [(float(x["score"]) - zero) / (one - zero) for x in team.rows]
    whole = {name: [row[task] for task in SMALL] for name, row in rows.items()}
    iqms = {name: interquartile_mean(scores) for name, scores in whole.items()}
    for name in sorted(whole, key=lambda name: -iqms[name][0]):
        iqm, low, high = iqms[name]
        interval = "" if low is None else f" ({low:z.2f} to {high:z.2f})"
        means = (f"{statistics.mean(scores):z.2f}" for scores in whole[name])
        yield [name, str(min(map(len, whole[name]))), f"**{iqm:z.2f}**{interval}", *means]


def steady() -> Iterator[list[str]]:
    yield ["Task", "Channel", "Rounds", "Steps", "Seeds", "Score", "Seeds that solve it"]
    for team in teams("steady"):
        least = SOLVED[team["task"]]
        solved = sum(float(row["score"]) >= least for row in team.rows)
        how = [team.channel, team["rounds"], team.steps, team.seeds]
        yield [_task(team), *how, team.score(), f"{solved} of {len(team.rows)}, to {least}"]


def battles() -> Iterator[list[str]]:
    """The default scenario is in the study `tasks`, where it has no preset."""
    yield ["Scenario", "Channel", "Steps", "Seeds", "Wins"]
    usual = [("2s3z", team) for team in teams("tasks") if team["task"] == "battle"]
    others = [(team["run"].partition("/")[0], team) for team in teams("battles")]
    for scenario, team in (*usual, *others):
        yield [f"`{scenario}`", team.channel, team.steps, team.seeds, team.score()]


TABLES: dict[str, Callable[[], Iterator[list[str]]]] = {
    "headline": headline,
    "learner": learner,
    "steady": steady,
    "battles": battles,
    "tasks": tasks,
    "bits": bits,
    "bare": bare,
    "published": published,
    "vision": vision,
    "a3c3": a3c3,
}


def texts() -> dict[Path, str]:
    """What each page should hold."""
    return {page: with_tables(page.read_text("utf-8"), TABLES) for page in PAGES}


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text, encoding="utf-8")
