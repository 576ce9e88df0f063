"""The scores of one group: each trained team's, and those of the teams that need no training."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from marl_comm.analysis import bootstrap
from marl_comm.analysis.runsets import RunGroup, RunSet
from marl_comm.analysis.stats import Estimate, mean_interval
from marl_comm.baselines.config.environment import EnvConfig, is_foreign
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.core.batch import BatchEnv
from marl_comm.core.channel import Channel
from marl_comm.core.episodes import MOST_WORLDS, play_episodes
from marl_comm.core.errors import unknown
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.core.worlds import Team
from marl_comm.envs import make_task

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

    def best(self, talking: bool) -> Entry | None:
        """Among trained teams. Less is better where the script scores less than chance does."""
        marks = {name: entry.score(self.metric).mean for name, entry in self.references.items()}
        sign = -1 if marks.get(SCRIPTED, np.inf) < marks[RANDOM] else 1
        rivals = [entry for entry in self.trained if entry.channel.on == talking]
        return max(rivals, key=lambda entry: sign * entry.by_seed(self.metric).mean(), default=None)

    def curves(self, entry: Entry) -> tuple[np.ndarray, np.ndarray] | None:
        """Steps, and the metric in training at each as [step, seed]. None if it was not logged."""
        assert entry.runs is not None
        mixed = len(entry.runs.plan.env.tasks) > 1
        column = f"{self.metric}/{self.task}" if mixed else self.metric
        logs = []
        for folder in entry.runs.folders.values():
            rows = read_csv(folder.metrics) if folder.metrics.exists() else []
            points = [
                (row["steps"], row[column]) for row in rows if {"steps", column} <= row.keys()
            ]
            if not points:
                return None
            logs.append(np.array(points).T)
        first, last = max(x[0] for x, _ in logs), min(x[-1] for x, _ in logs)
        steps = np.linspace(first, max(first, last), _CURVE_POINTS)
        return steps, np.stack([np.interp(steps, x, y) for x, y in logs], axis=-1)


def choose_metric(group: RunGroup, metric: str | None, trust: Collection[str]) -> str:
    """`metric`, or the task's own, if the group can be scored by it."""
    if is_foreign(task := group.env.task) and task not in trust:
        raise ValueError(f"scoring would import {task}; if you trust that, pass it as --trust")
    spec = group.env.spec()
    if metric not in (None, *spec.metrics):
        raise ValueError(unknown(f"metric of {task}", metric, spec.metrics))
    return metric or spec.headline


def score_group(group: RunGroup, metric: str, episodes: int, seed: int) -> TaskResults:
    """Every team plays the same fresh episodes, from true starts."""
    env, ceiling = group.env, None
    log.info("Scoring %s", group.title)
    if not is_foreign(env.task):
        task = make_task(env.task, **env.options)
        env = replace(env, channel=task.channel)
        ceiling = task.silent_ceiling if metric == task.headline else None
    trained = [_score_runs(runs, env.task, episodes, seed) for runs in group.sets]
    references = _references(env, episodes, seed)
    return TaskResults(group.title, env.task, metric, trained, references, ceiling)


def _score_runs(runs: RunSet, task: str, episodes: int, seed: int) -> Entry:
    from marl_comm.baselines import load_policy

    policies = [load_policy(runs.folders[n].path, trust=task) for n in sorted(runs.folders)]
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
