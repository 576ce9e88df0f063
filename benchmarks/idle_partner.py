"""Scores trained teams with each agent in turn held idle: does the task really need them all?

python benchmarks/idle_partner.py runs/tasks/geo_lift-mappo-?
"""

import argparse
from dataclasses import dataclass

import numpy as np

from marl_comm import load_policy
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.worlds import Step, Team
from marl_comm.envs import make_task

EPISODES, SEED = 1000, 12345


@dataclass
class WithIdler:
    team: Team
    agent: int
    idle: int

    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray | None]:
        moves, messages = self.team.act(step)
        moves[:, self.agent] = self.idle
        return moves, messages


def report(run: str) -> None:
    policy = load_policy(run)
    worlds = policy.make_worlds(EPISODES, autoreset=False)
    for agent, name in enumerate(worlds.spec.agents):
        team = WithIdler(policy.team(worlds, seed=SEED), agent, make_task(policy.task).idle)
        score = play_episodes(worlds, team, EPISODES, SEED)[worlds.spec.headline].mean()
        print(f"{run}, {name} idle: {worlds.spec.headline} {score:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    for run in parser.parse_args().runs:
        report(run)
