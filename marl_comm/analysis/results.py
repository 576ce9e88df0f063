"""The scores of one group: each trained team's, and those of the teams that need no training."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from marl_comm.analysis import bootstrap
from marl_comm.analysis.runsets import RunGroup, RunSet
from marl_comm.analysis.stats import Estimate, mean_interval
from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.runs.finding import UNREADABLE, leave_out
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.core.batch import BatchEnv
from marl_comm.core.channel import Channel
from marl_comm.core.episodes import MOST_WORLDS, play_episodes
from marl_comm.core.errors import unknown, whole_number
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.core.worlds import Team

RANDOM, SCRIPTED, SILENT_SCRIPT = "random", "scripted", "scripted, silent"
_CURVE_POINTS = 100

Played = dict[str, np.ndarray]
"""Each metric as [episode]."""

log = logging.getLogger(__name__)


@dataclass
class Entry:
    """One team's episodes, for each of its seeds."""

    label: str
    channel: Channel
    played: list[Played]
    muted: list[Played] = field(default_factory=list)
    runs: RunSet | None = None  # if it was trained

    def by_seed(self, metric: str) -> np.ndarray:
        """Each seed's mean."""
        return _stacked(self.played, metric).mean(1)

    def score(self, metric: str, muted: bool = False) -> Estimate:
        """The mean over seeds. Its interval is over seeds and episodes, or one seed's episodes."""
        seeds = self.muted if muted else self.played
        if len(seeds) == 1:
            return mean_interval(seeds[0][metric])
        return bootstrap.estimate(_stacked(seeds, metric))

    def interquartile_mean(self, metric: str) -> Estimate | None:
        """None where there are too few seeds."""
        if len(self.played) < bootstrap.LEAST_FOR_IQM:
            return None
        return bootstrap.estimate(_stacked(self.played, metric), bootstrap.interquartile_mean)


@dataclass
class TaskResults:
    """A group, scored."""

    title: str
    task: str
    metric: str
    trained: list[Entry]
    references: dict[str, Entry]
    ceiling: float | None  # of the metric without talk, where proved
    lower_is_better: bool = False  # as the task states

    def best(self, talking: bool) -> Entry | None:
        """Among trained teams."""
        sign = self._direction()
        rivals = [entry for entry in self.trained if entry.channel.on == talking]
        return max(rivals, key=lambda entry: sign * entry.by_seed(self.metric).mean(), default=None)

    def _direction(self) -> int:
        """1 if more of the metric is better, else -1.

        Where the task does not say, the script shows it against chance, or else the return does.
        """
        marks = {name: entry.score(self.metric).mean for name, entry in self.references.items()}
        lead = marks.get(SCRIPTED, marks[RANDOM]) - marks[RANDOM]
        if not lead:
            seeds = [p for e in (*self.trained, *self.references.values()) for p in e.played]
            values, returns = (_stacked(seeds, name) for name in (self.metric, "return"))
            lead = ((values - values.mean()) * (returns - returns.mean())).mean()
        return -1 if self.lower_is_better or lead < 0 else 1

    def curves(self, entry: Entry) -> tuple[np.ndarray, np.ndarray] | None:
        """The `learning_curves` of a trained team."""
        assert entry.runs is not None
        mixed = len(entry.runs.plan.env.tasks) > 1
        column = f"{self.metric}/{self.task}" if mixed else self.metric
        return learning_curves(list(entry.runs.folders.values()), column)


def learning_curves(
    folders: Sequence[RunFolder], column: str
) -> tuple[np.ndarray, np.ndarray] | None:
    """Steps, and a logged figure at each as [step, run]. None if no run has logged it."""
    logs = []
    for folder in folders:
        try:
            rows = read_csv(folder.metrics) if folder.metrics.exists() else []
        except UNREADABLE as error:
            log.warning("Leaving out the curve of %s: %s", folder.path, error)
            continue
        if points := [(r["steps"], r[column]) for r in rows if {"steps", column} <= r.keys()]:
            logs.append(np.array(sorted(points)).T)
        elif folder.metrics.exists():
            log.warning("Leaving out the curve of %s, whose log has no %s", folder.path, column)
    if not logs:
        return None
    first, last = max(x[0] for x, _ in logs), min(x[-1] for x, _ in logs)
    steps = np.linspace(first, max(first, last), _CURVE_POINTS)
    return steps, np.stack([np.interp(steps, x, y) for x, y in logs], axis=-1)


