"""How `teams="auto"` reads the rewards of random play."""

import numpy as np
import pytest

from marl_comm.adapters.foreign import foreign_worlds
from marl_comm.adapters.foreign.teams import assign_teams

from ..doors import doors

STEPS, LENGTH = 3200, 20
ENDS = np.arange(STEPS) % LENGTH == LENGTH - 1


def series(seed):
    draw = np.random.default_rng(seed)
    events = [(draw.random(STEPS) < 0.03) * 1.0 for _ in range(4)]
    noise = draw.normal(size=(4, STEPS))
    drift = noise.reshape(4, -1, LENGTH).cumsum(-1).reshape(4, -1)
    return events, noise, drift, (draw.random(STEPS) < 0.5) * ENDS * 1.0


# name: the agents, their rewards from (events, noise, drift, win), and their teams
GAMES = {
    "a fee": ("a_0 b_0", lambda e, n, d, w: [w, w - 0.001], (0, 0)),
    "shares": ("a_0 b_0", lambda e, n, d, w: [e[0], 0.1 * e[0]], (0, 0)),
    "own costs": ("a_0 b_0", lambda e, n, d, w: [10 * e[0] + n[0], 10 * e[0] + n[1]], (0, 0)),
    "own shaping": ("a_0 b_0", lambda e, n, d, w: [9 * e[0] + d[0], 9 * e[0] + d[1]], (0, 0)),
    "paid in turns": ("a_0 b_0", lambda e, n, d, w: [np.roll(w, -1), w], (0, 0)),
    "a chase": ("a_0 b_0", lambda e, n, d, w: [10 * e[0], -10 * e[0] - abs(d[0])], (0, 1)),
    "a winner": ("a_0 b_0", lambda e, n, d, w: [w, ENDS - w], (0, 1)),
    "a prize for both": ("a_0 b_0", lambda e, n, d, w: [9 * ENDS + w, 10 * ENDS - w], (0, 1)),
    "a winner in one role": ("a_0 a_1", lambda e, n, d, w: [w, ENDS - w], (0, 1)),
    "two a side": ("a_0 a_1 a_2 a_3", lambda e, n, d, w: [w, -w, w, -w], (0, 1, 0, 1)),
    "each for itself": ("a_0 a_1 a_2", lambda e, n, d, w: n[:3] - n[:3].mean(0), (0, 1, 2)),
    "one role, paid apart": ("a_0 a_1 a_2 a_3", lambda e, n, d, w: e, (0, 0, 0, 0)),
    "a common foe": ("a_0 b_0 c_0", lambda e, n, d, w: [e[0], -e[0], e[0] - 0.1], (0, 1, 0)),
    "never paid": ("a_0 b_0", lambda e, n, d, w: [0 * w, 0 * w], (0, 0)),
    "separate events": ("a_0 b_0", lambda e, n, d, w: e[:2], None),
    "separate drifts": ("a_0 b_0", lambda e, n, d, w: d[:2], None),
    "one is never paid": ("a_0 b_0", lambda e, n, d, w: [w, 0 * w], None),
    "a friend's foe's friend": ("a_0 b_0 c_0", lambda e, n, d, w: [w, -w, e[0]], None),
}


@pytest.mark.parametrize("game", GAMES)
def test_rewards_tell_the_teams_or_the_user_is_asked(game):
    agents, pay, teams = GAMES[game]
    for seed in range(10):
        rewards = np.transpose(pay(*series(seed)))

        def judge(rewards=rewards):
            return assign_teams("auto", game, agents.split(), lambda n: (rewards[:n], ENDS[:n]))

        if teams is None:
            with pytest.raises(ValueError, match=r"whether \w and \w .* allies; .*--task.teams"):
                judge()
        else:
            assert judge() == teams, seed


def test_allies_whose_pay_differs_a_little_get_a_channel():
    tired = doors(pay=lambda env: {"scout_0": env.won, "runner_0": env.won - 0.001})
    spec = foreign_worlds(tired).spec
    assert spec.teams == (0, 0) and spec.channel.on
    assert foreign_worlds(tired, teams="equal").spec.teams == (0, 1)
