import numpy as np
import pytest

from marl_comm.core.channel import Channel
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.registry import batch_env, make_task
from marl_comm.envs.traffic.traffic_grid import DRIVING, GO, GONE, NOBODY, STOP

COPIES, CARS = 200, 40
STRAIGHT, TURN = False, True
WEST_OF, NORTH_OF, EAST_OF, SOUTH_OF = (4, 8), (5, 7), (6, 8), (5, 9)  # the crossing at (5, 8)


def after(*cars, channel=None):
    """Copies of one layout after a step. A car is (cell, intent, move), and says its number."""
    env = batch_env("traffic_grid-v0", COPIES, autoreset=False, channel=channel)
    env.reset(0)
    worlds, moves = env.worlds, np.zeros((COPIES, CARS), int)
    worlds.status[:], worlds.occupant[:], worlds.through[:] = GONE, NOBODY, CARS - len(cars)
    for car, (cell, intent, move) in enumerate(cars):
        spot = env.task.params["cells"].tolist().index(list(cell))
        worlds.status[:, car], worlds.spot[:, car], worlds.occupant[:, spot] = DRIVING, spot, car
        worlds.turning[:, car], worlds.due[:, car], moves[:, car] = intent, -1, move
    env.last.active[:] = worlds.status == DRIVING
    env.step(moves, np.tile(np.arange(1, CARS + 1), (COPIES, 1)) if channel else None)
    return env


def cell_of(env, car):
    return tuple(env.task.params["cells"][env.worlds.spot[0, car]])


def test_the_roads_are_three_apart_on_a_grid_of_twenty():
    cells = {tuple(cell) for cell in make_task("traffic_grid-v0").params["cells"].tolist()}
    roads = range(2, 20, 3)
    assert cells == {(x, y) for x in range(20) for y in range(20) if (x in roads) != (y in roads)}


@pytest.mark.parametrize(
    ("start", "intent", "end"),
    [
        ((3, 8), TURN, WEST_OF),
        (WEST_OF, STRAIGHT, EAST_OF),
        (WEST_OF, TURN, SOUTH_OF),
        (NORTH_OF, STRAIGHT, SOUTH_OF),
        (NORTH_OF, TURN, EAST_OF),
    ],
)
def test_a_car_crosses_in_one_step_and_then_draws_a_new_intent(start, intent, end):
    env = after((start, intent, GO))
    assert cell_of(env, 0) == end and env.last.reward[0, 0] == pytest.approx(0.1)
    turning = 1 if end == WEST_OF else 0.5
    assert env.worlds.turning[:, 0].mean() == pytest.approx(turning, abs=0.12)


@pytest.mark.parametrize(
    ("start", "intent", "ahead", "cost"),
    [((3, 8), TURN, WEST_OF, 1), (WEST_OF, TURN, SOUTH_OF, 5), (WEST_OF, STRAIGHT, EAST_OF, 10)],
)
def test_a_taken_cell_blocks_unless_its_car_moves_on_first(start, intent, ahead, cost):
    env = after((start, intent, GO), (ahead, STRAIGHT, STOP))
    assert cell_of(env, 0) == start and (env.worlds.collisions == 1).all()
    assert (env.last.reward[:, :2] == [-cost, -0.5]).all()
    env = after((start, intent, GO), (ahead, STRAIGHT, GO))
    assert cell_of(env, 0) == ahead and not env.worlds.collisions.any()


def test_two_at_a_crossing_collide_only_if_one_turns():
    for intent in (STRAIGHT, TURN):
        assert not after((WEST_OF, intent, GO), (NORTH_OF, intent, GO)).worlds.collisions.any()
    rewards = after((WEST_OF, STRAIGHT, GO), (NORTH_OF, TURN, GO)).last.reward[:, :2]
    outcomes, counts = np.unique(rewards, axis=0, return_counts=True)
    assert outcomes == pytest.approx(np.array([[-10, 0.1], [0.1, -5]]))
    assert counts.min() > 0.35 * COPIES


def test_a_car_sees_and_hears_ahead_behind_and_across():
    cars = [WEST_OF, SOUTH_OF, (3, 8), NORTH_OF, EAST_OF, (0, 2)]
    env = after(*[(cell, TURN, STOP) for cell in cars], channel=Channel(symbols=CARS))
    obs = env.last.obs[0]
    inbox = obs[0, env.layout["inbox"]].reshape(3, 1 + CARS)
    assert inbox[:, 0].all() and inbox[:, 1:].argmax(1).tolist() == [1, 2, 3]
    assert obs[0, env.layout["view"]].tolist() == [1, 0, 1, 1, 1, 1]
    assert obs[5].tolist() == [1, 0, 1] + [0] * (obs.shape[1] - 3)


def test_the_episode_ends_when_the_last_car_leaves():
    step = after(((19, 8), TURN, GO)).last
    assert step.terminated.all() and not step.active.any()
    assert step.reward[0, 0] == pytest.approx(0.1)


def test_each_car_enters_once_and_never_shares_a_cell():
    env, team = batch_env("traffic_grid-v0", 20, autoreset=False), RandomTeam(0)
    step = env.reset(0)
    entries = step.active.astype(int)
    while not step.ended.all():
        step = env.step(*team.act(step))
        entries += step.entered
        assert ((env.worlds.occupant != NOBODY).sum(1) == step.active.sum(1)).all()
    assert (entries == 1).all() and step.terminated.all()


def test_the_scripts_never_collide_and_talk_saves_a_little():
    env = batch_env("traffic_grid-v0", 300, autoreset=False)
    talking = play_episodes(env, ScriptedTeam(env, 0), 300, seed=0)
    silent = play_episodes(env, ScriptedTeam(env, 0, silent=True), 300, seed=0)
    for scores in (talking, silent):
        assert (scores["through"] == CARS).all() and not scores["collisions"].any()
    assert 0.2 < talking["return"].mean() - silent["return"].mean() < 0.5
