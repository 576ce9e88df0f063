"""Slow, clumsy and mute partners."""

import numpy as np
import pytest

from marl_comm import batch_env
from marl_comm.core.play.handicaps import VARIED, Handicap, Handicaps

WORLDS, SEAT = 2000, 1


def handicapped(pool, wanted, **options):
    """What the team does, as [step, env, agent], when each agent wants these moves and word 1."""
    env = batch_env("geo_lift", WORLDS, **options)
    step = env.reset(seed=0)
    handicaps, played, said = Handicaps(pool, [SEAT], step, seed=0), [], []
    for move in wanted:
        played.append(np.full((WORLDS, 2, *np.shape(move)), move))
        said.append(np.ones((WORLDS, 2), int))
        handicaps.apply(step, played[-1], said[-1])
        step = env.step(played[-1], said[-1])
    return np.array(played), np.array(said)


@pytest.mark.parametrize(
    ("handicap", "shares"),
    [
        (Handicap(), [0, 0, 1, 0, 0]),
        (Handicap(lag=0.5), [0.25, 0.25, 0.5, 0, 0]),
        (Handicap(pause=0.3), [0.3, 0, 0.7, 0, 0]),
        (Handicap(pause=0.3, pause_steps=2), [0.51, 0, 0.49, 0, 0]),
        (Handicap(slip=0.5), [0.1, 0.1, 0.6, 0.1, 0.1]),
    ],
)
def test_a_handicap_changes_the_moves_of_its_seat_only(handicap, shares):
    moves, said = handicapped([handicap], [1, 2])
    assert np.bincount(moves[1, :, SEAT], minlength=5) / WORLDS == pytest.approx(shares, abs=0.04)
    assert (moves[:, :, 1 - SEAT] == [[1], [2]]).all() and said.all()


def test_a_handicap_lasts_an_episode():
    _, said = handicapped([Handicap(), Handicap(mute=True)], [0] * 6, max_cycles=3)
    first, second = said[:3, :, SEAT], said[3:, :, SEAT]
    assert (first == first[0]).all() and (second == second[0]).all()
    assert (first[0] != second[0]).mean() == pytest.approx(0.5, abs=0.05)
    assert said[..., 1 - SEAT].all()


def test_continuous_moves_are_held_back_too():
    moves, _ = handicapped(VARIED, [(0.5, -0.5)] * 2, control="continuous")
    kept = (moves[1] == (0.5, -0.5)).all(-1).mean(0)
    assert kept[1 - SEAT] == 1 and 0.7 < kept[SEAT] < 0.9
