"""Scores the teams of `geo_any`, on levels that they have never seen. --team names another.

python benchmarks/any_scores.py generalist FILE...        on these levels, and on the test split
python benchmarks/any_scores.py partner FILE...           with itself, on the two-body levels
python benchmarks/any_scores.py strangers RUN             beside a team that it has never met
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from marl_comm import load_policy
from marl_comm.baselines import Policy
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.play.handicaps import Handicap, Handicaps
from marl_comm.core.worlds import Action, Step, Team
from marl_comm.envs.geo.levels import list_levels
from marl_comm.envs.geo.physics import BODIES, HEIGHT, WIDTH

EPISODES = 200  # of each level in a file
OF_A_PLANNER = 2  # since its plans follow from the level, and it is slow
UNSEEN: dict[str, Any] = {"split": "test", "levels": 500}
PAIRS, PAIR_EPISODES = UNSEEN | {"bodies": "both"}, 256
PLAYERS = {
    "slowed": Handicap(lag=0.5),
    "hesitant": Handicap(pause=0.3),
    "clumsy": Handicap(slip=0.2),
}
ROUGH, BUSY = 30.0, 0.5  # px by which a rough pointer is off, and the share of seconds without one


class PointsRoughly:
    """One seat's pointer is off, by an error that lasts a second, or for that second is absent."""

    def __init__(self, team: Team, seat: int, seed: int) -> None:
        self._team, self._seat, self._rng, self._steps = team, seat, np.random.default_rng(seed), 0

    def act(self, step: Step) -> Action:
        moves, messages, *_ = self._team.act(step)
        assert messages is not None
        own = messages[:, self._seat]
        if self._steps % 6 == 0:
            self._error = self._rng.normal(0, ROUGH, own.shape) / (WIDTH / 2, HEIGHT / 2)
            self._free = self._rng.random((len(own), 1)) > BUSY
        self._steps += 1
        own[:] = (own + self._error).clip(-1, 1) * own.any(-1, keepdims=True) * self._free
        return moves, messages


def by_level(
    policy: Policy, files: list[Path], episodes: int, seed: int, **keywords: Any
) -> dict[str, list[float]]:
    """For each set of bodies, the success on each level."""
    found: dict[str, list[float]] = {}
    for path in files:
        for entry in list_levels(path):
            if not entry.refused:
                scores = policy.score(episodes, seed, path=path, index=entry.index, **keywords)
                found.setdefault(" and ".join(entry.agents), []).append(scores["success"].mean())
    return found


def show(title: str, found: dict[str, list[float]]) -> None:
    for bodies, means in found.items():
        print(f"{title}, {bodies}: {np.mean(means):.3f} on {len(means)} levels", flush=True)


def generalist(args: argparse.Namespace) -> None:
    policy = load_policy(args.team or "geo_any")
    show("Files", by_level(policy, args.files, EPISODES, args.seed))
    worlds: Any = policy.make_worlds(4 * UNSEEN["levels"], autoreset=False, **UNSEEN)
    team = policy.team(worlds, seed=args.seed)
    success = play_episodes(worlds, team, worlds.num_envs, args.seed)["success"]
    bodies = np.array([" and ".join(worlds.task.stages[n].starts) for n in worlds.worlds.stage])
    for kind in np.unique(bodies):
        print(f"Generated, {kind}: {success[bodies == kind].mean():.3f}")


def partner(args: argparse.Namespace) -> None:
    policy = load_policy(args.team or "geo_any@partner")
    for sight in ("shared", "split"):
        show(f"Sight {sight}", by_level(policy, args.files, OF_A_PLANNER, args.seed, sight=sight))
        scores = policy.score(PAIR_EPISODES, args.seed, sight=sight, **PAIRS)
        success, length = scores["success"].mean(), scores["length"].mean()
        print(f"Sight {sight}, generated: {success:.3f} in {length:.0f} steps", flush=True)


def strangers(args: argparse.Namespace) -> None:
    ours, theirs = load_policy(args.team or "geo_any@partner"), load_policy(args.stranger)
    for seat, body in enumerate(BODIES):
        for name, handicap in PLAYERS.items():
            means = []
            for mate in (ours, theirs):
                worlds = mate.make_worlds(PAIR_EPISODES, autoreset=False, sight="split", **PAIRS)
                team = mate.team(worlds, seed=args.seed, partner={body: theirs})
                team.partners.handicaps = Handicaps([handicap], [seat], worlds.last, args.seed)
                rough = PointsRoughly(team, seat, args.seed)
                means.append(
                    play_episodes(worlds, rough, PAIR_EPISODES, args.seed)["success"].mean()
                )
            print(
                f"A {name} {body}: {means[0]:.3f} beside ours, {means[1]:.3f} beside its own",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--team", metavar="RUN")
    commands, of = parser.add_subparsers(required=True), {}
    for function in (generalist, partner, strangers):
        of[function] = commands.add_parser(function.__name__)
        of[function].set_defaults(run=function)
    for function in (generalist, partner):
        of[function].add_argument("files", nargs="*", type=Path, metavar="FILE")
    of[strangers].add_argument("stranger", metavar="RUN")
    arguments = parser.parse_args()
    arguments.run(arguments)
