"""Makes finished runs the teams that are shipped for their tasks, each with its measured score.

python benchmarks/ship.py RUN... [--variant partner]
"""

import argparse
import json
from pathlib import Path

from marl_comm import load_policy
from marl_comm.baselines.runs.files import load_state, read_header, save_state
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.record import run_ids
from marl_comm.baselines.runs.teams import SHIPPED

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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--variant", help="Ship each as TASK@VARIANT, beside the task's own team")
    args = parser.parse_args()
    for run in args.runs:
        ship(run, args.variant)
