from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.registry import batch_env, make_task
from marl_comm.envs.traffic.junction import BRAKE, GAS

SOUTHBOUND, EASTBOUND = 0, 1  # the easy junction's routes
ROUTES = {"easy": 2, "medium": 12, "hard": 56}


def with_cars(cars, **options):
    """The easy junction with these cars, each a slot's (route, progress), and no arrivals."""
    env = batch_env("junction_easy-v0", autoreset=False, arrival=0, **options)
    env.reset(0)
    world = env.worlds[0]
    for slot, (route, progress) in cars.items():
        world.driving[slot], world.route[slot], world.progress[slot] = True, route, progress
    world.cars = len(cars)
    return env


@pytest.mark.parametrize(
    ("level", "lanes", "sizes"),
    [
        ("easy", {3}, (7, 5, 20, 0.3)),
        ("medium", {6, 7}, (14, 10, 40, 0.2)),
        ("hard", {4, 5, 12, 13}, (18, 20, 80, 0.05)),
    ],
)
def test_the_levels(level, lanes, sizes):
    task = make_task(f"junction_{level}-v0")
    assert (task.options.size, len(task.agents), task.max_cycles, task.options.arrival) == sizes
    assert {line for _, line in task.roads.lanes} == lanes
    assert len(task.roads.routes) == ROUTES[level]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(level=st.sampled_from(list(ROUTES)), size=st.integers(9, 24))
def test_routes_join_each_entry_to_each_exit_along_the_lanes(level, size):
    roads = make_task(f"junction_{level}-v0", size=size).roads
    assert len({(route[0], route[-1]) for route in roads.routes}) == ROUTES[level]
    assert len(set(Counter(route[0] for route in roads.routes).values())) == 1
    for route in roads.routes:
        assert {0, size - 1} & set(route[0]) and {0, size - 1} & set(route[-1])
        for (x, y), (dx, dy) in zip(route, np.diff(route, axis=0).tolist(), strict=False):
            assert ((dx, dy), y if dx else x) in roads.lanes


def test_waiting_costs_more_each_step_and_a_car_leaves_past_the_last_cell():
    env = with_cars({2: (EASTBOUND, 5)})
    for move, reward in ((BRAKE, -0.01), (GAS, -0.02), (BRAKE, -0.03)):
        step = env.step([[move] * 5])
        assert step.reward[0] == pytest.approx([0, 0, reward, 0, 0])
        assert step.obs[0, 2, env.layout["braked"]] == (move == BRAKE)
    assert [step.obs[0, 2, env.layout[part]].argmax() for part in ("column", "row")] == [6, 3]
    step = env.step([[GAS] * 5])
    assert step.finished[0].tolist() == [0, 0, 1, 0, 0]
    assert not (step.reward.any() or step.active.any() or step.obs.any())


def test_a_shared_cell_costs_both_in_every_step_and_spoils_success():
    env = with_cars({0: (SOUTHBOUND, 2), 1: (EASTBOUND, 2)})
    assert env.step([[GAS] * 5]).reward[0, :2] == pytest.approx([-10.01] * 2)
    assert env.step([[BRAKE] * 5]).reward[0, :2] == pytest.approx([-10.02] * 2)
    for _ in range(18):
        step = env.step([[GAS] * 5])
    assert step.truncated[0] and not step.terminated[0]
    assert (step.metrics["success"][0], step.metrics["collisions"][0]) == (0, 4)


def test_cars_spawn_onto_taken_cells_while_a_slot_is_free():
    env = batch_env("junction_easy-v0", 50, arrival=1)
    assert not env.reset(0).active.any()
    for cars, new in ((2, 2), (4, 2), (5, 1), (5, 0)):
        step = env.step(np.full((50, 5), BRAKE))
        assert (step.active.sum(1) == cars).all() and (step.entered.sum(1) == new).all()
        assert (step.obs[..., env.layout["entered"]][..., 0] == step.entered).all()
        assert ((step.reward <= -10).sum(1) == (cars if cars > 2 else 0)).all()
    assert ((env.worlds.route == SOUTHBOUND).sum(1) == 3).all()  # the first entry took the last


def test_a_slot_says_nothing_about_a_car():
    views = [with_cars({slot: (EASTBOUND, 1)}).step([[GAS] * 5]).obs[0, slot] for slot in (0, 4)]
    assert (views[0] == views[1]).all()
    env = batch_env("junction_easy-v0", 5000)
    env.reset(0)
    taken = env.step(np.full((5000, 5), GAS)).active.mean(0)
    assert taken == pytest.approx([2 * 0.3 / 5] * 5, abs=0.02)


@pytest.mark.parametrize(("vision", "seen"), [(0, [0]), (1, [0, 0, 1, 0, 0, 0, 0, 0, 0])])
def test_a_car_sees_others_only_within_its_vision(vision, seen):
    env = with_cars({0: (EASTBOUND, 2), 1: (SOUTHBOUND, 2), 2: (EASTBOUND, 0)}, vision=vision)
    assert env.step([[BRAKE] * 5]).obs[0, 0, env.layout["cars"]].tolist() == seen


@pytest.mark.parametrize(
    ("level", "success", "within"), [("easy", 0.29, 0.02), ("medium", 0.03, 0.008)]
)
def test_always_gas_succeeds_as_often_as_published(level, success, within):
    env = batch_env(f"junction_{level}-v0", 8000, autoreset=False)
    step = env.reset(0)
    while not step.ended.all():
        step = env.step(np.full(step.active.shape, GAS))
    assert step.metrics["success"].mean() == pytest.approx(success, abs=within)


@pytest.mark.slow
@pytest.mark.parametrize("level", ROUTES)
def test_the_script_keeps_traffic_safe_and_moving(level):
    env = batch_env(f"junction_{level}-v0", 200, autoreset=False)
    assert play_episodes(env, ScriptedTeam(env, 0), 200, seed=0)["success"].mean() > 0.98
    assert env.worlds.age.max() < 3 * env.task.options.size


def test_a_grid_that_is_too_small_is_refused():
    with pytest.raises(ValueError, match="use at least 9"):
        make_task("junction_hard-v0", size=8)
