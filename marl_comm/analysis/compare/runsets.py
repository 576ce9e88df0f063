"""Runs sorted for comparison: by task, and then into the seeds of each team."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.runs.identity import RunSet, into_sets, read_runs
from marl_comm.baselines.runs.naming import label_sets, title_of


@dataclass
class RunGroup:
    """The teams whose scores compare: one task, with the same options and time limit."""

    title: str
    env: EnvConfig  # from normal starts
    sets: dict[str, RunSet]  # by label


def group_runs(
    folders: Iterable[Path | str] | Path | str, trust: Collection[str] | str = ()
) -> list[RunGroup]:
    """The finished runs in or below `folders`. A run on several tasks enters the group of each."""
    envs: dict[str, EnvConfig] = {}
    sets: dict[str, list[RunSet]] = {}
    for seeds in into_sets(read_runs(folders, trust)):
        whole = seeds.identity.plan.env
        for env in (whole.only(task).without_aids() for task in whole.tasks):
            envs.setdefault(title := title_of(env), env)
            sets.setdefault(title, []).append(seeds)
    return [RunGroup(title, envs[title], _labelled(sets[title])) for title in sorted(sets)]


def in_order(label: str) -> list[str | float]:
    """A key that sorts text by its letters, and the numbers in it by their size."""
    parts = re.split(r"(\d+\.?\d*(?:e-?\d+)?)", label)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def _labelled(sets: list[RunSet]) -> dict[str, RunSet]:
    pairs = zip(label_sets(sets), sets, strict=True)
    named: dict[str, RunSet] = {}
    for label, seeds in sorted(pairs, key=lambda pair: in_order(pair[0])):
        # Values of different types, such as 1 and "1", can be spelt alike.
        named[f"{label}, in {seeds.runs[0].folder.path}" if label in named else label] = seeds
    return named
