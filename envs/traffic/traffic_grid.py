"""Cars cross a grid of one-way roads."""

from dataclasses import dataclass

import numpy as np

from marl_comm.core.channel import Channel
from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import chance, randint
from marl_comm.core.jit.rows import put, put_pair
from marl_comm.core.scene import Scene
from marl_comm.core.support.settings import setting
from marl_comm.core.support.wording import counted
from marl_comm.core.task import Record, Rules, Script, Sight, Task, TaskOptions
from marl_comm.envs.traffic.streets import EAST, SOUTH, Heading, Streets

STOP, GO = 0, 1
QUEUED, DRIVING, GONE = range(3)
NOBODY = -1
MOVE_REWARD, STOP_COST = 0.1, 0.5
LANE_COST, TURN_COST, STRAIGHT_COST = 1.0, 5.0, 10.0  # of going into a taken cell
PITCH = 3  # cells from one road to the next
ACTIVE, ENTERED, TURNING, NEIGHBOURS = range(4)  # in a view
AHEAD, BEHIND, ACROSS = range(3)  # the neighbours, and the slots of an inbox

# A *spot* is a cell of a road outside its crossings. Each road has two before each crossing and
# two after the last, and they are numbered along each road in turn, the eastbound roads first.
# In the tables, the spot after the last means "no such spot", and never holds a car.


@rule
def reset(world: Record, params: Record) -> None:
    for spot in range(len(world.occupant)):
        world.occupant[spot] = NOBODY
    for car in range(len(world.status)):
        road = randint(world.rng, len(params.entries))
        world.spot[car] = params.entries[road]
        world.due[car] = world.queue[road] + randint(world.rng, params.max_gap + 1)
        world.queue[road] = world.due[car] + 1
    _admit(world, 0)


@rule
def _admit(world: Record, now: int) -> None:
    """Those who come earlier in a queue have lower indices, so none overtakes."""
    for car in range(len(world.status)):
        waiting = world.status[car] == QUEUED and world.due[car] <= now
        if waiting and world.occupant[world.spot[car]] == NOBODY:
            world.status[car], world.due[car] = DRIVING, now
            world.occupant[world.spot[car]] = car
            world.turning[car] = chance(world.rng, 0.5)


