"""Trains the teams that are shipped as TASK@partner, and scores them beside strangers.

python benchmarks/partners.py train runs/partners [TASK...]    ends in runs/partners/TASK/team-SEED
python benchmarks/partners.py score runs/partners [TASK...]    scores those; --team TEAM, another

The recipe is fictitious co-play (Strouse et al., 2021). A pool of teams learns by self-play, and
some of them to be patient. Then one seat at a time learns beside the pool and its snapshots, which
are often slow, clumsy or deliberate. Neither the script nor the seeds that it is scored beside are
in the pool, though the deliberate habits were written to cover ways in which the script gets stuck.
All have the task's own channel, so that any team trained by the preset can sit beside them.
"""

import argparse
from pathlib import Path
from typing import Any

from as_it_is import AsItIs
from patient_players import register_patient

from marl_comm import load_policy
from marl_comm.baselines import Policy, train
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.play.handicaps import Handicap, Handicaps

# The steps of self-play, of learning to be patient, and of each seat beside the pool.
STEPS = {
    "geo_lift": (400_000, 1_000_000, 3_000_000),
    "geo_dome": (2_000_000, 3_000_000, 9_000_000),
    "geo_split": (300_000, 500_000, 1_500_000),
    "geo_towers": (2_500_000, 3_000_000, 9_000_000),
}
POOL, PATIENT, STRANGERS = range(6), range(3), (10, 11, 12)  # seeds
# Words that suit the pool would mean nothing to a stranger, so none are learned beside it.
BESIDE_THE_POOL = {"handicap_partners": True, "message_policy": False}
LEARNER: dict[str, Any] = {
    "num_envs": 512,
    "rollout": 16,
    "minibatches": 4,
    "epochs": 1,
    "lr": 7e-3,
    "gamma": 0.99,
    "entropy": 0.02,
    "entropy_end": 0.5,
}
SCRIPTS = {
    "script": Handicap(),
    "slowed": Handicap(lag=0.5),
    "hesitant": Handicap(pause=0.3),
    "clumsy": Handicap(slip=0.2),
}
EPISODES, SEED = 500, 12345


def run(task: str | None, out: Path, **keywords: Any) -> Policy:
    """Train, unless that has been done."""
    return train(task, out=out, resume=True, evaluations=0, **keywords)


def self_play(task: str, home: Path, seed: int) -> Policy:
    steps = STEPS[task][0]
    return run(task, home / f"self-{seed}", seed=seed, steps=steps, snapshot_every=steps // 2)


def train_team(task: str, home: Path, args: argparse.Namespace) -> None:
    (alone, waiting, beside), seed, variant = STEPS[task], args.seed, register_patient(task)

    def resume_run(name: str, start: Policy, patient: str, **keywords: Any) -> Policy:
        keywords |= LEARNER | {"options": {"curriculum": 0.7, "patient": patient}}
        return run(variant, home / f"{name}-{keywords['seed']}", init=start, **keywords)

    plain = [self_play(task, home, member) for member in POOL]
    patient = [resume_run("waiting", plain[n], "both", seed=n, steps=waiting) for n in PATIENT]
    pool = [*plain, f"{plain[0].folder}@{alone // 2}", *patient * 2]
    seat = BESIDE_THE_POOL | {"seed": seed, "steps": beside}
    circle = resume_run("circle", patient[0], "square", partner={"square": pool}, **seat)
    both = resume_run(
        "square", circle, "circle", partner={"circle": [*pool, circle, circle]}, **seat
    )
    # A run seats its partners whenever it is played. This one has the same networks, and none.
    run(task, home / f"team-{seed}", init=both, seed=seed, callbacks=[AsItIs()])


def score_team(task: str, home: Path, args: argparse.Namespace) -> None:
    policy = load_policy(args.team.format(task=task) if args.team else home / f"team-{args.seed}")
    strangers = [run(task, home / f"stranger-{seed}", seed=seed) for seed in args.strangers]
    print(f"{task}, beside itself: {policy.score(EPISODES, SEED)['success'].mean():.2f}")
    for seat, other in (("circle", "square"), ("square", "circle")):
        seeds = (success(policy, other, stranger, Handicap()) for stranger in strangers)
        scripts = (f"{n} {success(policy, other, 'scripted', h):.2f}" for n, h in SCRIPTS.items())
        print(f"  as the {seat}: seeds", *(f"{s:.2f}" for s in seeds), *scripts, flush=True)


def success(policy: Policy, seat: str, partner: Any, handicap: Handicap) -> float:
    """From normal starts, and within the task's own time limit."""
    worlds = policy.make_worlds(EPISODES, autoreset=False)
    team = policy.team(worlds, seed=SEED, partner={seat: partner})
    team.partners.handicaps = Handicaps([handicap], team.partners.seats, worlds.last, SEED)
    return float(play_episodes(worlds, team, EPISODES, SEED)["success"].mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=("train", "score"))
    parser.add_argument("out", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(STEPS), metavar="TASK")
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--strangers", type=int, nargs="*", default=STRANGERS, metavar="SEED")
    parser.add_argument("--team", help="Such as {task}@partner")
    arguments = parser.parse_args()
    for name in arguments.tasks:
        job = train_team if arguments.command == "train" else score_team
        job(name, arguments.out / name, arguments)
