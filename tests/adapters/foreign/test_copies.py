"""The copies of an outside environment are independent, and each is closed."""

import itertools
import random
from functools import partial

import gymnasium
import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper

from marl_comm.adapters.foreign import foreign_env, foreign_worlds
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam

from ..doors import Doors, doors


def returns(game, num_envs=4, episodes=16, seed=0, **options):
    worlds = foreign_worlds(game, num_envs, autoreset=False, teams="together", **options)
    return play_episodes(worlds, RandomTeam(0), episodes, seed)["return"].tolist()


def raffle(start, draw, **parts):
    """`start()` is kept in a part of the game when it is made, and `draw` makes it a prize."""

    def init(env):
        Doors.__init__(env, steps=1)
        env.parts = {"drum": [start()]}

    def pay(env):
        return env.each(float(draw(env.parts["drum"][0])))

    return doors(__init__=init, pay=pay, view=lambda *_: np.zeros(4, np.float32), **parts)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_that_is_seeded_only_when_made_follows_our_seed(kind):
    game = raffle(partial(kind, 7), lambda drum: drum.random())
    assert len({*returns(game), *returns(game, seed=1)}) == 32
    assert returns(game) == returns(game, num_envs=16)


def test_torchs_generator_too():
    torch = pytest.importorskip("torch")
    game = raffle(lambda: torch.Generator().manual_seed(7), lambda g: torch.rand(1, generator=g))
    assert len(set(returns(game))) == 16


def hidden_draws(seed=7):
    """As a simulator's own generator, which we cannot reach."""
    rng = np.random.default_rng(seed)
    return (rng.random() for _ in itertools.count())


def test_an_older_seed_method_is_called():
    def seed(env, seed):
        env.parts["drum"][0] = hidden_draws(seed)

    assert len(set(returns(raffle(hidden_draws, next, seed=seed)))) == 16


@pytest.mark.parametrize("start", [hidden_draws, lambda: itertools.cycle(range(5))])
def test_copies_that_would_all_play_one_series_are_refused(start):
    game = raffle(start, next)
    assert foreign_worlds(game, teams="together").spec.agents  # so a stored team still opens
    with pytest.raises(ValueError, match="ignores the seed of reset"):
        returns(game)


def test_a_game_without_chance_is_played():
    assert returns(raffle(lambda: 3, float)) == [3] * 16

    def lake():
        return gymnasium.wrappers.NormalizeReward(gymnasium.make("CliffWalking-v1"))

    assert len(returns(lake, max_cycles=5, read_metrics=False, episodes=4)) == 4


class Counted(Doors):
    opened = peak = 0
    fails_at = None

    def __init__(self, **options):
        super().__init__(**options)
        if Counted.opened == self.fails_at:
            raise KeyboardInterrupt
        Counted.opened += 1
        Counted.peak = max(Counted.peak, Counted.opened)

    def close(self):
        Counted.opened -= 1


@pytest.fixture
def counted(monkeypatch):
    for name in ("opened", "peak"):
        monkeypatch.setattr(Counted, name, 0)
    return type("Fresh", (Counted,), {"tag": random.random()})


@pytest.mark.parametrize("wrap", [lambda env: env, BaseParallelWrapper])
def test_one_object_for_every_world_is_refused_and_left_open(wrap, counted):
    env = counted()
    with pytest.raises(ValueError, match="same environment each time"):
        returns(lambda: wrap(env))
    assert foreign_env(lambda: wrap(env)).reset(seed=0) and Counted.opened == 1


def test_state_that_all_copies_share_is_refused():
    board = {}

    def reset(env, seed=None, options=None):
        results = Doors.reset(env, seed)
        board["safe"] = env.safe
        return results

    with pytest.raises(ValueError, match="share their state"):
        returns(doors(reset=reset, pay=lambda env: env.each(board["safe"])))


def test_every_copy_is_closed_once(counted):
    worlds = foreign_worlds(counted, 3)
    worlds.reset(0), worlds.scene(), worlds.facts()
    assert (Counted.opened, Counted.peak) == (3, 4)
    worlds.close(), worlds.close()
    with pytest.raises(ValueError, match="closed"):
        worlds.reset(0)
    foreign_worlds(counted, 2).reset(0), foreign_env(counted), foreign_env(counted).close()
    assert Counted.opened == 0


def test_also_after_a_refusal_or_an_interruption(counted):
    with pytest.raises(ValueError, match="rule for teams") as refusal:
        foreign_worlds(counted, teams="nobody")
    counted.fails_at = 5
    with pytest.raises(KeyboardInterrupt) as interruption:
        foreign_worlds(counted, 8)
    assert refusal.tb and interruption.tb and Counted.opened == 0


def test_closing_leaves_pygame_running_and_survives_an_error(caplog):
    pygame = pytest.importorskip("pygame")

    def close(env):
        pygame.quit()
        raise OSError("no licence")

    pygame.font.init()
    foreign_worlds(doors(close=close)).close()
    assert pygame.font.get_init() and "no licence" in caplog.text
