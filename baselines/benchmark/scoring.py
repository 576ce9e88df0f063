"""Scoring one final run of the benchmark."""

import math
from pathlib import Path

from marl_comm.adapters.foreign.names import scoring_worlds
from marl_comm.baselines.benchmark.results import SeedResult
from marl_comm.baselines.policy import Policy, load_policy
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.runs.naming import message_bits
from marl_comm.baselines.sweep.trainer import one_line
from marl_comm.core.play.episodes import EVAL_SEED, play_episodes


def score_run(path: Path, episodes: int) -> SeedResult:
    """A team that cannot play has failed, like one that could not train."""
    folder = RunFolder(path)
    seed, seconds = folder.plan().seed, read_csv(folder.metrics)[-1]["seconds"]
    try:
        headline, bits = play(load_policy(path), episodes)
    except Exception as error:  # a user's method may raise anything
        return SeedResult(seed, error=one_line(error))
    if not math.isfinite(headline):
        return SeedResult(seed, error="its score is not a number")
    return SeedResult(seed, round(headline, 5), round(seconds, 1), round(bits, 2))


def play(policy: Policy, episodes: int) -> tuple[float, float]:
    """The mean headline, and the bits that an agent hears for each of its moves.

    Each seed plays episodes of its own, so that the seeds' spread holds the episodes' luck too.
    """
    seed = EVAL_SEED + policy.plan.seed
    worlds = policy.make_worlds(scoring_worlds(policy.plan.env.task, episodes), autoreset=False)
    spec, step, heard, moves = worlds.spec, worlds.last, 0.0, 0

    def count() -> None:
        nonlocal heard, moves
        playing = step.active & ~step.ended[:, None]
        heard += float(step.vector[..., spec.view_size :: 1 + spec.channel.width][playing].sum())
        moves += int(playing[step.round == spec.channel.rounds].sum())

    played = play_episodes(worlds, policy.team(worlds, seed=seed), episodes, seed, count)
    bits = message_bits(spec.channel) * heard / max(moves, 1)
    return float(played[spec.headline].mean()), bits
