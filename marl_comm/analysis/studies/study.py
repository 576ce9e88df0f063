"""What a study returns, and what the studies share."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from matplotlib.figure import Figure

from marl_comm.analysis.compare import tables
from marl_comm.analysis.output.charts import LATEX, PICTURES, Style
from marl_comm.analysis.output.latex import as_latex
from marl_comm.analysis.output.paths import kind_of, output_file
from marl_comm.baselines.runs.finding import UNREADABLE, unfinished_note
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.identity import identify, read_runs, weights_digest
from marl_comm.baselines.runs.naming import label_runs, title_of
from marl_comm.baselines.runs.teams import Location
from marl_comm.core.support.csv_files import encode_csv
from marl_comm.core.support.errors import unknown
from marl_comm.core.support.files import is_marked, write_bytes
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines import Policy

    Runs = Iterable[Policy | Path | str] | Policy | Path | str

_OUR_HEADERS = re.compile(
    rb"task,team,value,seeds,|who,rest,metric,mean,|teacher,metric,own,|team,fault,level,"
)


@dataclass(frozen=True, repr=False)
class Study:
    """A study's result. It prints as its table, and shows in Jupyter as its figure."""

    rows: list[dict[str, Any]]  # the numbers, as plain data
    table: tables.Table
    note: str  # how to read them
    draw: Callable[[Figure, Style], None]
    size: tuple[float, float]  # inches

    def save(
        self,
        out: Path | str,
        *,
        size: Sequence[float] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Path:
        """Write the figure to a .png, .pdf or .svg; the table to a .tex; or the rows to a .csv."""
        out = check_study_path(out)
        return write_bytes(out, self.encode(kind_of(out), size=size, labels=labels))

    def encode(
        self,
        kind: str,
        *,
        size: Sequence[float] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> bytes:
        """What `save` writes to a file with this ending."""
        style = Style(size, labels)
        if kind == LATEX:
            return as_latex(self.table, style)
        if kind in PICTURES:
            picture = self._render(style, kind)
            style.warn_of_unused()
            return picture
        return encode_csv([self.rows[0], *(row.values() for row in self.rows)], digits=6)

    def __repr__(self) -> str:
        return f"{tables.markdown(self.table)}\n\n{self.note}"

    def _repr_png_(self) -> str:
        return base64.b64encode(self._render(Style(), "png")).decode()

    def _render(self, style: Style, kind: str) -> bytes:
        return style.render(lambda figure: self.draw(figure, style), self.size, [kind])[kind]


def check_study_path(out: Path | str) -> Path:
    """`out`, if a study can be saved under that name."""
    return output_file(out, (*PICTURES, LATEX, "csv"), "a study", _is_a_study)


def _is_a_study(data: bytes) -> bool:
    return is_marked(data) or bool(_OUR_HEADERS.match(data))


class Member(NamedTuple):
    """One team of a study."""

    policy: Policy
    label: str  # its name, with whatever else a reader must know of it beside the others


def load_teams(runs: Runs, trust: Collection[str] | str) -> dict[str, Member]:
    """Teams of one task, by the shortest ends of their names that tell them apart.

    A folder that is no run stands for the finished runs below it.
    """
    from marl_comm.baselines import Policy, load_policy

    teams: dict[str, Policy] = {}
    for run in [runs] if isinstance(runs, Policy | Path | str) else runs:
        if isinstance(run, Policy):
            name = str(run.folder) + _tag(run)
            while name in teams:
                name += "'"
            teams[name] = run
            continue
        path = Path(run).expanduser()
        holds_runs = path.is_dir() and not (path / "run.json").exists()
        for one in [x.folder.path for x in read_runs(path, trust)] if holds_runs else [path]:
            teams[str(one)] = load_policy(one, trust=trust)
    if any(len(team.plan.env.tasks) > 1 for team in teams.values()):
        raise ValueError("this study takes runs of one task, not of a mix")
    titles = {title_of(team.plan.env.without_aids()): name for name, team in teams.items()}
    if len(titles) > 1:
        (first, this), (second, other), *_ = titles.items()
        raise ValueError(f"{this} plays {first} and {other} plays {second}; name runs of one task")
    levels = zip(*(Path(name).parts[:-1] for name in teams), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    names = [Path(*Path(name).parts[shared:]).as_posix() for name in teams]
    details = _details(list(teams.values()))
    return {
        name: Member(team, f"{name} ({own})" if own else name)
        for name, team, own in zip(names, teams.values(), details, strict=True)
    }


def _details(teams: Sequence[Policy]) -> list[str]:
    """Each team's label, less a plain name that all share."""
    runs = [identify(team.plan) for team in teams]
    labels = label_runs(runs)
    plain = len(set(labels)) == 1 and labels[0] == runs[0].plan.algo
    return [
        ", ".join(filter(None, [label * (not plain), unfinished_note(RunFolder(team.folder))]))
        for label, team in zip(labels, teams, strict=True)
    ]


def _tag(team: Policy) -> str:
    """What follows its run's name: nothing, @STEPS or @best, or else a digest of its weights."""
    folder = RunFolder(team.folder)
    own = weights_digest(team.plan, {n: w.cpu() for n, w in team.net.state_dict().items()})
    kept = {f"@{steps}": folder.snapshot(steps) for steps in folder.snapshots()}
    for tag, file in {"": folder.policy, **kept, "@best": folder.best}.items():
        with suppress(*UNREADABLE):
            if weights_digest(team.plan, Location(folder, file).weights()) == own:
                return tag
    return f"@{own[:6]}"


def choose(spec: Spec, who: str | None, metric: str | None) -> tuple[str, str]:
    """An agent or role that leaves somebody over, by default the first, and a metric."""
    if who is None:
        who = spec.roles[0] if len(set(spec.roles)) > 1 else spec.agents[0]
    if who not in (*spec.roles, *spec.agents):
        raise ValueError(unknown("agent or role", who, dict.fromkeys(spec.roles + spec.agents)))
    if all(who in names for names in zip(spec.agents, spec.roles, strict=True)):
        raise ValueError(f"{who} is the whole team of {spec.name}; name a part of one")
    if metric not in (None, *spec.metrics):
        raise ValueError(unknown(f"metric of {spec.name}", metric, spec.metrics))
    return who, metric or spec.headline
