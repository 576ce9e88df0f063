"""Makes finished runs the teams that are shipped for their tasks, each with its measured score.

python benchmarks/ship.py RUN... [--variant partner]
python benchmarks/ship.py --medians [PATTERN]    the median seeds of the studies `tasks` and `words`
"""

import argparse
import json
import re
import statistics
from pathlib import Path

from scores import ROOT, Row, folder_name, key_in, key_of, read_scores, runs_of, train_and_record

from marl_comm import load_policy
from marl_comm.baselines.runs.files import load_state, read_header, save_state
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.record import run_ids
from marl_comm.baselines.runs.teams import SHIPPED
from marl_comm.baselines.sweep.running import TrainerPool

EPISODES, SEED = 1000, 12345


def ship(run: str | Path, variant: str | None = None) -> None:
    policy, folder = load_policy(run), RunFolder(run)
    scores = {name: round(float(v.mean()), 4) for name, v in policy.score(EPISODES, SEED).items()}
    home = SHIPPED / (f"{policy.task}@{variant}" if variant else policy.task)
    home.mkdir(parents=True, exist_ok=True)
    description = json.loads(folder.description.read_text("utf-8"))
    weights = load_state(folder.policy, "policy", run_ids(description))
    if description.get("init"):  # which is not shipped, and whose path means nothing elsewhere
        description |= {"init": None, "copies": []}
    steps = policy.plan.config.steps  # for a run that only holds a team
    notes = {"steps": read_header(folder.policy, "policy")["steps"] or steps, "finished": True}
    save_state(home / folder.policy.name, "policy", run_ids(description)[0], weights, **notes)
    (home / folder.description.name).write_text(json.dumps(description, indent=2) + "\n")
    record = {"episodes": EPISODES, "seed": SEED, "scores": scores}
    (home / "score.json").write_text(json.dumps(record, indent=2) + "\n")
    print(home.name, scores)


def medians(study: str, task: str) -> list[Row]:
    """The seeds that have the median score. A silent team counts only where none talks."""
    rows = [row for row in read_scores() if (row["study"], row["task"]) == (study, task)]
    rows = [row for row in rows if row["channel"] != "off"] or rows
    middle = statistics.median_low(float(row["score"]) for row in rows)
    return [row for row in rows if float(row["score"]) == middle]


def ship_median(study: str, task: str, variant: str | None, out: Path) -> None:
    """A run whose folder is gone is trained and scored again, which may move the median."""
    home = SHIPPED / (f"{task}-v0@{variant}" if variant else f"{task}-v0")
    while True:
        rows = medians(study, task)
        if home.exists() and key_of(RunFolder(home).plan()) in set(map(key_in, rows)):
            return
        runs = [run for run in runs_of(study) if run.name in {row["run"] for row in rows}]
        for run in runs:
            if RunFolder(out / folder_name(run)).finished:
                ship(out / folder_name(run), variant)
                return
        if failures := train_and_record(study, runs[:1], TrainerPool(out)):
            raise SystemExit(failures[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="*", metavar="RUN")
    parser.add_argument("--medians", nargs="?", const="", metavar="PATTERN", help="Of task names")
    parser.add_argument("--variant", help="Ship each as TASK@VARIANT, beside the task's own team")
    args = parser.parse_args()
    for run in args.runs:
        ship(run, args.variant)
    for study, variant in (("tasks", None), ("words", "words")) if args.medians is not None else ():
        for task in sorted({row["task"] for row in read_scores() if row["study"] == study}):
            if re.search(args.medians, task):
                ship_median(study, task, variant, ROOT / "runs" / study)
