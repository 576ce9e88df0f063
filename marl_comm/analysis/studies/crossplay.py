"""Cross-play: does a language work with a partner that it did not grow up with?"""

from __future__ import annotations

import itertools
import logging
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from marl_comm.analysis.compare import tables
from marl_comm.analysis.output.charts import Style
from marl_comm.analysis.output.pages import describe_channel
from marl_comm.analysis.stats import mean_interval
from marl_comm.analysis.studies.members import load_teams
from marl_comm.analysis.studies.study import Study, choose
from marl_comm.baselines.runs.naming import spell
from marl_comm.core.channel import Channel
from marl_comm.core.chart_look import INK, metric_label
from marl_comm.core.play.episodes import EVAL_SEED, reported
from marl_comm.core.play.partners import seats_of
from marl_comm.core.play.sides import talking_seats
from marl_comm.core.support.errors import whole_number

if TYPE_CHECKING:
    from marl_comm.analysis.studies.members import Runs

_MOST_NUMBERED = 12  # runs whose cells have room for their scores
_LABEL_WIDTH = 40  # characters
_MANNER = ("rounds", "addressed", "topology")

log = logging.getLogger(__name__)


def cross_play(
    runs: Runs,
    *,
    who: str | None = None,
    metric: str | None = None,
    episodes: int = 1000,
    seed: int = EVAL_SEED,
    trust: Collection[str] = (),
) -> Study:
    """The score of every pairing of `runs`, with self-play on the diagonal.

    In each, `who`, an agent or a role, comes from one run and the rest of the team from another.
    By default it is the first role, or where all share one, the first agent.
    """
    whole_number("episodes", episodes, 2)
    members = load_teams(runs, trust)
    teams = {name: member.policy for name, member in members.items()}
    if len(teams) < 2:
        raise ValueError("cross-play needs two or more runs, such as several seeds of one team")
    env = next(iter(teams.values())).plan.env
    spec, (who, metric) = env.spec(), choose(env, who, metric)
    guests, talkers = set(seats_of(spec, who)), set(talking_seats(spec))
    kinds = {_protocol(team.channel): name for name, team in teams.items()}
    if len(kinds) > 1 and talkers & guests and talkers - guests:
        each = " and ".join(f"{kind} in {name}" for kind, name in list(kinds.items())[:2])
        raise ValueError(f"these teams cannot talk to each other: the channel is {each}")
    hosts = [agent for seat, agent in enumerate(spec.agents) if seat not in guests]

    rows = []
    for guest, host in itertools.product(teams, repeat=2):
        if host == guest:
            log.info("Scoring with the %s of %s", who, guest)
            played = teams[host].score(episodes, seed)
        elif len(kinds) > 1 and talkers <= guests:  # only the guests talk, so on their channel
            played = teams[guest].score(episodes, seed, partner=dict.fromkeys(hosts, teams[host]))
        else:
            played = teams[host].score(episodes, seed, partner={who: teams[guest]})
        score = mean_interval(reported(metric, played[metric]))
        rows.append({"who": guest, "rest": host, "metric": metric} | score._asdict())
        rows[-1] |= {"who_label": members[guest].label, "rest_label": members[host].label}

    means = np.array([row["mean"] for row in rows]).reshape(len(teams), -1)
    strangers = ~np.array([[a.grew_up_with(b) for b in members.values()] for a in members.values()])
    others = {role for role, agent in zip(spec.roles, spec.agents, strict=True) if who != agent}
    rest = (
        next(iter(others - {who})) if len(set(spec.roles)) == len(others | {who}) == 2 else "rest"
    )
    note = (
        f"{metric_label(metric).capitalize()} with the {who} of each row's run and the {rest} of "
        f"each column's, over {episodes:,} episodes from seed {seed}. Self-play: "
        f"{tables.number(means.diagonal().mean())}."
    )
    if strangers.any():
        note += f" Cross-play, between different runs: {tables.number(means[strangers].mean())}."
    labels = {name: member.label for name, member in members.items()}
    cells = [[x, *map(tables.number, row)] for x, row in zip(labels.values(), means, strict=True)]
    draw = partial(_draw, means, labels, (f"{who} from", f"{rest} from", metric_label(metric)))
    side = min(12, 2 + 0.55 * len(teams) + 0.06 * max(map(len, teams)))
    beside = 0.06 * min(_LABEL_WIDTH, max(len(x) - len(name) for name, x in labels.items()))
    return Study(rows, ([who, *teams], cells), note, draw, (side + 1 + beside, side))


def _protocol(channel: Channel) -> str:
    """What two teams must share to understand each other."""
    manner = {n: x for n, x in channel.changed().items() if n in _MANNER}
    return describe_channel(channel) + f" with {spell(manner)}" * bool(manner)


def _draw(
    means: np.ndarray, teams: Mapping[str, str], titles: Sequence[str], figure: Figure, text: Style
) -> None:
    axes, (down, across, metric) = figure.subplots(), map(text, titles)
    bounds = (0, 1) if means.min() >= 0 and means.max() <= 1 else (None, None)
    image = axes.imshow(means, cmap="Blues", vmin=bounds[0], vmax=bounds[1], aspect="auto")
    figure.colorbar(image, label=metric)
    for (row, column), mean in np.ndenumerate(means if len(means) <= _MOST_NUMBERED else []):
        colour = "white" if np.asarray(image.norm(mean)) > 0.6 else INK
        label = f"{mean:z.{2 if abs(mean) < 10 else 0}f}"
        weight = "bold" if row == column else "normal"
        axes.text(column, row, label, ha="center", va="center", color=colour, weight=weight)
    names = list(teams)
    labels = [text(name) for name in names]
    crowded = len(labels) * max(map(len, labels)) > 6 * figure.get_figwidth()
    axes.set_xticks(range(len(names)), labels, rotation=90 * crowded)
    width = min(_LABEL_WIDTH, int(6 * figure.get_figwidth()))
    rows = [text(name) + label.removeprefix(name) for name, label in teams.items()]
    axes.set_yticks(range(len(names)), [fill(row, width) for row in rows])
    axes.set(xlabel=across, ylabel=down)
    axes.grid(False)
