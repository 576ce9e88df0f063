"""Scoring a team."""

from collections.abc import Callable

import numpy as np

from marl_comm.core.support.errors import require_memory, whole_number
from marl_comm.core.worlds import Step, Team, Worlds

MOST_WORLDS = 256  # that play at once for a score; one number, so that a seed gives one score
EVAL_SEED = 12345  # of the episodes that are reported, unless another is asked for


def play_episodes(
    worlds: Worlds,
    team: Team,
    episodes: int,
    seed: int | None = None,
    on_step: Callable[[], None] | None = None,
) -> dict[str, np.ndarray]:
    """Each metric of `episodes` episodes, as [episode]. The worlds must have autoreset off.

    The worlds play whole rounds of one episode each. Taking episodes as they end would favour
    the short ones.
    """
    size = 16 * whole_number("episodes", episodes, 1) * len(worlds.spec.metrics)
    require_memory(size, f"{episodes:,} episodes", "lower --episodes")
    rounds: list[dict[str, np.ndarray]] = []
    while len(rounds) * worlds.num_envs < episodes:
        step = begin_round(worlds, seed, len(rounds) * worlds.num_envs)
        while not step.ended.all():
            step = worlds.step(*team.act(step))
            if on_step:
                on_step()
        rounds.append({name: values.copy() for name, values in step.metrics.items()})
    return {name: np.concatenate([r[name] for r in rounds])[:episodes] for name in rounds[0]}


def begin_round(worlds: Worlds, seed: int | None, first: int) -> Step:
    """Begin a seed's episodes from number `first` on, the earlier ones having been played."""
    if reset_to := getattr(worlds, "reset_to", None):  # so that few copies play what many would
        return reset_to(seed, first)
    return worlds.reset(None if first else seed)


def reported(metric: str, values: np.ndarray) -> np.ndarray:
    """The episodes that have a metric; an outside environment's is NaN in the others.

    A return of NaN is a fault, and stays. So does NaN throughout.
    """
    known = ~np.isnan(values)
    return values[known] if known.any() and metric != "return" else values
