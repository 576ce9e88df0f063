"""Trains the three shipped teams of `geo_any`. Every stage resumes.

python benchmarks/generalist.py runs/any generalist    ends in runs/any/generalist-SEED
python benchmarks/generalist.py runs/any partner       ends in runs/any/partner-SEED
python benchmarks/generalist.py runs/any words         ends in runs/any/words-SEED
python benchmarks/generalist.py runs/any stranger      a small team, to score the partner beside

`benchmarks/any_scores.py` scores them.
"""

import argparse
from pathlib import Path
from typing import Any

from as_it_is import AsItIs

from marl_comm import load_policy
from marl_comm.baselines import Policy, plan_run, train
from marl_comm.baselines.runs.files import save_state
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.core.channel import Channel

EVOLVING = {"curriculum": 0.0, "adapt": "evolve", "patience": 90, "finish_bonus": 2.0}
# The gradient is mostly noise by now. At the preset's rate, a team forgets as much as it learns.
GENERALIST = {"steps": 50_000_000, "lr": 3.5e-4}
WANDERING = {"silent": True, "network": "wandering"}
POINTING = {"channel": Channel(vector=2), "network": "pointing", "message_gradient": False}
PLANNING = POINTING | {"network": "planning"}
SMALL: dict[str, Any] = {
    "options": {"bodies": "both", "curriculum_levels": 1984},
    "hidden": [96, 96],
    "critic_hidden": [64, 64],
    "num_envs": 512,
    "lr": 7e-3,
    "muon_scale": 4.0,
    "steps": 10_000_000,
}
# From scratch: a team that already plays well in silence never comes to heed its words.
WORDS: dict[str, Any] = SMALL | {"channel": Channel(symbols=4), "steps": 20_000_000}


def run(out: Path, **keywords: Any) -> Policy:
    """Train, unless that has been done."""
    return train("geo_any", out=out, resume=True, evaluations=0, **keywords)


def first(home: Path, seed: int) -> Policy:
    return run(home / f"first-{seed}", seed=seed, silent=True)


def with_network(team: Policy, out: Path, network: dict[str, Any], **options: Any) -> Policy:
    """The same weights in a network with rules of its own, and otherwise the preset's settings."""
    folder, config = RunFolder(out), team.plan.config
    if not folder.holds_run:
        same = {"seed": team.plan.seed, "hidden": config.hidden, "lr": config.lr}
        with folder.locked():
            folder.begin(plan_run("geo_any", options=options, **network | same))
    notes = {"steps": config.steps, "finished": True}
    save_state(folder.policy, "policy", folder.run_id, team.net.state_dict(), **notes)
    return load_policy(out)


def stranger(home: Path, seed: int) -> Policy:
    options = SMALL["options"] | {"level_seed": seed}
    silent = run(home / f"small-{seed}", seed=seed, silent=True, **SMALL | {"options": options})
    return with_network(silent, home / f"stranger-{seed}", POINTING, sight="split")


def generalist(home: Path, seed: int) -> Policy:
    start = {"seed": seed, "init": first(home, seed)}
    team = run(home / f"evolved-{seed}", options=EVOLVING, **start | GENERALIST)
    return with_network(team, home / f"generalist-{seed}", WANDERING)


def partner(home: Path, seed: int) -> Policy:
    return with_network(generalist(home, seed), home / f"partner-{seed}", PLANNING, sight="split")


def words(home: Path, seed: int) -> Policy:
    options = SMALL["options"] | {"sight": "split"}
    team = run(home / f"talking-{seed}", seed=seed, **WORDS | {"options": options})
    plain = {"options": {"bodies": "any"}}
    return run(home / f"words-{seed}", init=team, seed=seed, callbacks=[AsItIs()], **plain)


if __name__ == "__main__":
    stages = {stage.__name__: stage for stage in (generalist, partner, words, stranger)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("stage", choices=stages)
    parser.add_argument("--seed", type=int, default=10)
    args = parser.parse_args()
    stages[args.stage](args.out, args.seed)