def score_groups(
    groups: Sequence[RunGroup],
    metric: str | None,
    episodes: int,
    seed: int,
    trust: Collection[str],
) -> list[TaskResults]:
    """The groups that have a run that can be read, scored by `metric` or by each task's own."""
    whole_number("episodes", episodes, 2)
    whole_number("seed", seed, 0)
    trusted = [trust] if isinstance(trust, str) else trust
    metrics = [choose_metric(group, metric, trusted) for group in groups]
    scored = [score_group(*pair, episodes, seed) for pair in zip(groups, metrics, strict=True)]
    if not any(results.trained for results in scored):
        raise ValueError("no run can be read; restore their files, or train them again")
    return [results for results in scored if results.trained]


def choose_metric(group: RunGroup, metric: str | None, trust: Collection[str]) -> str:
    """`metric`, or the task's own, if the group can be scored by it."""
    if (task := group.env.task) == group.env.trust_name and task not in trust:
        raise ValueError(f"scoring would import {task}; if you trust that, pass it as --trust")
    spec = group.env.spec()
    if metric not in (None, *spec.metrics):
        raise ValueError(unknown(f"metric of {task}", metric, spec.metrics))
    return metric or spec.headline


def score_group(group: RunGroup, metric: str, episodes: int, seed: int) -> TaskResults:
    """Every team plays the same fresh episodes, from true starts."""
    env, ceiling = group.env, None
    log.info("Scoring %s", group.title)
    if task := env.make_task():
        env = replace(env, channel=task.channel)
        ceiling = task.silent_ceiling if metric == task.headline else None
    entries = (_score_runs(runs, env.task, episodes, seed) for runs in group.sets)
    trained, references = list(filter(None, entries)), _references(env, episodes, seed)
    lower = metric in env.spec().lower_is_better
    return TaskResults(group.title, env.task, metric, trained, references, ceiling, lower)


def _score_runs(runs: RunSet, task: str, episodes: int, seed: int) -> Entry | None:
    from marl_comm.baselines import load_policy

    policies, readable = [], {}
    for number, folder in sorted(runs.folders.items()):
        try:
            policies.append(load_policy(folder.path, trust=task))
            readable[number] = folder
        except UNREADABLE as error:
            leave_out(folder, error)
    if not policies:
        return None
    runs = replace(runs, folders=readable)
    if len(runs.plan.env.tasks) > 1:
        policies = [policy.on(task) for policy in policies]
    channel = policies[0].channel
    played = [policy.score(episodes, seed) for policy in policies]
    muted = [p.score(episodes, seed, channel=channel.muted()) for p in policies if channel.on]
    return Entry(runs.label, channel, played, muted, runs)


def _references(env: EnvConfig, episodes: int, seed: int) -> dict[str, Entry]:
    worlds = env.worlds(min(episodes, MOST_WORLDS), autoreset=False)
    teams: dict[str, Team] = {RANDOM: RandomTeam(seed)}
    if isinstance(worlds, BatchEnv) and hasattr(worlds.task, "script"):
        teams[SCRIPTED] = ScriptedTeam(worlds, seed)
        if env.channel.on:
            teams[SILENT_SCRIPT] = ScriptedTeam(worlds, seed, silent=True)
    return {
        name: Entry(
            name,
            Channel.off() if name == SILENT_SCRIPT else env.channel,
            [play_episodes(worlds, team, episodes, seed)],
        )
        for name, team in teams.items()
    }


def _stacked(seeds: list[Played], metric: str) -> np.ndarray:
    return np.array([played[metric] for played in seeds])
