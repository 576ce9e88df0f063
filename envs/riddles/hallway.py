"""Agents in corridors of their own, who must arrive together."""

from dataclasses import dataclass

import numpy as np

from marl_comm.core import scene as draw
from marl_comm.core.channel import Channel
from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import randint
from marl_comm.core.jit.rows import put_one_hot, read_one_hot
from marl_comm.core.scene import Anchor, Disc, Rect, Scene, Text
from marl_comm.core.support.settings import setting
from marl_comm.core.task import Record, Rules, Script, Sight, Task, TaskOptions

STAY, TOWARD, AWAY = range(3)
WALKING, READY = 1, 2  # the script's words
PRIZE = 10.0
SPARE_STEPS = 10  # beyond the longest corridor
MAX_CORRIDORS, MAX_CELLS = 64, 1000


@rule
def reset(world: Record, params: Record) -> None:
    for agent in range(params.agents):
        world.cell[agent] = 1 + randint(world.rng, params.corridors[agent])


@rule
def step(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    arrived = 0
    for agent in range(params.agents):
        if moves[agent] == TOWARD:
            world.cell[agent] -= 1
        elif moves[agent] == AWAY and world.cell[agent] < params.corridors[agent]:
            world.cell[agent] += 1
        arrived += world.cell[agent] == 0
    world.success = arrived == params.agents
    for agent in range(params.agents):
        reward[agent] += PRIZE * world.success
    return arrived > 0


@rule
def observe(world: Record, params: Record, sight: Sight) -> None:
    in_state = 0
    for agent in range(params.agents):
        view, cell = sight.views[agent], world.cell[agent]
        put_one_hot(view, put_one_hot(view, 0, cell, 1 + params.longest), agent, params.agents)
        in_state = put_one_hot(sight.state, in_state, cell, 1 + params.corridors[agent])


@rule
def go_when_all_are_ready(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    """Walk to cell 1, and say whether this step ends there."""
    cell, ready = read_one_hot(view, 0, 1 + params.longest), 0
    for message in heard:
        ready += message == READY
    move = TOWARD if cell > 1 or ready == params.agents - 1 else STAY
    return move, READY if cell <= 2 else WALKING


@rule
def go_by_the_clock(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    """Wait on cell 1 until the farthest start must have reached it too."""
    cell = read_one_hot(view, 0, 1 + params.longest)
    return TOWARD if cell > 1 or memory.t >= params.longest - 1 else STAY, 0


@dataclass(frozen=True, kw_only=True)
class HallwayOptions(TaskOptions):
    corridors: tuple[int, ...] = setting((2, 6, 10), "The cells of each agent's corridor")

    def check(self) -> None:
        if not 2 <= len(self.corridors) <= MAX_CORRIDORS:
            raise ValueError(
                f"corridors needs from 2 to {MAX_CORRIDORS} lengths, one an agent, such as 2,6,10"
            )
        if not all(1 <= cells <= MAX_CELLS for cells in self.corridors):
            raise ValueError(f"corridors have from 1 to {MAX_CELLS:,} cells, not {self.corridors}")


class Hallway(Task):
    """Three agents, each alone in a corridor, must reach the goal in the same step.

    **Rules.** The corridors have 2, 6 and 10 cells, numbered from 1, and all lead to cell 0. Each
    agent starts on a uniformly drawn cell of its own. It stays, or moves a cell toward 0 or away;
    the far end stops it. The episode terminates when anyone reaches cell 0, and is truncated after
    the longest corridor plus 10 steps.

    **View.** The agent's own cell, and which corridor is its own.

    **Reward.** Shared: 10 if all reach cell 0 in one step, which is success. Otherwise nothing.

    **Who hears whom.** Everyone hears everyone.

    **Without talk.** Silent agents that count steps also win every time: each waits on cell 1 until
    the farthest start must have got there. That is the silent script, so success alone does not
    show that a team with a memory talks. Talk makes the episodes shorter.

    **Source.** Wang, Wang, Zheng and Zhang, *Learning Nearly Decomposable Value Functions via
    Communication Minimization* (2020), with the three corridors of MAIC (Yuan et al., 2022).

    **How ours differs.** The cell is one-hot. Messages cross the environment's channel, so they
    arrive a step after they are sent.
    """

    Options = HallwayOptions
    moves = ("stay", "toward the goal", "away from the goal")
    keys = {"left": TOWARD, "right": AWAY}
    rules = Rules(reset, step, observe)
    channel = Channel(symbols=2)
    script = Script(go_when_all_are_ready)
    silent_script = Script(go_by_the_clock)
    metrics = ("success",)
    headline = "success"

    def setup(self) -> None:
        corridors = self.options.corridors
        agents, longest = len(corridors), max(corridors)
        self.roles = ("agent",) * agents
        self.view = {"cell": 1 + longest, "corridor": agents}
        self.state_size = agents + sum(corridors)
        self.world = {"cell": (np.int64, (agents,)), "success": np.bool_}
        self.params = {"agents": agents, "longest": longest, "corridors": np.array(corridors)}
        self.max_cycles = longest + SPARE_STEPS

    def facts(self, worlds: np.recarray) -> dict[str, np.ndarray]:
        return {f"cell of {name}": worlds.cell[:, i].copy() for i, name in enumerate(self.agents)}

    def scene(self, world: Record, agent: int | None = None) -> Scene:
        corridors = self.options.corridors
        scene = Scene(max(corridors) + 2, 2 * len(corridors) + 1.5)
        goal = draw.RED if world.over and not world.success else draw.GREEN
        scene.add(Rect(0.55, 1.55, 0.9, 2 * len(corridors) - 1.1, goal, 0.15, alpha=0.4))
        scene.add(Text(1, scene.height - 0.6, "goal", 0.4))
        for who, cells in enumerate(corridors):
            y = 2 + 2 * who
            for cell in range(1, cells + 1):
                scene.add(Rect(cell + 0.55, y - 0.45, 0.9, 0.9, draw.MIST, rounding=0.15))
            if agent in (None, who):
                anchor = Anchor(1 + int(world.cell[who]), y, 0.36, draw.hue(who))
                scene.add(Disc(anchor.x, y, anchor.radius, anchor.colour))
                scene.anchors[who] = anchor
        return scene
