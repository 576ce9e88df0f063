"""Results as a tidy table: a row for each run, and a column for each setting and score."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from marl_comm.baselines.policy import Policy, load_policy
from marl_comm.baselines.runs.finding import UNREADABLE, leave_out
from marl_comm.baselines.runs.identity import File, RunSet, StoredRun, into_sets, read_runs
from marl_comm.baselines.runs.naming import label_sets, title_of
from marl_comm.core.play.episodes import EVAL_SEED, reported
from marl_comm.core.support.csv_files import save_csv
from marl_comm.core.support.errors import whole_number
from marl_comm.core.support.files import check_output


def results_table(
    folders: Iterable[Path | str] | Path | str,
    episodes: int = 1000,
    seed: int = EVAL_SEED,
    *,
    trust: Collection[str] = (),
) -> list[dict[str, Any]]:
    """Score each finished run in or below `folders`. `pandas.DataFrame` takes the rows as they are.

    The columns are `run`, every setting by its flag's name, `team`, `weights`, and `score.METRIC`:
    the mean over `episodes`. The seeds of one team share its label, `team`; `weights` is a digest.
    A run on several tasks has `score.METRIC/TASK`. What a run lacks is None.
    """
    whole_number("episodes", episodes, 1)
    whole_number("seed", seed, 0)
    runs, rows = read_runs(folders, trust), []
    labels = _labels(runs)
    for folder, run in runs:
        files = {name: value for name, value in run.values.items() if isinstance(value, File)}
        row = {"run": str(folder.path)}
        row |= {name: _cell(value) for name, value in (run.plan.flat() | files).items()}
        row |= {"team": labels[run.recipe, run.weights], "weights": str(run.weights)}
        try:
            rows.append(row | _scores(load_policy(folder.path, trust=trust), episodes, seed))
        except UNREADABLE as error:
            leave_out(folder, error)
    if not rows:
        raise ValueError("no run can be read; restore their files, or train them again")
    names = sorted(
        {name: None for row in rows for name in row}, key=lambda n: n.startswith("score.")
    )
    return [{name: row.get(name) for name in names} for row in rows]


def check_table_path(path: Path) -> Path:
    """`path` with ~ spelt out, if a table can be written there with no loss."""
    if path.suffix.lower() != ".csv":
        raise ValueError(f"--table needs a file name that ends in .csv, not {path}")
    return check_output(path.expanduser(), lambda data: data.startswith(b"run,task,algo,seed,"))


def write_table(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """As CSV."""
    save_csv(check_table_path(path), [rows[0], *(row.values() for row in rows)])


def _labels(runs: Sequence[StoredRun]) -> dict[object, str]:
    by_title: dict[str, list[RunSet]] = {}
    for seeds in into_sets(runs):
        by_title.setdefault(title_of(seeds.identity.plan.env.without_aids()), []).append(seeds)
    return {
        (run.identity.recipe, run.identity.weights): label
        for sets in by_title.values()
        for seeds, label in zip(sets, label_sets(sets), strict=True)
        for run in seeds.runs
    }


def _scores(whole: Policy, episodes: int, seed: int) -> dict[str, Any]:
    policies = whole.each_task()
    return {
        f"score.{name}" + f"/{policy.task}" * (len(policies) > 1): float(
            reported(name, values).mean()
        )
        for policy in policies
        for name, values in policy.score(episodes, seed).items()
    }


def _cell(value: Any) -> Any:
    """One plain value, by which a table can be grouped."""
    if isinstance(value, tuple | list):
        return ",".join(str(_cell(item)) for item in value)
    return value if value is None or isinstance(value, int | float | str) else str(value)
