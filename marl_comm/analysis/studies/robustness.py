"""Several teams' scores against the faults of a channel, without retraining."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from marl_comm.analysis.compare import tables
from marl_comm.analysis.compare.results import Entry
from marl_comm.analysis.output.charts import Style, legend_below
from marl_comm.analysis.protocol.faults import FAULT_LABELS, FAULT_LEVELS, fault_fields, faults_of
from marl_comm.analysis.studies.members import into_seeds, load_teams
from marl_comm.analysis.studies.study import Study, choose_metric
from marl_comm.baselines.config.objective import learning_seats
from marl_comm.core.batch import BatchEnv
from marl_comm.core.chart_look import hue, metric_label, series
from marl_comm.core.play.episodes import EVAL_SEED, play_episodes
from marl_comm.core.play.sides import talking_seats
from marl_comm.core.teams import RandomTeam

if TYPE_CHECKING:
    from marl_comm.analysis.studies.members import Runs
    from marl_comm.baselines import Policy

RANGE = "radius"
_OF_THE_FURTHEST = (1.0, 0.5, 0.3, 0.15, 0.05)  # the ranges, as shares of the longest distance
_WORLDS = 64


def robustness(
    runs: Runs,
    *,
    metric: str | None = None,
    episodes: int = 1000,
    seed: int = EVAL_SEED,
    trust: Collection[str] = (),
) -> Study:
    """Teams of one task against loss, noise or flips, delay and, where agents have places, range.

    Each fault is set in turn, and a team keeps the others that it trained with. Runs that differ
    only in their seed make one line, but a snapshot, a best team or an unfinished run is no seed
    of a finished one. A silent team is level. The rest is as for `cross_play`.
    """
    teams = into_seeds(load_teams(runs, trust).values())
    policies = [seeds[0] for seeds in teams.values()]
    if not (talking := [policy for policy in policies if policy.channel.on]):
        raise ValueError("none of these teams has a channel; name at least one that talks")
    env = talking[0].plan.env
    speakers = set(talking_seats(env.spec()))
    learners = {seat for policy in talking for seat in learning_seats(policy.plan)}
    metric = choose_metric(env, sorted(speakers & learners or speakers), metric)
    met = {fault for policy in talking for fault in faults_of(policy.channel)}
    levels: dict[str, Sequence[float]] = {f: x for f, x in FAULT_LEVELS.items() if f in met}
    levels |= {RANGE: ranges} if (ranges := _ranges(talking[0], seed)) else {}

    rows, cells, scored = [], [], {}
    for name, seeds in teams.items():
        own = seeds[0].channel
        for fault in (f for f in levels if f in (*faults_of(own), RANGE) or not own.on):
            for level in levels[fault]:
                channel = own.replace(**fault_fields(fault, level)) if own.on else own
                if (name, channel) not in scored:
                    played = [policy.score(episodes, seed, channel=channel) for policy in seeds]
                    scored[name, channel] = Entry(name, channel, played).score(metric)
                score = scored[name, channel]
                where = {"team": name, "fault": fault, "level": level, "seeds": len(seeds)}
                rows.append(where | {"metric": metric} | score._asdict())
                cells.append([name, fault, f"{level:g}", str(len(seeds)), tables.span(score)])
    note = (
        f"Means of {episodes:,} episodes for each seed, from seed {seed}, with 95% intervals over "
        "seeds and episodes, or over episodes alone for one seed. No team was retrained."
    )
    header = ["Team", "Fault", "Level", "Seeds", metric.capitalize()]
    size = 0.6 + 2.7 * len(levels), 3.6
    return Study(rows, (header, cells), note, partial(_draw, rows, list(levels)), size)


def _ranges(policy: Policy, seed: int) -> list[float]:
    """From the longest distance between two agents in random play down; none without places."""
    worlds = policy.make_worlds(1 if policy.plan.env.trust_name else _WORLDS, autoreset=False)
    if not (isinstance(worlds, BatchEnv) and worlds.task.has_positions):
        return []
    places, playing, gaps = worlds.link.wires.position, worlds.last.active, [0.0]

    def measure() -> None:
        apart = np.linalg.norm(places - np.roll(places, 1, 1), axis=-1)
        gaps.append(float((apart * (playing & np.roll(playing, 1, 1))).max()))

    play_episodes(worlds, RandomTeam(seed), _WORLDS, seed, measure)
    usable = max(gaps) and RANGE not in worlds.task.refuses
    return [float(f"{share * max(gaps):.2g}") for share in _OF_THE_FURTHEST] if usable else []


def _draw(rows: list[dict[str, Any]], faults: list[str], figure: Figure, text: Style) -> None:
    teams, lines = list(dict.fromkeys(row["team"] for row in rows)), {}
    panels = figure.subplots(1, len(faults), sharey=True, squeeze=False)[0]
    for axes, fault in zip(panels, faults, strict=True):
        for index, team in enumerate(teams):
            if own := [row for row in rows if (row["team"], row["fault"]) == (team, fault)]:
                columns = ([row[key] for row in own] for key in ("level", "mean", "low", "high"))
                x, mean, low, high = (np.array(column, float) for column in columns)
                (lines[team],) = axes.plot(x, mean, **series(index))
                axes.fill_between(x, low, high, color=hue(index), alpha=0.15, lw=0)
        axes.set_xlabel(text(FAULT_LABELS[fault]))
        axes.xaxis.set_inverted(fault == RANGE)  # so that every panel gets worse to the right
    panels[0].set_ylabel(text(metric_label(rows[0]["metric"])))
    legend_below(figure, [lines[team] for team in teams], list(map(text, teams)))