@rule
def step(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    for spot in params.front_first[randint(world.rng, 2)]:
        car = world.occupant[spot]
        if car != NOBODY:
            world.blocked[car] = False
            reward[car] += _go(world, params, car) if moves[car] == GO else -STOP_COST
    _admit(world, world.t + 1)
    return world.through == len(moves)


@rule
def _go(world: Record, params: Record, car: int) -> float:
    """Move a car on if there is room. Returns its reward."""
    spot, nowhere = world.spot[car], len(params.across)
    onward, crossing = params.onward[spot, world.turning[car]], params.across[spot] != nowhere
    if world.occupant[onward] != NOBODY:
        world.blocked[car] = True
        world.collisions += 1
        return -(TURN_COST if world.turning[car] else STRAIGHT_COST) if crossing else -LANE_COST
    world.occupant[spot] = NOBODY
    if onward == nowhere:
        world.status[car] = GONE
        world.through += 1
    else:
        world.spot[car], world.occupant[onward] = onward, car
    if crossing:
        world.turning[car] = chance(world.rng, 0.5)
    return MOVE_REWARD


@rule
def observe(world: Record, params: Record, sight: Sight) -> None:
    cars, queued = len(world.status), 0
    for car in range(cars):
        queued += world.status[car] == QUEUED
        sight.active[car] = world.status[car] == DRIVING
        for slot in range(3):
            sight.hears[car, slot] = NOBODY
        if sight.active[car]:
            _observe_car(world, params, sight, car)
    put_pair(sight.state, len(params.across), queued / cars, world.through / cars)


@rule
def _observe_car(world: Record, params: Record, sight: Sight, car: int) -> None:
    view, hears, spot = sight.views[car], sight.hears[car], world.spot[car]
    sight.entered[car] = world.due[car] == world.t
    hears[AHEAD] = world.occupant[params.onward[spot, world.turning[car]]]
    hears[BEHIND] = world.occupant[params.behind[spot]]
    hears[ACROSS] = world.occupant[params.across[spot]]
    put(view, ACTIVE, 1.0)
    put(view, ENTERED, sight.entered[car])
    put(view, TURNING, world.turning[car])
    for slot in range(3):
        put(view, NEIGHBOURS + slot, hears[slot] != NOBODY)
    put(sight.state, spot, -1.0 if world.turning[car] else 1.0)
    put_pair(sight.position[car], 0, params.cells[spot, 0], params.cells[spot, 1])


@rule
def turners_give_way(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    """The word means "turning". Two that turn do not meet, so they need not wait."""
    turning, waited = view[TURNING] > 0, memory.waited
    memory.waited = False
    if view[NEIGHBOURS + AHEAD]:
        return STOP, int(turning)
    # A car that goes straight never waits, so one that is still there is turning too.
    both_turn = waited or (len(heard) > ACROSS and heard[ACROSS] > 0)
    memory.waited = turning and view[NEIGHBOURS + ACROSS] > 0 and not both_turn
    return STOP if memory.waited else GO, int(turning)


def _tables(roads: int) -> dict[str, np.ndarray]:
    """Where each spot lies, and the spots around it."""
    length = 2 * (roads + 1)
    spots = np.arange(2 * roads * length)
    southbound, road, along = np.unravel_index(spots, (2, roads, length))
    crossing, nowhere = along // 2, len(spots)
    before_crossing = (along % 2 == 1) & (crossing < roads)
    across = ((1 - southbound) * roads + crossing) * length + 2 * road + 1
    straight = np.where(along < length - 1, spots + 1, nowhere)
    cells = np.stack([along + crossing, PITCH * road + PITCH - 1], axis=1)
    front = -cells.sum(1)
    return {
        "entries": spots[along == 0],
        "onward": np.stack([straight, np.where(before_crossing, across + 1, straight)], axis=1),
        "behind": np.where(along > 0, spots - 1, nowhere),
        "across": np.where(before_crossing, across, nowhere),
        "cells": np.where(southbound[:, None], cells[:, ::-1], cells),
        # Two orders, since the two cars at a crossing are equally far ahead.
        "front_first": np.array([np.lexsort((tie, front)) for tie in (southbound, -southbound)]),
    }


@dataclass(frozen=True, kw_only=True)
class TrafficGridOptions(TaskOptions):
    cars: int = setting(40, "Cars that must cross", ge=2, le=4096)
    roads: int = setting(6, "Roads in each of the two directions", ge=1, le=32)
    max_gap: int = setting(2, "The longest gap between two cars of a queue", ge=0, le=100)


class TrafficGrid(Task):
    """Forty cars cross a grid of one-way roads, each knowing only its own next turn.

    **Rules.** 6 eastbound and 6 southbound roads, 3 cells apart, cross a 20 x 20 grid. Each car
    queues for a random road, 0 to 2 cells behind the last, and is in play from when it enters
    until it leaves. For each crossing it has a random intent, straight or turn, and it crosses in
    one step, from the cell before to a cell after. Cars move front first, and chance decides
    between two at one crossing. The episode terminates when all have left, and is truncated
    after 500 steps.

    **View.** Whether the car is in play and has just entered, whether it will turn at its next
    crossing, and whether there is a car ahead (on the cell that it would go to), behind, and
    waiting at the same crossing on the other road.

    **Reward.** Each car earns 0.1 for moving and -0.5 for stopping. Going into a taken cell leaves
    it in place, counts in `collisions`, and earns -1 on a lane, -5 turning, or -10 straight across.

    **Who hears whom.** A car hears the three that it sees: ahead, behind and across, in that order.

    **Without talk.** Two cars at a crossing want the same cell when one turns and the other does
    not. The convention that those who turn wait a step avoids every collision, and the script's
    talk saves the wait when both turn. Trained cars, which heed the team's reward, earn more than
    the script even in silence.

    **Source.** Simões, Lau and Reis, *Multi-agent actor centralized-critic with communication*
    (2020).

    **How ours differs.** A car knows its next intent from when it leaves a crossing, so that it
    can announce it in time for the next. The default message is one word or silence.
    """

    Options = TrafficGridOptions
    moves = ("stop", "go")
    keys = {"up": GO, "right": GO}
    rules = Rules(reset, step, observe)
    script = Script(turners_give_way, {"waited": np.bool_})
    view = dict.fromkeys(("active", "entered", "turning", "ahead", "behind", "across"), 1)
    metrics = ("through", "collisions")
    max_cycles = 500
    channel = Channel(symbols=1)
    slots = 3
    has_positions = trips = True
    step_seconds = 0.3
    words_text = "A car says 1 if it will turn at its next crossing."

    def setup(self) -> None:
        cars, roads = self.options.cars, self.options.roads
        self.params = _tables(roads) | {"max_gap": self.options.max_gap}
        spots = len(self.params["cells"])
        self.roles = ("car",) * cars
        self.state_size = spots + 2
        self.world = {
            "status": (np.int8, (cars,)),
            "turning": (np.bool_, (cars,)),
            "blocked": (np.bool_, (cars,)),  # its last move was into a taken cell
            "spot": (np.int32, (cars,)),
            "due": (np.int64, (cars,)),  # when it may enter; after that, when it did
            "occupant": (np.int16, (spots + 1,)),
            "queue": (np.int64, (2 * roads,)),  # the length of each at the start
            "through": np.int64,  # cars that have left
            "collisions": np.int64,
        }

    def facts(self, worlds: np.recarray) -> dict[str, np.ndarray]:
        turning = (worlds.turning * (worlds.status == DRIVING)).astype(np.int64)
        return {f"{name} will turn": turning[:, who] for who, name in enumerate(self.agents)}

    def scene(self, world: Record, agent: int | None = None) -> Scene:
        side = PITCH * (self.options.roads + 1) - 1
        lanes = [(way, line) for way in (EAST, SOUTH) for line in range(PITCH - 1, side, PITCH)]
        caption = f"{world.through} of {len(self.roles)} through, collisions: {world.collisions}"
        streets = Streets(side, caption if agent is None else "arrows show the next turn", lanes)
        for car in self._in_sight(world, agent):
            spot, known = world.spot[car], agent in (None, car)
            way, other = self._ways(spot)
            signal = other if world.turning[car] else way
            streets.car(car, self.params["cells"][spot], way, signal if known else None)
            if known and world.blocked[car]:
                streets.crash(self.params["cells"][spot])
        return streets.scene

    def goal_text(self, world: Record, agent: int | None = None) -> str:
        return (
            "Get every car across the grid, without driving into a taken cell.\n"
            "The arrow on a car shows its way at the next crossing, which only it knows.\n"
            "A red ring is a collision."
        )

    def progress_text(self, world: Record, agent: int | None = None) -> str:
        return f"{counted(len(self.roles) - world.through, 'car')} left" if agent is None else ""

    def outcome_text(self, world: Record, agent: int | None = None) -> str:
        through = f"{world.through} of {len(self.roles)} cars got through"
        collisions = counted(world.collisions, "collision")
        return f"{through} in {counted(world.t, 'step')}, with {collisions}."

    def _ways(self, spot: int) -> tuple[Heading, Heading]:
        """The heading of a spot's road, and of those that cross it."""
        return (EAST, SOUTH) if 2 * spot < len(self.params["cells"]) else (SOUTH, EAST)

    def _in_sight(self, world: Record, agent: int | None) -> list[int]:
        if agent is None:
            return np.flatnonzero(world.status == DRIVING).tolist()
        if world.status[agent] != DRIVING:
            return []
        spot, tables = world.spot[agent], self.params
        ahead = tables["onward"][spot, world.turning[agent]]
        near = world.occupant[[spot, ahead, tables["behind"][spot], tables["across"][spot]]]
        return near[near != NOBODY].tolist()
